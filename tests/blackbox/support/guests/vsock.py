"""The host's end of `--vsock`, spoken to as Firecracker would for a guest."""

import socket
import struct

from ..proxy import Proxy

PROXY_HELLO, END = b"\xf0PG\x01\x03" + bytes(6), b"\0\0"


def frame(data):
    return struct.pack("!H", len(data)) + data


def unframe(connection):
    """All that comes before the half-close."""
    return b"".join(iter(lambda: connection.read(struct.unpack("!H", connection.read(2))[0]), b""))


def create_guest(postern, name="vm", path="v.sock"):
    postern.output("session", "create", name, "--vsock", path, "--vsock-port", "52")
    return Proxy(postern, str(postern.work / f"{path}_52"), session=name)


def captured(vsock, address, port, data=b""):
    """A connection that the guest made to that address, and on which it has sent `data`."""
    connection = vsock.dial()
    connection.send(b"\xf0PG\x01\x01" + socket.inet_aton(address) + struct.pack("!H", port)
                    + (frame(data) if data else b""))
    return connection
