"""The control API, as docs/reference/control-api.md describes it."""

import os
import re
import stat
import subprocess

import pytest
from support import need
from support.control import HOLD, Control, send
from support.product import REPOSITORY


def test_curl_reaches_a_socket_that_is_its_owners_alone(postern):
    postern.serve()
    path = Control(postern).path
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE(postern.state.stat().st_mode) == 0o700
    command = [need("curl"), "-sS", "--unix-socket", path, "http://postern/v1/health"]
    assert b'"status":"ok"' in subprocess.check_output(command, env={})


@pytest.mark.skipif(os.geteuid() != 0, reason="only root gets past the socket's mode")
def test_another_user_is_refused(postern):
    postern.unprivileged()
    postern.serve()
    assert Control(postern).call("GET", "/v1/sessions").json()["error"] == "forbidden"


def test_every_documented_route_exists(postern):
    postern.serve()
    text = (REPOSITORY / "docs/reference/control-api.md").read_text()
    routes = re.findall(r"^\| `([A-Z]+) (/v1/\S+)`", text, re.MULTILINE)
    assert len(routes) >= 12
    for method, route in routes:
        reply = Control(postern).call("OPTIONS", route)
        assert reply.status == 405 and method in reply.header("Allow"), route


def test_bad_requests_are_named_and_change_nothing(postern, origin):
    proxy = postern.serve(policy=HOLD)
    control = Control(postern)
    send(proxy)
    answer = f"/v1/questions/{control.question()['id']}/answer"
    rules = "/v1/sessions/default/rules"
    for method, route, body, status, error in [
        ("GET", "/v2/health", None, 404, "no_such_route"),
        ("GET", "/v1/sessions/absent", None, 404, "no_such_session"),
        ("GET", "/v1/events?approver=yes", None, 400, "bad_request"),
        ("POST", "/v1/questions/absent/answer", {"answer": "once"}, 404, "no_such_question"),
        ("POST", answer, "{", 400, "bad_request"),
        ("POST", answer, [], 400, "bad_request"),
        ("POST", answer, {"answer": "no_approver"}, 400, "bad_request"),
        ("POST", answer, {"answer": "session", "readonly": True}, 400, "bad_request"),
        ("POST", answer, {"answer": "once", "read_only": True}, 400, "bad_request"),
        ("POST", rules, {"list": "ask", "rule": "api.test"}, 400, "bad_request"),
        ("POST", rules, {"list": "allow", "rule": "api test"}, 400, "bad_request"),
        ("POST", rules, {"list": "deny", "rule": "{host: api.test, addresses: [127.0.0.0/8]}"},
         400, "bad_request"),
    ]:
        reply = control.call(method, route, body)
        assert (reply.status, reply.json()["error"]) == (status, error), (route, body)
    with control.dial() as connection:
        connection.send("not http\r\n\r\n")
        assert connection.read_reply().status == 400
    assert control.question() and control.get("/v1/sessions/default/policy")["number"] == 1
    origin.assert_untouched()


def test_an_approver_hears_of_a_question_and_answers_it(postern, origin):
    proxy = postern.serve()
    control = Control(postern)
    events = control.events("?approver=true")
    assert events.head.header("Content-Type") == "text/event-stream"
    assert events.next() == ("ready", {})
    held = send(proxy)
    name, question = events.next()
    assert (name, question["host"]) == ("question", "api.test")
    late = control.events()
    assert [late.next(), late.next()] == [("question", question), ("ready", {})]
    reply = control.call("POST", f"/v1/questions/{question['id']}/answer", {"answer": "always"})
    assert reply.json() == {"saved_rule": question["rule"]}
    assert events.next() == ("question_closed", {"id": question["id"]})
    assert held.read_reply().text == origin.greeting


@pytest.mark.parametrize("query", ["", "?approver=false"])
def test_an_observer_is_no_approver(postern, origin, query):
    proxy = postern.serve()
    events = Control(postern).events(query)
    assert events.next() == ("ready", {})
    assert proxy.get(origin.url).reason == "no_approver"
    origin.assert_untouched()
