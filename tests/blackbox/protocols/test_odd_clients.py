"""Clients that stop halfway, or that name a destination in a way that few do."""

import ipaddress
import struct

from support import wait_for
from support.control import HOLD, Control
from support.protocols import http2, tls
from support.proxy import Proxy
from support.services.origins import unused_address

UNKNOWN_ADDRESS = ipaddress.ip_address("198.18.99.99")
CAPTURED, DNS = 1, 2


def as_guest(postern, **policy):
    """Gives a function that says this to postern-guest's exit, and gives all of the answer."""
    postern.serve(policy=policy)
    postern.output("session", "create", "vm", "--vsock", "v.sock", "--vsock-port", "52")
    vsock = Proxy(postern, str(postern.work / "v.sock_52"), session="vm")

    def say(service, *pieces, port=0):
        address = UNKNOWN_ADDRESS.packed if port else bytes(4)
        with vsock.dial() as guest:
            guest.send(b"\xf0PG\x01" + bytes([service]) + address + struct.pack("!H", port)
                       + b"".join(map(counted, [*pieces, b""])))
            return guest.read_to_end()

    return say


def counted(data):
    return struct.pack("!H", len(data)) + data


def hello(name):
    return b"".join(tls.records(tls.client_hello(name)))


def test_an_address_from_another_session_takes_its_name_from_host_or_sni(postern, origin, origins):
    denied = origins("denied.test")
    say = as_guest(postern, allow=["api.test"], unlisted="deny")
    request = b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n"
    assert origin.greeting.encode() in say(CAPTURED, request % b"api.test", port=80)
    assert b"not_allowed" in say(CAPTURED, request % b"denied.test", port=80)
    say(CAPTURED, hello("denied.test"), port=443)
    assert postern.record("tunnel", host="denied.test", port=443)["reason"] == "not_allowed"

    nameless = [request % b"127.0.0.1", request % b"a b", b"GET / HTTP/1.1\r\nHost: api.test\r\n",
                b"GET / HTTP/1.1\r\n\r\n", hello(None), hello("api.test")[:-1], b"SSH-2.0-a\r\n"]
    for opening in nameless:
        assert say(CAPTURED, opening, port=80) == b""
    postern.output("session", "end", "vm")
    assert len(postern.audit(host=str(UNKNOWN_ADDRESS), reason="not_allowed")) == len(nameless)
    assert len(origin.requests) == 1
    denied.assert_untouched()


def test_dns_over_tcp_ends_at_what_is_no_query(postern, dns):
    say = as_guest(postern)
    query = struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + b"\1a\4test\0\0\1\0\1"
    assert b"\1a\4test" in say(DNS, counted(query))
    for broken in (counted(b"short"), counted(query)[:-1], b"\xff\xff"):
        assert say(DNS, broken) == counted(b"")
    assert dns.queries == []


def test_a_handshake_that_is_cut_short_is_logged(postern, origin, origins):
    pinned = origins("pinned.test")
    proxy = postern.serve(allow=["api.test", {"host": "pinned.test", "protocol": "tls"}])
    for client, start in ((proxy.dial(), b"\x05\x01"),
                          (proxy.tunnel("api.test"), hello("api.test")[:-1]),
                          (proxy.tunnel("pinned.test"), hello("pinned.test")[:-1]),
                          (proxy.tunnel("pinned.test"), b"")):
        client.send(start)
        client.half_close()
        client.read_to_end()
    proxy.stop()
    assert sorted(record["detail"] for record in postern.audit(reason="bad_request")) == [
        f"the connection closed within the {what}"
        for what in ("SOCKS handshake", "TLS ClientHello", "TLS ClientHello")]
    origin.assert_untouched()
    pinned.assert_untouched()


def test_a_tunnel_that_is_held_goes_nowhere_without_a_yes(postern, origin):
    tunnel = {"host": "api.test", "protocol": "tls"}
    proxy = postern.serve(policy={**HOLD, "allow": [tunnel], "ask": ["api.test"]})
    control = Control(postern)
    with proxy.tunnel("api.test") as client:
        client.send(hello("api.test"))
        control.question()
    assert "left" in postern.record("tunnel", reason="prompt_withdrawn")["detail"]

    with proxy.tunnel("api.test") as client:
        control.questions(0)
        client.send(hello("api.test"))
        control.call("POST", f"/v1/questions/{control.question()['id']}/answer", {"answer": "deny"})
        assert client.read_to_end() == b"\x15\x03\x03\x00\x02\x02\x31"
    postern.record("tunnel", reason="prompt_denied")
    origin.assert_untouched()


def test_a_git_rule_refuses_what_git_would_not_send(postern, origin):
    proxy = postern.serve(allow=[{"host": "api.test", "git": {"repos": ["a"]}}])
    batch = {"Content-Type": "application/vnd.git-lfs+json"}
    for method, route, headers, cause in [
        ("POST", "git-upload-pack", {"Content-Type": "text/plain"}, "Content-Type is not"),
        ("GET", "info/refs", {}, "GET with a body"),
        ("POST", "info/lfs/objects/batch", batch, "neither download nor upload"),
    ]:
        assert cause in proxy.request(method, f"https://api.test/a/{route}", headers, b"{}").text
    for route, kind in (("info/lfs/objects/batch", "vnd.git-lfs+json"),
                        ("git-receive-pack", "x-git-receive-pack-request")):
        with proxy.https("api.test") as client:
            client.send_request("POST", f"/a/{route}", {
                "Content-Type": f"application/{kind}", "Transfer-Encoding": "chunked"})
            client.send("no chunk\r\n")
            assert client.read_reply().reason == "bad_request"
    origin.assert_untouched()


def test_a_budget_counts_trailers(postern, origin):
    proxy = postern.serve(policy={"allow": ["api.test"], "budget": {"upload": "1KiB"}})
    with proxy.https("api.test") as client:
        client.send_request("POST", "/echo", {"Transfer-Encoding": "chunked"})
        client.send(f"0\r\nX-Data: {'x' * 2000}\r\n\r\n")
        assert client.read_reply().reason == "budget_exceeded"
    assert not [request for request in origin.requests if request.trailers]


def test_grpc_hears_why_in_its_own_terms(postern, origin):
    proxy = postern.serve(allow=[{"host": "api.test", "paths": ["/a"]}])
    client = http2.connect(proxy)
    grpc = [("content-type", "application/grpc")]
    denied = client.get("/100%25", grpc)
    assert denied.header("grpc-status") == "7" and "/100%2525" in denied.header("grpc-message")
    assert client.get("/a", grpc, authority="a..b").header("grpc-status") == "13"
    origin.assert_untouched()


def test_the_internal_site_is_no_front_and_takes_no_placeholder(postern):
    proxy = postern.serve(policy=HOLD)
    site = "http://postern.internal"
    with proxy.tunnel("postern.internal").start_tls("other.test", None) as client:
        assert client.get("/rules").reason == "fronting_sni"
    assert proxy.request("HEAD", f"{site}/rules").status == 200
    assert "# For another host" in proxy.get(f"{site}/rules").text
    with proxy.dial("a.test") as client:
        assert client.get("/").reason == "bad_request"
    assert "(no host) bad_request" in proxy.get(f"{site}/denials").text
    for form, cause in (("host=a.test&reason=postern_placeholder_1", "placeholder"),
                        ("host=postern.internal&reason=x", "needs no rule"),
                        ("hostile=a.test&reason=x", "give a `host`")):
        assert cause in proxy.request("POST", f"{site}/ask?{form}").text
    assert not postern.audit("prompt")


def test_a_request_without_a_host_gets_the_one_that_was_judged(postern, origin):
    origin.listen(8080)
    with postern.serve(allow=["api.test:8080"]).tunnel("api.test", 8080) as client:
        client.send("GET / HTTP/1.0\r\n\r\n")
        assert client.read_reply().status == 200
    assert origin.requests[0].header("Host") == "api.test:8080"


def test_a_tls_rule_for_an_address_needs_no_name(postern):
    address = unused_address()
    proxy = postern.serve(allow=[{"host": f"{address}:443", "protocol": "tls"}])
    with proxy.tunnel(address) as client:
        client.send(hello(None))
        assert client.read_to_end().startswith(b"\x15")
    assert postern.record("tunnel")["decision"] == "allow"
    assert postern.record("close")["reason"] == "connect_failed"


def test_a_tunnel_is_not_opened_under_a_rule_that_came_after_its_check(postern, origin):
    proxy = postern.serve(allow=[{"host": "api.test", "protocol": "tls"}])
    policy = postern.work / "policy.yaml"
    for rule, cause in (("{host: api.test, protocol: tcp}", "rule for this host has changed"),
                        ("api.test", "now inspected")):
        policy.write_text("allow: [{host: api.test, protocol: tls}]")
        postern.output("session", "update", "default", "--policy", policy)
        with proxy.tunnel("api.test") as client:
            policy.write_text(f"allow: [{rule}]")
            postern.output("session", "update", "default", "--policy", policy)
            client.send(hello("api.test"))
            assert client.read_to_end().startswith(b"\x15")
        wait_for(lambda: any(cause in record["detail"] for record in postern.audit("tunnel")))
    origin.assert_untouched()
