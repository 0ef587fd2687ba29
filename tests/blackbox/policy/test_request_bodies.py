"""What a rule for some methods says about a request's body."""

import gzip
import json
import zlib

import pytest
from support import wait_for
from support.control import HOLD, Control
from support.protocols import http2
from commands.test_learn import replay, rules_in

READS = {"host": "api.test", "methods": ["GET", "HEAD", "OPTIONS"]}
NO_DELETE = {"allow": ["api.test"], "deny": [{"host": "api.test", "methods": ["DELETE"]}]}
JSON = {"Content-Type": "application/json"}


def chunked(proxy, method, *chunks, headers=(), trailers=""):
    connection = proxy.https("api.test")
    connection.send_request(method, "/", {"Transfer-Encoding": "chunked", **dict(headers)})
    connection.send("".join(f"{len(c):x}\r\n{c}\r\n" for c in chunks) + f"0\r\n{trailers}\r\n")
    return connection.read_reply(method)


def get_over_http2(proxy, body):
    """The body, or its end, comes only once the proxy has seen the head."""
    client = http2.connect(proxy)
    stream = client.start("/", end=False)
    client.ping()
    client.send_data(stream, body, end=True)
    return client.finish(stream)


@pytest.mark.parametrize("policy, reason", [
    ({"allow": [READS]}, "not_allowed"),
    ({"allow": [{"host": "api.test", "body": False}]}, "not_allowed"),
    ({"allow": ["api.test"], "deny": [{"host": "api.test", "methods": ["POST"]}]},
     "denied_by_rule"),
], ids=["reads", "body-false", "deny-post"])
def test_a_read_carries_no_body(postern, origin, policy, reason):
    proxy = postern.serve(policy=policy)
    for method in READS["methods"]:
        assert proxy.request(method, origin.url, body="source").reason == reason
        assert chunked(proxy, method, "source").reason == reason
    assert proxy.request("GET", "http://api.test/", body="source").reason == reason
    assert get_over_http2(proxy, "source").reason == reason
    origin.assert_untouched()
    assert proxy.record("request", decision="deny")["actions"] == "body"

    assert proxy.request("GET", origin.url, body="").status == 200
    assert chunked(proxy, "GET", trailers="X-Late: source\r\n").status == 200
    assert get_over_http2(proxy, "").status == 200
    assert [request.body for request in origin.requests] == [b""] * 3
    assert not any(r.header("Transfer-Encoding") or r.trailers for r in origin.requests)


@pytest.mark.parametrize("rule", [
    READS | {"body": True}, {"host": "api.test", "methods": ["GET", "POST"]}, "api.test"])
def test_a_rule_that_allows_a_body(postern, origin, rule):
    proxy = postern.serve(allow=[rule])
    assert proxy.request("GET", origin.url, body="query").status == 200
    assert chunked(proxy, "GET", "que", "ry").status == 200
    assert get_over_http2(proxy, "query").status == 200
    assert [request.body for request in origin.requests] == [b"query"] * 3


def test_a_read_only_answer_covers_no_body(postern, origin):
    proxy, control = postern.serve(policy=HOLD), Control(postern)
    held = proxy.https("api.test")
    held.send_request("GET", "/")
    postern.output("answer", control.question()["id"], "session", "--read-only")
    assert held.read_reply().status == 200
    held.send_request("GET", "/", {"Transfer-Encoding": "chunked"})
    held.send("3\r\nsou\r\n3\r\nrce\r\n0\r\n\r\n")
    question = control.question()
    assert question["actions"] == "body" and len(origin.requests) == 1
    postern.output("answer", question["id"], "once")
    assert held.read_reply().status == 200 and origin.requests[-1].body == b"source"


def test_explain_learn_and_replay_know_of_a_body(postern, origin):
    proxy = postern.serve(policy={"unlisted": "learn"})
    assert proxy.request("GET", origin.url, body="query").status == 200
    proxy.record("close")
    needed = "{host: api.test, methods: [GET], body: true}"
    assert rules_in(postern.output("learn", "-c", postern.config_file)) == [
        "{host: api.test, methods: [GET], paths: [/], body: true}"]
    assert replay(postern, {"allow": [READS]}, "-c", postern.config_file) == (
        1, {("GET", "api.test", "allow", "deny")})

    def explain(rule, *flags):
        return json.loads(postern.cli(
            "explain", "--json", "--allow", rule, *flags, origin.url).stdout)

    assert explain(json.dumps(READS))["decision"] == "allow"
    assert explain(json.dumps(READS), "--body")["suggestion"] == needed
    assert explain(needed, "--body")["decision"] == "allow"
    assert postern.json("check", "--allow", needed)["summary"]["writable"] == ["api.test"]


@pytest.mark.parametrize("flag, rule, advice", [
    ("--deny", "{host: a.test, body: true}", "put `body: false` on the allow rule"),
    ("--allow", "{host: a.test, body: true, protocol: tls}", "bodies can't be seen"),
    ("--allow", "{host: a.test, body: true, git: {}}", "remove `body`"),
])
def test_body_where_it_means_nothing(postern, flag, rule, advice):
    result = postern.cli("check", flag, rule)
    assert result.returncode == 2 and advice in result.stderr


def test_json_cannot_override_the_method(postern, origin):
    proxy = postern.serve(policy=NO_DELETE)
    override = b'{"a": [{"b": "}"}], "_method": "DELETE"}'
    for headers, body, reason in [
        (JSON, override, "not_allowed"),
        ({"Content-Type": "application/vnd.api+json"}, r'{"\u005fmethod":"DELETE"}', "not_allowed"),
        (JSON | {"Content-Encoding": "gzip"}, gzip.compress(override), "not_allowed"),
        (JSON | {"Content-Encoding": "deflate"}, zlib.compress(override), "not_allowed"),
        (JSON | {"Content-Encoding": "gzip"}, override, "bad_request"),
        (JSON | {"Content-Encoding": "br"}, override, "bad_request"),
        (JSON | {"Content-Encoding": "gzip"}, gzip.compress(b" " * (8 << 20)), "bad_request"),
        ({"Content-Type": "application/json; charset=utf-16"},
         override.decode().encode("utf-16"), "bad_request"),
        ({"Content-Type": "application/x-www-form-urlencoded"}, "_method=DELETE", "not_allowed"),
    ]:
        assert proxy.request("POST", origin.url, headers, body).reason == reason, headers
    headers = [("content-type", "application/json"), ("content-length", str(len(override)))]
    assert http2.connect(proxy).post("/", override, headers).reason == "not_allowed"
    origin.assert_untouched()

    for size in (10, 200_000):
        body = json.dumps({"text": "_method" * size, "input": {"_method": "DELETE"}}).encode()
        for coding, sent in (("identity", body), ("gzip", gzip.compress(body, 1))):
            reply = proxy.request("POST", origin.url, JSON | {"Content-Encoding": coding}, sent)
            assert reply.status == 200 and origin.requests[-1].body == sent


def test_a_streamed_override_never_arrives(postern, origins, origin):
    free = origins("free.test")
    proxy = postern.serve(policy=NO_DELETE | {"allow": ["api.test", "free.test"]})
    connection = proxy.https("api.test")
    connection.send_request("POST", "/", JSON | {"Transfer-Encoding": "chunked"})
    connection.send('5\r\n{"_me\r\n')
    [request] = wait_for(lambda: origin.requests)
    connection.send('f\r\nthod":"DELETE"}\r\n0\r\n\r\n')
    assert connection.read_reply().reason == "not_allowed"
    assert b"DELETE" not in request.body
    assert proxy.request("POST", free.url, JSON, '{"_method":"DELETE"}').status == 200
