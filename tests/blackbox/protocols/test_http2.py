"""HTTP/2 on either side, with each stream treated as an HTTP/1.1 request is."""

import random
import threading
import time

import pytest
from support import PATIENCE, need, wait_for
from support.control import HOLD, Control
from support.credentials import SECRET, serve_with
from support.protocols import http2
from support.protocols.http2 import Nghttpd, Peer, ScriptedOrigin, connect, frame
from support.services.origin import raw, stream

BULK = random.Random(2).randbytes(6 << 20)


@pytest.fixture
def scripted(origins):
    return origins.add(ScriptedOrigin, "api.test")


def serve(postern):
    return postern.serve(allow=["api.test"])


# Real programs

@pytest.mark.parametrize("server", ["nginx h1", "nginx h2", "nghttpd"])
def test_curl_in_every_pairing(postern, origins, server):
    if server == "nghttpd":
        origin = origins.add(Nghttpd, "api.test")
    else:
        origin = origins.nginx("api.test", "listen 8443 ssl http2;")
    port = ":8443" if server == "nginx h2" else ""
    (origin.files / "bulk").write_bytes(BULK)
    proxy = postern.serve(allow=[f"api.test{port}"])
    ways = [("--http1.1", "https", b"1.1"), ("--http2", "https", b"2")]
    if not port:
        ways += [("--http1.1", "http", b"1.1"), ("--http2-prior-knowledge", "http", b"2")]
    for flag, scheme, version in ways:
        result = proxy.client(need("curl"), "-sS", "-x", f"socks5h://{proxy.address}", flag, "-w",
                              "%{http_version}", f"{scheme}://api.test{port}/bulk", input=b"\n")
        assert result.returncode == 0 and result.stdout == BULK + version, (flag, result.stderr)
    if port:
        wait_for(lambda: len(origin.requests) == 2)
        assert [each["request"].split()[-1] for each in origin.requests] == ["HTTP/1.1", "HTTP/2.0"]


def test_an_upload_to_an_origin_that_speaks_only_http2(postern, origins):
    origin = origins.add(Nghttpd, "api.test")
    proxy = serve(postern)
    assert proxy.get(origin.url).text == origin.greeting
    for flag in ("--http1.1", "--http2"):
        result = proxy.client(need("curl"), "-sS", flag, "--data-binary", "@-", origin.url,
                              input=BULK)
        assert result.returncode == 0 and result.stdout == BULK, result.stderr


def test_an_upload_with_no_length_goes_on_chunked(behind, origin):
    result = behind(need("curl"), "-sS", "--http2", "-w", "%{http_version}", "-T", "-",
                    "https://api.test/push", input="pack" * 1_000_000, allow=["api.test"])
    assert result.stdout == origin.greeting + "2", result.stderr
    assert origin.requests[0].chunked and origin.requests[0].body == b"pack" * 1_000_000


def test_curl_reads_a_denial_in_mid_upload(postern, origin):
    proxy = postern.serve(allow=[{"host": "api.test", "methods": ["GET"]}])
    result = proxy.client(need("curl"), "-sS", "--http2", "--data-binary", "@-", origin.url,
                          input=BULK)
    assert result.returncode == 0 and b"not_allowed" in result.stdout, result.stderr
    origin.assert_untouched()


@pytest.mark.parametrize("most_streams", ["100", "3"])
def test_h2load(postern, origins, most_streams):
    origin = origins.add(lambda *start: Nghttpd(*start, "-m", most_streams), "api.test")
    result = postern.run(need("h2load", "nghttp2-client"), "-n400", "-c2", "-m20", origin.url,
                         allow=["api.test"])
    assert "400 succeeded" in result.stdout and "400 2xx" in result.stdout, result
    assert len(postern.audit("close", status=200)) == 400


def test_a_pooled_connection_that_nginx_retires_loses_no_request(postern, origins):
    origins.nginx("api.test", "listen 8443 ssl http2; keepalive_requests 25;")
    result = postern.run(need("h2load", "nghttp2-client"), "-n200", "-c1", "-m10",
                         "https://api.test:8443/", allow=["api.test:8443"])
    assert "200 2xx" in result.stdout, result


def test_nghttpd_trailers_reach_either_client(postern, origins):
    origin = origins.add(lambda *start: Nghttpd(*start, "--trailer", "sum: 7"), "api.test")
    proxy = serve(postern)
    assert connect(proxy).get().trailers == [("sum", "7")]
    assert proxy.get(origin.url).trailers == [("sum", "7")]


# The same way as HTTP/1.1

def test_a_denial_ends_one_stream_and_each_is_logged(postern, origin):
    go_on = threading.Event()
    origin.route("/open/slow", stream("first", go_on, "second"))
    client = connect(postern.serve(allow=[{"host": "api.test", "paths": ["/open/**"]}]))
    slow = client.start("/open/slow")
    client.until(lambda: slow.body)
    denied = client.get("/closed")
    assert (denied.status, denied.reason) == (403, "not_allowed") and b"--allow" in denied.body
    go_on.set()
    assert client.finish(slow).body == b"firstsecond" and len(origin.requests) == 1
    allowed = postern.record("request", path="/open/slow", decision="allow")
    assert postern.record("request", path="/closed", decision="deny")["id"] != allowed["id"]
    assert postern.record("close", id=allowed["id"])["status"] == 200


@pytest.mark.parametrize("names", [{"authority": "other.test"}, {"authority": "api.test:444"},
                                   {"headers": [("host", "other.test")]}])
def test_a_connection_cannot_be_reused_for_another_name(postern, origins, names):
    origin = origins("api.test", aliases=["other.test"])
    client = connect(postern.serve(allow=["api.test", "other.test"]))
    assert client.connection.socket.getpeercert()["subjectAltName"] == (("DNS", "api.test"),)
    assert client.get(**names).reason == "fronting_host"
    origin.assert_untouched()


def test_a_credential_is_added_and_masked(postern, scripted):
    @scripted.route("/")
    def echo(peer, request):
        token = request.header("authorization")
        peer.send_headers(request, [(":status", "200"), ("seen", token)])
        peer.send_data(request, token[:15])
        peer.ping()
        peer.send_data(request, token[15:])
        peer.send_headers(request, [("seen", token)], end=True)

    proxy = serve_with(postern)
    reply = connect(proxy).get("/", [("authorization", f"Bearer {proxy.env['KEY']}")])
    assert scripted.requests[0].header("authorization") == f"Bearer {SECRET}"
    stars = "Bearer " + "*" * len(SECRET)
    assert reply.header("seen") == reply.body.decode() == reply.trailers[0][1] == stars


def test_revocation_resets_one_stream_at_both_ends(postern, scripted):
    scripted.route("/slow", lambda peer, request: peer.send_headers(request, [(":status", "200")]))
    client = connect(serve(postern))
    slow = client.start("/slow")
    client.until(lambda: slow.headers)
    postern.output("session", "deny", "default", "{host: api.test, paths: [/slow]}")
    assert client.finish(slow).reset and not slow.ended
    wait_for(lambda: scripted.requests[0].reset == http2.CANCEL)
    assert client.get().status == 200


def test_a_held_stream_that_is_cancelled_withdraws_its_question(postern, origin):
    client = connect(postern.serve(policy=HOLD))
    held = client.start()
    Control(postern).question()
    client.reset(held)
    postern.record("prompt", outcome="withdrawn")
    origin.assert_untouched()


# Translation

def test_what_an_http1_origin_gets(postern, origin):
    client = connect(serve(postern))
    client.get("/a?b=%2f", [("cookie", "a=1"), ("x-b", "2"), ("cookie", "c=3")])
    client.get("/", method="POST")
    upload = client.start("/", method="PUT", end=False)
    client.send_data(upload, "0\r\n\r\nGET /hidden HTTP/1.1\r\n\r\n")
    client.send_headers(upload, [("sum", "7")], end=True)
    client.finish(upload)
    first, empty, put = origin.requests
    assert first.head == (b"GET /a?b=%2f HTTP/1.1\r\nHost: api.test\r\ncookie: a=1; c=3\r\n"
                          b"x-b: 2\r\n\r\n")
    assert empty.header("Content-Length") == "0"
    assert put.chunked and put.body.startswith(b"0\r\n") and put.trailers == [("sum", "7")]


def test_what_comes_back_from_an_http1_origin(postern, origin):
    origin.route("/chunks", raw(
        "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\nKeep-Alive: max=5\r\n"
        "Transfer-Encoding: chunked\r\nX-Case: Kept\r\n\r\n2\r\nhi\r\n0\r\nSum: 7\r\n\r\n"))
    origin.route("/none", raw("HTTP/1.1 204 No Content\r\nContent-Length: 5\r\n\r\n"))
    client = connect(serve(postern))
    reply = client.get("/chunks")
    assert reply.interim == [{":status": "103", "link": "</a>"}]
    assert reply.headers == [(":status", "200"), ("x-case", "Kept")]
    assert (reply.body, reply.trailers) == (b"hi", [("sum", "7")])
    assert client.get("/none").headers == [(":status", "204")]
    assert client.get(method="HEAD").header("content-length") == str(len(origin.greeting))


def test_nothing_can_be_smuggled_to_an_http1_origin(postern, origin):
    proxy = serve(postern)
    requests = [
        {"headers": [("transfer-encoding", "chunked")]}, {"headers": [("connection", "host")]},
        {"headers": [("x", "1\r\nHost: other.test")]}, {"headers": [("x: 1\r\ny", "2")]},
        {"headers": [("content-length", "5")]}, {"headers": [("content-length", "+0")]},
        {"headers": [("content-length", "0"), ("content-length", "1")]},
        {"headers": [("host", "api.test"), ("host", "other.test")]}, {"headers": [(":path", "/b")]},
        {"headers": [("Upper", "1")]}, {"path": "/ HTTP/1.1\r\n\r\nGET /b"}, {"path": "/a b"},
        {"path": "/a#b"}, {"path": "https://other.test/"}, {"method": "GET /b"},
        {"authority": "user@api.test"}, {"method": "CONNECT"}]
    for request in requests:
        reply = connect(proxy).get(**request)
        assert reply.reset == http2.PROTOCOL_ERROR or reply.status == 400, request
    wait_for(lambda: len(postern.audit(reason="bad_request")) == len(requests))
    origin.assert_untouched()


@pytest.mark.parametrize("fault", ["long body", "short body", "trailer"])
def test_a_request_that_turns_bad_never_arrives_whole(postern, origin, fault):
    whole = []
    origin.route("/", lambda request: whole.append(request.read_body()))
    client = connect(serve(postern))
    sized = [] if fault == "trailer" else [("content-length", "5")]
    upload = client.start("/", sized, "POST", end=False)
    client.send_data(upload, "abc")
    wait_for(lambda: origin.requests)
    if fault == "trailer":
        client.send_headers(upload, [("authorization", "late")], end=True)
    else:
        client.send_data(upload, "deGET / HTTP/1.1\r\n\r\n" if fault == "long body" else "", True)
    assert client.finish(upload).reset == http2.PROTOCOL_ERROR or upload.status == 400
    assert origin.connections[0].closed.wait(PATIENCE) and not whole


def test_a_broken_reply_stays_broken(postern, origins, scripted):
    @scripted.route("/dies")
    def dies(peer, request):
        peer.send_headers(request, [(":status", "200")])
        peer.send_data(request, "part")
        peer.reset(request, http2.INTERNAL_ERROR)

    origins("old.test").route("/dies", raw(
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n", close=True))
    proxy = postern.serve(allow=["api.test", "old.test"])
    for host in ("api.test", "old.test"):
        reply = connect(proxy, host).get("/dies")
        assert (reply.body, reply.ended, reply.reset) == (b"part", False, http2.INTERNAL_ERROR)


def test_an_origin_that_replies_first_still_gets_the_whole_upload(postern, scripted):
    scripted.route("/", lambda peer, request: peer.send_headers(
        request, [(":status", "202")], end=True))
    client = connect(serve(postern))
    upload = client.finish(client.start("/", method="POST", end=False))
    client.send_data(upload, BULK[:100_000], end=True)
    wait_for(lambda: scripted.requests[0].ended or scripted.requests[0].reset)
    assert upload.status == 202 and scripted.requests[0].body == BULK[:100_000]


def test_a_malformed_reply_is_a_502(postern, scripted):
    scripted.route("/bad", lambda peer, request: peer.send_headers(
        request, [(":status", "200"), ("x", "1\r\nSet-Cookie: a=b")], end=True))
    client = connect(serve(postern))
    assert client.get("/bad").reason == "origin_failed"
    assert client.get().status == 200


# Origin connections

def test_parallel_first_requests_share_one_connection(postern, scripted):
    scripted.may_greet.clear()
    proxy = serve(postern)
    clients = [connect(proxy) for _ in range(3)]
    started = [(client, client.start()) for client in clients for _ in range(10)]
    wait_for(lambda: len(postern.audit("request")) == 30)
    scripted.may_greet.set()
    assert all(client.finish(each).status == 200 for client, each in started)
    assert len(scripted.connections) == 1


def test_requests_stop_joining_a_connection_that_has_fallen_silent(postern, scripted):
    awake = threading.Event()

    def hang(peer, stream):
        awake.wait(PATIENCE)
        peer.reply(stream, "late")

    scripted.route("/hang", hang)
    client = connect(serve(postern))
    assert client.get().status == 200
    stuck = client.start("/hang")
    wait_for(lambda: len(scripted.requests) == 2)
    for _ in range(100):  # as a client that times out and tries again
        latest = client.start()
        time.sleep(0.25)
        if len(scripted.connections) == 2:
            break
    assert client.finish(latest).status == 200 and not stuck.ended
    awake.set()
    assert client.finish(stuck).body == b"late"


def test_a_shared_connection_is_not_lent_to_a_rule_without_its_address(postern, origins):
    origin = origins.add(ScriptedOrigin, "api.test", via="dns", private=False)
    client = connect(postern.serve(allow=[
        {"host": "api.test", "paths": ["/inside"], "addresses": [origin.address]},
        {"host": "api.test", "paths": ["/outside"]}]))
    assert client.get("/inside").status == 200
    assert client.get("/outside").reason == "private_address" and len(origin.requests) == 1


@pytest.mark.parametrize("how,size,sent", [
    ("refuse", 5000, 2), ("goaway", 5000, 2), ("refuse", 100_000, 1), ("reset", 5000, 1),
    ("close", 5000, 1), ("always refuse", 5000, 3)])
def test_a_post_is_sent_again_only_if_the_origin_turned_it_away(postern, scripted, how, size, sent):
    @scripted.route("/order")
    def order(peer, request):
        peer.finish(request)
        if len(scripted.requests) > 2 and how != "always refuse":
            peer.reply(request, bytes(request.body))
        elif how == "goaway":
            peer.connection.send(frame(http2.GOAWAY, 0, (1).to_bytes(4, "big") + bytes(4)))
            peer.connection.read_to_end()
        elif how == "close":
            peer.connection.close()
        else:
            peer.reset(request, http2.INTERNAL_ERROR if how == "reset" else http2.REFUSED_STREAM)

    client = connect(serve(postern))
    assert client.get().status == 200
    reply = client.post("/order", BULK[:size])
    assert [each.body == BULK[:size] for each in scripted.requests[1:]] == [True] * sent
    assert reply.body == BULK[:size] if sent == 2 else reply.reason == "origin_failed"


# Flow control and limits

def test_a_stalled_stream_stops_its_origin_and_not_its_neighbours(postern, scripted):
    sent = []

    @scripted.route("/endless")
    def endless(peer, request):
        peer.send_headers(request, [(":status", "200")])
        total = 0
        while (room := peer.h2.local_flow_control_window(request.id)) and total < 64 << 20:
            peer.send_data(request, bytes(room))
            total += room
            peer.ping()
            peer.ping()
        sent.append(total)

    client = connect(serve(postern))
    stalled = [client.start("/endless") for _ in range(5)]
    for each in stalled:
        each.stalled = True
    assert client.get().status == 200
    assert len(sent) == 5 and max(sent) < 1 << 20 and len(scripted.connections) == 1


def test_an_upload_waits_while_its_stream_is_held(postern, origin):
    client = connect(postern.serve(policy=HOLD))
    client.ping()
    upload = client.start("/", method="POST", end=False)
    window = client.h2.local_flow_control_window(upload.id)
    client.send_data(upload, BULK[:window])
    question = Control(postern).question()
    client.ping()
    assert window == 128 << 10 and client.h2.local_flow_control_window(upload.id) == 0
    postern.output("answer", question["id"], "once")
    client.send_data(upload, BULK[window:], end=True)
    assert client.finish(upload).status == 200 and origin.requests[0].body == BULK


def test_streams_past_the_limit_are_refused(postern, origin):
    proxy = postern.serve(policy=HOLD)
    client = Peer(proxy.tunnel("api.test", 80))
    started = [client.start() for _ in range(130)]
    client.finish(started[-1])
    assert [each.reset for each in started] == [None] * 128 + [http2.REFUSED_STREAM] * 2
    origin.assert_untouched()


@pytest.mark.parametrize("headers", [[("x", "y")] * 300, [("x", "y" * 3000)] * 25,
                                     [("cookie", "y" * 3000)] * 25], ids=range(3))
def test_a_head_that_is_too_large_ends_its_stream(postern, origin, headers):
    client = connect(serve(postern))
    assert client.get("/", headers).reason == "limit_exceeded"
    origin.assert_untouched()
    assert client.get().status == 200


def continuations(client):
    return frame(http2.HEADERS, 1, b"\x82") + frame(http2.CONTINUATION, 1) * 100


def compression_bomb(client):
    block = client.h2.encoder.encode(client.head("/", [("x", "y" * 3000)] * 1000))
    return frame(http2.HEADERS, 1, block, flags=5)


def resets(client):
    return b"".join(
        frame(http2.HEADERS, n, client.h2.encoder.encode(client.head()), flags=5)
        + frame(http2.RST_STREAM, n, http2.CANCEL.to_bytes(4, "big")) for n in range(1, 1800, 2))


def pings(client):
    return frame(http2.PING, 0, bytes(8)) * 3000


@pytest.mark.parametrize("flood", [continuations, compression_bomb, resets, pings])
def test_a_flood_ends_its_connection_alone(postern, origin, flood):
    proxy = serve(postern)
    client = Peer(proxy.tunnel("api.test", 80))
    client.ping()
    client.connection.send(flood(client))
    assert client.connection.read_to_end().endswith(http2.ENHANCE_YOUR_CALM.to_bytes(4, "big"))
    postern.record("tunnel", reason="limit_exceeded")
    origin.assert_untouched()
    assert connect(proxy).get().status == 200
