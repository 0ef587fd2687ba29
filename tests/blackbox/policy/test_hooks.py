"""The approver hook, reactions to evasion, and freezing by hand."""

import json

import pytest
from support import wait_for
from support.control import Control
from support.credentials import config_with
from support.sessions import create, names
from policy.test_revocation import download


def shell(script, **options):
    return {"command": ["sh", "-c", script], **options}


def heard(file):
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def front(proxy):
    return proxy.https("api.test").get(headers={"Host": "hidden.test"})


def test_a_command_answers_and_sees_no_source_variable(postern, origin):
    log = postern.root / "heard"
    hook = shell(f'cat >> {log}; [ -z "$REAL_KEY" ] && echo session')
    postern.serve(hooks={"approver": hook}, credentials=config_with(postern)["credentials"])
    session = create(postern, "a", "--label", "team=red")
    assert [session.get(origin.url + "/x").status for _ in range(2)] == [200, 200]
    [question] = heard(log)
    assert {"event": "question", "session": "a", "host": "api.test", "path": "/x",
            "labels": {"team": "red"}}.items() <= question.items()
    assert postern.record("prompt", outcome="session")["by"] == "hook"


def test_a_hook_answers_under_run(postern, origin):
    result = postern.run("curl", "-sS", origin.url, hooks={"approver": shell("echo once")})
    assert result.stdout == origin.greeting


def test_a_webhook_answers(postern, origin, origins):
    service = origins("hook.test")
    service.route("/ask", lambda request: request.reply('{"answer":"session","read_only":true}'))
    (postern.root / "token").write_text("made-up-token\n")
    proxy = postern.serve(hooks={"approver": {"url": service.url + "/ask", "token_file": "token"}})
    assert proxy.get(origin.url).status == 200
    [call] = service.requests
    assert call.header("Authorization") == "Bearer made-up-token"
    assert call.json()["host"] == "api.test"
    service.route("/ask", lambda request: request.reply('{"answer":"once"}', status=500))
    assert proxy.request("POST", origin.url, body="x").reason == "prompt_denied"
    assert len(origin.requests) == 1


@pytest.mark.parametrize("hook", [
    shell("echo deny"), shell("echo once; exit 1"), shell("true"), shell("echo yes"), shell("yes"),
    shell("""echo '{"answer":"session","readonly":true}'"""),
    shell("echo once; sleep 60", timeout="200ms"), {"command": ["/absent/program"]},
    {"url": "http://127.8.255.1:9/"},
], ids=lambda hook: str(hook.get("command", ["no server"])[-1]))
def test_anything_but_a_clear_yes_is_a_denial(postern, origin, hook):
    assert postern.serve(hooks={"approver": hook}).get(origin.url).reason == "prompt_denied"
    origin.assert_untouched()


def test_a_failure_is_not_remembered(postern, origin):
    proxy = postern.serve(hooks={"approver": shell(f"cat {postern.root}/answer")})
    assert proxy.get(origin.url).reason == "prompt_denied"
    (postern.root / "answer").write_text("once")
    assert proxy.get(origin.url).status == 200


@pytest.mark.parametrize("hook, cause", [
    ({}, "either a `command` or a `url`"), ({"command": "./hook --flag"}, "not given to a shell"),
    ({"url": "http://hook.test/"}, "use https"),
])
def test_a_bad_hook_is_refused(postern, hook, cause):
    result = postern.cli("check", "-c", postern.configure(hooks={"approver": hook}))
    assert result.returncode == 2 and cause in result.stderr


def test_an_alert_calls_the_hook_and_leaves_the_session_alone(postern, origin):
    log = postern.root / "heard"
    proxy = postern.serve(allow=["api.test"], hooks={"evasion": shell(f"cat >> {log}")})
    assert proxy.get("https://unlisted.test/").status == 403
    assert front(proxy).reason == "fronting_host" and proxy.get(origin.url).status == 200
    [alert] = wait_for(lambda: heard(log), "the hook")
    assert (alert["reason"], alert["action"]) == ("fronting_host", "alert")
    assert alert["id"] == postern.record("request", reason="fronting_host")["id"]


def test_credential_abuse_freezes_only_that_session(postern, origin):
    config = config_with(postern)
    config["policy"]["on_evasion"] = "freeze"
    default = postern.serve(**config)
    session = create(postern, "a", policy=config["policy"] | {"on_evasion": "alert"})
    running = download(session, origin)
    foreign = {"Authorization": "Bearer somebody-elses"}
    assert session.get(origin.url, foreign).reason == "foreign_credential"
    running.assert_cut()
    assert session.get(origin.url).reason == "frozen" and len(origin.requests) == 1
    assert default.get(origin.url).status == 200
    postern.output("session", "thaw", "a")
    assert session.get(origin.url).status == 200


def test_fronting_can_end_a_session(postern, origin):
    postern.serve()
    session = create(postern, "a", policy={"allow": ["api.test"], "on_evasion": "end"})
    session.https("api.test").send_request("GET", "/", {"Host": "hidden.test"})
    assert postern.record("session", session="a", state="ended")["cause"] == "evasion"
    assert names(postern) == ["default"]
    origin.assert_untouched()


def test_freezing_by_label(postern, origin):
    log = postern.root / "heard"
    postern.serve(allow=["api.test"], hooks={"evasion": shell(f"cat >> {log}")})
    red = [create(postern, name, "--label", "team=red", "--label", f"n={name}") for name in "ab"]
    blue = create(postern, "c", "--label", "team=blue")
    events, running = Control(postern).events(), download(red[0], origin)
    assert postern.output("session", "freeze", "--label", "team=red") == "a: frozen\nb: frozen\n"
    running.assert_cut()
    assert [each.get(origin.url).reason for each in red] == ["frozen", "frozen"]
    assert len(origin.requests) == 1 and blue.get(origin.url).status == 200
    assert [events.next()[0] for _ in range(3)] == ["ready", "session_frozen", "session_frozen"]
    wait_for(lambda: len(heard(log)) == 2, "the hook")
    assert postern.output("session", "thaw", "--label", "team=red", "--label", "n=a") == (
        "a: thawed\n")
    assert [each.get(origin.url).status for each in red] == [200, 403]
    assert postern.cli("session", "freeze", "--label", "team=green").returncode == 1
    assert postern.cli("session", "freeze").returncode == 2
