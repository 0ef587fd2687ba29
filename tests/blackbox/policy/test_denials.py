"""A refusal tells a program and a person what was refused, why, and what to ask for."""

import re

import pytest
from support import need
from support.proxy import read_socks_reply, socks_request
from support.services.origins import unused_address

REFUSALS = [
    ("unlisted.test", 403, "not_allowed", "http_request_denied", 2),
    ("denied.test", 403, "denied_by_rule", "http_request_denied", 2),
    ("private.test", 403, "private_address", "destination_ip_prohibited", 2),
    ("unknown.test", 502, "dns_failed", "dns_error", 4),
    ("down.test", 502, "connect_failed", "destination_unavailable", 5),
]


@pytest.fixture
def proxy(postern, origins):
    refused = [origins("unlisted.test"), origins("denied.test"),
               origins("private.test", private=False)]
    origins.hosts["down.test"] = unused_address()
    origins.private.append(origins.hosts["down.test"] + "/32")
    hosts = ["denied.test", "private.test", "unknown.test", "down.test"]
    yield postern.serve(allow=hosts + [{"host": f"{h}:5432", "protocol": "tcp"} for h in hosts],
                        policy={"unlisted": "deny", "deny": ["denied.test"]})
    for origin in refused:
        origin.assert_untouched()


@pytest.mark.parametrize("host, status, reason, error, socks_code", REFUSALS,
                         ids=[row[2] for row in REFUSALS])
def test_a_refusal_on_every_intake(proxy, host, status, reason, error, socks_code):
    for reply in (proxy.get(f"http://{host}/"), proxy.get(f"https://{host}/"),
                  proxy.connect(host, 5432)[1]):
        assert (reply.status, reply.reason) == (status, reason)
        assert re.match(rf"postern; ?error={error}(;|$)", reply.header("Proxy-Status"), re.I)
        assert reply.header("Content-Type").startswith("text/plain")
        assert host in reply.text and reason in reply.text and len(reply.text) < 1000
    assert proxy.socks(host, 5432)[1] == socks_code


def test_an_explicit_connect_is_refused_at_once(proxy):
    assert proxy.connect("denied.test")[1].status == 403


def test_the_body_gives_the_rule_to_ask_for(proxy):
    assert "--allow unlisted.test:8443" in proxy.get("https://unlisted.test:8443/").text


def test_a_deny_rule_is_not_met_with_advice_that_cannot_work(proxy):
    assert "--allow" not in proxy.get("https://denied.test/").text


def test_the_refusal_of_a_head_request_has_no_body(proxy):
    connection = proxy.dial("denied.test")
    assert connection.request("HEAD", "http://denied.test/", {"Connection": "close"}).status == 403
    assert connection.read_to_end() == b""


def test_a_refusal_reaches_a_client_that_is_still_uploading(proxy):
    reply = proxy.request("POST", "http://denied.test/", body=bytes(8 << 20))
    assert reply.reason == "denied_by_rule"


def test_a_refusal_repeats_no_query_value(postern, origin):
    proxy = postern.serve(allow=[{"host": "api.test", "paths": ["/pub"]}])
    reply = proxy.get("https://api.test/admin?key=made-up-value")
    assert "/admin" in reply.text
    assert b"made-up-value" not in reply.head + reply.body
    origin.assert_untouched()


def test_with_nobody_to_ask_the_denial_says_how_to_allow_it(behind, origin):
    result = behind(need("curl"), "-si", origin.url)
    assert "x-postern-reason: no_approver" in result.stdout.lower()
    assert "--allow api.test\n" in result.stdout
    origin.assert_untouched()


def test_a_captured_connection_reads_its_denial_inside_tls(postern, origin):
    need("nft")
    result = postern.run(need("curl"), "-si", "--noproxy", "*", origin.url,
                         policy={"deny": ["api.test"]})
    assert result.stdout.startswith("HTTP/2 403")
    assert "x-postern-reason: denied_by_rule" in result.stdout
    origin.assert_untouched()


@pytest.mark.parametrize("head, status, reason", [
    ("CONNECT api.test HTTP/1.1\r\nHost: api.test", 400, "bad_request"),
    ("CONNECT api.test:99999 HTTP/1.1\r\nHost: api.test", 400, "bad_request"),
    ("GET ftp://api.test/ HTTP/1.1\r\nHost: api.test", 400, "bad_request"),
    ("GET http://a@api.test/ HTTP/1.1\r\nHost: api.test", 400, "bad_request"),
    ("GET http://api.test/\x1b[2J HTTP/1.1\r\nHost: api.test", 400, "bad_request"),
    ("GET http://api.test/ HTTP/1.1\r\nHost: api.test\r\nX: " + "x" * 70000, 429, "limit_exceeded"),
    ("GET http://api.test/ HTTP/1.1\r\nHost: api.test" + "\r\nX: x" * 300, 429, "limit_exceeded"),
], ids=["no port", "bad port", "ftp", "user name", "control byte", "long field", "many fields"])
def test_malformed_input(postern, origin, head, status, reason):
    connection = postern.serve(allow=["api.test"]).dial()
    connection.send(head + "\r\n\r\n")
    reply = connection.read_reply()
    assert (reply.status, reply.reason) == (status, reason)
    assert reply.text.replace("\n", "").isprintable()
    assert connection.read_to_end() == b""
    origin.assert_untouched()


@pytest.mark.parametrize("command", [2, 3], ids=["bind", "udp"])
def test_socks_serves_only_connect(postern, origin, command):
    connection = postern.serve(allow=["api.test"]).dial()
    connection.send(b"\x05\x01\x00" + socks_request("api.test", 443, command))
    assert connection.read(2) == b"\x05\x00"
    assert read_socks_reply(connection) == 7
    origin.assert_untouched()


def test_a_malformed_client_hello_is_logged(postern, origin):
    tunnel = postern.serve(allow=["api.test"]).tunnel("api.test")
    tunnel.send(b"\x16\x03\x01\x00\x00")
    assert "ClientHello is refused" in postern.record(reason="bad_request")["detail"]
    origin.assert_untouched()
