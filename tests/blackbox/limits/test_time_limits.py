"""Waits end at their limits. The proxy's clock skips, so that no test has to wait for one."""

import contextlib
import os
import signal
import socket

import pytest
from support import PATIENCE, wait_for
from support.clocks import Clocks
from support.guests.vsock import captured, create_guest
from support.host import roles
from support.protocols.tls import SteppedClient, records
from support.services.git import PUSH, commands
from support.services.origin import echo_bytes

MCP = {"host": "api.test:81", "paths": ["/"], "mcp": {"tools": ["read"]}}


@pytest.fixture
def clocks(postern):
    return Clocks(postern)


def serve(postern, clocks, *rules):
    proxy = postern.serve(allow=list(rules), daemon={"workers": 1}, wrapper=clocks.wrapper)

    def skip(seconds):
        # By the end of a handshake and a request, the worker has read all that was sent before.
        assert proxy.get("https://postern.internal/").status == 200
        clocks.skip(seconds)

    return proxy, skip


def details(postern):
    return "\n".join(record.get("detail", "") for record in postern.audit())


def test_a_client_that_stalls_before_its_request_is_refused(postern, clocks, origin):
    proxy, skip = serve(postern, clocks, "api.test", "api.test:8000", MCP)
    vsock = create_guest(postern)
    assert proxy.https("api.test")  # so that no handshake has to wait for its leaf
    [hello] = records(SteppedClient("api.test", proxy.ca_file).hello)
    stalls = {"this is not HTTP": (5, proxy.tunnel("api.test", 8000), b""),
              "SOCKS handshake took too long": (30, proxy.dial(), b"\x05\x01"),
              "guest's hello took too long": (30, vsock.dial(), b"\xf0P"),
              "ClientHello took too long": (30, proxy.tunnel("api.test"), hello[:20]),
              "did not finish TLS (it took too long)": (30, proxy.tunnel("api.test"), hello),
              "no name has that address": (60, captured(vsock, "198.19.0.9", 80, b"GET / "), b""),
              "rule must read took more than": (60, proxy.dial(), (
                  b"POST http://api.test:81/ HTTP/1.0\r\nContent-Length: 9\r\n\r\n"))}
    for _, connection, said in stalls.values():
        connection.send(said)
    form = proxy.dial("postern.internal")
    form.send_request("POST", "http://postern.internal/ask", {"Content-Length": 9})

    for before, now in ((0, 5), (5, 30), (30, 60)):
        skip(now - before)
        due = {cause for cause, (limit, *_) in stalls.items() if limit <= now}
        wait_for(lambda: all(cause in details(postern) for cause in due), due)
        assert {cause for cause in stalls if cause in details(postern)} == due
    for _, connection, _ in stalls.values():
        connection.read_to_end()
    assert "did not arrive in time" in form.read_reply().text
    origin.assert_untouched()


def test_an_idle_origin_is_let_go(postern, clocks, origin):
    proxy, skip = serve(postern, clocks, "api.test")
    assert proxy.get(origin.url).status == 200
    skip(0)
    assert not origin.connections[0].closed.is_set()
    skip(30)
    assert origin.connections[0].closed.wait(PATIENCE / 2)


def test_the_pack_of_a_refused_push_is_not_waited_for_without_end(postern, clocks, origin):
    proxy, skip = serve(postern, clocks, {"host": "api.test", "git": {"repos": ["a"]}})
    client = proxy.https("api.test")
    client.send_request("POST", "/a.git/git-receive-pack", PUSH | {"Content-Length": 9999})
    client.send(commands("refs/heads/main") + b"PACK")
    postern.record(reason="not_allowed")
    skip(600)
    assert "ng refs/heads/main" in client.read_reply().text
    origin.assert_untouched()


def test_an_idle_client_is_let_go_but_a_stream_has_no_limit(postern, clocks, origin):
    origin.listen(7000, echo_bytes)
    proxy, skip = serve(postern, clocks, "api.test", {"host": "api.test:7000", "protocol": "tcp"})
    idle, tunnel = [proxy.dial(), proxy.tunnel("api.test")], proxy.tunnel("api.test", 7000)
    tunnel.send("ping")
    assert tunnel.read(4) == b"ping"
    skip(601)
    assert [connection.read_to_end() for connection in idle] == [b"", b""]
    assert postern.record("progress")["bytes_out"] == 4
    tunnel.send("pong")
    assert tunnel.read(4) == b"pong"
    assert not postern.audit(decision="deny")


def test_an_origin_that_stalls_before_tls_is_given_up(postern, clocks, origin):
    with socket.create_server((origin.address, 8443)) as listener:
        proxy, skip = serve(postern, clocks, "api.test:8443")
        client = proxy.https("api.test", 8443)
        client.send_request("GET", "/")
        with contextlib.closing(listener.accept()[0]):
            skip(31)
            assert client.read_reply().reason == "origin_tls_failed"


def test_a_stuck_broker_is_not_waited_for_without_end(postern, clocks, origin):
    proxy, skip = serve(postern, clocks, "api.test")
    skip(0)  # which fetches the leaf that it needs itself
    broker = roles(postern, proxy.process)["broker"]
    os.kill(broker, signal.SIGSTOP)
    try:
        client = proxy.tunnel("api.test")
        client.send(*records(SteppedClient("api.test", proxy.ca_file).hello))
        skip(31)
        assert client.read_to_end() == b""
    finally:
        os.kill(broker, signal.SIGCONT)
    assert "did not answer" in postern.record(reason="credential_unavailable")["detail"]
    origin.assert_untouched()
