"""A sandbox that looks up more names than its session can keep."""

import socket
import struct

import pytest
from support.guests.vsock import END, captured, create_guest, frame, unframe
from support.services.origin import echo_bytes
from sessions.test_restart import restart

DNS_HELLO = b"\xf0PG\x01\x02" + bytes(6)
SHARED = "198.18.0.254"
POLICY = {"unlisted": "deny", "allow": [
    "api.test", "*.web.test", {"host": "db.test:7000", "protocol": "tcp"},
    {"host": "*.tcp.test:7000", "protocol": "tcp"}]}


def query(name):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return frame(struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + labels + b"\0\0\1\0\1")


def look_up(vsock, *names):
    addresses = []
    for start in range(0, len(names), 500):
        with vsock.dial() as guest:
            guest.send(DNS_HELLO + frame(b"".join(map(query, names[start:start + 500]))) + END)
            replies = unframe(guest)
        while replies:
            end = 2 + int.from_bytes(replies[:2], "big")
            assert replies[5] & 15 == 0, "the look-up failed"
            addresses.append(socket.inet_ntoa(replies[end - 4:end]))
            replies = replies[end:]
    assert len(addresses) == len(names)
    return addresses


def get(vsock, address, host):
    request = f"GET / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"
    return unframe(captured(vsock, address, 80, request.encode())).decode()


def echoes(vsock, address):
    return captured(vsock, address, 7000, b"ping").read(6) == frame(b"ping")


@pytest.mark.timeout(300)
def test_allowed_names_work_however_many_others_were_looked_up(postern, origins):
    web, unlisted = origins("api.test", aliases=["a.web.test"]), origins("unlisted.test")
    origins("db.test", aliases=["a.tcp.test"]).listen(7000, echo_bytes)
    daemon = postern.serve(policy=POLICY)
    vsock = create_guest(postern)
    junk = look_up(vsock, *(f"n{number}.test" for number in range(16_400)))
    assert len(set(junk[:16_384]) - {SHARED}) == 16_384 and set(junk[16_384:]) == {SHARED}
    assert postern.record("dns", table_full=True)["host"] == "n16384.test"
    assert len(postern.audit("dns")) == 16_385
    assert daemon.log.read_text().count("has looked up 16384 names") == 1

    # A wildcard's names can't take the room of those that a rule spells out.
    covered = look_up(vsock, "a.tcp.test", *(f"n{number}.tcp.test" for number in range(4200)))
    assert len(set(covered)) == 4096 + 1 and covered[-1] == SHARED
    names = ("api.test", "a.web.test", "db.test", "a.tcp.test", "n7.test")
    api, wild, database, tcp, _ = addresses = look_up(vsock, *names)

    for _ in ("before a restart", "after it"):
        assert get(vsock, api, "api.test").endswith(web.greeting)
        assert get(vsock, wild, "a.web.test").endswith(web.greeting)
        assert echoes(vsock, database) and echoes(vsock, tcp)
        assert "not_allowed" in get(vsock, SHARED, "unlisted.test")
        assert look_up(vsock, *names) == addresses
        daemon = restart(postern, daemon, policy=POLICY)
    captured(vsock, SHARED, 7000, b"SSH-2.0-x\r\n")
    assert "too many names" in postern.record("tunnel", host=SHARED)["detail"]
    unlisted.assert_untouched()

    postern.output("session", "create", "clone", "--from", "vm", "--unix", "clone.sock")
    ledgers = sorted(path.read_bytes().count(b".test\n")
                     for path in postern.state.glob("sessions/*.ledger"))
    assert ledgers[-2:] == [20_482] * 2
