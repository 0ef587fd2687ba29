"""What an origin sends back never holds the value that Postern added."""

import base64
import gzip
import json
import random
import threading
import zlib
from urllib.parse import quote, quote_plus

import pytest
from support import need, wait_for
from support.credentials import bearer, config_with, serve_with
from support.services.origin import raw, stream

SECRET = "sk-7Qw/e+Rt=9yU<io>pZx41"
STARS = "*" * len(SECRET)


@pytest.fixture
def proxy(postern, origin):
    return serve_with(postern, secret=SECRET)


def test_an_echo_is_masked_at_the_same_length(behind, postern, origin):
    need("curl")
    script = 'curl -sS -H "Authorization: Bearer $KEY" https://api.test/echo'
    result = behind("sh", "-c", script, **config_with(postern, secret=SECRET))
    sent = origin.requests[0].head.decode().replace("\r\n", "\n")
    assert SECRET in sent
    assert result.stdout == sent.replace(SECRET, STARS)


def test_each_spelling_is_masked(proxy, origin):
    escaped = [quote(SECRET), quote_plus(SECRET), SECRET.replace("/", "\\/"),
               SECRET.replace("<", "\\u003c").replace(">", "\\u003e")]
    encoded = [encode(f"{lead}{SECRET}".encode()).decode() for lead in ("", "u:", "user:a:")
               for encode in (base64.b64encode, base64.urlsafe_b64encode)]
    origin.route("/", lambda request: request.reply("\n".join(escaped + encoded)))
    lines = proxy.get("https://api.test/", bearer(proxy)).text.split("\n")
    assert lines[:len(escaped)] == ["*" * len(text) for text in escaped]
    for line, text in zip(lines[len(escaped):], encoded, strict=True):
        assert len(line) == len(text) and line.count("*") >= len(SECRET) * 4 // 3 - 1


def test_an_echo_of_basic_is_masked(proxy, origin):
    pair = base64.b64encode(f"agent:{proxy.env['KEY']}".encode()).decode()
    reply = proxy.get("https://api.test/echo", {"Authorization": f"Basic {pair}"})
    assert base64.b64encode(b"agent:").decode() + "*" * 32 in reply.text


def test_heads_interim_replies_and_trailers_are_masked(proxy, origin):
    origin.route("/", raw(
        f"HTTP/1.1 103 Early Hints\r\nLink: </{SECRET}>\r\n\r\n"
        f"HTTP/1.1 400 Bad {SECRET}\r\nX-Request-Id: {SECRET}\r\nTransfer-Encoding: chunked\r\n\r\n"
        f"0\r\nX-Seen: {SECRET}\r\n\r\n"))
    connection = proxy.https("api.test")
    assert connection.get("/", bearer(proxy)).header("Link") == f"</{STARS}>"
    reply = connection.read_reply()
    assert reply.first_line == f"HTTP/1.1 400 Bad {STARS}"
    assert (reply.header("X-Request-Id"), reply.trailers) == (STARS, [("X-Seen", STARS)])
    assert SECRET not in json.dumps(proxy.record("close"))


def test_a_malformed_reply_is_not_quoted(proxy, origin):
    replies = {f"{SECRET} 200 OK\r\n\r\n": "origin_failed",
               f"HTTP/1.1 200 OK\r\nContent-Length: 1{SECRET}\r\n\r\n": "origin_failed",
               f"HTTP/1.1 200 OK\r\nTransfer-Encoding: {SECRET}\r\n\r\n": "origin_failed",
               f"HTTP/1.1 200 OK\r\nContent-Length: {SECRET}\r\n\r\n": None,
               f"HTTP/1.1 200 OK\r\n{SECRET}\r\nContent-Length: 0\r\n\r\n": None,
               f"HTTP/1.1 200 OK\nA: b\n {SECRET}\nContent-Length: 0\n\n": None}
    for text, reason in replies.items():
        origin.route("/", raw(text, close=True))
        reply = proxy.get("https://api.test/", bearer(proxy))
        assert reply.reason == reason
        assert SECRET.encode() not in reply.head + reply.body
    assert SECRET not in str(proxy.audit())


def test_a_later_request_without_the_placeholder_cannot_read_it_back(proxy, origin):
    origin.route("/last", lambda request: request.reply(origin.requests[0].header("Authorization")))
    proxy.get("https://api.test/", bearer(proxy))
    assert proxy.get("https://api.test/last").text == f"Bearer {STARS}"


def test_drawing_401s_does_not_uncover_an_earlier_value(postern, origin):
    runs = postern.home / "runs"
    script = f"echo >>{runs}; echo made-up-value-$(wc -l <{runs})"
    proxy = serve_with(postern, source={"type": "command", "argv": ["sh", "-c", script]})
    origin.route("/401", lambda request: request.reply(status=401))
    origin.route("/old", lambda request: request.reply(origin.requests[0].header("Authorization")))

    def latest():
        assert proxy.get("https://api.test/401", bearer(proxy)).status == 401
        return origin.requests[-1].header("Authorization")

    wait_for(lambda: latest() == "Bearer made-up-value-5", "the fifth value")
    assert proxy.get("https://api.test/old").text == "Bearer " + "*" * len("made-up-value-1")


def test_a_secret_across_chunks_is_masked_and_events_are_not_delayed(proxy, origin):
    first, second = threading.Event(), threading.Event()
    origin.route("/", stream("data: one\n\n", first, f"data: {SECRET[:9]}", second,
                             f"{SECRET[9:]}\n\n"))
    connection = proxy.https("api.test")
    connection.send_request("GET", "/", bearer(proxy))
    pieces = connection.pieces(connection.read_head())
    assert next(pieces) == b"data: one\n\n"
    first.set()
    assert next(pieces) == b"data: "
    second.set()
    assert b"".join(pieces).decode() == f"{STARS}\n\n"


def test_a_body_that_ends_like_the_secret_begins_is_whole(proxy, origin):
    origin.route("/", lambda request: request.reply(f"end {SECRET[:9]}"))
    assert proxy.get("https://api.test/", bearer(proxy)).text == f"end {SECRET[:9]}"


def test_only_readable_encodings_are_offered(proxy, origin):
    proxy.get("https://api.test/", bearer(proxy) | {"Accept-Encoding": "br, gzip, zstd"})
    assert origin.requests[0].header("Accept-Encoding") == "gzip"


def test_a_clean_compressed_reply_arrives_unchanged(proxy, origin):
    body = gzip.compress(random.Random(1).randbytes(200_000).hex().encode())
    origin.route("/", lambda request: request.reply(body, headers={"Content-Encoding": "gzip"}))
    assert proxy.get("https://api.test/", bearer(proxy)).body == body


def test_a_compressed_secret_breaks_the_reply_off_before_it(proxy, origin):
    packer, seen = zlib.compressobj(wbits=31), threading.Event()
    origin.route("/", stream(
        packer.compress(b"before\n") + packer.flush(zlib.Z_SYNC_FLUSH), seen,
        packer.compress(SECRET.encode()) + packer.flush(), headers={"Content-Encoding": "gzip"}))
    connection = proxy.https("api.test")
    connection.send_request("GET", "/", bearer(proxy))
    received = b""
    with pytest.raises(OSError):
        for piece in connection.pieces(connection.read_head()):
            received += piece
            seen.set()
    assert zlib.decompressobj(31).decompress(received) == b"before\n"


def test_a_reply_in_an_unreadable_encoding_is_refused(proxy, origin):
    origin.route("/", lambda request: request.reply("opaque", headers={"Content-Encoding": "xz"}))
    reply = proxy.get("https://api.test/", bearer(proxy))
    assert (reply.status, reply.reason) == (502, "origin_failed")
    assert "opaque" not in reply.text
