"""`postern console`: its guards, and its page in a real browser."""

import json
import shutil
import socket
import subprocess
from urllib.parse import urlsplit

import pytest
from support import PATIENCE, PYTHON, wait_for
from support.audit_log import Stream
from support.browser import Browser
from support.control import Control, send
from support.product import stop
from support.protocols.wire import Connection
from support.services.origin import echo_bytes

MARKUP = "<img/src=x/onerror=alert(1)>"


class Console:
    def __init__(self, postern, *flags):
        self.process = postern.start("console", *flags, stdout=subprocess.PIPE, text=True)
        with self.process.stdout as output:
            self.url = output.readline().strip()
        parts = urlsplit(self.url)
        self.host, self.port, self.authority = parts.hostname, parts.port, parts.netloc
        self.login = {"Authorization": f"Bearer {parts.fragment.removeprefix('token=')}"}

    def dial(self):
        return Connection(socket.create_connection((self.host, self.port)), self.authority)

    def call(self, target, headers, method="GET", body=None):
        with self.dial() as connection:
            return connection.request(method, target, headers, body)

    def get(self, target):
        reply = self.call(target, self.login)
        assert reply.status == 200, reply.body
        return reply.json()

    def chain(self):
        wait_for(lambda: not self.get("/api/chain")["running"], "the verification")
        return self.get("/api/chain")


@pytest.fixture
def browser(postern):
    with Browser(postern.root) as chromium:
        yield chromium


def assert_clean(browser, console):
    """No script failed, the CSP had nothing to stop, and every request went to the console."""
    assert not browser.seen("Runtime.exceptionThrown")
    assert not [logged for logged in browser.seen("Log.entryAdded")
                if logged["entry"]["source"] == "security"]
    assert {urlsplit(sent["request"]["url"]).netloc
            for sent in browser.seen("Network.requestWillBeSent")} == {console.authority}


def test_the_console_needs_its_token_its_host_and_its_origin(postern, origin):
    proxy, console = postern.serve(), Console(postern)
    login, own = console.login, f"http://{console.authority}"
    with console.dial() as stream:
        stream.send_request("GET", "/api/questions", login)
        assert stream.read_head().status == 200 and stream.read_until(b"\n").strip() == b"[]"
        held = send(proxy)
        [question] = json.loads(stream.read_until(b"\n"))
        answer = (f"/api/answer?id={question['id']}", "POST", '{"answer": "once"}')
        routes = [answer, ("/api/verify", "POST", "")]
        routes += [(f"/api/{name}", "GET", None) for name in (
            "about extent traffic records open-flows flow sessions live-sessions live-session "
            "questions chain").split()]
        for headers, status in [
            ({}, 401),
            ({"Authorization": "Bearer "}, 401),
            ({"Authorization": login["Authorization"][:-1]}, 401),
            (login | {"Host": f"rebound.test:{console.port}"}, 403),
            (login | {"Host": f"localhost.rebound.test:{console.port}"}, 403),
            (login | {"Origin": "https://other.test"}, 403),
            (login | {"Origin": f"http://{console.host}:1"}, 403),
            (login | {"Origin": "null"}, 403),
            (login | {"Sec-Fetch-Site": "same-site"}, 403),
        ]:
            for target, method, body in routes:
                reply = console.call(target, headers, method, body)
                assert reply.status == status, (target, headers)
        assert console.call(answer[0], login).status == 404
        assert console.call(answer[0], login, "POST", '{"answer": "maybe"}').status == 400
        assert console.call("/api/answer?id=x", login, "POST", answer[2]).status == 404
        assert Control(postern).question() == question
        origin.assert_untouched()
        assert console.call(answer[0], login | {"Origin": own}, *answer[1:]).status == 200
        assert held.read_reply().status == 200

    page = console.call("/", {})
    assert page.status == 200 and "default-src 'none'" in page.header("Content-Security-Policy")
    assert console.call("/", {"Host": "rebound.test"}).status == 403
    forwarded = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert console.call("/api/about", login | forwarded).status == 200
    for target in ("/api/records?host=a%20b", "/api/records?since=then", "/api/traffic",
                   "/api/traffic?since=2020-01-01&until=2026-01-01&width=1"):
        assert console.call(target, login).status == 400, target
    assert console.call("/../server.cpp", login).status == 404

    assert postern.cli("console", "--port", "0.0.0.0:80").returncode == 2
    taken = postern.cli("console", "--port", console.port)
    assert taken.returncode == 1 and console.authority in taken.stderr
    assert stop(console.process) == 0


def test_no_rule_lets_a_sandbox_reach_the_console(postern):
    console = Console(postern)
    rules = [console.authority,
             {"host": f"alias.test:{console.port}", "addresses": ["127.0.0.0/8"]},
             {"host": f"tunnel.test:{console.port}", "addresses": [console.host],
              "protocol": "tcp"}]
    network = {"hosts": {"alias.test": console.host, "tunnel.test": console.host},
               "private": ["127.0.0.0/8"]}
    proxy = postern.serve(allow=rules, network=network)
    for host in (console.host, "alias.test"):
        reply = proxy.get(f"http://{host}:{console.port}/")
        assert reply.reason == "private_address" and "console" in reply.text
    assert proxy.connect("tunnel.test", console.port)[1].reason == "private_address"

    result = postern.run(PYTHON, "-c", f"""if True:
        import socket
        for host in ("127.0.0.1", "{console.host}"):
            try:
                client = socket.create_connection((host, {console.port}))
                client.sendall(b"GET / HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n")
                print("reached" if b"200" in client.recv(15) else "closed")
            except OSError:
                print("closed")
        """, flags=["--host-port", console.port], allow=rules, network=network)
    assert result.stdout.split() == ["closed", "closed"]
    assert console.call("/", {}).status == 200


def test_an_open_page_answers_held_requests(postern, origin, browser):
    proxy, console = postern.serve(), Console(postern)
    assert proxy.get(origin.url).reason == "no_approver"
    first = browser.open(console.url)
    first.wait_for("#presence", "You are an approver")
    assert "token" not in first.evaluate("location.href")

    held = send(proxy, method="POST", path="/echo", body="data")
    assert "api.test/echo" in first.wait_for(".question", "POST")
    origin.assert_untouched()
    first.click("button.once:enabled")
    assert held.read_reply().body.endswith(b"\r\n\r\ndata")
    assert postern.record("request", decision="allow")["reason"] == "approved"

    # A second tab shares the first one's stream, and answers by key.
    second = browser.open(f"http://{console.authority}/#questions")
    second.wait_for(".records", "prompt: once")
    held = send(proxy, path="/second")
    second.wait_for("button.deny:enabled")
    second.press("j", "d")
    assert held.read_reply().reason == "prompt_denied"
    assert [request.path for request in origin.requests] == ["/echo"]
    assert_clean(browser, console)

    first.close()
    held = send(proxy, host="other.test")
    second.wait_for(".question", "other.test")
    second.close()
    assert held.read_reply().reason == "no_approver"


def test_a_card_offers_the_answers_that_work(postern, origins, browser):
    cdn = origins("a.example.test", aliases=["b.example.test"])
    console = Console(postern)
    tab = browser.open(console.url)
    tab.wait_for("#presence", "You are an approver")
    run = postern.start(
        "run", "-c", postern.configure(policy={"ask": ["127.0.0.1:7"]}), "--host-port", "7", "--",
        "sh", "-c", "curl -Z --parallel-immediate 'https://{a,b}.example.test'; curl 127.0.0.1:7")
    assert "asks for curl" in tab.wait_for(".question", "1 of 2")
    cdn.assert_untouched()
    tab.click("[data-choice='*']:enabled")
    tab.wait_for(".question", "127.0.0.1")
    assert len(cdn.requests) == 2 and tab.texts(".question kbd") == ["o", "s", "d"]
    tab.click("button.deny:enabled")
    run.wait(PATIENCE)


def test_a_question_shows_its_actions_and_the_stated_reason(postern, origin, browser):
    rule = {"host": "api.test", "paths": ["/graphql"],
            "graphql": {"mutations": ["deleteRepository"]}}
    proxy, console = postern.serve(policy={"ask": [rule]}), Console(postern)
    page = browser.open(console.url)
    page.wait_for("#presence", "You are an approver")
    held = proxy.https("api.test")
    held.send_request("POST", "/graphql", {"Content-Type": "application/json"},
                      '{"query": "mutation { deleteRepository }"}')
    page.wait_for(".question", "It would: mutation deleteRepository")
    page.click("button.deny:enabled")
    assert held.read_reply().reason == "prompt_denied"
    origin.assert_untouched()

    held = send(proxy, "postern.internal", "POST", "/ask", body=f"host=other.test&reason={MARKUP}")
    page.wait_for(".question q", MARKUP)
    page.click("button.deny:enabled")
    assert held.read_reply().status == 403
    assert_clean(browser, console)


def test_the_page_finds_a_fronting_attempt_and_shows_a_live_session(postern, origin, browser):
    origin.listen(7000, echo_bytes)
    proxy = postern.serve(allow=["api.test", {"host": "api.test:7000", "protocol": "tcp"}],
                          policy={"budget": {"upload": "1MiB"}})
    assert proxy.get(origin.url).status == 200
    assert proxy.https("api.test").get("/leak", {"Host": "hidden.test"}).reason == "fronting_host"
    tunnel = proxy.tunnel("api.test", 7000)
    tunnel.send(b"\0ping")
    assert tunnel.read(5) == b"\0ping"
    console = Console(postern)
    tab = browser.open(console.url)
    assert tab.wait_for(".tile", "Evasion") == "Evasion attempts1"
    tab.wait_for(".destinations", "api.test")
    tab.wait_for(".plot", "1 evasions")

    tab.press("/")
    tab.wait_for("#query:focus")
    tab.press(*"fronting")
    wait_for(lambda: tab.texts(".chips [role=status]") == ["1 record"], "one result")
    tab.press("ArrowDown", "Enter")
    assert "other_namehidden.test" in tab.wait_for("#record[open]", "fronting_host")
    assert json.loads(tab.wait_for("#record pre")) == postern.record(reason="fronting_host")

    tab.press("Escape", "3")
    tab.wait_for(".short", "api.test:7000")
    tunnel.close()
    tab.wait_for(".short", "No flow is open")
    tab.press("4")
    tab.click(".sessions a")
    tab.wait_for(".rules", "api.test:7000")
    tab.wait_for(".budget", "of 1.0 MiB")
    tab.press("6")
    tab.wait_for(".judgement", "The log is intact")
    assert_clean(browser, console)


def test_a_copied_log_is_verified_and_its_text_stays_text(postern, origin, browser):
    proxy = postern.serve(allow=["api.test"])
    assert proxy.get(origin.url).status == 200
    proxy.stop()
    copy, key = postern.root / "work/copy", postern.root / "work/key.pem"
    shutil.copytree(postern.state / "audit", copy)
    key.write_text(postern.output("audit", "key"))
    shutil.rmtree(postern.state)
    assert "--public-key" in Console(postern, "--dir", copy).chain()["error"]
    console = Console(postern, "--dir", copy, "--public-key", key)
    assert console.chain()["result"]["faults"] == []
    assert console.call("/api/questions", console.login).status == 404

    [log] = [path for path in copy.glob("*.jsonl") if b"api.test" in path.read_bytes()]
    log.write_bytes(log.read_bytes().replace(b"api.test", b"app.test"))
    forged = Stream(copy, MARKUP, labels={MARKUP: MARKUP}, program=MARKUP)
    for second in range(120):
        forged.request(second, MARKUP, "not_allowed", path="/\u202e" + MARKUP, detail=MARKUP,
                       method={"not": "text"})

    tab = browser.open(f"http://{console.authority}/")
    tab.wait_for(".judgement", "with its token")
    tab = browser.open(console.url)
    tab.wait_for(".destinations", MARKUP)
    tab.press("4")
    tab.click(f".sessions a[data-key={forged.id}]")
    tab.wait_for(".facts", MARKUP)
    assert not tab.texts("main img")
    tab.click("a.tile.denied")
    tab.wait_for(".chips", "The newest 100 records")
    tab.click(".centred button")
    tab.wait_for(".chips", "120 records")
    tab.click(".records tbody tr")
    tab.wait_for("#record h2", "/\\u{202e}" + MARKUP)
    assert not tab.texts("main img, dialog img")
    tab.press("Escape", "6")
    tab.click(".heading button")
    assert "edited" in tab.wait_for(".faults li", log.name)
    assert not postern.state.exists()
    assert_clean(browser, console)
