"""Whatever a reply's Content-Encoding, it arrives if it can, and never with the credential."""

import contextlib
import gzip
import itertools
import random
import subprocess
import threading
import zlib

import pytest
from support import need
from support.credentials import SECRET, bearer, serve_with
from support.services.origin import raw, stream

TEXT = random.Random(1).randbytes(400_000).hex().encode()
STORED = {"ETag": '"5d41"'}


def through(program, *flags, check=True):
    return lambda data: subprocess.run([need(program), *flags], input=data, check=check,
                                       capture_output=True).stdout


PACK = {"gzip": lambda data: gzip.compress(data, mtime=0), "deflate": zlib.compress,
        "br": through("brotli", "-c", "-q", "4"),
        "zstd": through("zstd", "-c")}
UNPACK = {"br": through("brotli", "-dc", check=False), "zstd": through("zstd", "-dc", check=False)}


def packed(codings, data):
    for coding in codings.split(", "):
        data = PACK[coding](data)
    return data


def curl(proxy, origin):
    return proxy.client(need("curl"), "-sS", "--http2", "--compressed", "--oauth2-bearer",
                        proxy.env["KEY"], origin.url)


@pytest.fixture
def proxy(postern, origin):
    return serve_with(postern)


@pytest.fixture
def fetch(proxy, origin):
    """Has the origin send this, and gives what arrives and whether it looks whole."""

    def run(body, label, status=200, headers=None):
        fields = {"Content-Encoding": label, **(headers or {})}
        origin.route("/", lambda request: request.reply(body, status, fields))
        received = b""
        with proxy.https("api.test") as connection, contextlib.suppress(OSError):
            connection.send_request("GET", "/", bearer(proxy))
            head = connection.read_head()
            for piece in connection.pieces(head):
                received += piece
            return received, head.status == status
        return received, False

    return run


@pytest.mark.parametrize("codings", ["br", "zstd", "gzip, br"])
def test_curl_decodes_what_it_did_not_ask_for(proxy, origin, codings):
    body = packed(codings, TEXT)
    origin.route("/", lambda request: request.reply(body, headers={"Content-Encoding": codings}))
    result = curl(proxy, origin)
    assert result.returncode == 0 and result.stdout == TEXT.decode(), result.stderr


@pytest.mark.parametrize("coding", ["br", "zstd"])
def test_a_reply_is_broken_off_before_the_credential(fetch, coding):
    for at in (0, (128 << 10) - 9, len(TEXT)):
        received, whole = fetch(PACK[coding](TEXT[:at] + SECRET.encode() + TEXT[at:]), coding)
        assert not whole and TEXT[:at].startswith(UNPACK[coding](received))


def test_no_pairing_of_coding_and_label_lets_the_credential_through(fetch):
    echo = f'{{"authorization": "Bearer {SECRET}", "padding": "{"a" * 200}"}}'.encode()
    bodies = {name: packed(name, echo) for name in [*PACK, "gzip, gzip", "zstd, br"]}
    for (name, body), label in itertools.product(bodies.items(), bodies):
        if "," not in name or name == label:
            assert fetch(body, label)[1] is False, (name, label)
    for name in ("gzip", "deflate", "zstd"):
        assert fetch(bodies[name], "UTF-8") == (b"", False), name
    for label in ("gzip", "zstd"):
        assert fetch(echo, label) == (echo.replace(SECRET.encode(), b"*" * len(SECRET)), True)


def test_a_mere_label_passes_and_is_masked(fetch):
    for label in ("UTF-8", "none", "binary", "aws-chunked", "application/json", "ISO-8859-1"):
        assert fetch(b"\0" + SECRET.encode(), label) == (b"\0" + b"*" * len(SECRET), True), label
    assert fetch(b"a", "utf8") == (b"a", True)
    body = gzip.compress(TEXT)
    assert fetch(body, "gzip,aws-chunked") == (body, True)


def test_a_compression_that_comes_as_a_transfer_coding_is_searched(proxy, origin):
    def get(text):
        origin.route("/", raw(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n"
                              + gzip.compress(text), close=True))
        return curl(proxy, origin)

    assert get(b"clean").stdout == "clean"
    echoed = get(SECRET.encode())
    assert echoed.returncode != 0 and echoed.stdout == ""


@pytest.mark.parametrize("coding", PACK)
def test_ranges_of_a_stored_object_arrive(fetch, coding):
    body = PACK[coding](TEXT)
    for first, last in ((0, 999), (1000, 1001), (1002, len(body) - 1)):
        part, place = body[first:last + 1], {"Content-Range": f"bytes {first}-{last}/{len(body)}"}
        assert fetch(part, coding, 206, place | STORED) == (part, True)


def test_a_range_that_could_be_an_echo_does_not(fetch):
    body, place = gzip.compress(SECRET.encode()), {"Content-Range": "bytes 10-99/100"}
    for validator in ({}, {"ETag": 'W/"a"'}):
        received, whole = fetch(body[10:], "gzip", 206, place | validator)
        assert not whole and b"origin_failed" in received
    assert fetch(body, "gzip", 206, place | STORED) == (b"", False)


@pytest.mark.parametrize("coding", [*PACK, "bare deflate"])
def test_a_range_that_a_gateway_has_compressed_is_searched(fetch, coding):
    pack = PACK.get(coding, lambda data: zlib.compress(data)[2:-4])
    label, place = coding.split()[-1], {"Content-Range": "bytes 1-999/1000"} | STORED
    assert fetch(pack(b"a" * 999), label, 206, place) == (pack(b"a" * 999), True)
    assert fetch(pack(b"a" * 99 + SECRET.encode() * 2), label, 206, place) == (b"", False)


def test_half_a_zstd_block_is_held_back_even_at_the_end(fetch):
    body = PACK["zstd"](SECRET[:-1].encode() + b" " + b"a" * 999)
    assert fetch(body[:-8], "zstd") == (b"", False)


@pytest.mark.parametrize("coding", ["br", "zstd"])
def test_a_bomb_is_broken_off(proxy, fetch, coding):
    assert fetch(PACK[coding](bytes(8 << 20)), coding)[1]
    assert not fetch(PACK[coding](bytes(64 << 20)), coding)[1]
    assert "too much" in proxy.record("close", reason="origin_failed")["detail"]


def test_a_zstd_event_is_not_delayed(proxy, origin):
    seen, event = threading.Event(), PACK["zstd"](b"data: 1\n\n")
    origin.route("/", stream(event, seen, event, headers={"Content-Encoding": "zstd"}))
    connection = proxy.https("api.test")
    connection.send_request("GET", "/", bearer(proxy))
    pieces = connection.pieces(connection.read_head())
    assert next(pieces) == event
    seen.set()
    assert b"".join(pieces) == event
