"""One answer for the hosts below a name."""

import pytest
from support.control import HOLD, Control, send

WILDCARD = "*.cdn.example.test:443"


@pytest.fixture
def cdn(origins):
    return origins("a.cdn.example.test", aliases=[f"{n}.cdn.example.test" for n in "bcde"])


def fetch(proxy, name, **request):
    return send(proxy, f"{name}.cdn.example.test", **request)


def answer_first(postern, count, *words):
    question = Control(postern).questions(count)[0]
    postern.output("answer", question["id"], *words)
    return question


def test_it_releases_the_siblings_that_wait_and_no_other_host(postern, cdn):
    proxy, control = postern.serve(policy=HOLD), Control(postern)
    held = [fetch(proxy, name) for name in "abc"]
    control.questions(3)
    others = [send(proxy, host) for host in ("cdn.example.test", "www.example.test")]
    assert WILDCARD in postern.output("prompts")
    cdn.assert_untouched()
    question = answer_first(postern, 5, "session", "--siblings")
    assert (question["siblings"], question["waiting"]) == (WILDCARD, 4)
    assert [each.read_reply().status for each in [*held, fetch(proxy, "d")]] == [200] * 4
    assert len(control.questions(2)) == len(others)
    assert postern.record("prompt", outcome="session")["rule"] == WILDCARD
    assert postern.json("approvals", "list") == []


def test_it_is_saved_and_forgotten(postern, cdn):
    proxy = postern.serve(allow=["cdn.example.test"], policy=HOLD)
    held = fetch(proxy, "a")
    answer_first(postern, 1, "always", "--siblings")
    assert held.read_reply().status == 200
    assert [saved["rule"] for saved in postern.json("approvals", "list")] == [WILDCARD]
    proxy.stop()
    proxy = postern.serve(allow=["cdn.example.test"])
    assert fetch(proxy, "b").read_reply().status == 200
    postern.output("approvals", "forget", "*.cdn.example.test")
    assert fetch(proxy, "c").read_reply().reason == "no_approver"
    assert len(cdn.requests) == 2


def test_it_overrides_no_rule_and_no_deny(postern, cdn):
    rules = {"deny": [{"host": "b.cdn.example.test", "methods": ["GET"]}],
             "ask": ["c.cdn.example.test"]}
    narrow = [{"host": "e.cdn.example.test", "methods": ["GET"]}]
    proxy, control = postern.serve(allow=narrow, policy=HOLD | rules), Control(postern)
    denied = fetch(proxy, "d")
    answer_first(postern, 1, "deny")
    assert denied.read_reply().reason == "prompt_denied"
    held = fetch(proxy, "a")
    answer_first(postern, 1, "session", "--siblings")
    assert held.read_reply().status == 200

    assert fetch(proxy, "b").read_reply().reason == "denied_by_rule"
    assert proxy.get("https://d.cdn.example.test/").reason == "prompt_denied"
    assert fetch(proxy, "e", method="POST", body="x").read_reply().reason == "not_allowed"
    held = fetch(proxy, "c")
    question = control.question()
    assert question["siblings"] is None
    assert "sibling" in postern.cli("answer", question["id"], "session", "--siblings").stderr
    answer_first(postern, 1, "deny")

    # Taking the narrow rule away does not hand its host to the wildcard.
    proxy.reload(policy=HOLD | rules)
    held = fetch(proxy, "e", method="POST", body="x")
    assert control.question()["host"] == "e.cdn.example.test" and len(cdn.requests) == 1
    answer_first(postern, 1, "session", "--siblings")
    assert held.read_reply().status == 200


def test_none_is_offered_where_strangers_have_names(postern, dns):
    proxy, control = postern.serve(policy=HOLD), Control(postern)
    for host in ("example.com", "example.co.uk", "someone.github.io", "a.s3.amazonaws.com",
                 "a.herokuapp.com", "team.atlassian.net", "docs.github.com", "cdn.openai.com",
                 "a.duckdns.org", "intranet", "8.8.8.8"):
        with send(proxy, host):
            question = control.question()
            assert (question["host"], question["siblings"]) == (host, None)
            route = f"/v1/questions/{question['id']}/answer"
            assert control.call("POST", route, {"answer": "always", "siblings": True}).status == 400
        control.questions(0)
    assert not dns.queries


def test_it_stops_at_a_public_suffix_further_down(postern, origins):
    """members.linode.com is in the private section of the Public Suffix List."""
    own = origins("www.linode.com", aliases=["someone.members.linode.com"])
    proxy = postern.serve(policy=HOLD)
    held = send(proxy, "www.linode.com")
    answer_first(postern, 1, "session", "--siblings")
    assert held.read_reply().status == 200
    held = send(proxy, "someone.members.linode.com")
    assert Control(postern).question()["host"] == "someone.members.linode.com"
    assert len(own.requests) == 1
