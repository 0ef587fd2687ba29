"""The host's end of `--vsock`, spoken to as Firecracker would for a hostile guest."""

import os
import socket

from support import missing, wait_for
from support.control import Control
from support.guests.namespaces import keep_privileges
from support.guests.vsock import END, PROXY_HELLO, captured, create_guest, frame, unframe


def test_the_framing(postern, origin, origins):
    unlisted = origins("unlisted.test")
    postern.serve(policy={"allow": ["api.test"], "no_approver": "hold"})
    vsock = create_guest(postern)

    with vsock.dial() as guest:
        request = b"GET http://api.test/ HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n\r\n"
        guest.send(PROXY_HELLO + b"".join(frame(bytes([byte])) for byte in request))
        assert unframe(guest).endswith(origin.greeting.encode())
        guest.send(END)
        assert guest.read_some() == b""

    for hello, cause in ((b"\xf0PG\x02\x03" + bytes(6), "speaks version 2"),
                         (b"\xf0PG\x01\x09" + bytes(6), "names no service"),
                         (b"\xf0PG\x01\x01" + bytes(6), "names no service"),
                         (b"\xf0PG\x01", "cut short"), (b"\xf0garbage....", "not postern-guest's")):
        seen = len(postern.audit(reason="bad_request"))
        with vsock.dial() as guest:
            guest.send(hello)
            guest.socket.shutdown(socket.SHUT_WR)
            assert guest.read_some() == b""
        assert cause in wait_for(lambda: postern.audit(reason="bad_request")[seen:])[0]["detail"]

    # A client that gives up is only a frame, yet it withdraws its question.
    with vsock.dial() as guest:
        guest.send(PROXY_HELLO + frame(request.replace(b"api.test", b"unlisted.test")))
        assert Control(postern).question()["host"] == "unlisted.test"
        guest.send(END)
        wait_for(lambda: not postern.json("prompts"), "the question to close")
    unlisted.assert_untouched()

    postern.output("session", "end", "vm")
    assert not (postern.work / "v.sock_52").exists()


def test_a_refused_connection_is_logged_whatever_it_says_or_leaves_unsaid(postern, origin):
    postern.serve(policy={"unlisted": "deny"})
    vsock = create_guest(postern)
    vsock.dial().close()
    empty_http2 = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
    for port, (address, said, suggestion) in enumerate((
            (origin.address, b"", f"{origin.address}:1"),
            (origin.address, empty_http2, f"{origin.address}:2"),
            (origin.address, b"SSH-2.0-x\r\n", f"{{host: {origin.address}:3, protocol: tcp}}"),
            ("198.19.0.9", b"GET / HTTP/1.1\r\nHo", None)), 1):
        captured(vsock, address, port, said).send(END)
        record = postern.record("tunnel", port=port)
        assert (record["reason"], record.get("suggestion")) == ("not_allowed", suggestion)
    assert len(postern.audit("tunnel")) == 4
    origin.assert_untouched()


def test_the_socket_belongs_to_the_jails_user(postern):
    if os.geteuid() != 0:
        missing("giving a file away needs root")
    keep_privileges(postern)
    jail = postern.root / ("long" * 30) / "root"
    jail.mkdir(parents=True)
    os.chown(jail, 123, 100)
    postern.serve()
    postern.output("session", "create", "a", "--vsock", jail / "a.sock")
    postern.output("session", "create", "b", "--vsock", jail / "b.sock", "--socket-owner", "7:8")
    made = [os.stat(jail / f"{name}.sock_1022") for name in "ab"]
    assert [(each.st_uid, each.st_gid, each.st_mode & 0o777) for each in made] == [
        (123, 100, 0o600), (7, 8, 0o600)]
