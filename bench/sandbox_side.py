"""What the flood and the soak share: a daemon, an origin that misbehaves, and bare clients."""

import base64
import contextlib
import hashlib
import http.client
import os
import re
import socket
import socketserver
import ssl
import struct
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path

from common import KIB, MIB, Failure
from daemon import Daemon, credential, serving, unix_socket
from stage import API_HOST, HOSTS, OPEN_HOST, ORIGIN_ADDRESS, SLOW_ADDRESS, SLOW_HOST, TUNNEL_HOST
from stage import Stage

ECHO_PORT = 7000
POLICY = {
    "unlisted": "deny", "credentials": ["api"],
    "allow": [API_HOST, OPEN_HOST, SLOW_HOST, "*.names.test",
              {"host": TUNNEL_HOST, "protocol": "tls"},
              {"host": f"{SLOW_HOST}:{ECHO_PORT}", "protocol": "tcp"}]}


def reset(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def read_until(connection: socket.socket, end: bytes) -> bytes:
    """May read past `end`."""
    received = b""
    while end not in received:
        if not (piece := connection.recv(64 * KIB)):
            raise ConnectionError(f"closed after {received[:200]!r}")
        received += piece
    return received


class Unruly(socketserver.BaseRequestHandler):
    """Echoes on ECHO_PORT. On port 80 it has /socket, /bomb, /broken, and else an endless reply."""

    bomb = zlib.compress(bytes(64 * MIB))

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            if self.request.getsockname()[1] == ECHO_PORT or self.answer():
                while piece := self.request.recv(64 * KIB):
                    self.request.sendall(piece)

    def answer(self) -> bool:
        """Whether to go on by echoing."""
        head, send = read_until(self.request, b"\r\n\r\n"), self.request.sendall
        if key := re.search(rb"Sec-WebSocket-Key: (\S+)", head):
            digest = hashlib.sha1(key[1] + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest()
            send(b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n"
                 b"Sec-WebSocket-Accept: %s\r\n\r\n" % base64.b64encode(digest))
        elif b" /bomb " in head:
            send(b"HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\nConnection: close\r\n"
                 b"Content-Length: %d\r\n\r\n%s" % (len(self.bomb), self.bomb))
        elif b" /broken " in head:
            send(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")
            reset(self.request)
        elif head.startswith(b"GET "):
            self.request.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 64 * KIB)
            send(b"HTTP/1.1 200 OK\r\n\r\n")
            while True:
                send(bytes(64 * KIB))
        return bool(key)


class NoSuchName(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        query, connection = self.request
        connection.sendto(query[:2] + b"\x81\x83" + query[4:], self.client_address)


class UnrulyServer(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 4096


@contextlib.contextmanager
def staged_daemon(stage: Stage, **sections: object) -> Iterator[Daemon]:
    """Its resolver knows no name, so one under names.test is allowed and then fails."""
    config = {
        "policy": POLICY, "credentials": {"api": credential(API_HOST, SLOW_HOST)
                                          | {"plaintext": True}},
        "network": {"hosts": HOSTS, "private": [ORIGIN_ADDRESS, SLOW_ADDRESS],
                    "dns": [f"{SLOW_ADDRESS}:5353"], "ca_file": str(stage.ca_file)}, **sections}
    with contextlib.ExitStack() as stack:
        stack.enter_context(stage.origin())
        servers: list[socketserver.BaseServer] = [
            socketserver.UDPServer((SLOW_ADDRESS, 5353), NoSuchName),
            *(UnrulyServer((SLOW_ADDRESS, port), Unruly) for port in (80, ECHO_PORT))]
        for server in servers:
            stack.enter_context(server)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.callback(server.shutdown)
        root = stack.enter_context(stage.directory())
        yield stack.enter_context(serving(stage.options.binary, root, config))


def descriptors(pid: int) -> int:
    directory = Path(f"/proc/{pid}/fd")
    try:
        return directory.stat().st_size or len(os.listdir(directory))
    except PermissionError as error:
        raise Failure("counting Postern's descriptors needs root or Linux 6.2") from error


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def http2_requests(host: str, path: str, count: int) -> bytes:
    """The preface, and that many GETs."""
    block = b"\x82\x87\x04%c%s\x01%c%s" % (len(path), path.encode(), len(host), host.encode())
    return (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0)
            + b"".join(frame(1, 5, 1 + 2 * number, block) for number in range(count)))


class Sandbox:
    """A new session, and its clients. They verify no certificate."""

    def __init__(self, daemon: Daemon, name: str, **fields: object) -> None:
        self.name, self.path = name, daemon.root / f"{name}.sock"
        daemon.create(name, **fields)
        self.key: str = daemon.call("GET", f"sessions/{name}/env").get("KEY", "")
        self.tls = {protocol: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                    for protocol in ("http/1.1", "h2")}
        for protocol, context in self.tls.items():
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            context.set_alpn_protocols([protocol])

    def dial(self, first_bytes: bytes = b"") -> socket.socket:
        connection = unix_socket(self.path)
        with contextlib.suppress(ConnectionError):
            connection.sendall(first_bytes)
        return connection

    def tunnel(self, host: str, port: int) -> socket.socket:
        connection = self.dial(f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        if not (reply := read_until(connection, b"\r\n\r\n")).startswith(b"HTTP/1.1 200"):
            connection.close()
            raise ConnectionRefusedError(reply.decode())
        return connection

    def secure(self, host: str, protocol: str = "http/1.1") -> socket.socket:
        return self.tls[protocol].wrap_socket(self.tunnel(host, 443), server_hostname=host)

    def fetch(self, connection: socket.socket, host: str, target: str,
              body: bytes | None = None) -> int:
        """Reads the whole reply, closes the connection, and gives the status."""
        with contextlib.closing(http.client.HTTPConnection(host)) as client:
            client.sock = connection
            headers = {"x-api-key": self.key} if host in (API_HOST, SLOW_HOST) else {}
            client.request("PUT" if body else "GET", target, body, headers)
            reply = client.getresponse()
            reply.read()
            return reply.status
