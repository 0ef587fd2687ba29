"""`serve --takeover` as a sandbox sees it: its connections, its budgets, and what it was told.

A connection that must outlast a takeover is left within a request, since an idle one is closed
after seconds.
"""

import concurrent.futures
import json
import socket
import struct
import threading

import pytest
from credentials.test_issued_tokens import ASK, TOKEN, basic, hub  # noqa: F401
from daemon.test_takeover import ALLOW, assert_leaves, take_over
from limits.test_name_table import DNS_HELLO, echoes, look_up, query
from limits.test_token_totals import RULE as LLM_RULE, SPENT, api, ask, prompt  # noqa: F401
from limits.test_token_totals import times, usage
from policy.test_hooks import shell
from policy.test_revocation import Download, download
from protocols.test_postgres import config, connect as log_in, server  # noqa: F401
from protocols.test_ssh_git import WHOLE, Client as SshClient, forge  # noqa: F401
from protocols.test_ssh_git import config as ssh_config
from protocols.test_websocket import accept
from support import PATIENCE, need, wait_for
from support.control import HOLD, Control, send
from support.credentials import SECRET, bearer, config_with
from support.guests.vsock import create_guest, frame, unframe
from support.protocols import http2, postgres as pg
from support.protocols.websocket import Socket
from support.services.origin import echo_bytes, stream
from support.sessions import create, update

TUNNEL = {"host": "api.test:7000", "protocol": "tcp"}


def begin_request(connection, line="GET / HTTP/1.1"):
    connection.send(f"{line}\r\nHost: {connection.host}\r\n")
    return connection


def finish_request(connection, rest="\r\n"):
    connection.send(rest)
    return connection.read_reply()


def proxies_that_decided(postern):
    return {record["stream"] for record in postern.audit("request")}


def held(origin, path, respond):
    """The reply to `path` waits for the event that this gives."""
    release = threading.Event()
    origin.route(path, lambda request: release.wait(2 * PATIENCE) and respond(request))
    return release


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_curl_loses_no_request_and_moves_on(postern, origin, version):
    old = postern.serve(**ALLOW)
    release = held(origin, "/10", lambda request: request.reply(origin.greeting))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        curl = pool.submit(old.client, need("curl"), "-sS", version, "-d", "x", "-w",
                           "%{num_connects}\n", origin.url + "/[1-20]")
        wait_for(lambda: len(origin.requests) == 10, "the tenth request")
        take_over(postern, **ALLOW)
        release.set()
    one_connection = [origin.greeting + count for count in ["1\n"] + ["0\n"] * 9]
    assert (curl.result().stdout, curl.result().stderr) == ("".join(one_connection * 2), "")
    assert len(origin.requests) == 20 and len(proxies_that_decided(postern)) == 2
    assert_leaves(old)


def test_a_client_whose_streams_always_overlap_is_sent_on_too(postern, origin):
    old = postern.serve(**ALLOW)
    taken_over, moved = threading.Event(), threading.Event()

    def paced(request):
        taken_over.wait(2 * PATIENCE)
        moved.wait(0.2)
        request.reply("b")

    origin.route("/long", stream("a", moved, "a"))
    origin.route("/short*", paced)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        curl = pool.submit(old.client, need("curl"), "-sS", "--http2", "-Z", "--parallel-max", "3",
                           "--no-progress-meter", "-d", "x", origin.url + "/long",
                           origin.url + "/short[1-300]")
        try:
            wait_for(lambda: len(origin.requests) == 3, "three streams")
            take_over(postern, **ALLOW)
            taken_over.set()
            wait_for(lambda: len(proxies_that_decided(postern)) == 2, "a request to the successor")
        finally:
            moved.set()
    assert (sorted(curl.result().stdout), curl.result().stderr) == (["a"] * 2 + ["b"] * 300, "")
    assert len(origin.requests) == 301
    assert_leaves(old)


def test_a_lone_http2_stream_gets_no_goaway_before_its_end(postern, origin):
    """Python's h2 gives up its streams at a GOAWAY."""
    go_on = threading.Event()
    origin.route("/", stream("first", go_on, "second"))
    old = postern.serve(**ALLOW)
    busy, idle = http2.connect(old), http2.connect(old)
    reply = busy.start()
    busy.until(lambda: reply.body)
    idle.ping()
    take_over(postern, **ALLOW)

    goaways = idle.connection.read_to_end()
    assert goaways == b"".join(http2.frame(http2.GOAWAY, payload=struct.pack("!II", last, 0))
                               for last in (2 ** 31 - 1, 0))
    busy.ping()
    assert busy.goaway is None
    go_on.set()
    busy.until(lambda: busy.goaway is not None)
    assert (reply.body, reply.ended, busy.goaway) == (b"firstsecond", True, 0)
    old.close_connections()
    assert_leaves(old)


def test_whoever_has_begun_is_served_and_the_idle_are_closed_cleanly(postern, origin):
    old = postern.serve(**ALLOW)
    ca_file = old.ca_file
    kept, idle, silent = old.https("api.test"), old.https("api.test"), old.dial()
    assert kept.get().status == idle.get().status == 200
    plain = begin_request(old.dial("api.test"), "GET http://api.test/ HTTP/1.1")
    asking = begin_request(old.dial("api.test:443"), "CONNECT api.test:443 HTTP/1.1")
    old.get(origin.url)  # by when those have been accepted
    begin_request(kept)
    take_over(postern, **ALLOW)

    asking.send("\r\n")
    assert asking.read_reply("CONNECT").status == 200
    for connection in (begin_request(asking.start_tls("api.test", ca_file)), kept, plain):
        reply = finish_request(connection)
        assert (reply.text, reply.header("Connection")) == (origin.greeting, "close")
    idle.socket.suppress_ragged_eofs = False
    assert idle.socket.recv(1) == silent.read_to_end() == b""
    assert len(proxies_that_decided(postern)) == 1 and postern.audit(decision="deny") == []
    old.close_connections()
    assert_leaves(old)


def test_a_stream_a_tunnel_and_a_websocket_go_on(postern, origin):
    origin.listen(7000, echo_bytes)
    origin.route("/chat", accept())
    old = postern.serve(allow=["api.test", TUNNEL])
    running, tunnel = download(old, origin), old.tunnel("api.test", 7000)
    chat, idle = Socket.open(old.https("api.test"), "/chat"), old.https("api.test")
    chat.key = b""  # so that its own frames are a server's, when they come back
    tunnel.send("one")
    assert tunnel.read(3) == b"one"
    new = take_over(postern, allow=["api.test", TUNNEL])
    assert idle.read_to_end() == b""

    tunnel.send("two")
    chat.send("three")
    assert (tunnel.read(3), chat.receive()) == (b"two", "three")
    running.assert_whole()
    old.close_connections()
    assert_leaves(old)
    assert new.get(origin.url).status == 200
    postern.output("audit", "verify")


def test_an_ssh_command_goes_on(postern, forge):  # noqa: F811
    settings = ssh_config(forge, WHOLE)
    old = postern.serve(**settings)
    running = SshClient(postern, old).open()
    new = take_over(postern, **settings)
    SshClient(postern, new).clone()
    running.communicate(b"0000", PATIENCE)
    assert running.returncode == 0
    old.close_connections()
    assert_leaves(old)


@pytest.mark.parametrize("change", ["new config", "deny", "update"])
def test_new_rules_hold_on_a_kept_alive_connection_and_do_not_break_it(postern, origin, change):
    rule = {"host": "api.test", "paths": ["/private"]}
    old = postern.serve(policy=ALLOW)
    session = create(postern, "a")
    allowed, denied = (begin_request(session.https("api.test"), f"GET {path} HTTP/1.1")
                       for path in ("/", "/private"))
    take_over(postern, policy=ALLOW | {"deny": [rule] if change == "new config" else []})
    if change == "deny":
        postern.output("session", "deny", "a", json.dumps(rule))
    elif change == "update":
        assert update(postern, "a", ALLOW | {"deny": [rule]}).returncode == 0
    reply = finish_request(allowed)
    assert (reply.status, reply.header("Connection")) == (200, "close")
    assert finish_request(denied).reason == "denied_by_rule" and len(origin.requests) == 1
    old.close_connections()
    assert_leaves(old)
    assert [record["policy"] for record in postern.audit("request")] == [2, 2]


def test_after_a_change_of_credentials_the_predecessor_takes_no_request(postern, origin):
    go_on = threading.Event()
    origin.route("/long", stream("first", go_on, "second"))
    old = postern.serve(**config_with(postern))
    peer, late = http2.connect(old), begin_request(old.https("api.test"))
    running = peer.start("/long")
    peer.until(lambda: running.body)
    take_over(postern, **config_with(postern))
    postern.output("credential", "revoke", "api")
    assert finish_request(late).reason == "shutting_down"

    # Python's h2 reads nothing behind a GOAWAY.
    refused = peer.start()
    peer.connection.read_until(
        http2.frame(http2.RST_STREAM, refused.id, struct.pack("!I", http2.REFUSED_STREAM)))
    go_on.set()
    peer.connection.read_until(b"second")
    assert len(origin.requests) == 1


@pytest.mark.parametrize("limit", ["upload", "upload_per_host"])
def test_an_upload_budget_is_spent_once(postern, origin, limit):
    policy = {"policy": ALLOW | {"budget": {limit: 15_000}}}
    old = postern.serve(**policy)
    early, late = (begin_request(old.https("api.test"), "POST / HTTP/1.1") for _ in range(2))
    new = take_over(postern, **policy)
    rest = "Content-Length: 6000\r\n\r\n" + "x" * 6000
    assert finish_request(early, rest).status == 200
    assert [new.request("POST", origin.url, body="x" * 6000).status for _ in range(2)] == [200, 429]
    assert finish_request(late, rest).reason == "budget_exceeded" and len(origin.requests) == 2


def test_requests_a_minute_are_spent_once(postern, origin):
    policy = {"policy": ALLOW | {"budget": {"requests_per_minute": 2}}}
    old = postern.serve(**policy)
    early, late = (begin_request(old.https("api.test")) for _ in range(2))
    new = take_over(postern, **policy)
    assert finish_request(early).status == new.get(origin.url).status == 200
    assert finish_request(late).reason == new.get(origin.url).reason == "budget_exceeded"
    ids = [record["id"] for record in postern.audit("request")]
    assert len(origin.requests) == 2 and len(set(ids)) == 4


def test_a_token_budget_is_spent_once(postern, api):  # noqa: F811
    policy = {"policy": {"allow": [LLM_RULE], "budget": {"tokens": 2 * SPENT["tokens"]}}}
    old = postern.serve(**policy)
    early, late = (begin_request(old.https("api.test"), "POST /v1/messages HTTP/1.1")
                   for _ in range(2))
    new = take_over(postern, **policy)
    rest = f"Content-Type: application/json\r\nContent-Length: {len(prompt())}\r\n\r\n{prompt()}"
    assert finish_request(early, rest).status == 200
    postern.record("close", model="small")
    assert ask(new).status == 200
    assert finish_request(late, rest).reason == ask(new).reason == "budget_exceeded"
    assert len(api.requests) == 2 and usage(postern) == times(2)


def test_a_predecessors_connections_count_until_it_dies(postern, origin):
    policy = {"policy": ALLOW | {"budget": {"connections": 1}}}
    old = postern.serve(**policy)
    download(old, origin)
    new = take_over(postern, **policy)
    assert new.get(origin.url).reason == "budget_exceeded" and len(origin.requests) == 1
    old.kill_all()
    wait_for(lambda: new.get(origin.url).status == 200, "its place")


def test_evasion_in_the_predecessor_freezes_both(postern, origin):
    policy = {"policy": ALLOW | {"on_evasion": "freeze"}}
    old = postern.serve(**policy)
    earlier, fronting = download(old, origin), old.https("api.test")
    fronting.send("GET / HTTP/1.1\r\n")
    later = download(take_over(postern, **policy), origin, "/later")
    assert finish_request(fronting, "Host: other.test\r\n\r\n").reason == "fronting_host"
    earlier.assert_cut()
    later.assert_cut()
    assert [record["by"] for record in postern.audit("session", state="frozen")] == ["on_evasion"]


@pytest.mark.parametrize("answered", ["before", "after"])
def test_answers_pass_on(postern, origin, origins, answered):
    denied = origins("other.test")
    old = postern.serve(policy=HOLD)
    control, asking = Control(postern), [send(old, host) for host in ("api.test", "other.test")]
    questions = control.questions(2)
    if answered == "after":
        take_over(postern, policy=HOLD)
    for question in questions:
        word = "session" if question["host"] == "api.test" else "deny"
        postern.output("answer", question["id"], word)
    assert [each.read_reply().reason for each in asking] == [None, "prompt_denied"]

    new = take_over(postern, policy=HOLD)
    assert [new.get(each.url).reason for each in (origin, denied)] == [None, "prompt_denied"]
    assert len(postern.audit("prompt", outcome="asked")) == 2
    old.close_connections()
    new.stop()
    assert postern.serve(policy=HOLD).get(denied.url).reason == "prompt_denied"
    denied.assert_untouched()


def test_a_no_closes_what_a_once_let_through_in_the_predecessor(postern, origin):
    old = postern.serve(policy=HOLD)
    control = Control(postern)
    once = Download(origin, old.https("api.test"))
    postern.output("answer", control.question()["id"], "once")
    once.begun()
    new = take_over(postern, policy=HOLD)
    again = send(new)
    postern.output("answer", control.question()["id"], "deny")
    assert again.read_reply().reason == "prompt_denied"
    once.assert_cut()
    assert len(origin.requests) == 1


def test_the_successors_hook_is_asked_about_an_open_question(postern, origin):
    asked = postern.root / "asked"
    held_back = send(postern.serve(hooks={"approver": shell(f"cat >{asked}; exec sleep 60")}))
    wait_for(asked.exists, "the first hook")
    new = take_over(postern, hooks={"approver": shell("echo session")})
    assert held_back.read_reply().status == new.get(origin.url).status == 200
    assert len(postern.audit("prompt", outcome="asked")) == 1


@pytest.mark.parametrize("issued", ["before", "after", "after two"])
def test_an_issued_token_passes_on(postern, hub, issued):  # noqa: F811
    old = hub.serve()
    release = held(hub.auth, "/token", lambda request: request.reply(json.dumps({"token": TOKEN})))
    asking = old.https("auth.test")
    asking.send_request("GET", ASK.removeprefix(hub.auth.url), basic(old.env["KEY"]))
    wait_for(lambda: hub.auth.requests, "the request")
    for _ in range(["before", "after", "after two"].index(issued)):
        take_over(postern, **hub.config())
    release.set()
    token = asking.read_reply().json()["token"]
    if issued == "before":
        take_over(postern, **hub.config())

    assert token != TOKEN and hub.use(token).status == 200 and hub.keys() == [f"Bearer {TOKEN}"]
    assert hub.use(token, "other.test").status == 403
    hub.other.assert_untouched()


def test_what_an_origin_was_given_stays_masked(postern, origin):
    settings = config_with(postern)
    old = postern.serve(**settings)
    origin.route("/history", lambda request: request.reply(f"<{SECRET}>"))
    assert old.get(origin.url, bearer(old)).status == 200
    new = take_over(postern, **settings)
    assert new.get(origin.url + "/history").text == f"<{'*' * len(SECRET)}>"


def test_both_resolvers_give_a_name_the_same_address(postern, origins):
    origins("db.test", aliases=["late.test"]).listen(7000, echo_bytes)
    allow = [{"host": f"{name}:7000", "protocol": "tcp"} for name in ("db.test", "late.test")]
    old = postern.serve(allow=allow)
    vsock = create_guest(postern)
    link = vsock.dial()
    link.send(DNS_HELLO + frame(query("late.test")[:5]))
    [early] = look_up(vsock, "db.test")
    take_over(postern, allow=allow)
    [other] = look_up(vsock, "other.test")

    link.send(frame(query("late.test")[5:]))
    late = socket.inet_ntoa(unframe(link)[-4:])
    assert echoes(vsock, late) and echoes(vsock, early)
    link.close()
    assert_leaves(old)
    assert look_up(vsock, "db.test", "other.test", "late.test") == [early, other, late]
    assert [r["host"] for r in postern.audit("dns", host="late.test")] == ["late.test"]


def test_a_resolver_that_is_never_idle_is_sent_on_too(postern):
    old = postern.serve(**ALLOW)
    link, asking = create_guest(postern).dial(), query("api.test")

    def answer_to(data):
        """Empty once the resolver has closed."""
        link.send(frame(data))
        whole = b""
        while len(whole) < 2 + int.from_bytes(whole[:2], "big"):
            if not (piece := link.read(*struct.unpack("!H", link.read(2)))):
                break
            whole += piece
        return whole

    link.send(DNS_HELLO)
    answer = answer_to(asking + asking[:5])
    take_over(postern, **ALLOW)
    assert answer_to(asking[5:]) == answer != b""
    answers = []
    wait_for(lambda: answers.append(answer_to(asking)) or answers[-1] != answer, "its end")
    assert answers[-1] == b""
    link.close()
    assert_leaves(old)


def test_a_query_in_the_predecessor_can_be_cancelled(postern, config):  # noqa: F811
    connection, seen = log_in(postern.serve(**config()))
    new = take_over(postern, **config())
    connection.send(pg.message(b"Q", b"select pg_sleep(60)\0"))
    connection.socket.settimeout(0.2)

    def cancelled():
        with new.tunnel("db.test", 5432) as canceller:
            canceller.send(pg.cancel(seen[b"K"]))
            canceller.read_to_end()
        try:
            return pg.read_until(connection, b"E")[b"E"]
        except TimeoutError:
            return None

    assert b"57014" in wait_for(cancelled, "the query's end")
