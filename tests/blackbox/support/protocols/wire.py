"""HTTP/1 on a socket, byte for byte, for both ends of a test."""

import ctypes
import json
import socket
import ssl
import struct

from .. import PATIENCE

_libcrypto = ctypes.CDLL("libcrypto.so.3")


class Closed(ConnectionError):
    """The peer closed before the thing being read was whole."""


def to_bytes(data):
    return data.encode("latin-1") if isinstance(data, str) else data


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), to_bytes(data))


def build_head(first_line, headers):
    """`headers` is a dict, or a list of pairs where order and repeats matter."""
    pairs = headers.items() if isinstance(headers, dict) else headers
    return to_bytes("\r\n".join([first_line, *(f"{n}: {v}" for n, v in pairs), "", ""]))


def _fields(lines):
    return [(name, value.strip()) for name, _, value in (line.partition(":") for line in lines)]


class Message:
    def __init__(self, head):
        self.head = head  # exactly as received, with the empty line
        self.first_line, *lines = head.decode("latin-1").split("\r\n")[:-2]
        self.headers = _fields(lines)
        self.body = b""
        self.trailers = []

    def header(self, name):
        """Repeated fields are joined with commas; an absent one is None."""
        values = [value for key, value in self.headers if key.lower() == name.lower()]
        return ", ".join(values) if values else None

    @property
    def chunked(self):
        return (self.header("Transfer-Encoding") or "").lower().endswith("chunked")

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)

    def __repr__(self):
        return f"<{self.head!r} {self.body[:300]!r}>"


class Reply(Message):
    def __init__(self, head):
        super().__init__(head)
        self.status = int(self.first_line.split(" ")[1])
        self.reason = self.header("X-Postern-Reason")


class Connection:
    def __init__(self, sock, host=None):
        sock.settimeout(PATIENCE)
        self.socket = sock
        self.host = host  # the default Host field
        self._buffer = bytearray()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def half_close(self):
        # SSLSocket's own shutdown would stop it from decrypting.
        socket.socket.shutdown(self.socket, socket.SHUT_WR)

    def start_tls(self, sni, ca_file, alpn=None):
        """Verifies strictly. With no `ca_file` it verifies nothing; with no `sni`, no name."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = bool(sni and ca_file)
        if ca_file:
            context.load_verify_locations(ca_file)
            context.verify_flags |= ssl.VERIFY_X509_STRICT
        else:
            context.verify_mode = ssl.CERT_NONE
        if alpn:
            context.set_alpn_protocols(alpn)
        self.socket = context.wrap_socket(self.socket, server_hostname=sni)
        return self

    def send(self, data):
        self.socket.sendall(to_bytes(data))

    def read_some(self, most=1 << 18):
        """Gives b"" at the end of the stream."""
        if not self._buffer:
            return self.socket.recv(most)
        return self._take(most)

    def read(self, size):
        while len(self._buffer) < size:
            self._fill()
        return self._take(size)

    def read_until(self, end):
        while (at := self._buffer.find(to_bytes(end))) < 0:
            self._fill()
        return self._take(at + len(end))

    def read_to_end(self):
        """Everything until the peer closes or resets."""
        pieces = []
        try:
            while piece := self.read_some():
                pieces.append(piece)
        except (ConnectionError, ssl.SSLError):
            pass
        return b"".join(pieces)

    def pieces(self, message):
        """Yields a message's body as it arrives, and raises Closed if it is cut short."""
        if message.chunked:
            while size := int(self.read_until("\r\n").split(b";")[0], 16):
                yield from self._exactly(size)
                if self.read(2) != b"\r\n":
                    raise ValueError("a chunk is longer than it said")
            while line := self.read_until("\r\n")[:-2]:
                message.trailers += _fields([line.decode("latin-1")])
        elif length := message.header("Content-Length"):
            yield from self._exactly(int(length))
        elif isinstance(message, Reply):
            yield from iter(self.read_some, b"")

    def read_head(self):
        return Reply(self.read_until("\r\n\r\n"))

    def read_reply(self, method="GET"):
        """The next reply, which may be an interim one."""
        reply = self.read_head()
        bodiless = (method == "HEAD" or reply.status < 200 or reply.status in (204, 304)
                    or method == "CONNECT" and reply.status == 200)
        if not bodiless:
            reply.body = b"".join(self.pieces(reply))
        return reply

    def send_request(self, method, target, headers=(), body=None):
        """Adds Host unless it is given, and Content-Length if there is a body."""
        pairs = list(headers.items() if isinstance(headers, dict) else headers)
        if not any(name.lower() == "host" for name, _ in pairs):
            pairs.insert(0, ("Host", self.host))
        if body is not None:
            pairs.append(("Content-Length", len(body)))
        self.send(build_head(f"{method} {target} HTTP/1.1", pairs) + to_bytes(body or b""))

    def request(self, method, target, headers=(), body=None):
        self.send_request(method, target, headers, body)
        return self.read_reply(method)

    def get(self, target="/", headers=()):
        return self.request("GET", target, headers)

    def _exactly(self, size):
        while size:
            piece = self.read_some(min(size, 1 << 18))
            if not piece:
                raise Closed(f"closed {size} bytes early")
            size -= len(piece)
            yield piece

    def _fill(self):
        # Python 3.13 leaves a failed connection's error in OpenSSL's queue, for the next to find.
        _libcrypto.ERR_clear_error()
        data = self.socket.recv(1 << 16)
        if not data:
            raise Closed(f"closed after {bytes(self._buffer[:300])!r}")
        self._buffer += data

    def _take(self, size):
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data
