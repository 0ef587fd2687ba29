"""Asking on first use: held requests, the four answers, and the ones that are saved."""

import json
import os
import pty
import select
import subprocess

import pytest
from support import PATIENCE, need, wait_for
from support.control import HOLD, Control, send
from support.services.origin import echo_bytes
from support.terminal import Terminal

OPEN_QUESTIONS = 8


@pytest.fixture
def proxy(postern, origin):
    return postern.serve(policy=HOLD)


def answer(postern, *words):
    """Answers the one open question, and gives it."""
    question = Control(postern).question()
    postern.output("answer", question["id"], *words)
    return question


def watch(postern, *flags):
    watcher = postern.start("prompts", "--watch", *flags, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert "watching" in watcher.stderr.readline()
    return watcher


def test_a_held_request_is_shown_and_nothing_leaves_until_the_answer(postern, origins, dns):
    origin = origins("api.test", via="dns")
    held = send(postern.serve(policy=HOLD), method="POST", path="/echo?key=hush", body="data")
    Control(postern).question()
    [question] = postern.json("prompts")
    assert {"session": "default", "host": "api.test", "port": 443, "method": "POST",
            "path": "/echo"}.items() <= question.items()
    table = postern.output("prompts")
    assert question["id"] in table and "POST api.test:443/echo" in table and "hush" not in table
    origin.assert_untouched()
    assert not dns.queries
    answer(postern, "once")
    assert held.read_reply().body.endswith(b"\r\n\r\ndata")
    assert postern.record("request", decision="allow")["reason"] == "approved"
    assert postern.json("prompts") == [] and postern.audit("prompt")


def test_parallel_requests_share_one_question(postern, proxy, origin):
    events = Control(postern).events()
    held = [send(proxy, path=f"/{n}") for n in range(20)]
    question = answer(postern, "session")
    assert [each.read_reply().status for each in held] == [200] * 20
    assert [events.next() for _ in range(3)] == [
        ("ready", {}), ("question", question), ("question_closed", {"id": question["id"]})]
    assert proxy.get(origin.url).status == 200
    assert postern.json("approvals", "list") == []


def test_once_lets_through_only_the_request_shown(postern, proxy, origin):
    first = send(proxy, path="/first")
    Control(postern).question()
    second = send(proxy, path="/second")
    assert answer(postern, "once")["path"] == "/first"
    assert first.read_reply().status == 200
    assert answer(postern, "deny")["path"] == "/second"
    assert second.read_reply().reason == "prompt_denied"
    assert [request.path for request in origin.requests] == ["/first"]


def test_deny_lasts_for_the_session(postern, proxy, origin):
    held = send(proxy)
    answer(postern, "deny")
    assert held.read_reply().reason == "prompt_denied"
    assert proxy.get(origin.url).reason == "prompt_denied"
    origin.assert_untouched()


def test_read_only_asks_again_about_a_write(postern, proxy, origin):
    held = send(proxy)
    answer(postern, "session", "--read-only")
    assert held.read_reply().status == 200
    assert proxy.request("HEAD", origin.url).status == 200
    held = send(proxy, method="POST", body="data")
    assert answer(postern, "deny")["method"] == "POST"
    assert held.read_reply().reason == "prompt_denied"
    assert [request.method for request in origin.requests] == ["GET", "HEAD"]


def test_no_answer_opens_a_non_public_address(postern, origins):
    origin = origins("api.test", private=False)
    held = send(postern.serve(policy=HOLD))
    answer(postern, "session")
    assert held.read_reply().reason == "private_address"
    origin.assert_untouched()


def test_under_an_ask_rule_a_yes_covers_only_what_was_shown(postern, origin):
    proxy = postern.serve(allow=["api.test"],
                          policy=HOLD | {"ask": [{"host": "api.test", "methods": ["DELETE"]}]})
    held = send(proxy, method="DELETE", path="/one")
    result = postern.cli("answer", Control(postern).question()["id"], "always")
    assert result.returncode == 0 and "this session only" in result.stderr
    assert held.read_reply().status == 200 and postern.json("approvals", "list") == []
    assert held.request("DELETE", "/one").status == 200
    held.send_request("DELETE", "/two")
    assert Control(postern).question()["path"] == "/two"
    assert [request.path for request in origin.requests] == ["/one", "/one"]


def test_a_tunnel_under_an_ask_rule_is_held(postern, origin):
    origin.listen(5432, echo_bytes)
    proxy = postern.serve(allow=[{"host": "api.test:5432", "protocol": "tcp"}],
                          policy=HOLD | {"ask": ["api.test"]})
    held = proxy.dial("api.test:5432")
    held.send_request("CONNECT", "api.test:5432")
    Control(postern).question()
    origin.assert_untouched()
    assert answer(postern, "once")["method"] == ""
    assert held.read_reply("CONNECT").status == 200
    held.send("ping")
    assert held.read(4) == b"ping"


def test_a_question_that_times_out(postern, origin):
    proxy = postern.serve(policy=HOLD | {"prompt_timeout": "1s"})
    assert proxy.get(origin.url).reason == "prompt_timeout"
    Control(postern).questions(0)
    origin.assert_untouched()


def test_a_question_goes_when_its_client_does(postern, proxy, origin):
    held = send(proxy)
    question = Control(postern).question()
    held.reset()
    Control(postern).questions(0)
    result = postern.cli("answer", question["id"], "always")
    assert result.returncode == 1 and "no open question" in result.stderr
    assert postern.json("approvals", "list") == []
    origin.assert_untouched()


@pytest.mark.parametrize("words", [["yes"], ["once", "--read-only"], []])
def test_a_bad_answer_leaves_the_question_open(postern, proxy, origin, words):
    send(proxy)
    question = Control(postern).question()
    assert postern.cli("answer", question["id"], *words).returncode == 2
    assert Control(postern).question() == question
    origin.assert_untouched()


def test_a_flood_of_names_meets_a_cap(postern, origin, dns):
    proxy = postern.serve(allow=["api.test"], policy=HOLD)
    for n in range(OPEN_QUESTIONS):
        proxy.dial(f"n{n}.test").send_request("GET", f"http://n{n}.test/")
    questions = Control(postern).questions(OPEN_QUESTIONS)
    replies = [proxy.get(f"http://more{n}.test/") for n in range(20)]
    assert {(reply.status, reply.reason) for reply in replies} == {(429, "limit_exceeded")}
    assert postern.json("prompts") == questions and not dns.queries
    assert proxy.get(origin.url).status == 200


def test_a_watcher_is_an_approver_for_as_long_as_it_runs(postern, origin):
    proxy = postern.serve()
    assert proxy.get(origin.url).reason == "no_approver"
    watcher = watch(postern, "--json")
    held = send(proxy)
    assert json.loads(watcher.stdout.readline()) == Control(postern).question()
    watcher.kill()
    assert held.read_reply().reason == "no_approver"
    origin.assert_untouched()


def test_a_watcher_finds_a_run_that_starts_later(postern, origin):
    watcher = watch(postern)
    run = postern.start("run", "-c", postern.configure(), "--name", "job", "--",
                        need("curl"), "-sS", origin.url, stdout=subprocess.PIPE, text=True)
    question, session, *_ = watcher.stdout.readline().split()
    assert session == "job"
    origin.assert_untouched()
    postern.output("answer", question, "always")
    assert run.communicate(timeout=PATIENCE)[0] == origin.greeting
    watcher.terminate()
    assert watcher.wait() == 0
    # The answer belongs to this config and this directory.
    assert postern.run("curl", "-sS", origin.url).stdout == origin.greeting
    (postern.root / "elsewhere").mkdir()
    assert "no_approver" in postern.run(
        "curl", "-sSi", origin.url, cwd=postern.root / "elsewhere").stdout


def test_a_watcher_on_a_terminal_takes_a_key_but_none_typed_ahead(postern, origin):
    proxy = postern.serve()
    keyboard, terminal = pty.openpty()
    watcher = postern.start("prompts", "--watch", stdin=terminal, stdout=terminal, stderr=terminal)
    screen = bytearray()

    def shown(text):
        if select.select([keyboard], [], [], 0)[0]:
            screen.extend(os.read(keyboard, 4096))
        return text in screen

    wait_for(lambda: shown(b"watching"))
    os.write(keyboard, b"a")
    held = send(proxy)
    wait_for(lambda: shown(b"[d]eny?"))
    assert b"GET api.test:443/" in screen
    os.write(keyboard, b"d")
    assert held.read_reply().reason == "prompt_denied"
    origin.assert_untouched()
    watcher.terminate()
    assert watcher.wait() == 0
    os.close(keyboard)
    os.close(terminal)


def test_a_watcher_offers_what_works_and_confirms_always(postern, origin):
    proxy = postern.serve(policy={"ask": [{"host": "api.test:7", "protocol": "tcp"}]},
                          allow=[{"host": "api.test:7", "protocol": "tcp"}])
    terminal = Terminal().start(postern, "prompts", "--watch")
    terminal.expect("watching")
    tunnel = proxy.dial()
    tunnel.send_request("CONNECT", "api.test:7")
    assert terminal.expect("[d]eny?").endswith("  [o]nce  [s]ession  ")
    held = send(proxy)
    postern.output("answer", Control(postern).questions(2)[0]["id"], "deny")
    terminal.expect("no longer open")
    terminal.type("s")  # too late for the tunnel
    terminal.expect("[r]ead-only  [a]lways  [d]eny?")
    terminal.type("a")
    terminal.expect("Save api.test:443")
    origin.assert_untouched()
    terminal.type("y")
    assert held.read_reply().status == 200
    assert wait_for(lambda: postern.json("approvals", "list"))[0]["rule"] == "api.test:443"
    terminal.close()


def test_always_outlives_the_daemon_within_its_scope_and_below_the_rules(postern, proxy, origin):
    held = send(proxy)
    question = answer(postern, "always")
    assert held.read_reply().status == 200
    [saved] = postern.json("approvals", "list")
    assert (saved["rule"], saved["scope"]) == (question["rule"], "default")
    assert json.loads((postern.state / "approvals.json").read_text())["version"] == 1
    for settings, reason in [
        ({}, None),
        ({"flags": ["--approval-scope", "other"]}, "no_approver"),
        ({"policy": {"ask": ["api.test"]}}, "no_approver"),
        ({"policy": {"deny": ["api.test"]}}, "denied_by_rule"),
    ]:
        proxy.stop()
        proxy = postern.serve(**settings)
        assert proxy.get(origin.url).reason == reason
    assert len(origin.requests) == 2


def test_a_forgotten_answer_is_asked_about_again(postern, proxy, origin):
    held = send(proxy)
    answer(postern, "always", "--read-only")
    assert held.read_reply().status == 200
    assert "GET, HEAD" in postern.output("approvals", "list")
    assert postern.cli("approvals", "forget").returncode == 2
    assert postern.cli("approvals", "forget", "other.test").returncode == 1
    assert postern.cli("approvals", "forget", "api.test", "--scope", "other").returncode == 1
    assert "forgot" in postern.output("approvals", "forget", "api.test")
    assert postern.json("approvals", "list") == []
    send(proxy)
    assert Control(postern).question() and len(origin.requests) == 1


@pytest.mark.parametrize("content, cause", [
    ('{"version": 2, "other": []}', "newer Postern"), ('{"version": 1, "sco', "mend the file")])
def test_saved_answers_that_cannot_be_read_are_left_as_they_are(
        postern, proxy, origin, content, cause):
    path = postern.state / "approvals.json"
    path.write_text(content)
    held = send(proxy)
    results = [postern.cli("answer", Control(postern).question()["id"], "always")]
    assert "was not saved" in results[0].stderr
    assert held.read_reply().status == 200 and proxy.get(origin.url).status == 200
    proxy.stop()
    results += [postern.cli("approvals", "forget", "--all"), postern.cli("serve", "--listen", "0")]
    assert all(result.returncode == 1 and cause in result.stderr for result in results)
    assert path.read_text() == content
