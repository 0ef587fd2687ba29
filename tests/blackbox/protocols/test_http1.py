"""HTTP/1 keeps its bytes, its meaning and its timing on the way through."""

import hashlib
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PATIENCE, wait_for
from support.protocols.wire import Closed, chunk
from support.services.origin import raw, stream

MEBIBYTE = random.Random(3).randbytes(1 << 20)
CHUNKED = {"Transfer-Encoding": "chunked"}
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


@pytest.fixture
def proxy(postern, origin):
    return postern.serve(allow=["api.test", {"host": "api.test:5432", "protocol": "tcp"}])


@pytest.fixture(params=["https", "http"])
def client(request, proxy):
    return proxy.https("api.test") if request.param == "https" else proxy.tunnel("api.test", 80)


# Connections

def test_keep_alive_on_both_sides(client, origin):
    for number in range(3):
        assert client.request("POST", "/echo", body=f"n{number}").text.endswith(f"n{number}")
    assert len(origin.connections) == 1


def test_origin_connections_are_pooled_across_clients(postern, origins):
    nginx = origins.nginx("www.test")
    proxy = postern.serve(allow=["www.test"])
    for _ in range(3):
        assert proxy.get(nginx.url).text == nginx.greeting
    wait_for(lambda: len(nginx.requests) == 3)
    assert len({entry["connection"] for entry in nginx.requests}) == 1


def test_a_pooled_connection_that_the_origin_closed_is_not_used(client, origin):
    origin.route("/first", raw(OK, close=True))
    assert client.get("/first").text == "ok"
    wait_for(origin.connections[0].closed.is_set)
    assert client.request("POST", "/", body="once").text == origin.greeting
    assert [request.body for request in origin.requests] == [b"", b"once"]


@pytest.mark.parametrize("method, status, arrivals", [
    ("GET", 200, 2), ("HEAD", 200, 2), ("OPTIONS", 200, 2), ("PUT", 200, 2), ("DELETE", 200, 2),
    ("POST", 502, 1)])
def test_only_a_safe_request_is_sent_again_when_a_pooled_connection_dies_under_it(
        client, origin, method, status, arrivals):
    @origin.route("/racy")
    def close_the_old_connection(request):
        if request.connection is origin.connections[0]:
            return request.hang_up()
        request.reply()

    client.get("/")
    assert client.request(method, "/racy").status == status
    assert [request.path for request in origin.requests].count("/racy") == arrivals


def test_bytes_after_a_reply_never_answer_the_next_request(client, origin):
    origin.route("/first", raw(OK + b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged"))
    assert client.get("/first").text == "ok"
    assert client.get("/").text == origin.greeting


def test_pipelined_requests_are_answered_in_order(client):
    client.send("".join(f"POST /echo?{n} HTTP/1.1\r\nHost: api.test\r\nContent-Length: 1\r\n\r\n{n}"
                        for n in range(10)))
    for number in range(10):
        text = client.read_reply().text
        assert text.startswith(f"POST /echo?{number} ") and text.endswith(f"\n{number}")


def test_a_client_that_leaves_closes_the_origins_connection(client, origin):
    origin.route("/", lambda request: request.connection.read_to_end())
    client.send_request("GET", "/")
    [request] = wait_for(lambda: origin.requests)
    client.reset()
    assert request.connection.closed.wait(PATIENCE / 2)


# Bytes

@pytest.mark.parametrize("target", ["/@scope%2fpkg", "/m/a%3Ab?z=1&a=%2b", "/a//b;c?", "/?q=[1]|"])
def test_a_request_is_forwarded_byte_for_byte(client, origin, target):
    sent = (f"GET {target} HTTP/1.1\r\nX-API-KEY: k\r\nhost: api.test\r\nx-twice: 1\r\n"
            "Accept: a,  b\r\nX-Twice: 2\r\nX-Latin: caf\xe9\r\n\r\n").encode("latin-1")
    client.send(sent)
    assert client.read_reply().status == 200
    assert origin.requests[0].head == sent


def test_a_reply_is_forwarded_byte_for_byte(client, origin):
    sent = (b"HTTP/1.1 299 Quite Fine\r\nset-cookie: a=1\r\ncontent-LENGTH: 3\r\n"
            b"Set-Cookie: b=2\r\nContent-Encoding: unheard-of\r\n\r\n\x00\xff\n")
    origin.route("/", raw(sent))
    reply = client.get()
    assert reply.head + reply.body == sent


def test_hop_by_hop_fields_stop_at_the_proxy(client, origin):
    hop = {"Connection": "X-Hop", "X-Hop": "1", "Keep-Alive": "timeout=5", "X-End": "1"}
    origin.route("/", lambda request: request.reply(headers=hop))
    reply = client.get("/", hop | {"Proxy-Authorization": "Basic eDp5", "Proxy-Connection": "a"})
    assert origin.requests[0].headers == [("Host", "api.test"), ("X-End", "1")]
    assert reply.headers == [("X-End", "1"), ("Content-Length", "0")]


def test_connection_cannot_remove_host_or_framing(client, origin):
    client.request("POST", "/", {"Connection": "Host, Content-Length"}, "body")
    [request] = origin.requests
    assert (request.header("Host"), request.body) == ("api.test", b"body")


def test_trailers_are_kept_both_ways(client, origin):
    origin.route("/", raw(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
                          b"2\r\nok\r\n0\r\ngrpc-status: 0\r\n\r\n"))
    client.send_request("POST", "/", CHUNKED | {"TE": "trailers"})
    client.send(chunk("data") + b"0\r\nX-Sum: 7\r\n\r\n")
    reply = client.read_reply()
    assert (reply.body, reply.trailers) == (b"ok", [("grpc-status", "0")])
    assert (origin.requests[0].body, origin.requests[0].trailers) == (b"data", [("X-Sum", "7")])


@pytest.mark.parametrize("method, head", [
    ("HEAD", b"HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n"),
    ("HEAD", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"),
    ("GET", b"HTTP/1.1 204 No Content\r\n\r\n"),
    ("GET", b"HTTP/1.1 304 Not Modified\r\nContent-Length: 500\r\n\r\n"),
], ids=["HEAD", "HEAD chunked", "204", "304"])
def test_replies_without_a_body(client, origin, method, head):
    origin.route("/empty", raw(head))
    assert client.request(method, "/empty").head == head
    assert client.get().text == origin.greeting
    assert len(origin.connections) == 1


def test_an_http_1_0_client_gets_no_chunks_or_interim_replies(client, origin):
    origin.route("/", raw(b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\n"
                          b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n"))
    client.send("GET / HTTP/1.0\r\n\r\n")
    reply = client.read_head()
    assert (reply.status, reply.chunked, client.read_to_end()) == (200, False, b"ab")
    assert origin.requests[0].header("Host") == "api.test"


def test_a_reply_that_ends_with_its_connection(proxy, origin):
    origin.route("/", raw(b"HTTP/1.0 200 OK\r\n\r\n" + MEBIBYTE, close=True))
    assert proxy.get("http://api.test/").body == MEBIBYTE


@pytest.mark.parametrize("sent", [
    b"", b"not HTTP\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Le",
    b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
], ids=["nothing", "junk", "half a head", "two lengths"])
def test_a_malformed_reply_becomes_a_502(client, origin, sent):
    origin.route("/", raw(sent, close=True))
    reply = client.get()
    assert (reply.status, reply.reason) == (502, "origin_failed")


# Timing

def test_100_continue_comes_from_the_origin(client, origin):
    @origin.route("/")
    def invite(request):
        request.send("HTTP/1.1 100 Continue\r\nX-From: origin\r\n\r\n")
        request.reply(request.read_body())

    client.send_request("PUT", "/", {"Expect": "100-continue", "Content-Length": 4})
    interim = client.read_reply()
    assert (interim.status, interim.header("X-From")) == (100, "origin")
    client.send("body")
    assert client.read_reply().text == "body"


def test_an_origin_can_decline_a_body_that_it_was_asked_about(client, origin):
    origin.route("/", lambda request: request.send("HTTP/1.1 417 No\r\nContent-Length: 0\r\n\r\n"))
    client.send_request("PUT", "/", {"Expect": "100-continue", "Content-Length": 4})
    assert client.read_reply().status == 417
    # The origin still waits for four bytes, so that connection can't carry another request.
    assert origin.connections[0].closed.wait(PATIENCE / 2)


def test_an_interim_reply_arrives_before_the_final_one_exists(client, origin):
    hints = b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>; rel=preload\r\n\r\n"
    seen = threading.Event()

    @origin.route("/")
    def hint(request):
        request.send(hints)
        seen.wait(PATIENCE)
        request.reply("a")

    assert client.get().head == hints
    seen.set()
    assert client.read_reply().text == "a"


@pytest.mark.parametrize("then", ["stops reading", "closes"])
def test_a_reply_during_an_upload_reaches_the_client(client, origin, then):
    done = threading.Event()

    @origin.route("/")
    def too_large(request):
        request.send("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
        if then == "stops reading":
            done.wait(PATIENCE)
        request.hang_up()

    client.send_request("PUT", "/", {"Content-Length": 1 << 30})
    client.send(MEBIBYTE[:1 << 16])
    reply = client.read_reply()
    done.set()
    assert (reply.status, reply.text) == (413, "no")


def test_both_bodies_stream_at_once(client, origin):
    @origin.route("/")
    def shout(request):
        request.start_stream()
        for piece in request.pieces:
            request.send_chunk(piece.upper())
        request.end_stream()

    client.send_request("POST", "/", CHUNKED)
    pieces = client.pieces(client.read_head())
    for letter in (b"a", b"b", b"c"):
        client.send(chunk(letter))
        assert next(pieces) == letter.upper()
    client.send("0\r\n\r\n")
    assert list(pieces) == []


def test_each_server_sent_event_arrives_at_once(client, origin):
    events = {threading.Event(): f"data: {number}\n\n".encode() for number in range(3)}
    origin.route("/", stream(*(step for pair in events.items() for step in pair),
                             headers={"Content-Type": "text/event-stream"}))
    client.send_request("GET", "/")
    pieces = client.pieces(client.read_head())
    for gate, event in events.items():
        gate.set()
        assert next(pieces) == event
    assert list(pieces) == []


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_a_stream_outlasts_three_minutes_of_silence(client, origin):
    @origin.route("/")
    def events(request):
        request.start_stream(headers={"Content-Type": "text/event-stream"})
        request.send_chunk(b"data: 1\n\n")
        time.sleep(180)
        request.send_chunk(b"data: 2\n\n")
        request.end_stream()

    client.send_request("GET", "/")
    pieces = client.pieces(client.read_head())
    assert next(pieces) == b"data: 1\n\n"
    client.socket.settimeout(240)
    assert list(pieces) == [b"data: 2\n\n"]


@pytest.mark.parametrize("framing", [b"Content-Length: 100\r\n\r\npart",
                                     b"Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\n"],
                         ids=["length", "chunked"])
def test_an_origin_that_dies_in_mid_body_gives_a_broken_reply(client, origin, proxy, framing):
    origin.route("/", raw(b"HTTP/1.1 200 OK\r\n" + framing, close=True))
    with pytest.raises(ConnectionError):
        client.get()
    assert proxy.record("close")["reason"] == "origin_failed"


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_reset_in_a_reply_with_no_length_is_not_passed_on_as_its_end(proxy, origin, version):
    seen = threading.Event()

    @origin.route("/")
    def die(request):
        request.send("HTTP/1.1 200 OK\r\n\r\npart")
        seen.wait(PATIENCE)
        request.connection.reset()

    client = proxy.tunnel("api.test", 80)
    client.send(f"GET / HTTP/{version}\r\nHost: api.test\r\n\r\n")
    reply = client.read_head()
    seen.set()
    with pytest.raises(ConnectionError):
        list(client.pieces(reply))


def test_a_client_that_dies_in_mid_body_gives_a_broken_request(client, origin):
    outcome = []

    @origin.route("/")
    def read(request):
        try:
            outcome.append(request.read_body())
        except OSError:
            outcome.append(Closed)

    client.send_request("POST", "/", CHUNKED)
    client.send(chunk("part"))
    wait_for(lambda: origin.requests)
    client.close()
    assert wait_for(lambda: outcome) == [Closed]


def test_a_slow_reader_gets_every_byte_before_the_close(client, origin):
    origin.route("/", lambda request: request.reply(MEBIBYTE, headers={"Connection": "close"}))
    client.send_request("GET", "/", {"Connection": "close"})
    client.read_head()
    assert b"".join(iter(lambda: client.read_some(100), b"")) == MEBIBYTE


def test_a_client_that_half_closes_gets_its_whole_reply(client, origin):
    origin.route("/", lambda request: request.reply(MEBIBYTE))
    client.send_request("GET", "/")
    client.half_close()
    assert client.read_reply().body == MEBIBYTE
    assert client.read_to_end() == b""


def test_a_half_close_passes_through_a_tunnel(proxy, origin):
    origin.listen(5432, lambda connection: connection.send(connection.read_to_end()[::-1]))
    client = proxy.tunnel("api.test", 5432)
    client.send(MEBIBYTE)
    client.half_close()
    assert client.read_to_end() == MEBIBYTE[::-1]


def test_a_client_that_does_not_read_holds_the_origin_back(client, origin):
    sent = []

    @origin.route("/")
    def flood(request):
        request.start_stream()
        request.connection.socket.settimeout(0.5)
        for number in range(256):
            request.send_chunk(MEBIBYTE)
            sent.append(number)

    client.send_request("GET", "/")
    wait_for(lambda: origin.connections and origin.connections[0].closed.is_set())
    assert len(sent) < 128  # the kernel's four socket buffers take some tens


# Volume

def test_a_thousand_connections_leak_no_descriptor(postern, origins):
    nginx = origins.nginx("www.test", "keepalive_timeout 0;")
    (nginx.files / "large").write_bytes(MEBIBYTE)
    # With so few descriptors, even one leak in five connections would stop the traffic.
    proxy = postern.serve(allow=["www.test"], wrapper=["prlimit", "--nofile=200"])
    assert proxy.ca_file

    def download(number):
        with proxy.https("www.test") if number < 100 else proxy.tunnel("www.test", 80) as client:
            client.send_request("GET", "/large", {"Connection": "close"})
            client.half_close()
            return client.read_reply().body == MEBIBYTE

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(download, range(1000)))
    wait_for(lambda: len(proxy.audit("close")) == 1000)
    if os.geteuid() == 0:  # nobody else may list the descriptors of a confined process
        wait_for(lambda: all(len(os.listdir(f"/proc/{pid}/fd")) < 24 for pid in proxy.pids()))


def test_a_200_mib_upload_with_a_credential_is_streamed(postern, origin):
    @origin.route("/")
    def digest(request):
        received = hashlib.sha256()
        for piece in request.pieces:
            received.update(piece)
        request.reply(received.hexdigest())

    proxy = postern.serve(
        allow=["api.test"], policy={"credentials": ["api"]}, env={"REAL": "made-up-upload-key"},
        credentials={"api": {"hosts": ["api.test"], "env": "KEY",
                             "source": {"type": "env", "name": "REAL"}}})
    client = proxy.https("api.test")
    client.send_request("PUT", "/", {"Authorization": f"Bearer {proxy.env['KEY']}",
                                     "Content-Length": 200 << 20})
    [request] = wait_for(lambda: origin.requests)
    assert request.header("Authorization") == "Bearer made-up-upload-key"
    sent = hashlib.sha256()
    for _ in range(200):
        client.send(MEBIBYTE)
        sent.update(MEBIBYTE)
    assert client.read_reply().text == sent.hexdigest()
