"""What an orchestrator reconciles against: lists, repeated creates, patches, usage and tenants."""

import hashlib
import json
import os
import re
import signal
import socket
from datetime import datetime, timezone

import pytest
from support import PATIENCE, wait_for
from support.control import HOLD, Control, send
from support.credentials import bearer, config_with
from support.host import roles, stopped
from support.proxy import Proxy
from support.services.otlp import Collector, plain
from support.sessions import create, names
from daemon.test_takeover import assert_leaves, take_over
from policy.test_revocation import download
from sessions.test_restart import restart, stored_bytes
from sessions.test_tenants import POLICY, register, sent_key, value

ALLOW = {"allow": ["api.test"]}
KEY = {"Idempotency-Key": "job-7"}


def body(postern, name, **more):
    return {"name": name, "exit": {"type": "unix", "path": f"{postern.root}/{name}.sock"}, **more}


def make(postern, name, **more):
    reply = Control(postern).call("POST", "/v1/sessions", body(postern, name, **more))
    assert reply.status == 200, reply.text
    return reply.json()


def refusal(reply):
    return reply.status, reply.json()["error"]


def pages(control, query):
    route = "/v1/sessions?" + query
    while route:
        reply = control.call("GET", route)
        assert reply.status == 200, reply.text
        yield [session["name"] for session in reply.json()]
        link = reply.header("Link")
        route = link and re.fullmatch(r'<(\S+)>; rel="next"', link)[1]


def next_event(events, wanted):
    while (event := events.next())[0] != wanted:
        pass
    return event[1]


def test_filters_select_open_and_failed_sessions(postern):
    daemon = postern.serve()
    make(postern, "a", tenant="red", labels={"job": "1", "note": "x=y & z+"})
    make(postern, "b", tenant="red", labels={"job": "2"})
    make(postern, "c", tenant="blue", labels={"job": "1"})
    port = create(postern, "d", "--listen", "0", "--tenant", "red", "--label", "job=1").port
    postern.output("session", "freeze", "b")
    daemon.stop()
    with socket.create_server(("127.0.0.1", port)):
        postern.serve()
        for query, expected in {
                "tenant=red": "abd", "label=job=1": "acd", "tenant=red&label=job%3D1": "ad",
                "label=job=1&label=note=x%3Dy+%26%20z%2B": "a", "state=frozen": "b",
                "state=failed": "d", "state=active&tenant=red": "a", "tenant=green": ""}.items():
            for paging in ("", "&limit=1"):
                found = sum(pages(Control(postern), query + paging), [])
                assert "".join(sorted(found)) == expected, query
        listed = postern.json("session", "list", "--tenant", "red", "--state", "active",
                              "--label", "note=x=y & z+")
        assert [session["name"] for session in listed] == ["a"]
        assert refusal(Control(postern).call("PATCH", "/v1/sessions/d", {})) == (
            409, "session_failed")
    wrong = postern.cli("session", "list", "--state", "asleep")
    assert wrong.returncode == 2 and "--state: expected active" in wrong.stderr


def test_paging_gives_each_lasting_session_once(postern):
    daemon = postern.serve()
    made = {make(postern, f"s{number}", tenant="red")["name"] for number in range(9)}
    shared = Control(postern)
    assert [len(page) for page in pages(shared, "tenant=red&limit=3")] == [3, 3, 3]
    assert [len(page) for page in pages(shared, "")] == [10]
    seen = []
    for page in pages(shared, "tenant=red&limit=2"):
        if not seen:
            take_over(postern)
            assert_leaves(daemon)
            make(postern, "late", tenant="red")
        seen += page
        assert shared.call("DELETE", "/v1/sessions/" + page[-1]).status == 200
    assert sorted(name for name in seen if name != "late") == sorted(made)


def test_a_bad_query_names_its_fault(postern):
    postern.serve()
    make(postern, "a")
    control = Control(postern)
    link = control.call("GET", "/v1/sessions?limit=1").header("Link")
    cursor = re.search(r"cursor=([\w-]+)", link)
    for query, cause in {
            "tennant=red": "takes tenant, label", "limit=0": "limit:", "limit=1001": "limit:",
            "limit=-1": "limit:", "limit=1&limit=2": "twice", "label=job": "KEY=VALUE",
            "label": "KEY=VALUE", "label=a=1&label=a=2": "twice", "state=": "state:",
            "cursor=": "cursor:", "cursor=nonsense": "cursor:", "tenant=": "empty",
            "cursor=" + cursor[1][:-4]: "cursor:"}.items():
        reply = control.call("GET", "/v1/sessions?" + query)
        assert reply.status == 400 and cause in reply.json()["message"], query


def test_a_repeated_create_gives_the_same_session_after_a_kill_and_a_takeover(postern):
    daemon = postern.serve()
    request = body(postern, "a", tenant="red", policy={"allow": ["api.test"], "unlisted": "deny"})
    request["exit"]["password"] = "made-up-password"
    first = Control(postern).call("POST", "/v1/sessions", request, KEY)
    assert first.status == 200 and not first.header("Idempotent-Replayed")
    respelt = json.dumps(request | {"ttl": None}, sort_keys=True, indent=2)
    for renew in (lambda: daemon, lambda: restart(postern, daemon), lambda: take_over(postern)):
        renew()
        control = Control(postern)
        again = control.call("POST", "/v1/sessions", respelt, {"idempotency-key": '"job-7"'})
        assert again.json()["id"] == first.json()["id"]
        assert again.header("Idempotent-Replayed") == "true"
        for other in ({"name": "b"}, {"exit": request["exit"] | {"password": "made-up-other"}}):
            assert refusal(control.call("POST", "/v1/sessions", request | other, KEY)) == (
                409, "idempotency_conflict")
    assert refusal(control.call("POST", "/v1/sessions", request)) == (409, "name_taken")
    assert names(postern) == ["a", "default"]
    digest = hashlib.sha256(json.dumps(request, sort_keys=True, separators=(",", ":")).encode())
    for secret in ("made-up-password", "job-7", digest.hexdigest()):
        assert secret.encode() not in stored_bytes(postern)
    control.call("DELETE", "/v1/sessions/a")
    assert control.call("POST", "/v1/sessions", request, KEY).json()["id"] != first.json()["id"]


def test_a_key_is_its_tenants_own_and_a_failure_does_not_use_it_up(postern):
    postern.serve()

    def post(name, headers=KEY, **more):
        return Control(postern).call("POST", "/v1/sessions", body(postern, name, **more), headers)

    assert post("a", tenant="red", policy={"alow": []}).status == 400
    assert [post("a", tenant="red").status, post("b", tenant="blue").status] == [200, 200]
    assert refusal(post("c", **{"from": "a"})) == (409, "idempotency_conflict")
    make(postern, "template", tenant="green")
    clone = post("c", **{"from": "template"}).json()
    postern.output("session", "end", "template")
    assert post("c", **{"from": "template"}).json()["id"] == clone["id"]
    for key in ("", "k" * 256):
        assert refusal(post("d", {"Idempotency-Key": key})) == (400, "bad_request")
    command = ("session", "create", "d", "--listen", "0", "--idempotency-key")
    assert postern.json(*command, "job-7") == postern.json(*command, "job-7")
    assert postern.cli(*command, "two\nlines").returncode == 2


def test_a_create_that_is_repeated_while_in_progress_waits_for_the_first(postern):
    daemon = postern.serve(**config_with(postern))
    control, request = Control(postern), body(postern, "a")
    clients = [control.dial() for _ in range(3)]
    with stopped(roles(postern, daemon.process)["broker"]):
        for client in clients:
            client.send_request("POST", "/v1/sessions", KEY, json.dumps(request))
        wait_for((postern.root / "a.sock").exists, "the first to begin")
        assert refusal(control.call("POST", "/v1/sessions", body(postern, "b"), KEY)) == (
            409, "idempotency_conflict")
    replies = [client.read_reply() for client in clients]
    for client in clients:
        client.close()
    assert len({reply.json()["id"] for reply in replies}) == 1
    assert sum(not reply.header("Idempotent-Replayed") for reply in replies) == 1


def test_a_create_that_is_killed_before_the_proxy_hears_of_it_comes_back_whole(postern, origin):
    config = ALLOW | {"daemon": {"workers": 1}}
    daemon = postern.serve(**config)
    template = Control(postern).get("/v1/sessions/default/export")
    template["names"] = ["b.test", "api.test"]
    request = body(postern, "a", **{"from": template})
    with Control(postern).dial() as client:
        os.kill(roles(postern, daemon.process)["proxy"], signal.SIGSTOP)
        try:
            client.send_request("POST", "/v1/sessions", KEY, json.dumps(request))
            wait_for(lambda: len(list(postern.state.glob("sessions/*.json"))) == 2, "its file")
        finally:
            # Or it could see the proxy die, and undo the create.
            daemon.process.send_signal(signal.SIGSTOP)
            daemon.kill_all()
    postern.serve(**config)
    again = Control(postern).call("POST", "/v1/sessions", request, KEY)
    assert again.header("Idempotent-Replayed") == "true"
    assert (again.json()["state"], again.json()["policy_number"]) == ("active", 1)
    assert Control(postern).get("/v1/sessions/a/export")["names"] == template["names"]
    assert Proxy(postern, request["exit"]["path"], session="a").get(origin.url).status == 200


def test_a_daemon_that_stops_does_not_say_that_its_sessions_are_gone(postern):
    config = config_with(postern)
    daemon = postern.serve(**config)
    make(postern, "a", tenant="red", labels={"job": "7"})
    control = Control(postern)
    # It waits for the broker to end the leases.
    with stopped(roles(postern, daemon.process)["broker"]):
        daemon.process.terminate()
        postern.record("session", session="a", cause="daemon_stopped")
        for request in [("GET", "/v1/sessions"), ("DELETE", "/v1/sessions/a"),
                        ("DELETE", "/v1/tenants/red"), ("POST", "/v1/credentials/api/revoke"),
                        ("POST", "/v1/freeze", {"labels": {"job": "7"}})]:
            assert refusal(control.call(*request)) == (503, "stopping"), request
        assert control.get("/v1/health")["status"] == "draining"
    daemon.process.wait(PATIENCE)
    postern.serve(**config)
    assert names(postern) == ["a", "default"]


def test_labels_are_patched_stored_and_logged(postern, origin, origins):
    collector = Collector(origins("collector.test"))
    config = ALLOW | {"audit": {"otlp": {"endpoint": "https://collector.test"}}}
    daemon = postern.serve(**config)
    session = create(postern, "a", "--label", "team=red", "--label", "pool=warm", "--ttl", "1h")
    control = Control(postern)
    events, before = control.events(), control.get("/v1/sessions/a")
    labels = {"team": "red", "job": "7"}
    patched = control.call("PATCH", "/v1/sessions/a", {"labels": {"pool": None, "job": "7"}})
    assert patched.json() == before | {"labels": labels} == control.get("/v1/sessions/a")
    assert next_event(events, "session_updated")["labels"] == labels
    record = postern.record("session", state="updated")
    assert (record["labels"], record["expires"]) == (labels, before["expires"]) and record["by"]
    session.get(origin.url + "/labelled")
    for label in ("job=7", "pool=warm"):
        assert "/labelled" in postern.output("audit", "export", "--label", label)
    assert "job=7" in postern.output("audit", "export", "--format", "ocsf", "--session", "a")

    daemon = restart(postern, daemon, signal.SIGTERM, **config)
    assert postern.json("session", "show", "a")["labels"] == labels
    postern.output("session", "update", "a", "--remove-label", "team", "--remove-label", "job")
    session.get(origin.url + "/bare")
    daemon.stop()
    shipped = {fields.get("postern.path"): fields.get("postern.label.job")
               for fields in (plain(each["attributes"]) for each in collector.records)}
    assert (shipped["/labelled"], shipped["/bare"]) == ("7", None)


def test_a_bad_patch_changes_nothing(postern):
    postern.serve()
    make(postern, "a", labels={"team": "red"}, ttl="1h")
    control = Control(postern)
    before = control.get("/v1/sessions/a")
    for patch, cause in [
            ({"ttl": 60}, "ttl:"), ({"ttl": "soon", "labels": None}, "not a duration"),
            ({"tenant": "red"}, "'tenant'"), ({"labels": {"a b": "c"}}, "label's key"),
            ({"labels": {"a": 1}}, "labels:"), ({"labels": {"a": "b\n"}}, "one line"),
            ([], "object"),
            ({"labels": {f"k{number}": "" for number in range(64)}}, "at most 64")]:
        reply = control.call("PATCH", "/v1/sessions/a", patch)
        assert reply.status == 400 and cause in reply.json()["message"], patch
    assert control.call("PATCH", "/v1/sessions/a", {"ttl": None}, {"If-Match": '"x"'}).status == 400
    assert refusal(control.call("PATCH", "/v1/sessions/default", {"ttl": "1h"})) == (
        409, "not_updated")
    assert postern.cli("session", "update", "a").returncode == 2
    assert control.get("/v1/sessions/a") == before


def test_the_proxy_keeps_a_shortened_deadline_by_itself(postern, origin):
    daemon = postern.serve(**ALLOW)
    session = create(postern, "a")
    running = download(session, origin)
    assert Control(postern).call("PATCH", "/v1/sessions/a", {"ttl": "1s"}).status == 200
    with stopped(daemon.process.pid):
        running.assert_cut()
        assert postern.record("session", session="a", state="ended")["cause"] == "expired"
    wait_for(lambda: names(postern) == ["default"], "the supervisor to end it too")


def test_a_later_deadline_reaches_a_predecessor_and_the_disk(postern, origin):
    old = postern.serve(**ALLOW)
    sessions = [create(postern, name) for name in "ab"]
    running = [download(session, origin, "/" + session.session) for session in sessions]
    control = Control(postern)

    def patch(name, ttl):
        reply = control.call("PATCH", "/v1/sessions/" + name, {"ttl": ttl})
        assert reply.status == 200, reply.text
        return reply.json()["expires"]

    new = take_over(postern, **ALLOW)
    for name, ttl in (("a", "1h"), ("b", None)):
        first = datetime.fromisoformat(patch(name, "3s"))
        expires = patch(name, ttl)
    wait_for(lambda: datetime.now(timezone.utc) > first, "the first deadline")
    assert expires is None and sessions[1].get(origin.url).status == 200
    running[1].assert_whole()
    assert len(postern.audit("session", state="updated")) == 4
    patch("a", "1s")
    with stopped(new.process.pid):
        running[0].assert_cut()
    assert_leaves(old)
    expires = patch("b", "2h")
    restart(postern, new, **ALLOW)
    assert names(postern) == ["b", "default"]
    assert postern.json("session", "show", "b")["expires"] == expires
    assert "expires never" in postern.output("session", "update", "b", "--ttl", "none")


def test_an_end_gives_the_usage_of_the_whole_life(postern, origin):
    daemon = postern.serve(**ALLOW)
    origin.route("/large", lambda request: request.reply(b"x" * 100_000))
    session = create(postern, "a")

    def work():
        assert session.request("POST", origin.url + "/large", body=b"y" * 10_000).status == 200
        assert session.get("http://other.test/").status == 403

    work()
    old = restart(postern, daemon, **ALLOW)
    assert postern.record("session", session="a", state="ended")["cause"] == "daemon_stopped"
    control = Control(postern)
    work()
    running = download(session, origin)
    take_over(postern, **ALLOW)
    work()
    events = control.events()
    ended = postern.json("session", "end", "a")
    running.assert_cut()
    usage = ended["usage"]
    assert (ended["allowed"], ended["refused"]) == (usage["allowed"], usage["refused"]) == (4, 3)
    assert usage["decisions"]["allowed"] == 4 and sum(usage["decisions"].values()) == 7
    assert 300_000 < usage["download_bytes"] < 302_000 and 30_000 < usage["upload_bytes"] < 32_000
    assert next_event(events, "session_ended")["usage"] == usage
    record = postern.record("session", session="a", cause="ended")
    assert all(record[key] == usage[key] for key in ("upload_bytes", "download_bytes", "tokens"))
    assert_leaves(old)


def test_a_failed_session_keeps_its_policy_number_and_gives_its_usage(postern, origin):
    daemon = postern.serve(**ALLOW)
    session = create(postern, "a", "--listen", "0")
    session.get(origin.url)
    postern.output("session", "deny", "a", "other.test")
    before = Control(postern).get("/v1/sessions/a/usage")
    daemon.stop()
    with socket.create_server(("127.0.0.1", session.port)):
        postern.serve(**ALLOW)
        assert Control(postern).get("/v1/sessions/a")["policy_number"] == 2
        usage = postern.json("session", "end", "a")["usage"]
    assert usage["allowed"] == 1 and usage["download_bytes"] == before["download_bytes"] > 0


def test_a_clone_under_another_tenant_has_none_of_the_labels(postern):
    postern.serve()
    make(postern, "red", tenant="red", labels={"customer": "red-inc"})
    make(postern, "own", labels={"pool": "warm"})
    exported = Control(postern).get("/v1/sessions/red/export")
    for number, (template, tenant, kept) in enumerate([
            ("red", "blue", {}), (exported, "blue", {}), ("own", "blue", {}),
            ("red", "red", {"customer": "red-inc"}), (exported, None, {"customer": "red-inc"}),
            ("own", None, {"pool": "warm"})]):
        clone = make(postern, f"c{number}", tenant=tenant, labels={"job": "7"},
                     **{"from": template})
        assert clone["labels"] == kept | {"job": "7"}


def test_deleting_a_tenant_takes_all_that_is_its_own_and_no_more(postern, origin, origins):
    other = origins("other.test")
    config = config_with(postern) | {
        "tenants": {"*": {"credentials": ["api"]}, "green": {"ceiling": []}}}
    daemon = postern.serve(**config)
    control, sessions = Control(postern), {}
    for tenant in ("red", "red2"):
        register(postern, tenant, value(f"made-up-key-of-{tenant}"))
        sessions[tenant] = create(postern, tenant, "--tenant", tenant, "--approval-scope", "ci",
                                  policy=POLICY | HOLD)
        held = send(sessions[tenant], other.name)
        postern.output("answer", control.question()["id"], "always")
        assert held.read_reply().status == 200
    (postern.state / "tenants/red/damaged.json").write_text("{")
    full = {"sessions": 1, "credentials": ["api"], "saved_answers": 1, "configured": False}
    green = {"name": "green", "sessions": 0, "credentials": [], "saved_answers": 0,
             "configured": True}
    listed = [green, {"name": "red"} | full, {"name": "red2"} | full]
    assert postern.json("tenant", "list") == listed
    assert re.search(r"^red +1 +1 +1 +no$", postern.output("tenant", "list"), re.M)

    assert refusal(control.call("DELETE", "/v1/tenants/red")) == (409, "tenant_in_use")
    for route in ("red?end_sessions=yes", "..?end_sessions=true", "*"):
        assert refusal(control.call("DELETE", "/v1/tenants/" + route)) == (400, "bad_request")
    assert control.get("/v1/tenants") == listed
    running, headers = download(sessions["red"], origin), bearer(sessions["red"])
    deleted = postern.json("tenant", "delete", "red", "--end-sessions")
    running.assert_cut()
    [ended] = deleted.pop("sessions")
    assert (ended["name"], ended["usage"]["allowed"]) == ("red", 2)
    assert deleted == {"credentials": ["api"], "saved_answers": 1}
    with pytest.raises(OSError):
        sessions["red"].get(origin.url, headers)
    assert len(origin.requests) == 1 and not (postern.state / "tenants/red").exists()
    assert refusal(control.call("DELETE", "/v1/tenants/red")) == (404, "no_such_tenant")
    postern.output("tenant", "delete", "green")

    restart(postern, daemon, **config)
    assert postern.json("tenant", "list") == [green, listed[2]]
    assert sent_key(sessions["red2"], origin) == "made-up-key-of-red2"
    assert sessions["red2"].get(other.url).status == 200
    for tenant, reason in (("red", "no_approver"), ("green", "above_tenant_ceiling")):
        anew = create(postern, tenant, "--tenant", tenant, "--approval-scope", "ci")
        assert anew.get(other.url).reason == reason
    assert len(other.requests) == 3
