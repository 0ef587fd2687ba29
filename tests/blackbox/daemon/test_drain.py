"""SIGTERM while the end of a reply has yet to reach the client."""

import socket
import time

import pytest
from support import PATIENCE, wait_for
from support.protocols.http2 import Peer, connect
from sessions.test_restart import refuses_connections

BODY = bytes(range(250)) * 320  # a little more than HTTP/2's default window
WINDOW = 65_535


def stalled_reply(postern, origin, drain_timeout):
    """The origin has sent all of it, and the client's window holds back the end."""
    origin.route("/", lambda request: request.reply(BODY))
    daemon = postern.serve(allow=["api.test"], daemon={"drain_timeout": drain_timeout})
    client = connect(daemon)
    reply = client.start()
    reply.stalled = True
    client.until(lambda: len(reply.body) == WINDOW)
    client.ping()
    return daemon, client, reply


def test_an_http2_reply_that_waits_for_its_window_arrives_whole(postern, origin):
    daemon, client, reply = stalled_reply(postern, origin, "5m")
    idle = connect(daemon)
    idle.ping()
    daemon.process.terminate()
    idle.until(lambda: idle.goaway is not None)
    assert idle.goaway == 0
    time.sleep(0.7)  # in which a daemon that did not wait would end
    assert client.get("/late").reason == "shutting_down" and len(origin.requests) == 1
    assert postern.audit("close") == []

    client.h2.increment_flow_control_window(len(BODY), reply.id)
    client.flush()
    client.until(lambda: client.goaway is not None)
    assert (reply.ended, reply.body, client.goaway) == (True, BODY, 0)
    client.connection.close()
    assert daemon.process.wait(PATIENCE) == 0
    close = postern.record("close")
    assert close["status"] == 200 and "reason" not in close


def test_a_reply_that_the_timeout_cuts_short_is_logged_as_that(postern, origin):
    daemon, _, _ = stalled_reply(postern, origin, "100ms")
    daemon.process.terminate()
    assert daemon.process.wait(PATIENCE) == 0 and postern.record("close")["reason"] == "revoked"


def test_a_freeze_cuts_the_end_of_a_reply_too(postern, origin):
    _, client, reply = stalled_reply(postern, origin, "100ms")
    postern.output("session", "freeze", "default")
    assert client.finish(reply).reset is not None and len(reply.body) == WINDOW
    assert postern.record("close")["reason"] == "frozen"


@pytest.mark.parametrize("signalled", ["before its last byte", "after its last byte"])
def test_a_client_that_sends_while_it_reads_gets_what_the_kernel_holds(postern, origin, signalled):
    origin.route("/", lambda request: request.reply(BODY))
    daemon = postern.serve(allow=["api.test"], daemon={"drain_timeout": "5m"})
    ca_file, connection = daemon.ca_file, daemon.dial("api.test")
    connection.socket = socket.socket()
    connection.socket.settimeout(PATIENCE)
    connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.socket.connect(("127.0.0.1", daemon.port))
    assert connection.request("CONNECT", "api.test:443").status == 200
    client = Peer(connection.start_tls("api.test", ca_file, alpn=["h2"]))
    reply = client.start()
    reply.stalled = True
    client.until(lambda: reply.headers)

    def widen():
        client.h2.increment_flow_control_window(len(BODY), reply.id)
        client.flush()
        postern.record("close")

    def signal():
        daemon.process.terminate()
        wait_for(lambda: refuses_connections(daemon), "the listener to close")

    for step in (signal, widen) if signalled == "before its last byte" else (widen, signal):
        step()
    while not reply.ended:
        time.sleep(0.1)
        client.h2.increment_flow_control_window(1)
        client.flush()
        client.read()
    connection.close()
    assert reply.body == BODY and daemon.process.wait(PATIENCE) == 0
