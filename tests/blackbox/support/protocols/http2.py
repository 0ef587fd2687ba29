"""HTTP/2 frame by frame, for both ends of a test, and real nghttpd as an origin."""

import subprocess
import threading
from dataclasses import dataclass, field

from .. import PATH, PATIENCE, listens, missing, need, wait_for
from ..services.origin import Origin
from .wire import Closed, to_bytes

try:
    import h2.config
    import h2.connection
    import h2.events
except ImportError:
    h2 = None

HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, CONTINUATION = 1, 3, 4, 6, 7, 9
PROTOCOL_ERROR, INTERNAL_ERROR, REFUSED_STREAM, CANCEL, ENHANCE_YOUR_CALM = 1, 2, 7, 8, 11


def need_h2():
    if h2 is None:
        missing("the Python module h2 is missing; it comes from the package python3-h2")


def frame(kind, stream_id=0, payload=b"", flags=0):
    return (len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream_id.to_bytes(4, "big")
            + payload)


@dataclass
class Stream:
    """What has arrived on one stream."""

    id: int
    headers: list = field(default_factory=list)
    interim: list = field(default_factory=list)
    body: bytearray = field(default_factory=bytearray)
    trailers: list = field(default_factory=list)
    ended: bool = False
    reset: int = None
    stalled: bool = False  # its window is not opened again

    def header(self, name):
        return dict(self.headers).get(name)

    @property
    def status(self):
        return int(self.header(":status"))

    @property
    def reason(self):
        return self.header("x-postern-reason")


class Peer:
    """One end of a connection. It sends whatever it is told to, valid or not."""

    def __init__(self, connection, client=True):
        need_h2()
        self.connection, self.streams, self.goaway = connection, {}, None
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(
            client_side=client, header_encoding="latin-1", validate_outbound_headers=False,
            normalize_outbound_headers=False, normalize_inbound_headers=False))
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self._pongs = 0
        self.flush()

    def flush(self):
        self.connection.send(self.h2.data_to_send())

    def read(self):
        if not (data := self.connection.read_some()):
            raise Closed("the HTTP/2 connection closed")
        for event in self.h2.receive_data(data):
            if isinstance(event, h2.events.ConnectionTerminated):
                self.goaway = event.error_code
            elif isinstance(event, h2.events.PingAckReceived):
                self._pongs += 1
            elif stream_id := getattr(event, "stream_id", 0):
                self._note(self.streams.setdefault(stream_id, Stream(stream_id)), event)
        self.flush()

    def _note(self, stream, event):
        if isinstance(event, (h2.events.RequestReceived, h2.events.ResponseReceived)):
            stream.headers = list(event.headers)
        elif isinstance(event, h2.events.InformationalResponseReceived):
            stream.interim.append(dict(event.headers))
        elif isinstance(event, h2.events.TrailersReceived):
            stream.trailers = list(event.headers)
        elif isinstance(event, h2.events.DataReceived):
            stream.body += event.data
            if not stream.stalled:
                self.h2.acknowledge_received_data(event.flow_controlled_length, stream.id)
        elif isinstance(event, h2.events.StreamEnded):
            stream.ended = True
        elif isinstance(event, h2.events.StreamReset):
            stream.reset = event.error_code

    def until(self, condition):
        while not (value := condition()):
            self.read()
        return value

    def ping(self):
        """Returns once the other end has dealt with all that was sent before."""
        expected = self._pongs + 1
        self.h2.ping(bytes(8))
        self.flush()
        self.until(lambda: self._pongs == expected)

    def finish(self, stream):
        self.until(lambda: stream.ended or stream.reset is not None)
        return stream

    def send_headers(self, stream, headers, end=False):
        self.h2.send_headers(stream.id, headers, end_stream=end)
        self.flush()

    def send_data(self, stream, data, end=False):
        data = memoryview(to_bytes(data))
        while data:
            room = self.until(lambda: self.h2.local_flow_control_window(stream.id))
            size = min(room, self.h2.max_outbound_frame_size)
            self.h2.send_data(stream.id, bytes(data[:size]))
            data = data[size:]
            self.flush()
        if end:
            self.h2.end_stream(stream.id)
            self.flush()

    def reset(self, stream, code=CANCEL):
        self.h2.reset_stream(stream.id, code)
        self.flush()

    def head(self, path="/", headers=(), method="GET", authority=None):
        return [(":method", method), (":scheme", "https"),
                (":authority", authority or self.connection.host), (":path", path), *headers]

    def start(self, *request, end=True, **named):
        """Sends `head(…)` on a new stream."""
        stream = Stream(self.h2.get_next_available_stream_id())
        self.streams[stream.id] = stream
        self.send_headers(stream, self.head(*request, **named), end)
        return stream

    def get(self, *request, **named):
        return self.finish(self.start(*request, **named))

    def post(self, path, body, headers=()):
        stream = self.start(path, headers, "POST", end=False)
        self.send_data(stream, body, end=True)
        return self.finish(stream)

    def reply(self, stream, body=b""):
        """Reads the rest of the request, then sends a whole reply."""
        self.finish(stream)
        self.send_headers(stream, [(":status", "200")])
        self.send_data(stream, body, end=True)


def connect(proxy, host="api.test"):
    """A client that offers only h2, inside an inspected connection."""
    ca_file = proxy.ca_file
    connection = proxy.tunnel(host).start_tls(host, ca_file, alpn=["h2"])
    assert connection.socket.selected_alpn_protocol() == "h2"
    return Peer(connection)


class ScriptedOrigin(Origin):
    """Speaks only HTTP/2. Each request goes in turn to `handler(peer, stream)`, by its path."""

    def __init__(self, name, address, identity):
        need_h2()
        super().__init__(name, address, identity)
        self.context.set_alpn_protocols(["h2"])
        self._routes = {"*": lambda peer, stream: peer.reply(stream, self.greeting)}
        self.may_greet = threading.Event()
        self.may_greet.set()

    def _serve_http(self, connection):
        self.may_greet.wait(PATIENCE)
        peer, last = Peer(connection, client=False), 0
        while True:
            last = peer.until(lambda: min((n for n in peer.streams if n > last), default=0))
            self.requests.append(stream := peer.streams[last])
            self._handler_for(stream.header(":path"))(peer, stream)


class Nghttpd:
    """Speaks only HTTP/2, on ports 80 and 443. It serves `files`, and echoes an upload."""

    def __init__(self, name, address, identity, *flags):
        self.name, self.url, self.greeting = name, f"https://{name}", f"hello from {name}\n"
        self.files = identity.key_file.parent / name
        self.files.mkdir()
        (self.files / "index.html").write_text(self.greeting)
        command = [need("nghttpd", "nghttp2-server"), "-a", address, "-d", self.files,
                   "--echo-upload", *flags]
        self._processes = [
            subprocess.Popen([*command, *rest], env={"PATH": PATH})
            for rest in (["--no-tls", "80"], ["443", identity.key_file, identity.certificate_file])]
        for port in (80, 443):
            wait_for(lambda: listens(address, port), "nghttpd")

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait(PATIENCE)
