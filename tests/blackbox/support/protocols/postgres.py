"""PostgreSQL's login, for the clients and servers that no real program would be."""

import base64
import hashlib
import hmac
import struct

SSL_REQUEST, GSS_REQUEST = (struct.pack("!II", 8, code) for code in (80877103, 80877104))


def greeting(code, body):
    return struct.pack("!II", 8 + len(body), code) + body


def startup(*words, minor=0):
    return greeting(0x30000 + minor, "".join(f"{word}\0" for word in words).encode() + b"\0")


def cancel(key):
    return greeting(80877102, key)


def message(kind, body):
    return kind + struct.pack("!I", 4 + len(body)) + body


def authentication(step, data=b""):
    return message(b"R", struct.pack("!I", step) + data)


def read_greeting(connection):
    return connection.read(struct.unpack("!I", connection.read(4))[0] - 4)


def read_message(connection):
    return connection.read(1), read_greeting(connection)


def read_until(connection, kinds=b"ZE"):
    """The last message of each kind, up to one of these."""
    seen = {}
    while not any(kind in kinds for kind in seen):
        seen.update([read_message(connection)])
    return seen


def log_in(connection, password):
    """Answers SCRAM after a start-up message, and gives what `read_until` gives."""
    seen = read_until(connection, b"RE")
    if b"E" in seen:
        return seen
    first = b"n=,r=made-up"
    connection.send(message(b"p", b"SCRAM-SHA-256\0" + struct.pack("!I", 3 + len(first))
                            + b"n,," + first))
    challenge = read_message(connection)[1][4:]
    nonce, salt, count = (part[2:] for part in challenge.split(b","))
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), base64.b64decode(salt), int(count))
    key, last = hmac.digest(salted, b"Client Key", "sha256"), b"c=biws,r=" + nonce
    mask = hmac.digest(hashlib.sha256(key).digest(), b",".join([first, challenge, last]), "sha256")
    proof = base64.b64encode(bytes(a ^ b for a, b in zip(key, mask)))
    connection.send(message(b"p", last + b",p=" + proof))
    return seen | read_until(connection)
