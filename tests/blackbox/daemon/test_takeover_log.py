"""The audit log that two daemons write at once, as its readers see it."""

import json

from audit.test_audit_shipping import OTLP, collector, logged  # noqa: F401
from daemon.test_console import Console
from daemon.test_takeover import ALLOW, assert_leaves, take_over
from daemon.test_takeover_flows import begin_request, finish_request
from policy.test_revocation import download
from support import wait_for
from support.sessions import create


def test_the_log_has_one_session_with_one_end(postern, origin):
    old = postern.serve(**ALLOW)
    running = download(old, origin)
    new = take_over(postern, **ALLOW)
    assert new.get(origin.url).status == 200
    running.assert_whole()
    old.close_connections()
    assert_leaves(old)
    report = postern.json("audit", "report", "default")
    assert (report["live"], report["ended"]) == (True, None)

    new.stop()
    first, second, end = postern.audit("session")
    assert "takeover" not in first and second["takeover"] and second["resumed"]
    assert (end["state"], end["allowed"]) == ("ended", 2)
    assert postern.json("audit", "report", "default")["ended"] == end["time"]
    postern.output("audit", "verify", "--strict")


def test_query_tail_and_the_console_follow_both(postern, origin):
    old = postern.serve(**ALLOW)
    session, console = create(postern, "a", "--label", "team=red"), Console(postern)
    running, late = download(session, origin, "/1"), session.https("api.test")
    begin_request(late, "GET /3 HTTP/1.1")
    wanted, tail = ("--label", "team=red", "--event", "request"), postern.root / "tail.txt"
    with tail.open("w") as file:
        postern.start("audit", "tail", "-f", *wanted, stdout=file)

    def paths(text):
        return [line.split()[4].removeprefix("api.test:443") for line in text.splitlines()]

    def open_flows():
        return sorted(json.loads(row["line"])["path"] for row in console.get("/api/open-flows"))

    def state():
        [row] = [row for row in console.get("/api/sessions") if row["name"] == "a"]
        return row["live"], row["ended"] is not None, row["allowed"]

    assert open_flows() == ["/1"]
    new = take_over(postern, **ALLOW)
    later = download(session, origin, "/2")
    assert finish_request(late).status == 200
    wait_for(lambda: sorted(paths(tail.read_text())) == ["/1", "/2", "/3"], "tail")
    assert paths(postern.output("audit", "query", *wanted)) == ["/1", "/2", "/3"]
    assert open_flows() == ["/1", "/2"] and state() == (True, False, 3)
    postern.output("audit", "verify")

    running.assert_whole()
    assert_leaves(old)
    assert open_flows() == ["/2"] and state() == (True, False, 3)
    later.assert_whole()
    new.stop()
    assert open_flows() == [] and state() == (False, True, 3)
    postern.output("audit", "verify", "--strict")


def test_each_record_is_shipped_once(postern, origin, collector):  # noqa: F811
    old = postern.serve(**ALLOW, audit=OTLP)
    running = download(old, origin)
    new = take_over(postern, **ALLOW, audit=OTLP)
    assert new.get(origin.url).status == 200
    running.assert_whole()
    old.close_connections()
    assert_leaves(old)
    new.stop()
    assert collector.lines == logged(postern)


def test_the_audit_quota_is_spent_once(postern, origin):
    config = ALLOW | {"audit": {"session_quota": "8KiB"}}
    old = postern.serve(**config)
    late = begin_request(old.https("api.test"))
    connection = take_over(postern, **config).https("api.test")
    served = next(count for count in range(100) if connection.get().status != 200)
    reply = finish_request(late)
    assert reply.reason == "limit_exceeded" and "quota" in reply.text
    assert len(origin.requests) == served > 0
