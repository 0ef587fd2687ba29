"""A client's side of one listener of `postern serve`."""

import contextlib
import functools
import ipaddress
import os
import signal
import socket
import struct
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from . import PATH, PATIENCE, wait_for
from .protocols.wire import Connection, to_bytes


def authority(host, port=None):
    host = f"[{host}]" if ":" in host else host
    return f"{host}:{port}" if port else host


def socks_request(host, port, command=1):
    """`host` is sent as an address if it is one, and always as a name if it is bytes."""
    target = bytes([3, len(host)]) + to_bytes(host)
    if isinstance(host, str):
        with contextlib.suppress(ValueError):
            packed = ipaddress.ip_address(host).packed
            target = bytes([1 if len(packed) == 4 else 4]) + packed
    return bytes([5, command, 0]) + target + struct.pack("!H", port)


def read_socks_reply(connection):
    version, code, _, kind = connection.read(4)
    assert version == 5
    connection.read({1: 4, 4: 16}[kind] + 2)
    return code


class Proxy:
    """`address` is HOST:PORT, or the path of a Unix socket."""

    def __init__(self, postern, address, process=None, session="default"):
        self.address, self.process, self.session = address, process, session
        self.url = f"http://{address}"
        self.audit, self.record = postern.audit, postern.record
        self._postern = postern
        self.connections = []

    @property
    def port(self):
        return urlsplit(self.url).port

    @functools.cached_property
    def env(self):
        return self._postern.json("session", "env", self.session)

    @functools.cached_property
    def ca_file(self):
        path = self._postern.root / f"ca-{id(self):x}.pem"
        path.write_text(self._postern.output("ca"))
        return path

    def pids(self):
        """The daemon and its children."""
        pid = self.process.pid
        children = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == pid:
                    children.append(int(stat.parent.name))
        return [pid, *children]

    def reload(self, **config):
        """Has the daemon take this config, and waits until it has."""
        before = self.log.read_text().count("reloaded")
        self._postern.configure(**config)
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.log.read_text().count("reloaded") > before, "the reload")
        assert "not reloaded" not in self.log.read_text()

    def stop(self):
        """The second signal cuts the drain short."""
        self.process.terminate()
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(PATIENCE)

    def kill_all(self):
        """The children go first, so that none of them sees the daemon end."""
        for pid in reversed(self.pids()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait(PATIENCE)

    def client(self, *command, input=None, env=None):
        """Runs a program in the working directory with the session's variables."""
        clean = {"PATH": PATH, "HOME": str(self._postern.home), "LANG": "C.UTF-8"}
        return subprocess.run(
            list(map(str, command)), env=clean | self.env | (env or {}), cwd=self._postern.work,
            input=input or "", capture_output=True, text=not isinstance(input, bytes),
            timeout=2 * PATIENCE, start_new_session=True)

    def dial(self, host=None, source=None):
        """A bare connection to the listener."""
        if str(self.address).startswith("/"):
            sock = socket.socket(socket.AF_UNIX)
            sock.connect(str(self.address))
        else:
            sock = socket.create_connection(
                (urlsplit(self.url).hostname, self.port), PATIENCE, source and (source, 0))
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connections.append(Connection(sock, host))
        return self.connections[-1]

    def connect(self, host, port=443, headers=()):
        """Sends CONNECT, and gives the connection and the reply."""
        connection = self.dial(authority(host, port))
        reply = connection.request("CONNECT", authority(host, port), headers)
        connection.host = authority(host, None if port in (80, 443) else port)
        return connection, reply

    def tunnel(self, host, port=443):
        connection, reply = self.connect(host, port)
        assert reply.status == 200, reply
        return connection

    def https(self, host, port=443):
        """An inspected TLS connection, ready for requests."""
        ca_file = self.ca_file
        return self.tunnel(host, port).start_tls(host, ca_file)

    def socks(self, host, port=443):
        """Asks by SOCKS5, and gives the connection and the reply code."""
        name = host.decode("latin-1") if isinstance(host, bytes) else host
        connection = self.dial(authority(name, None if port in (80, 443) else port))
        connection.send(b"\x05\x01\x00")
        assert connection.read(2) == b"\x05\x00"
        connection.send(socks_request(host, port))
        return connection, read_socks_reply(connection)

    def request(self, method, url, headers=(), body=None):
        """One request on a new connection. If CONNECT is refused, that is the reply."""
        parts = urlsplit(url)
        if parts.scheme == "http":
            with self.dial(parts.netloc) as connection:
                return connection.request(method, url, headers, body)
        ca_file = self.ca_file
        connection, reply = self.connect(parts.hostname, parts.port or 443)
        with connection:
            if reply.status != 200:
                return reply
            target = url.removeprefix(f"https://{parts.netloc}") or "/"
            connection.start_tls(parts.hostname, ca_file)
            return connection.request(method, target, headers, body)

    def get(self, url, headers=()):
        return self.request("GET", url, headers)

    def close_connections(self):
        for connection in self.connections:
            connection.close()
