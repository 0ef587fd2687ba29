"""A client of the control API, and requests that wait for an answer."""

import json
import socket

from . import wait_for
from .protocols.wire import Connection

HOLD = {"no_approver": "hold"}


class Events:
    def __init__(self, connection):
        self.connection, self.head = connection, connection.read_head()
        self._pieces, self._text = connection.pieces(self.head), b""

    def next(self):
        """Gives the next event's name and data."""
        while b"\n\n" not in self._text:
            self._text += next(self._pieces)
        block, _, self._text = self._text.partition(b"\n\n")
        fields = dict(line.split(": ", 1) for line in block.decode().split("\n"))
        return fields["event"], json.loads(fields["data"])


class Control:
    """The socket of the one Postern process of a test."""

    def __init__(self, postern, path=None):
        [self.path] = [path] if path else wait_for(
            lambda: list(postern.state.glob("control/*.sock")), "the socket")

    def dial(self):
        sock = socket.socket(socket.AF_UNIX)
        sock.connect(str(self.path))
        return Connection(sock, "postern")

    def call(self, method, route, document=None, headers=()):
        body = document if document is None or isinstance(document, str) else json.dumps(document)
        with self.dial() as connection:
            return connection.request(method, route, headers, body)

    def get(self, route):
        reply = self.call("GET", route)
        assert reply.status == 200, reply
        return reply.json()

    def events(self, query=""):
        connection = self.dial()
        connection.send_request("GET", "/v1/events" + query)
        return Events(connection)

    def questions(self, count):
        """Waits until exactly that many are open."""

        def listed():
            questions = self.get("/v1/questions")
            return len(questions) == count and [questions]

        return wait_for(listed, f"{count} open questions")[0]

    def question(self):
        return self.questions(1)[0]


def send(proxy, host="api.test", method="GET", path="/", body=None):
    """Sends an HTTPS request, and gives the connection without waiting for the reply."""
    connection = proxy.https(host)
    connection.send_request(method, path, body=body)
    return connection
