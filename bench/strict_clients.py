"""Clients that send each request once. Only HTTP/2's GOAWAY makes one go out again."""

import http.client
import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from common import KIB, PATIENCE
from daemon import unix_socket
from sandbox_side import frame, read_until
from stage import API_HOST

DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM = ACK = 1
END_HEADERS, INITIAL_WINDOW_SIZE, WINDOW = 4, 4, 2**30


@dataclass(frozen=True)
class Exit:
    session: str
    address: Path | tuple[str, int]
    placeholder: str


class Client:
    """One connection at a time to API_HOST, which is kept while the other side keeps it."""

    protocol = ""

    def __init__(self, way_out: Exit, tls: dict[str, ssl.SSLContext]) -> None:
        self.exit, self._tls = way_out, tls[self.protocol]
        self._socket: ssl.SSLSocket | None = None

    def post(self, path: str, body: bytes) -> Iterator[bytes]:
        """Gives the reply's body as it comes."""
        raise NotImplementedError

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _connect(self) -> ssl.SSLSocket:
        self.close()
        address = self.exit.address
        if isinstance(address, Path):
            bare = unix_socket(address)
        else:
            bare = socket.create_connection(address, PATIENCE)
            bare.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with bare:
            bare.sendall(f"CONNECT {API_HOST}:443 HTTP/1.1\r\nHost: {API_HOST}\r\n\r\n".encode())
            if not (reply := read_until(bare, b"\r\n\r\n")).startswith(b"HTTP/1.1 200"):
                raise ConnectionRefusedError(reply.decode())
            self._socket = self._tls.wrap_socket(bare, server_hostname=API_HOST)
        return self._socket


def waiting_bytes(connection: ssl.SSLSocket) -> bytes | None:
    """Empty if the other side has closed the connection."""
    connection.setblocking(False)
    try:
        return connection.recv(64 * KIB)
    except ssl.SSLWantReadError:
        return None
    finally:
        connection.settimeout(PATIENCE)


class Http1Client(Client):
    protocol = "http/1.1"

    def post(self, path: str, body: bytes) -> Iterator[bytes]:
        connection = self._socket
        # Every pool looks whether an idle connection has been closed.
        if not connection or waiting_bytes(connection) == b"":
            connection = self._connect()
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nhost: {API_HOST}\r\nx-api-key: {self.exit.placeholder}\r\n"
            f"content-length: {len(body)}\r\n\r\n".encode() + body)
        with http.client.HTTPResponse(connection) as reply:
            reply.begin()
            while piece := reply.read1():
                yield piece
        if reply.will_close:
            self.close()


class Http2Client(Client):
    """It reads no reply's fields, since the body shows whether all went well."""

    protocol = "h2"
    _input, _stream = b"", -1
    _last_stream: int | None = None  # that a GOAWAY has promised to answer

    def post(self, path: str, body: bytes) -> Iterator[bytes]:
        fields = {":method": "POST", ":scheme": "https", ":authority": API_HOST, ":path": path,
                  "x-api-key": self.exit.placeholder, "content-length": str(len(body))}
        block = b"".join(b"\0%c%s%c%s" % (len(name), name.encode(), len(value), value.encode())
                         for name, value in fields.items())
        while True:
            connection = self._usable_connection()
            self._stream += 2
            self._send(frame(HEADERS, END_HEADERS, self._stream, block)
                       + frame(DATA, END_STREAM, self._stream, body))
            while self._last_stream is None or self._stream <= self._last_stream:
                if not (received := self._take_frame()):
                    if not (more := connection.recv(64 * KIB)):
                        raise ConnectionError("closed with a request open")
                    self._input += more
                    continue
                kind, flags, stream, payload = received
                if stream != self._stream:
                    continue
                if kind == RST_STREAM:
                    raise ConnectionError(f"RST_STREAM {int.from_bytes(payload)}")
                if kind == DATA:
                    yield payload
                if kind in (DATA, HEADERS) and flags & END_STREAM:
                    return

    def _usable_connection(self) -> ssl.SSLSocket:
        if connection := self._socket:
            while waiting := waiting_bytes(connection):
                self._input += waiting
            while self._take_frame():
                pass
            if waiting is None and self._last_stream is None:
                return connection
        self._input, self._stream, self._last_stream = b"", -1, None
        connection = self._connect()
        self._send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
                   + frame(SETTINGS, 0, 0, INITIAL_WINDOW_SIZE.to_bytes(2) + WINDOW.to_bytes(4))
                   + frame(WINDOW_UPDATE, 0, 0, WINDOW.to_bytes(4)))
        return connection

    def _send(self, frames: bytes) -> None:
        assert self._socket
        try:
            self._socket.sendall(frames)
        except (ConnectionError, ssl.SSLEOFError):
            pass  # what is left to read says whether that was after a GOAWAY

    def _take_frame(self) -> tuple[int, int, int, bytes] | None:
        end = 9 + int.from_bytes(self._input[:3])
        if len(self._input) < end:
            return None
        kind, flags, stream = self._input[3], self._input[4], int.from_bytes(self._input[5:9])
        payload, self._input = self._input[9:end], self._input[end:]
        if kind == GOAWAY:
            self._last_stream = int.from_bytes(payload[:4])
        elif kind in (SETTINGS, PING) and not flags & ACK:
            self._send(frame(kind, ACK, 0, payload if kind == PING else b""))
        return kind, flags, stream, payload
