"""Every way of naming a destination joins the same path, and every kind of origin is reached."""

import base64
import socket

import pytest
from support import need
from support.proxy import authority, read_socks_reply, socks_request
from support.services.origin import echo_bytes
from support.services.origins import unused_address

PASSWORD = "made-up-listener-password"


def test_an_http_proxy_request(postern, origin):
    proxy = postern.serve(allow=["api.test"])
    assert proxy.get("http://api.test/a?b=c").text == origin.greeting
    assert origin.requests[0].head == b"GET /a?b=c HTTP/1.1\r\nHost: api.test\r\n\r\n"


def test_an_https_url_in_a_proxy_request_goes_on_under_tls(postern, origin):
    proxy = postern.serve(allow=["api.test"])
    assert proxy.dial("api.test").get("https://api.test/").text == origin.greeting
    assert origin.requests[0].connection.sni == "api.test"


def test_each_proxy_request_on_a_connection_is_judged_for_its_own_host(postern, origins):
    first, second, third = map(origins, ["a.test", "b.test", "c.test"])
    connection = postern.serve(allow=["a.test", "b.test"], policy={"unlisted": "deny"}).dial()
    assert connection.get("http://a.test/", {"Host": "a.test"}).text == first.greeting
    assert connection.get("http://b.test/", {"Host": "b.test"}).text == second.greeting
    assert connection.get("http://c.test/", {"Host": "c.test"}).reason == "not_allowed"
    third.assert_untouched()


def test_a_request_that_names_no_destination_is_refused(postern, origin):
    assert postern.serve(allow=["api.test"]).dial("api.test").get("/").reason == "bad_request"
    origin.assert_untouched()


def test_connect_then_tls(postern, origin):
    assert postern.serve(allow=["api.test"]).https("api.test").get().text == origin.greeting
    assert origin.requests[0].connection.sni == "api.test"


def test_connect_then_plain_http(postern, origin):
    assert postern.serve(allow=["api.test"]).tunnel("api.test", 80).get().text == origin.greeting
    assert not origin.requests[0].connection.tls


def test_bytes_sent_along_with_connect_are_kept(postern, origin):
    connection = postern.serve(allow=["api.test"]).dial()
    connection.send("CONNECT api.test:80 HTTP/1.1\r\nHost: api.test:80\r\n\r\n"
                    "GET / HTTP/1.1\r\nHost: api.test\r\n\r\n")
    assert connection.read_reply("CONNECT").status == 200
    assert connection.read_reply().text == origin.greeting


@pytest.mark.parametrize("tls", [False, True])
def test_http_on_another_port(postern, origin, tls):
    origin.listen(8443, tls=tls)
    proxy = postern.serve(allow=["api.test:8443"])
    assert proxy.get(f"http{'s' * tls}://api.test:8443/").text == origin.greeting
    assert origin.requests[0].header("Host") == "api.test:8443"


def test_a_client_that_also_offers_h2_is_served(postern, origin):
    proxy = postern.serve(allow=["api.test"])
    result = proxy.client(need("curl"), "-sS", "--http2", origin.url)
    assert result.stdout == origin.greeting, result.stderr


def test_socks_by_name(postern, origin):
    proxy = postern.serve(allow=["api.test"])
    result = proxy.client(need("curl"), "-sS", "-x", f"socks5h://{proxy.address}", origin.url)
    assert result.stdout == origin.greeting, result.stderr
    assert proxy.record("request", host="api.test")["inspected"] is True


def test_a_socks_client_that_waits_for_no_reply(postern, origin):
    connection = postern.serve(allow=["api.test"]).dial()
    connection.send(b"\x05\x01\x00" + socks_request("api.test", 80)
                    + b"GET / HTTP/1.1\r\nHost: api.test\r\n\r\n")
    assert connection.read(2) == b"\x05\x00"
    assert read_socks_reply(connection) == 0
    assert connection.read_reply().text == origin.greeting


@pytest.mark.parametrize("address", [None, "::1"], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("intake", ["socks", "connect"])
def test_an_address_that_a_rule_names(postern, origins, address, intake):
    origin = origins("api.test", address=address, via=None, private=False)
    proxy = postern.serve(allow=[authority(origin.address, 443)])
    connection, _ = getattr(proxy, intake)(origin.address, 443)
    assert connection.start_tls(origin.address, proxy.ca_file).get().text == origin.greeting
    assert origin.requests[0].connection.sni is None


def test_allowing_a_name_does_not_allow_its_address(postern, origin):
    proxy = postern.serve(allow=["api.test"], policy={"unlisted": "deny"})
    assert proxy.socks(origin.address, 443)[1] == 2
    assert proxy.connect(origin.address, 443)[1].status == 403
    origin.assert_untouched()


def test_a_listener_on_ipv6(postern, origin):
    proxy = postern.serve(listen="[::1]:0", allow=["api.test"])
    assert proxy.get(origin.url).text == origin.greeting


@pytest.mark.parametrize("via", ["hosts", "dns"])
@pytest.mark.parametrize("address", [None, "::1"], ids=["ipv4", "ipv6"])
def test_a_name_is_resolved(postern, origins, dns, address, via):
    origin = origins("api.test", address=address, via=via)
    proxy = postern.serve(allow=["api.test"])
    assert proxy.get(origin.url).text == origin.greeting
    assert proxy.record("close")["address"] == origin.address
    assert set(dns.queries) == ({("api.test", "A"), ("api.test", "AAAA")} if via == "dns"
                                else set())


@pytest.mark.parametrize("live", ["ipv4", "ipv6"])
@pytest.mark.parametrize("other", ["refuses", "is silent"])
def test_a_and_aaaa_addresses_are_raced(postern, origins, dns, live, other):
    addresses = [unused_address(), "::1"]
    good, bad = addresses if live == "ipv4" else reversed(addresses)
    origin = origins("api.test", address=good, via=None)
    origins.private.append(f"{bad}/{128 if ':' in bad else 32}")
    dns.records["api.test"] = addresses
    family = socket.AF_INET6 if ":" in bad else socket.AF_INET
    with socket.socket(family) as listener, socket.socket(family) as filler:
        if other == "is silent":
            # A listener whose queue is full ignores further handshakes.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((bad, 443))
            listener.listen(0)
            filler.connect((bad, 443))
        assert postern.serve(allow=["api.test"]).get(origin.url).text == origin.greeting


def test_a_name_whose_answer_keeps_changing(postern, origins, dns):
    edges = [origins("cdn.test", via=None) for _ in range(3)]
    proxy = postern.serve(allow=["cdn.test"])
    for edge in edges:
        dns.records["cdn.test"] = [edge.address]
        assert proxy.get("https://cdn.test/", {"Connection": "close"}).text == edge.greeting
        edge.close()


def test_one_tcp_rule_opens_one_port_on_the_hosts_loopback(postern, origins):
    host = origins("db.test", via=None, private=False)
    host.listen(5432, echo_bytes)
    proxy = postern.serve(allow=[{"host": f"{host.address}:5432", "protocol": "tcp"}],
                          policy={"unlisted": "deny"})
    assert proxy.get(f"http://{host.address}/").status == 403
    host.assert_untouched()
    connection = proxy.tunnel(host.address, 5432)
    connection.send("ping")
    assert connection.read(4) == b"ping"


@pytest.fixture
def guarded(postern, origin):
    return postern.serve(allow=["api.test"], env={"POSTERN_LISTEN_PASSWORD": PASSWORD})


def basic(password):
    return {"Proxy-Authorization": "Basic " + base64.b64encode(f"me:{password}".encode()).decode()}


@pytest.mark.parametrize("method, target",
                         [("CONNECT", "api.test:80"), ("GET", "http://api.test/")])
def test_a_407_leaves_the_socket_open_for_the_retry(guarded, origin, method, target):
    connection = guarded.dial("api.test")
    for headers in ({}, basic(PASSWORD[:-1])):
        reply = connection.request(method, target, headers)
        assert reply.status == 407 and reply.header("Proxy-Authenticate").startswith("Basic ")
    origin.assert_untouched()
    assert connection.request(method, target, basic(PASSWORD)).status == 200
    assert all(PASSWORD not in str(record) for record in guarded.audit())
    assert all(request.header("Proxy-Authorization") is None for request in origin.requests)


def test_every_proxy_request_on_a_connection_needs_the_password(guarded, origin):
    connection = guarded.dial("api.test")
    assert connection.get("http://api.test/", basic(PASSWORD)).status == 200
    assert connection.get("http://api.test/").status == 407
    assert len(origin.requests) == 1


def test_git_logs_in_to_the_listener(guarded, origin, origins):
    result = guarded.client(need("git"), "-c", f"http.proxy=http://me:{PASSWORD}@{guarded.address}",
                            "ls-remote", origins.git(origin).url)
    assert "refs/heads/main" in result.stdout, result.stderr


def test_socks_needs_the_password_too(guarded, origin):
    def curl(login):
        url = f"socks5h://{login}{guarded.address}"
        return guarded.client(need("curl"), "-sS", "-x", url, origin.url)

    assert curl("").returncode != 0
    assert curl("me:wrong@").returncode != 0
    origin.assert_untouched()
    assert curl(f"me:{PASSWORD}@").stdout == origin.greeting


def test_a_source_range_keeps_other_clients_out(postern, origin):
    proxy = postern.serve(allow=["api.test"], flags=["--source", "127.5.0.0/16"])
    outsider = proxy.dial("api.test", source="127.6.0.1")
    outsider.send_request("GET", "http://api.test/", {"Connection": "close"})
    assert b" 200 " not in outsider.read_to_end()
    origin.assert_untouched()
    assert proxy.dial("api.test", source="127.5.0.1").get("http://api.test/").status == 200
