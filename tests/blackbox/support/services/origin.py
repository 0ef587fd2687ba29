"""A scriptable origin that records every connection and request."""

import contextlib
import http
import selectors
import socket
import threading

from .. import PATIENCE
from ..protocols.wire import Connection, Message, build_head, chunk, to_bytes


class Request(Message):
    """A received request, and the means for a handler to answer it."""

    def __init__(self, head, connection):
        super().__init__(head)
        self.method, self.target, self.version = self.first_line.split(" ")
        self.path, _, self.query = self.target.partition("?")
        self.connection = connection  # with `port`, `tls`, `sni` and the event `closed`
        self.pieces = connection.pieces(self)  # the part of the body that is still unread

    def read_body(self):
        self.body += b"".join(self.pieces)
        return self.body

    def send(self, data):
        self.connection.send(data)

    def reply(self, body=b"", status=200, headers=()):
        """Reads the rest of the request, then sends a whole reply."""
        self.read_body()
        head = _head(status, headers, ("Content-Length", len(body)))
        self.send(head if self.method == "HEAD" else head + to_bytes(body))

    def start_stream(self, status=200, headers=()):
        self.send(_head(status, headers, ("Transfer-Encoding", "chunked")))

    def send_chunk(self, data):
        self.send(chunk(data))

    def end_stream(self, trailers=()):
        self.send(build_head("0", trailers))

    def hang_up(self):
        """Closes abruptly: under TLS, with no close_notify."""
        self.connection.close()


def _head(status, headers, framing):
    pairs = headers.items() if isinstance(headers, dict) else headers
    return build_head(f"HTTP/1.1 {status} {http.HTTPStatus(status).phrase}", [*pairs, framing])


def echo(request):
    """Replies with the request's own head and body."""
    request.reply(request.head + request.read_body())


def echo_bytes(connection):
    """A handler for `listen` that sends back whatever arrives."""
    while data := connection.read_some():
        connection.send(data)


def raw(data, close=False):
    """A handler that replies with exactly these bytes."""

    def handle(request):
        request.read_body()
        request.send(data)
        if close:
            request.hang_up()

    return handle


def stream(*steps, headers=()):
    """A handler for a chunked reply. A step is a chunk, or a threading.Event to wait for."""

    def handle(request):
        request.read_body()
        request.start_stream(headers=headers)
        for step in steps:
            if not isinstance(step, threading.Event):
                request.send_chunk(step)
            elif not step.wait(2 * PATIENCE):  # a client that waits for a cut gives up first
                return request.hang_up()
        request.end_stream()

    return handle


class Origin:
    """Speaks HTTP on port 80 and HTTPS on 443. Unrouted paths get `hello from NAME`."""

    def __init__(self, name, address, identity):
        self.name, self.address = name, address
        self.url = f"https://{name}"
        self.greeting = f"hello from {name}\n"
        self.requests = []
        self.context = identity.server_context()
        self.context.sni_callback = lambda sock, sni, _: setattr(sock, "sni", sni)
        self._connections = []
        self._routes = {"/echo": echo}
        self._listeners = []
        self._lock = threading.Lock()
        self._selector = selectors.EpollSelector()
        self._stop, self._stopped = socket.socketpair()
        self._selector.register(self._stopped, selectors.EVENT_READ)
        self.listen(80)
        self.listen(443, tls=True)
        self._thread = threading.Thread(target=self._accept_until_stopped, daemon=True)
        self._thread.start()

    def route(self, path, handler=None):
        """Sends a path, or a prefix that ends in `*`, to `handler(request)`. Also a decorator."""
        if handler is None:
            return lambda function: self.route(path, function)
        self._routes[path] = handler

    def listen(self, port, handler=None, tls=False):
        """Opens another port: for HTTP, or for any protocol through `handler(connection)`."""
        family = socket.AF_INET6 if ":" in self.address else socket.AF_INET
        listener = socket.create_server((self.address, port), family=family, backlog=2048)
        listener.setblocking(False)
        with self._lock:
            self._listeners.append((listener, handler or self._serve_http, tls))
            self._selector.register(listener, selectors.EVENT_READ)

    @property
    def connections(self):
        """Every connection so far, even one that the kernel has only just completed."""
        self._accept()
        return list(self._connections)

    def assert_untouched(self):
        assert not self.connections, f"{self.name} was dialled, and received {self.requests}"

    def close(self):
        self._stop.close()
        self._thread.join()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection.socket, socket.SHUT_RDWR)
        for item in (self._selector, self._stopped, *(entry[0] for entry in self._listeners)):
            item.close()
        self._listeners.clear()

    def _accept_until_stopped(self):
        while all(key.fileobj is not self._stopped for key, _ in self._selector.select()):
            self._accept()

    def _accept(self):
        with self._lock:
            for listener, handler, tls in self._listeners:
                with contextlib.suppress(BlockingIOError):
                    while True:
                        self._start(Connection(listener.accept()[0]), handler, tls)

    def _start(self, connection, handler, tls):
        connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.port = connection.socket.getsockname()[1]
        connection.tls, connection.sni, connection.closed = tls, None, threading.Event()
        self._connections.append(connection)
        threading.Thread(target=self._serve, args=(connection, handler), daemon=True).start()

    def _serve(self, connection, handler):
        # A peer that goes away is ordinary. Any other exception fails the test.
        with contextlib.suppress(OSError), connection:
            if connection.tls:
                connection.socket = self.context.wrap_socket(connection.socket, server_side=True)
                connection.sni = getattr(connection.socket, "sni", None)
            handler(connection)
        connection.closed.set()

    def _serve_http(self, connection):
        while connection.socket.fileno() >= 0:
            request = Request(connection.read_until("\r\n\r\n"), connection)
            self.requests.append(request)
            self._handler_for(request.path)(request)
            request.read_body()
            if (request.header("Connection") or "").lower() == "close":
                return

    def _handler_for(self, path):
        for pattern, handler in reversed(list(self._routes.items())):
            if path == pattern or pattern.endswith("*") and path.startswith(pattern[:-1]):
                return handler
        return lambda request: request.reply(self.greeting)
