"""Something changes, or breaks, between one step of a request and the next."""

import gzip
import os
import json
import signal
import ssl
import threading

import pytest
from support import PATIENCE, wait_for
from support.control import HOLD, Control
from support.credentials import SECRET, bearer, config_with, secret, serve_with
from support.protocols import http2
from support.protocols.wire import chunk
from support.services.origin import raw, stream
from support.sessions import create, update

CHUNKED = {"Transfer-Encoding": "chunked"}


@pytest.mark.parametrize("protocol, change", [("tcp", "host"), ("tcp", "address"),
                                              ("http", "address"), ("http", "network")])
def test_a_rule_that_narrows_during_the_look_up_holds(postern, origins, dns, protocol, change):
    origin, answered = origins("api.test", via=None, private=False), threading.Event()
    dns.records["api.test"] = lambda kind: answered.wait(PATIENCE) and [origin.address]
    rule = {"host": "api.test:80", "protocol": protocol}
    proxy = (postern.serve(allow=[rule], network={"private": [origin.address]})
             if change == "network" else
             postern.serve(allow=[rule | {"addresses": [origin.address]}]))
    client = proxy.dial("api.test:80")
    client.send_request(*(("CONNECT", "api.test:80") if protocol == "tcp" else
                          ("GET", "http://api.test/")))
    wait_for(lambda: dns.queries, "the look-up")
    postern.configure(allow=[] if change == "host" else [rule])
    proxy.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in proxy.log.read_text(), "the reload")
    answered.set()
    assert client.read_reply().reason == "revoked"
    origin.assert_untouched()


@pytest.mark.parametrize("kind, reason", [("bearer", "foreign_credential"), ("aws", "revoked")])
def test_a_credential_that_is_enabled_during_a_question_counts(postern, origin, kind, reason):
    aws = {"services": ["s3"], "regions": ["us-east-1"]}
    credential = {"aws": aws} if kind == "aws" else {"env": "AWS_ACCESS_KEY_ID"}
    postern.serve(policy=HOLD | {"credentials": ["api"]}, credentials={"api": credential | {
        "hosts": ["api.test"], "source": secret(postern, "KEYS", "ID:made-up-secret")}})
    placeholder = create(postern, "template").env["AWS_ACCESS_KEY_ID"]
    # A sandbox with the placeholder, whose session does not guard the host yet.
    exported = json.loads(postern.output("session", "export", "template"))
    del exported["credential_history"]
    (postern.root / "export.json").write_text(json.dumps(exported))
    proxy = create(postern, "s", "--from", postern.root / "export.json", policy=HOLD)
    value = (f"AWS4-HMAC-SHA256 Credential={placeholder}/20260301/us-east-1/s3/"
             "aws4_request, SignedHeaders=host, Signature=00")
    client = proxy.https("api.test")
    client.send_request("PUT", "/", {"Authorization": value}, "body")
    question = Control(postern).question()
    assert update(postern, "s", HOLD | {"credentials": ["api"]}).returncode == 0
    postern.output("answer", question["id"], "session")
    assert client.read_reply().reason == reason
    origin.assert_untouched()


def test_a_value_that_a_header_would_change_is_not_sent(postern, origin):
    proxy = serve_with(postern, secret=" " + SECRET)
    assert proxy.get(origin.url, bearer(proxy)).reason == "credential_unavailable"
    assert not origin.requests


def test_a_reply_that_is_open_masks_a_value_that_is_first_sent_meanwhile(postern, origin):
    sent = threading.Event()

    @origin.route("/events")
    def events(request):
        request.start_stream()
        sent.wait(PATIENCE)
        request.send_chunk(origin.requests[-1].header("Authorization"))
        request.end_stream()

    proxy = serve_with(postern)
    listener = proxy.https("api.test")
    listener.send_request("GET", "/events")
    head = listener.read_head()
    assert proxy.get(origin.url, bearer(proxy)).status == 200
    sent.set()
    assert b"".join(listener.pieces(head)).decode() == "Bearer " + "*" * len(SECRET)


def test_an_unmasked_reply_is_closed_when_its_host_gets_a_credential(postern, origin, origins):
    other, go_on = origins("other.test"), threading.Event()
    config = config_with(postern, allow=["api.test", "other.test"])
    postern.serve(**config)
    proxy, replies = create(postern, "s", policy=config["policy"] | {"credentials": []}), []
    for each in (origin, other):
        each.route("/", stream(go_on, SECRET))
        client = proxy.https(each.name)
        client.send_request("GET", "/")
        replies.append(client.pieces(client.read_head()))
    assert update(postern, "s", config["policy"]).returncode == 0
    go_on.set()
    with pytest.raises((ConnectionError, ssl.SSLError)):
        next(replies[0])
    assert "now gets a credential" in postern.record("close", reason="revoked")["detail"]
    assert b"".join(replies[1]) == SECRET.encode()
    assert proxy.get(origin.url, bearer(proxy)).text == "*" * len(SECRET)


def test_a_compressed_reply_that_ends_within_a_secret_is_broken(postern, origin):
    cut = gzip.compress(SECRET.encode(), compresslevel=0)[:-12]
    origin.route("/", lambda request: request.reply(cut, headers={"Content-Encoding": "gzip"}))
    proxy = serve_with(postern)
    client = proxy.https("api.test")
    client.send_request("GET", "/", bearer(proxy))
    assert SECRET[:8].encode() not in client.read_to_end()
    assert "stops before its end" in postern.record("close")["detail"]


def test_a_reply_that_has_ended_stays_whole_when_its_upload_is_revoked(postern, origin):
    origin.route("/", lambda request: request.send("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"))
    client = postern.serve(allow=["api.test"]).https("api.test")
    client.send_request("PUT", "/", CHUNKED)
    client.send(chunk("first"))
    assert client.read_reply().status == 200
    postern.output("session", "deny", "default", "api.test")
    assert origin.connections[0].closed.wait(PATIENCE)
    assert postern.record("close")["status"] == 200


def test_a_request_that_meets_a_stale_connection_is_sent_again_only_once(postern, origin):
    origin.route("/broken", raw("", close=True))
    client = postern.serve(allow=["api.test"]).https("api.test")
    assert client.get().status == 200
    assert client.get("/broken").reason == "origin_failed"
    assert [request.path for request in origin.requests] == ["/", "/broken", "/broken"]


def test_an_origin_that_turns_out_to_speak_http2_is_not_sent_a_websocket_again(postern, origins):
    origins.add(http2.Nghttpd, "api.test")
    proxy = postern.serve(allow=["api.test"])
    headers = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
               "Sec-WebSocket-Key": "A" * 22 + "=="}
    assert proxy.get("http://api.test/", headers).reason == "origin_failed"
    assert proxy.get("http://api.test/").status == 200


def test_a_question_about_a_host_ends_with_its_client(postern):
    proxy = postern.serve(policy=HOLD)
    with proxy.dial("postern.internal") as client:
        client.send_request("POST", "http://postern.internal/ask", body="host=a.test&reason=x")
        assert Control(postern).question()["host"] == "a.test"
    Control(postern).questions(0)

    client = proxy.dial("postern.internal")
    client.send_request("POST", "http://postern.internal/ask", CHUNKED)
    client.send("zz\r\n")
    assert "could not be read" in client.read_reply().text


def test_requests_past_a_sessions_limit_are_refused_while_the_rest_wait(postern):
    proxy = postern.serve()
    os.kill(proxy.process.pid, signal.SIGSTOP)  # /env needs the supervisor
    try:
        for _ in range(80):
            client = http2.Peer(proxy.tunnel("postern.internal", 80))
            waiting = [client.start("/env") for _ in range(125)]
            client.ping()
        assert not any(stream.headers for stream in waiting)
        assert client.get("/").reason == "limit_exceeded"
    finally:
        os.kill(proxy.process.pid, signal.SIGCONT)
    assert client.finish(waiting[-1]).status == 200
