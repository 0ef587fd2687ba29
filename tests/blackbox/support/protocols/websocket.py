"""WebSocket frame by frame, for both ends of a test."""

import base64
import hashlib
import json

KEY = "dGhlIHNhbXBsZSBub25jZQ=="
HANDSHAKE = {"Connection": "keep-alive, Upgrade", "Upgrade": "websocket",
             "Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": KEY}
TEXT, BINARY, CLOSE, PING, PONG, FINAL = 1, 2, 8, 9, 10, 0x80


def accept_of(key):
    return base64.b64encode(
        hashlib.sha1(key.encode() + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest()).decode()


def _scramble(payload, key):
    repeated = (key * (len(payload) // 4 + 1))[:len(payload)]
    number = int.from_bytes(payload, "big") ^ int.from_bytes(repeated, "big")
    return number.to_bytes(len(payload), "big")


def frame(first, payload, key=b""):
    """A client's frame has a `key` of four bytes."""
    size, masked = len(payload), 0x80 if key else 0
    if size < 126:
        length = bytes([masked | size])
    elif size < 1 << 16:
        length = bytes([masked | 126]) + size.to_bytes(2, "big")
    else:
        length = bytes([masked | 127]) + size.to_bytes(8, "big")
    return bytes([first]) + length + key + (_scramble(payload, key) if key else payload)


class Socket:
    """One end, after the handshake."""

    def __init__(self, connection, key=b""):
        self.connection, self.key, self.controls = connection, key, []

    @classmethod
    def accept(cls, request):
        accepted = accept_of(request.header("Sec-WebSocket-Key"))
        request.send("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                     f"Connection: Upgrade\r\nSec-WebSocket-Accept: {accepted}\r\n\r\n")
        return cls(request.connection)

    @classmethod
    def open(cls, connection, path, headers=None):
        reply = connection.get(path, HANDSHAKE | (headers or {}))
        assert reply.status == 101, reply
        return cls(connection, b"\x11\x22\x33\x44")

    def send_frame(self, first, payload):
        self.connection.send(frame(first, payload, self.key))

    def send(self, document):
        self.send_frame(FINAL | TEXT, json.dumps(document).encode())

    def receive(self):
        """The next message as JSON, or None at a Close. Control frames join `controls`."""
        message = b""
        while True:
            first, second = self.connection.read(2)
            size = second & 127
            if size >= 126:
                size = int.from_bytes(self.connection.read(2 if size == 126 else 8), "big")
            key = self.connection.read(4) if second & 0x80 else b""
            payload = self.connection.read(size)
            payload = _scramble(payload, key) if key else payload
            if first & 8:
                self.controls.append((first & 15, payload))
                if first & 15 == CLOSE:
                    return None
                continue
            message += payload
            if first & FINAL:
                return json.loads(message)
