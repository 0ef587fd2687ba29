"""What a session has spent on models is shown everywhere, and nothing refills its budget."""

import contextlib
import csv
import io
import json
import re
import sqlite3
import subprocess

import pytest
from support import PATIENCE, wait_for
from support.audit_log import Stream
from support.browser import Browser
from support.control import Control
from support.sessions import create, update
from daemon.test_console import MARKUP, Console, assert_clean

RULE = {"host": "api.test", "llm": {}}
USAGE = {"input_tokens": 1000, "output_tokens": 345, "cache_read_input_tokens": 11_000,
         "cache_creation_input_tokens": 55}
SPENT = {"tokens": 12_400, "tokens_in": 1000, "tokens_out": 345, "tokens_cached": 11_000,
         "tokens_cache_write": 55}
KINDS = "1,000 in, 345 out, 11,000 cached, 55 written to the cache"
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def api(origin):
    """Gives usage, except for the model `silent`."""
    @origin.route("/v1/messages")
    def reply(request):
        silent = json.loads(request.read_body())["model"] == "silent"
        message = {"type": "message", "content": [{"type": "text", "text": "Hello."}]}
        request.reply(json.dumps(message | ({} if silent else {"usage": USAGE})), headers=JSON)

    return origin


def prompt(model="small", content="Hello?"):
    return json.dumps({"model": model, "messages": [{"role": "user", "content": content}]})


def ask(proxy, *details):
    """Returns once an allowed request has been counted."""
    def closes():
        return [record for record in proxy.audit("close") if "model" in record]

    before = len(closes())
    reply = proxy.request("POST", "https://api.test/v1/messages", JSON, prompt(*details))
    if reply.status == 200:
        wait_for(lambda: len(closes()) > before, "the close")
    return reply


def image(url):
    return [{"type": "image", "source": {"type": "url", "url": url}}]


def times(count):
    return {key: count * value for key, value in SPENT.items()}


def usage(postern, session="default"):
    shown = postern.json("session", "show", session)["usage"]
    return {key: shown[key] for key in SPENT}


def metrics(postern):
    text = Control(postern).call("GET", "/v1/metrics").text
    assert "# TYPE postern_tokens_total counter" in text
    return {f"tokens_{kind}": int(count) for kind, count
            in re.findall(r'^postern_tokens_total{kind="(\w+)"} (\d+)$', text, re.MULTILINE)}


def kinds(count):
    return {key: value for key, value in times(count).items() if key != "tokens"}


def test_session_show_gives_the_totals_and_the_budget(postern, api):
    proxy = postern.serve(allow=[RULE], policy={"budget": {"tokens": 50_000}})
    assert usage(postern) == times(0)
    assert ask(proxy).status == 200 and usage(postern) == SPENT
    assert postern.json("session", "show", "default")["policy"]["budget"]["tokens"] == 50_000
    text = postern.output("session", "show", "default")
    assert re.search(rf"^tokens +12400 of 50000\ntokens by kind +{KINDS}$", text, re.MULTILINE)


def test_check_gives_the_budget(postern):
    def summary(**budget):
        return postern.output("check", "-c", postern.configure([RULE], policy={"budget": budget}))

    assert "no limit\n  spent on models     2,000,000 tokens a session\n" in summary(tokens=2000000)
    assert "spent on models" not in summary()


@pytest.mark.parametrize("end", ["stop", "kill_all"])
def test_the_totals_and_the_budget_outlast_the_daemon(postern, api, end):
    daemon = postern.serve()
    session = create(postern, "a", policy={"allow": [RULE], "budget": {"tokens": 20_000}})
    assert ask(session).status == 200
    getattr(daemon, end)()
    daemon = postern.serve()
    assert usage(postern, "a") == SPENT and metrics(postern) == kinds(0)
    assert ask(session).status == 200
    assert usage(postern, "a") == times(2) and metrics(postern) == kinds(1)
    getattr(daemon, end)()
    postern.serve()
    reply = ask(session)
    assert (reply.status, reply.reason) == (429, "budget_exceeded") and len(api.requests) == 2
    assert postern.json("audit", "report", "a")["spent"] == times(2) | {
        "requests": 2, "estimated": 0}


def test_a_session_can_lower_the_configs_budget_but_not_raise_or_refill_it(postern, api):
    postern.serve(policy={"budget": {"tokens": 20_000}})
    roomy = {"allow": [RULE], "budget": {"tokens": 10**9}}
    for name, policy, limit, statuses in [
            ("lower", {"allow": [RULE], "budget": {"tokens": 100}}, 100, [200, 429, 429]),
            ("higher", roomy, 20_000, [200, 200, 429]),
            ("unset", {"allow": [RULE]}, 20_000, [200, 200, 429])]:
        session = create(postern, name, policy=policy)
        assert postern.json("session", "show", name)["policy"]["budget"]["tokens"] == limit
        assert [ask(session).status for _ in statuses] == statuses
    assert update(postern, "unset", roomy).returncode == 0
    assert ask(session).status == 429 and len(api.requests) == 5


def test_the_metrics_start_at_zero_and_outlast_a_session(postern, api):
    daemon = postern.serve(allow=[RULE])
    assert metrics(postern) == kinds(0)
    assert [ask(each).status for each in (daemon, create(postern, "a"))] == [200, 200]
    assert metrics(postern) == kinds(2)
    postern.output("session", "end", "a")
    assert metrics(postern) == kinds(2)


@pytest.mark.parametrize("budget, words", [
    ({}, ""), ({"tokens": 50_000}, " of a budget of 50,000")])
def test_run_closes_with_what_it_spent(postern, api, budget, words):
    result = postern.run("curl", "-sS", "--json", prompt(), api.url + "/v1/messages",
                         allow=[RULE], policy={"budget": budget})
    assert result.stderr == f"postern: spent 12,400 tokens{words}: {KINDS}\n"
    assert json.loads(result.stdout)["usage"] == USAGE


def test_run_closes_with_the_budget_that_it_was_last_given(postern, api):
    script = 'read go && curl -sS --json "$0" "$1"'
    process = postern.start(
        "run", "-c", postern.configure([RULE]), "--name", "a", "--", "sh", "-c", script, prompt(),
        api.url + "/v1/messages", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE, text=True)
    postern.record("session", state="started")
    lower = {"allow": [RULE], "budget": {"tokens": 100}}
    wait_for(lambda: update(postern, "a", lower).returncode == 0, "the update")
    assert "spent 12,400 tokens of a budget of 100:" in process.communicate("\n", PATIENCE)[1]


def test_a_run_that_spent_nothing_says_nothing(postern, api):
    result = postern.run("true", allow=[RULE], policy={"budget": {"tokens": 50_000}})
    assert (result.returncode, result.stderr) == (0, "")


def test_the_report_sums_by_model_and_counts_estimates(postern, api):
    proxy = postern.serve(allow=[RULE])
    for model in ("small", "silent", "wide", "wide"):
        assert ask(proxy, model).status == 200
    report, total = postern.json("audit", "report"), usage(postern)
    assert report["spent"] == total | {"requests": 4, "estimated": 1}
    silent = report["models"].pop("silent")
    assert silent["tokens"] == total["tokens"] - 3 * 12_400 > 0 and silent["estimated"] == 1
    assert report["models"] == {"small": SPENT | {"requests": 1, "estimated": 0},
                                "wide": times(2) | {"requests": 2, "estimated": 0}}
    text = postern.output("audit", "report")
    assert re.search(rf"spent +{total['tokens']:,} tokens: .*; estimated for 1 of 4 requests", text)
    rows = [row.split() for row in text.partition("Models, by tokens spent\n")[2].splitlines()]
    assert [row[0] for row in rows] == ["MODEL", "wide", "small", "silent"]
    assert rows[1][1:] == ["2", "0", "24,800", "2,000", "690", "22,000", "110"]
    lines = postern.output("audit", "query", "--event", "close").splitlines()
    assert f" ms, 12,400 tokens ({KINDS}) " in lines[0] and " model=small" in lines[0]
    assert f" ms, an estimated {silent['tokens']} tokens (" in lines[1]


def test_the_readers_mark_what_the_provider_was_to_reach(postern, api):
    proxy = postern.serve(allow=[RULE, "images.test"], policy={"unlisted": "deny"})
    assert ask(proxy, "small", image("https://images.test/a.png")).status == 200
    assert ask(proxy, "small", image("https://other.test/b.png")).status == 403
    assert proxy.get("https://other.test/").status == 403
    postern.record(host="other.test", via="api.test")
    assert " via=api.test" in postern.output("audit", "query", "--host", "images.test")
    report = postern.json("audit", "report")
    assert sorted(denial["via"] for denial in report["denials"]
                  if denial["host"] == "other.test") == ["", "api.test"]
    assert report["spent"]["tokens"] == 12_400
    assert "via api.test: GET other.test:443/b.png" in postern.output("audit", "report")
    rows = list(csv.DictReader(io.StringIO(postern.output("audit", "export", "--format", "csv"))))
    [fetched] = [row for row in rows if row["host"] == "images.test"]
    [close] = [row for row in rows if row["tokens_in"] == "1000"]
    assert (fetched["via"], fetched["within"]) == ("api.test", close["id"])
    assert close["model"] == "small" and {key: int(close[key]) for key in kinds(1)} == kinds(1)


def test_a_models_name_stays_text_and_forged_counts_break_no_sum(postern):
    log = Stream(postern.state / "audit", "a")
    log.request(1, "api.test", close={"model": "=cmd()\x1b[2J\n", "tokens_in": 5})
    for at in (2, 3):
        log.request(at, "api.test", close={"tokens_in": 2**64 - 1, "tokens_out": "many"})
    for command in (["report"], ["query"], ["export", "--format", "csv"]):
        text = postern.output("audit", *command)
        assert "=cmd()" in text and "\x1b" not in text
    assert ",'=cmd()" in text
    models = postern.json("audit", "report")["models"]
    assert {name: spent["tokens"] for name, spent in models.items()} == {
        "=cmd()\x1b[2J\n": 5, "": 2 * 2**40}


def test_a_log_and_an_index_without_tokens_still_open(postern):
    Stream(postern.state / "audit", "a").request(1, "api.test")
    before = postern.json("audit", "report")
    with contextlib.closing(sqlite3.connect(postern.state / "audit/index.sqlite")) as index:
        for column in kinds(0):
            index.execute(f"ALTER TABLE traffic DROP COLUMN {column}")
        index.execute("PRAGMA user_version = 2")
    assert postern.json("audit", "report") == before and before["bytes_out"] == 100
    assert before["spent"] == times(0) | {"requests": 0, "estimated": 0} and not before["models"]
    assert "spent" not in postern.output("audit", "report")


def test_the_console_shows_flows_and_a_sessions_totals(postern, api):
    proxy = postern.serve(allow=[RULE, "images.test"], policy={"budget": {"tokens": 30_000}})
    assert ask(proxy, MARKUP, image("https://images.test/a.png")).status == 200
    assert ask(proxy).status == 200
    console = Console(postern)
    with Browser(postern.root) as browser:
        tab = browser.open(console.url)
        tab.wait_for(".destinations", "api.test")
        tab.press("3")
        assert tab.wait_for(".records .subject", MARKUP).endswith(f"12,400 tokens{MARKUP}")
        assert tab.wait_for(".records .subject", "images.test").startswith("via api.test")
        assert not tab.texts("main img")
        tab.click(".records tbody tr")
        assert "modelsmall" in tab.wait_for("#record[open]", "tokens_cached11000")
        tab.press("Escape", "4")
        tab.click(".sessions a")
        assert tab.wait_for(".budget", "Tokens") == "Tokens24,800 of 30,000"
        proxy.stop()
        tab.wait_for(".card", "Only a running session has a budget.")
        assert tab.wait_for(".card", "in all") == (
            "Tokens24,800 in all, as loggedIn2,000Out690Cached22,000Written to the cache110")
        assert_clean(browser, console)
