"""ClientHellos that no library would send."""

import contextlib
import ssl
import struct

SERVER_NAME, PADDING, ECH = 0, 21, 0xFE0D


def _counted(width, data):
    return len(data).to_bytes(width, "big") + data


def records(handshake, size=16384):
    return [b"\x16\x03\x01" + _counted(2, handshake[at:at + size])
            for at in range(0, len(handshake), size)]


def client_hello(sni, extensions=()):
    """The handshake message, with the SNI after the other (type, data) extensions."""
    if sni:
        extensions = [*extensions, (SERVER_NAME, _counted(2, b"\0" + _counted(2, sni.encode())))]
    listed = b"".join(struct.pack("!H", kind) + _counted(2, data) for kind, data in extensions)
    return b"\x01" + _counted(3, b"\x03\x03" + bytes(32) + b"\0" + _counted(2, b"\x13\x01")
                              + b"\x01\x00" + _counted(2, listed))


class SteppedClient:
    """A TLS client whose first flight the test delivers in any shape."""

    def __init__(self, sni, ca_file, alpn=("http/1.1",)):
        context = ssl.create_default_context(cafile=ca_file)
        context.set_alpn_protocols(list(alpn))
        self._received, self._unsent = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._received, self._unsent, server_hostname=sni)
        with contextlib.suppress(ssl.SSLWantReadError):
            self._tls.do_handshake()
        self.hello = self._unsent.read()[5:]  # without its record header

    def exchange(self, connection, request):
        """Finishes the handshake, sends the request, and gives the first bytes of the reply."""
        self._drive(connection, self._tls.do_handshake)
        self._tls.write(request)
        return self._drive(connection, lambda: self._tls.read(1 << 16))

    def _drive(self, connection, step):
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                connection.send(self._unsent.read())
                data = connection.read_some()
                assert data, "closed during TLS"
                self._received.write(data)
