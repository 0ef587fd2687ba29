"""Reading a session's policy, changing it and putting it back, with and without `If-Match`."""

import json
import time

import pytest
from support import PATIENCE, wait_for
from support.control import Control
from support.credentials import config_with
from support.host import roles, stopped
from support.sessions import create, update
from daemon.test_takeover import take_over
from sessions.test_reconciling import make
from sessions.test_restart import restart
from sessions.test_tenants import JWT, POLICY, narrowing, scope_of, sent_key

ROUTE = "/v1/sessions/a/policy"


def read(postern):
    reply = Control(postern).call("GET", ROUTE)
    return reply.json(), reply.header("ETag")


def put(postern, document, tag=None):
    return Control(postern).call("PUT", ROUTE, document, {"If-Match": tag} if tag else {})


def rules(form, name):
    return [each["rule"] for each in form[name]]


def test_a_stale_tag_changes_nothing(postern, origin):
    daemon = postern.serve()
    session = create(postern, "a", policy={"unlisted": "deny"})
    wide = {"policy": {"allow": ["api.test"]}}
    _, stale = read(postern)
    postern.output("session", "deny", "a", "other.test")
    _, tag = read(postern)
    for given, status in ((stale, 412), ("W/" + tag, 412), (tag.strip('"'), 400)):
        assert put(postern, wide, given).status == status
    for part, document in (("rules", {"list": "allow", "rule": "api.test"}),
                           ("forget", {"rule": "other.test"})):
        reply = Control(postern).call(
            "POST", "/v1/sessions/a/" + part, document, {"If-Match": stale})
        assert (reply.status, reply.json()["error"]) == (412, "policy_changed")
    command = ("session", "update", "a", "--policy", "-", "--if-policy")
    assert postern.cli(*command, "1", input="allow: [api.test]").returncode == 1
    assert session.get(origin.url).status == 403
    origin.assert_untouched()

    restart(postern, daemon)
    take_over(postern)
    assert read(postern)[1] == tag
    accepted = put(postern, wide, f"{stale}, {tag}")
    assert accepted.header("ETag") == read(postern)[1] != tag
    assert session.get(origin.url).status == 200
    assert put(postern, wide, "*").json()["policy_number"] == 4
    postern.output(*command, "4", input="unlisted: deny")
    postern.output("session", "end", "a")
    create(postern, "a")
    assert put(postern, wide, stale).status == 412


@pytest.mark.parametrize("credentials", [[], ["api"]])
def test_of_several_writers_with_one_tag_one_wins(postern, credentials):
    postern.serve(**config_with(postern))
    create(postern, "a", policy={})
    _, tag = read(postern)
    clients = [Control(postern).dial() for _ in range(8)]
    for number, client in enumerate(clients):
        policy = {"allow": [f"h{number}.test"], "credentials": credentials}
        client.send_request("PUT", ROUTE, {"If-Match": tag}, json.dumps({"policy": policy}))
    statuses = [client.read_reply().status for client in clients]
    for client in clients:
        client.close()
    assert sorted(statuses) == [200] + [412] * 7
    assert rules(read(postern)[0], "allow") == [f"h{statuses.index(200)}.test"]


def test_a_rule_that_is_added_while_an_update_waits_is_not_lost(postern):
    daemon = postern.serve(**config_with(postern))
    create(postern, "a", policy={})
    _, tag = read(postern)
    with Control(postern).dial() as client:
        with stopped(roles(postern, daemon.process)["broker"]):
            client.send_request("PUT", ROUTE, {"If-Match": tag}, json.dumps({"policy": POLICY}))
            wait_for(lambda: read(postern)[1] != tag, "the update to wait")
            postern.output("session", "allow", "a", "more.test")
        assert client.read_reply().status == 412
    assert rules(read(postern)[0], "allow") == ["more.test"]


def test_the_unchanged_form_leaves_a_session_with_the_configs_policy(postern, origin):
    daemon = postern.serve(allow=["api.test"])
    session = create(postern, "a")
    postern.output("session", "allow", "a", "more.test")
    form, tag = read(postern)
    for document in (form, {"policy": form}, {"policy": json.dumps(form)}):
        reply = put(postern, document, tag)
        assert reply.json() == {"policy_number": form["number"], "warnings": []}
    assert read(postern) == (form, tag)
    postern.output("session", "forget", "a", "more.test")
    daemon.reload(allow=[])
    assert session.get(origin.url).status == 403
    origin.assert_untouched()


def test_an_edited_form_changes_only_what_was_edited(postern, origin, origins):
    other = origins("other.test")
    config = config_with(postern, source=JWT)
    bound = config | {"policy": {"deny": ["config.test"], "ask": ["asked.test"],
                                 "budget": {"upload": 50_000}, "on_evasion": "freeze"}}
    daemon = postern.serve(**bound)
    session = create(postern, "a", policy=narrowing(scopes=["read"]) | {
        "presets": ["github", "pypi"], "deny": ["own.test", "[2001:db8::1]:80"],
        "ask": [{"host": "*.api.test", "methods": ["POST"], "paths": ["/a/**"]}],
        "prompt_timeout": "1500ms", "budget": {"upload": 90_000, "tokens": 7}, "unlisted": "deny"})
    postern.output("session", "deny", "a", "added.test")
    before, tag = read(postern)
    assert before["narrowings"]["api"]["scopes"] == ["read"]
    edited = before | {"allow": before["allow"] + ["other.test"]}
    del edited["narrowings"]
    reply = put(postern, edited, tag)
    assert reply.status == 200 and reply.json()["warnings"] == [], reply.text

    daemon = restart(postern, daemon, **bound)
    after, _ = read(postern)
    assert rules(after, "allow") == rules(before, "allow") + ["other.test"]
    assert all(rules(after, name) == rules(before, name) for name in ("ask", "deny"))
    unedited = set(before) - {"number", "allow", "ask", "deny"}
    assert all(after[key] == before[key] for key in unedited)
    assert session.get(other.url).status == 200
    assert scope_of(sent_key(session, origin)) == "read"

    [warning] = put(postern, after | {"deny": ["own.test"]}).json()["warnings"]
    assert "2 left out" in warning
    assert rules(read(postern)[0], "deny") == ["own.test", "config.test", "added.test"]
    daemon.reload(**config)
    postern.output("session", "forget", "a", "added.test")
    freed, _ = read(postern)
    assert rules(freed, "deny") == ["own.test"] and len(freed["ask"]) == 1
    assert (freed["budget"]["upload"], freed["on_evasion"]) == (90_000, "alert")
    assert update(postern, "a", before).returncode == 0
    assert session.get(other.url).status == 403 and len(other.requests) == 1


def test_a_form_from_before_a_reload_does_not_undo_it(postern):
    postern.serve(allow=["api.test"])
    control = Control(postern)
    # A reload reaches the sessions one by one, in order of id.
    route = "/v1/sessions/%s/policy" % max(make(postern, f"s{n}")["id"] for n in range(30))
    form = control.call("GET", route)
    condition = {"If-Match": form.header("ETag")}
    postern.configure(allow=[])
    with control.dial() as reloading, control.dial() as writer:
        reloading.send_request("POST", "/v1/reload")
        deadline, status = time.monotonic() + PATIENCE, 200
        while status == 200 and time.monotonic() < deadline:
            status = writer.request("PUT", route, condition, form.text).status
        assert (status, reloading.read_reply().status) == (412, 200)
    assert control.get(route)["allow"] == []


def test_a_presets_deny_rules_go_with_its_allow_rules_and_no_rule_multiplies(postern):
    daemon = postern.serve(policy={"presets": ["pypi"]})
    create(postern, "a")
    before, _ = read(postern)
    assert "upload.pypi.org" in rules(before, "deny")
    for timeout in (1, 2, 3):
        assert put(postern, read(postern)[0] | {"prompt_timeout_ms": timeout}).status == 200
    daemon.reload()
    after, _ = read(postern)
    assert all(rules(after, name) == rules(before, name) for name in ("allow", "deny"))


def test_a_bad_form_changes_nothing(postern):
    postern.serve()
    create(postern, "a", policy={"allow": ["api.test"]})
    form, tag = read(postern)
    for change, cause in [
            ({"alow": []}, "'alow'"), ({"allow": ["two words"]}, "not one host"),
            ({"allow": [{"rule": "api.test", "methods": ["GET"]}]}, "'methods'"),
            ({"allow": ["a.test\nunlisted: learn"]}, "not one host"), ({"deny": None}, "deny"),
            ({"allow": ["{host: a.test, addresses: [10.0.0.0/8]}"]}, "grantable"),
            ({"unlisted": "allow"}, "`unlisted`"), ({"budget": {"uplod": 1}}, "'uplod'"),
            ({"credentials": ["absent"]}, "no credential"),
            ({"narrowings": {"apy": {"repositories": [], "permissions": {}, "scopes": ["read"]}}},
             "'apy'")]:
        reply = put(postern, form | change)
        assert reply.status == 400 and cause in reply.json()["message"], (change, reply.text)
    assert read(postern) == (form, tag)
