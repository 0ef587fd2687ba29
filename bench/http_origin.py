"""An HTTPS origin in this process, for replies that nginx can't give."""

import contextlib
import ssl
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from stage import Stage


class Replier(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def reply(self, kind: str, content: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):  # clients leave abruptly
            super().handle()

    def log_message(self, format: str, *arguments: object) -> None:
        pass


class HttpOrigin(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, stage: Stage, address: tuple[str, int], handler: type[Replier]) -> None:
        super().__init__(address, handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(stage.root / "leaf.pem", stage.root / "leaf.pem.key")
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        with self:
            threading.Thread(target=self.serve_forever, daemon=True).start()
            try:
                yield
            finally:
                self.shutdown()
