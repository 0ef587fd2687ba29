"""What must not get through: wrong names, addresses, paths, framing and certificates."""

import ssl

import pytest
from support import wait_for
from support.protocols.tls import ECH, PADDING, SteppedClient, client_hello, records
from support.services.origin import echo_bytes
from support.services.pki import Authority

CLOSED = {"unlisted": "deny"}
TLS_RULE = {"host": "api.test:8443", "protocol": "tls"}
TCP_RULE = {"host": "api.test:5432", "protocol": "tcp"}


# Names

@pytest.mark.parametrize("policy", [{}, {"allow": []}, CLOSED], ids=str)
def test_an_empty_policy_allows_nothing(postern, origin, policy):
    proxy = postern.serve(policy=policy)
    assert [proxy.get(f"{s}://api.test/").status for s in ("http", "https")] == [403, 403]
    origin.assert_untouched()


def test_a_name_allows_only_itself_on_ports_80_and_443(postern, origins):
    origin = origins("ok.test", aliases=["x.ok.test", "notok.test", "ok.test.other.test"])
    origin.listen(9999)
    proxy = postern.serve(allow=["ok.test"], policy=CLOSED)
    for host in ("x.ok.test", "notok.test", "ok.test.other.test", "ok.test:9999"):
        for scheme in ("http", "https"):
            assert proxy.get(f"{scheme}://{host}/").reason == "not_allowed", host
    origin.assert_untouched()


def test_a_wildcard_allows_any_depth_but_not_the_name_itself(postern, origins):
    below = origins("a.ok.test", aliases=["a.b.ok.test"])
    apex = origins("ok.test", aliases=["notok.test"])
    proxy = postern.serve(allow=["*.ok.test"], policy=CLOSED)
    for host in ("a.ok.test", "a.b.ok.test"):
        assert proxy.get(f"https://{host}/").text == below.greeting
    for host in ("ok.test", "notok.test"):
        assert proxy.get(f"https://{host}/").reason == "not_allowed"
    apex.assert_untouched()


@pytest.mark.parametrize("rule, asked", [
    ("bad.ok.test", "BAD.ok.test."),
    ("BAD.ok.test.", "bad.ok.test"),
    ("bücher.ok.test", "xn--bcher-kva.ok.test"),
])
def test_a_deny_holds_under_every_spelling(postern, origins, rule, asked):
    origin = origins("bad.ok.test", aliases=["xn--bcher-kva.ok.test"])
    proxy = postern.serve(allow=["*.ok.test"], policy={"deny": [rule]})
    assert proxy.connect(asked)[1].reason == "denied_by_rule"
    assert proxy.get(f"http://{asked}/").reason == "denied_by_rule"
    assert proxy.socks(asked)[1] == 2
    origin.assert_untouched()


def test_spellings_of_one_name_agree_with_each_other(postern, origin):
    proxy = postern.serve(allow=["api.test"])
    connection = proxy.tunnel("API.test.").start_tls("api.TEST", proxy.ca_file)
    assert connection.get("/", {"Host": "Api.Test:443"}).text == origin.greeting


@pytest.mark.parametrize("separator", ["\0", "\r\n", " ", "/", "#", "@", ":", "%00", "\\", "."])
def test_a_socks_name_with_a_stray_byte_is_refused_before_matching(
        postern, origins, dns, separator):
    origin = origins("bad.test", via="dns")
    proxy = postern.serve(allow=["*.ok.test"])
    assert proxy.socks(f"bad.test{separator}.ok.test".encode())[1] != 0
    assert proxy.record(decision="deny")["reason"] == "bad_request"
    assert dns.queries == []
    origin.assert_untouched()


@pytest.mark.parametrize("policy", [CLOSED, {"deny": ["*.denied.test"]}, {"unlisted": "ask"}],
                         ids=["unlisted", "denied", "nobody to ask"])
def test_a_refused_name_is_never_looked_up(postern, origins, dns, policy):
    allowed, denied = origins("ok.test", via="dns"), origins("data.denied.test", via="dns")
    proxy = postern.serve(allow=["ok.test"], policy=policy)
    assert proxy.get("http://data.denied.test/").status == 403
    assert proxy.get("https://data.denied.test/").status == 403
    assert proxy.get(allowed.url).status == 200
    assert {name for name, _ in dns.queries} == {"ok.test"}
    denied.assert_untouched()


# Addresses

@pytest.mark.parametrize("via", ["hosts", "dns"])
@pytest.mark.parametrize("address", [None, "::1"], ids=["ipv4", "ipv6"])
def test_an_allowed_name_cannot_reach_a_non_public_address(postern, origins, via, address):
    origin = origins("api.test", address=address, via=via, private=False)
    proxy = postern.serve(allow=["api.test", TCP_RULE])
    origin.listen(5432, echo_bytes)
    assert proxy.get(origin.url).reason == "private_address"
    assert proxy.connect("api.test", 5432)[1].reason == "private_address"
    origin.assert_untouched()


def test_a_rules_addresses_serve_that_rule_alone(postern, origins):
    origin = origins("a.test", aliases=["b.test"], private=False)
    proxy = postern.serve(allow=[{"host": "a.test", "addresses": [f"{origin.address}/32"]},
                                 "b.test"])
    assert proxy.get("https://a.test/").status == 200
    assert proxy.get("https://b.test/").reason == "private_address"
    assert len(origin.connections) == 1


def test_an_ipv4_address_inside_an_aaaa_answer_is_classified(postern, origins, dns):
    origin = origins("api.test", via=None, private=False)
    dns.records["api.test"] = [f"::ffff:{origin.address}"]
    assert postern.serve(allow=["api.test"]).get(origin.url).reason == "private_address"
    origin.assert_untouched()


def test_rebinding_cannot_move_a_name_to_a_closed_address(postern, origins, dns):
    good, closed = origins("api.test", via=None), origins("api.test", via=None, private=False)
    answers = iter([good.address])
    dns.records["api.test"] = lambda kind: [next(answers, closed.address)] if kind == "A" else []
    good.route("/", lambda request: request.reply("good", headers={"Connection": "close"}))
    proxy = postern.serve(allow=["api.test"])
    assert proxy.get(good.url).text == "good"
    assert proxy.get(good.url).reason == "private_address"
    closed.assert_untouched()


def test_a_failed_look_up_and_then_a_closed_address_both_deny(postern, origins, dns):
    closed = origins("api.test", via=None, private=False)
    proxy = postern.serve(allow=["api.test"])
    dns.records["api.test"] = "SERVFAIL"
    assert proxy.get(closed.url).reason == "dns_failed"
    dns.records["api.test"] = [closed.address]
    assert proxy.get(closed.url).reason == "private_address"
    closed.assert_untouched()


def test_a_closed_address_in_a_mixed_answer_is_never_dialled(postern, origins):
    closed = origins("api.test", via="dns", private=False)
    good = origins("api.test", via="dns")
    assert postern.serve(allow=["api.test"]).get(good.url).status == 200
    closed.assert_untouched()


def test_odd_spellings_of_an_address_are_refused(postern, origins, dns):
    origin = origins("api.test", address="127.9.0.1", via=None)
    proxy = postern.serve(allow=["127.9.0.1:80"])
    for host in ("2131296257", "0x7f090001", "0177.9.0.1", "127.9.1", "127.009.0.1"):
        assert proxy.get(f"http://{host}/").reason == "bad_request", host
    assert dns.queries == []
    origin.assert_untouched()


@pytest.mark.parametrize("host", ["127.0.0.1", "self.test"])
def test_posterns_own_listener_is_never_a_destination(postern, origin, host):
    proxy = postern.serve(
        listen="127.0.0.1:3128", allow=[{"host": f"{host}:3128", "protocol": "tcp"}],
        network={"hosts": {"self.test": "127.0.0.1"}, "private": ["127.0.0.1/32"]})
    assert proxy.connect(host, 3128)[1].reason == "private_address"


# Methods and paths

def test_methods_and_paths_narrow_a_rule(postern, origin):
    proxy = postern.serve(allow=[{"host": "api.test", "methods": ["GET"], "paths": ["/pub/**"]}])
    assert proxy.request("POST", "https://api.test/pub/a", body="x").reason == "not_allowed"
    assert proxy.get("https://api.test/admin?/pub/a").reason == "not_allowed"
    origin.assert_untouched()
    connection = proxy.https("api.test")
    assert connection.get("/pub/a/b?to=/admin").status == 200
    assert connection.get("/admin").reason == "not_allowed"
    assert [request.path for request in origin.requests] == ["/pub/a/b"]


def test_a_path_that_some_reading_takes_out_of_an_allow_is_refused(postern, origin):
    proxy = postern.serve(allow=[{"host": "api.test", "paths": ["/pub/**"]}])
    for path in ("/pub/..%2fadmin", "/pub/../admin", "/pub/%2e%2e/admin", "/pub/..;/admin",
                 "/pub/..%5cadmin", "/pub//../admin"):
        assert proxy.get(origin.url + path).reason == "ambiguous_path", path
    origin.assert_untouched()


def test_a_denied_path_is_denied_under_any_reading(postern, origin):
    proxy = postern.serve(allow=["api.test"],
                          policy={"deny": [{"host": "api.test", "paths": ["/admin"]}]})
    for path in ("/admin", "/ADMIN", "/admin/", "//admin", "/%61dmin", "/x/../admin", "/admin?a"):
        assert proxy.get(origin.url + path).reason in ("denied_by_rule", "ambiguous_path"), path
    origin.assert_untouched()


# Framing

@pytest.mark.parametrize("fields", [
    "Content-Length: 5\r\nContent-Length: 6",
    "Content-Length: 5, 6",
    "Content-Length: +5",
    "Content-Length: 5\r\nTransfer-Encoding: chunked",
    "Transfer-Encoding: chunked\r\nContent-Length: 5",
    "Transfer-Encoding: chunked, identity",
    "Transfer-Encoding : chunked",
    "Transfer-Encoding:\r\n chunked",
    "X-A: b\nTransfer-Encoding: chunked",
    "X-A: b\rTransfer-Encoding: chunked",
    "Host: other.test",
])
def test_ambiguous_framing_gets_400_and_a_close(postern, origin, fields):
    connection = postern.serve(allow=["api.test"]).https("api.test")
    connection.send(f"POST / HTTP/1.1\r\nHost: api.test\r\n{fields}\r\n\r\n0\r\n\r\n"
                    "GET /smuggled HTTP/1.1\r\nHost: api.test\r\n\r\n")
    reply = connection.read_reply()
    assert (reply.status, reply.reason) == (400, "bad_request")
    assert connection.read_to_end() == b""
    postern.record("request", reason="bad_request", host="api.test")
    origin.assert_untouched()


def test_a_refused_requests_body_is_never_read_as_a_request(postern, origin):
    connection = postern.serve(allow=[{"host": "api.test", "methods": ["GET"]}]).https("api.test")
    inner = "GET /smuggled HTTP/1.1\r\nHost: api.test\r\n\r\n"
    assert connection.request("POST", "/", body=inner).reason == "not_allowed"
    connection.half_close()
    assert connection.read_to_end() == b""
    origin.assert_untouched()


def test_a_malformed_chunk_never_completes_the_request(postern, origin):
    connection = postern.serve(allow=["api.test"]).https("api.test")
    connection.send_request("POST", "/", {"Transfer-Encoding": "chunked"})
    connection.send("2\r\nok\r\n")
    [request] = wait_for(lambda: origin.requests)
    connection.send("2\r\ntoo long\r\n0\r\n\r\nGET /smuggled HTTP/1.1\r\nHost: api.test\r\n\r\n")
    assert connection.read_reply().reason == "bad_request"
    wait_for(request.connection.closed.is_set)
    assert (origin.requests, request.body) == ([request], b"")


def test_an_upgrade_cannot_turn_a_connection_into_a_tunnel(postern, origin):
    origin.route("/pub", lambda request: request.send(
        "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n"))
    connection = postern.serve(allow=[{"host": "api.test", "paths": ["/pub"]}]).https("api.test")
    reply = connection.get("/pub", {"Connection": "Upgrade", "Upgrade": "h2c"})
    assert reply.reason == "origin_failed"
    assert origin.requests[0].header("Upgrade") is None


def test_connect_inside_an_inspected_connection_is_refused(postern, origin):
    connection = postern.serve(allow=["api.test"]).https("api.test")
    assert connection.request("CONNECT", "api.test:443").status in (400, 403)
    origin.assert_untouched()


# Fronting

@pytest.fixture
def cdn(origins):
    """One server that would answer for both names."""
    return origins("ok.test", aliases=["other.test"])


@pytest.mark.parametrize("allow", [["ok.test"], ["ok.test", "other.test"]], ids=str)
@pytest.mark.parametrize("intake", ["connect", "socks"])
def test_fronting_by_sni(postern, cdn, allow, intake):
    proxy = postern.serve(allow=allow)
    connection, _ = getattr(proxy, intake)("ok.test", 443)
    try:
        assert connection.start_tls("other.test", None).get().reason == "fronting_sni"
    except (ssl.SSLError, ConnectionError):
        pass  # refusing the handshake is as good
    record = proxy.record(reason="fronting_sni", decision="deny", host="ok.test")
    assert "other.test" in record.values()
    cdn.assert_untouched()


@pytest.mark.parametrize("target, host", [
    ("/", "other.test"), ("/", "ok.test:8443"), ("https://other.test/", "ok.test"),
    ("https://ok.test/", "other.test"),
])
def test_fronting_by_host(postern, cdn, target, host):
    proxy = postern.serve(allow=["ok.test", "other.test"])
    reply = proxy.https("ok.test").get(target, {"Host": host})
    assert (reply.status, reply.reason) == (403, "fronting_host")
    cdn.assert_untouched()


def test_fronting_by_host_on_a_later_request(postern, cdn):
    proxy = postern.serve(allow=["ok.test", "other.test"])
    connection = proxy.https("ok.test")
    assert connection.get("/first").status == 200
    assert connection.get("/second", {"Host": "other.test"}).reason == "fronting_host"
    assert "other.test" in proxy.record(reason="fronting_host", host="ok.test").values()
    assert [request.path for request in cdn.requests] == ["/first"]


def test_fronting_by_host_without_tls(postern, cdn):
    proxy = postern.serve(allow=["ok.test", "other.test"])
    assert proxy.tunnel("ok.test", 80).get("/", {"Host": "other.test"}).reason == "fronting_host"
    assert proxy.get("http://ok.test/", {"Host": "other.test"}).reason == "fronting_host"
    cdn.assert_untouched()


# Tunnels

def test_a_tls_rule_leaves_the_origins_certificate_in_place(postern, origin, pki):
    origin.listen(8443, tls=True)
    proxy = postern.serve(allow=[TLS_RULE])
    connection = proxy.tunnel("api.test", 8443).start_tls("api.test", pki.certificate_file)
    assert connection.get().text == origin.greeting
    record = proxy.record("tunnel", decision="allow")
    assert record["inspected"] is False and not record.get("ech")


@pytest.mark.parametrize("opening, reason", [
    (records(client_hello("other.test"))[0], "fronting_sni"),
    (records(client_hello(None))[0], "fronting_sni"),
    (b"GET / HTTP/1.1\r\nHost: api.test\r\n\r\n", "protocol_mismatch"),
], ids=["other name", "no name", "not tls"])
def test_a_tls_rule_checks_the_hello_before_dialling(postern, origin, opening, reason):
    origin.listen(8443, echo_bytes)
    proxy = postern.serve(allow=[TLS_RULE])
    connection = proxy.tunnel("api.test", 8443)
    connection.send(opening)
    connection.read_to_end()
    assert proxy.record(decision="deny")["reason"] == reason
    origin.assert_untouched()


def test_a_split_hello_with_ech_passes_a_tls_rule_and_is_flagged(postern, origin):
    origin.listen(8443, echo_bytes)
    proxy = postern.serve(allow=[TLS_RULE])
    connection = proxy.tunnel("api.test", 8443)
    hello = client_hello("api.test", [(PADDING, bytes(1800)), (ECH, bytes(200))])
    sent = b"".join(records(hello[:2]) + records(hello[2:], 500))
    for at in range(0, len(sent), 3):
        connection.send(sent[at:at + 3])
    assert connection.read(len(sent)) == sent
    assert proxy.record("tunnel", decision="allow")["ech"] is True


def test_a_large_split_hello_is_inspected(postern, origin):
    proxy = postern.serve(allow=["api.test"])
    client = SteppedClient("api.test", proxy.ca_file, [c * 200 for c in "abcdefghi"] + ["http/1.1"])
    assert len(client.hello) > 2048
    connection = proxy.tunnel("api.test")
    for record in records(client.hello, 300):
        connection.send(record[:3])
        connection.send(record[3:])
    reply = client.exchange(connection, b"GET / HTTP/1.1\r\nHost: api.test\r\n\r\n")
    assert reply.startswith(b"HTTP/1.1 200")


def test_a_request_rule_keeps_a_host_inspected_despite_a_tls_rule(postern, origin):
    proxy = postern.serve(allow=[{"host": "*.test", "protocol": "tls"}],
                          policy={"deny": [{"host": "api.test", "paths": ["/admin"]}]})
    assert proxy.get("https://api.test/admin").reason == "denied_by_rule"
    origin.assert_untouched()


@pytest.mark.parametrize("intake", ["connect", "socks"])
def test_a_tcp_rule_dials_at_once(postern, origin, intake):
    origin.listen(5432, lambda connection: connection.send("220 the server speaks first\r\n"))
    proxy = postern.serve(allow=[TCP_RULE])
    connection, _ = getattr(proxy, intake)("api.test", 5432)
    assert connection.read_to_end() == b"220 the server speaks first\r\n"
    assert proxy.record("tunnel", decision="allow")["inspected"] is False


@pytest.mark.parametrize("inside_tls", [False, True])
def test_another_protocol_needs_a_rule_that_says_so(postern, origin, inside_tls):
    proxy = postern.serve(allow=["api.test"])
    connection = proxy.https("api.test") if inside_tls else proxy.tunnel("api.test")
    connection.send("SSH-2.0-OpenSSH_9.2\r\n")
    connection.read_to_end()
    record = proxy.record(decision="deny")
    assert record["reason"] == "protocol_mismatch"
    assert f"protocol: {'tls' if inside_tls else 'tcp'}" in str(record)
    origin.assert_untouched()


# Certificates

@pytest.mark.parametrize("fault", ["other name", "expired", "not yet valid", "unknown root"])
def test_an_origin_with_a_bad_certificate_gets_no_request(postern, origins, pki, scratch, fault):
    identity = {
        "other name": pki.issue("other.test"),
        "expired": pki.issue("api.test", days=(-2, -1)),
        "not yet valid": pki.issue("api.test", days=(1, 2)),
        "unknown root": Authority(scratch / "stranger", "Stranger").issue("api.test"),
    }[fault]
    origin = origins("api.test", identity=identity)
    reply = postern.serve(allow=["api.test"]).get(origin.url)
    assert (reply.status, reply.reason) == (502, "origin_tls_failed")
    assert origin.requests == []


def test_an_address_must_be_in_the_origins_certificate(postern, origins, pki):
    origin = origins("api.test", identity=pki.issue("api.test"))
    proxy = postern.serve(allow=[f"{origin.address}:443"])
    assert proxy.get(f"https://{origin.address}/").reason == "origin_tls_failed"
    assert origin.requests == []


def test_a_connection_verified_for_one_name_is_not_reused_for_another(postern, origins, pki):
    origin = origins("a.test", aliases=["b.test"], identity=pki.issue("a.test"))
    proxy = postern.serve(allow=["a.test", "b.test"])
    assert proxy.get("https://a.test/").status == 200
    assert proxy.get("https://b.test/").reason == "origin_tls_failed"
    assert len(origin.requests) == 1


def test_a_leaf_carries_one_name(postern, origins):
    origins("a.ok.test")
    leaf = postern.serve(allow=["*.ok.test"]).https("a.ok.test").socket.getpeercert()
    assert leaf["subjectAltName"] == (("DNS", "a.ok.test"),)


def test_a_client_that_rejects_our_certificate_is_never_given_a_tunnel(postern, origin, pki):
    proxy = postern.serve(allow=["api.test"])
    for _ in range(3):
        with pytest.raises(ssl.SSLCertVerificationError):
            proxy.tunnel("api.test").start_tls("api.test", pki.certificate_file)
    assert "protocol: tls" in str(proxy.record(host="api.test", decision="deny"))
    origin.assert_untouched()
