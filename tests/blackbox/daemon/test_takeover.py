"""`serve --takeover`: what passes to the successor, and what happens when either side fails."""

import concurrent.futures
import fcntl
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support import PATIENCE, missing, wait_for
from support.control import HOLD, Control, send
from support.credentials import SECRET, bearer, config_with
from support.guests.namespaces import keep_privileges
from support.host import roles, stopped
from support.protocols.wire import Connection
from support.proxy import Proxy
from support.services.issuers import TokenServer
from support.sessions import create, names, update
from policy.test_revocation import Download, download
from sessions.test_restart import refuses_connections
from sessions.test_stored_sessions import config_off_disk, disk  # noqa: F401
from sessions.test_tenants import POLICY, register, sent_key, value

ALLOW = {"allow": ["api.test"]}


def take_over(postern, *flags, **config):
    """Gives the successor, once it serves."""
    return postern.serve(flags=["--takeover", *flags], **config)


def try_takeover(postern, *flags, **config):
    return postern.cli("serve", "--takeover", "-c", postern.configure(**config), *flags)


def assert_leaves(daemon, status=0):
    assert daemon.process.wait(PATIENCE) == status, daemon.log.read_text()


class Impostor:
    """A successor that stops where the test says, which no real one can be made to do."""

    def __init__(self, postern):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(str(*postern.state.glob("takeover/*.sock")))
        self._input = self.socket.makefile("rb")

    def _send(self, kind, number, body):
        frame = json.dumps({"type": kind, "id": number, "fds": 0, "body": body}).encode()
        self.socket.sendall(struct.pack("=I", len(frame)) + frame)

    def call(self, kind, **body):
        self._send(kind, 1, body)
        while True:
            message = json.loads(self._input.read(*struct.unpack("=I", self._input.read(4))))
            if message["type"] in ("reply", "error"):
                return message["body"]
            if message["id"]:
                self._send("reply", message["id"], {})

    def keep_exit(self, session_id):
        """The sockets stay open for as long as their message is unread."""
        self._send("borrow_exit", 1, {"session_id": session_id})
        assert select.select([self.socket], [], [], PATIENCE)[0]

    def hang_up(self):
        self._input.close()
        self.socket.close()


def test_sessions_and_sockets_pass_to_the_successor(postern, origin):
    shared = postern.root / "control.sock"
    config = config_with(postern) | {
        "daemon": {"metrics": "127.0.0.1:0", "control": {"socket": shared}}}
    old = postern.serve(**config)
    register(postern, "red", value("made-up-key-of-red"))
    by_unix = create(postern, "a", "--tenant", "red", "--ttl", "1h", policy=POLICY)
    by_tcp = create(postern, "b", "--listen", "0", policy=ALLOW)
    postern.output("session", "freeze", "b")
    own, before = Control(postern), postern.json("session", "list")
    assert sent_key(by_unix, origin) == "made-up-key-of-red"

    new = take_over(postern, **config)
    assert_leaves(old)
    assert new.address == old.address
    assert postern.json("session", "list") == [each | {"pid": new.process.pid} for each in before]
    [metrics] = {line for daemon in (old, new) for line in daemon.log.read_text().splitlines()
                 if "metrics on" in line}
    with socket.create_connection(("127.0.0.1", int(metrics.rpartition(":")[2]))) as scrape:
        assert Connection(scrape, "postern").get("/ready").status == 200
    for control in (own, Control(postern, shared)):
        assert control.get("/v1/health")["pid"] == new.process.pid
    assert sent_key(by_unix, origin) == "made-up-key-of-red"
    assert by_tcp.get(origin.url).reason == "frozen" and len(origin.requests) == 2
    assert postern.audit("session", state="ended") == []
    assert "already running" in postern.cli("serve", "-c", postern.config_file).stderr

    postern.output("session", "end", "a")
    assert not os.path.exists(by_unix.address)
    assert new.stop() == 0 and not shared.exists() and not own.path.exists()
    assert list(postern.state.glob("takeover/*")) == []
    postern.output("audit", "verify")


def test_with_no_daemon_it_just_starts_even_after_a_kill(postern, origin):
    take_over(postern, **ALLOW).kill_all()
    old = take_over(postern, **ALLOW)
    assert take_over(postern, **ALLOW).get(origin.url).status == 200
    assert_leaves(old)


def test_no_request_and_no_change_is_lost_meanwhile(postern, origin):
    daemon = postern.serve(**ALLOW)
    sessions = [create(postern, f"s{number}") for number in range(4)]
    control, done = Control(postern), threading.Event()

    def request(session):
        count = 0
        while not done.is_set() and count < 5000:
            assert session.request("POST", "http://api.test/", body="x").status == 200
            count += 1
        return count

    def orchestrate():
        kept = []
        with control.dial() as connection:
            def call(method, route, document=None):
                reply = connection.request(method, route, body=document and json.dumps(document))
                assert reply.status == 200, reply

            while not done.is_set() and len(kept) < 100:
                name = f"made-{len(kept)}"
                for each in (name, "gone"):
                    call("POST", "/v1/sessions", {
                        "name": each, "exit": {"type": "listen", "address": "0"}})
                call("POST", f"/v1/sessions/{name}/rules", {"list": "deny", "rule": "api.test"})
                call("DELETE", "/v1/sessions/gone")
                kept.append(name)
        return kept

    with concurrent.futures.ThreadPoolExecutor(5) as pool:
        clients, orchestrator = [pool.submit(request, each) for each in sessions], pool.submit(
            orchestrate)
        try:
            for _ in range(3):
                daemon, old = take_over(postern, **ALLOW), daemon
                assert_leaves(old)
        finally:
            done.set()
    assert sum(client.result() for client in clients) == len(origin.requests)
    assert len(postern.audit("request", decision="allow")) == len(origin.requests)
    kept = orchestrator.result()
    assert names(postern) == sorted(["default", *kept, *(each.session for each in sessions)])
    for name in kept:
        assert "api.test" in json.dumps(control.get(f"/v1/sessions/{name}/policy")["deny"])
    postern.output("audit", "verify")


def test_a_stream_outlasts_several_daemons_and_those_without_one_leave(postern, origin):
    first = postern.serve(**ALLOW)
    kept, cut = download(first, origin), download(create(postern, "a"), origin, "/other")
    second = take_over(postern, **ALLOW)
    third = take_over(postern, **ALLOW)
    assert_leaves(second)
    assert Control(postern).get("/v1/sessions/a/usage")["flows"] == 1
    postern.output("session", "deny", "a", "api.test")
    cut.assert_cut()
    assert first.process.poll() is None
    kept.assert_whole()
    first.close_connections()
    assert_leaves(first)
    assert third.get(origin.url).status == 200


@pytest.mark.parametrize("how", [
    "deny", "update", "freeze", "end", "revoke", "reload", "new config", "network", "evasion"])
def test_taking_away_reaches_the_predecessor(postern, origin, origins, how):
    other = origins("other.test")
    config = config_with(postern, allow=["api.test", "other.test"])
    config["policy"]["on_evasion"] = "freeze"
    denying = config | {"policy": config["policy"] | {"deny": ["api.test"]}}
    old = postern.serve(**config)
    session, bystander = create(postern, "a"), download(old, other)
    cut = Download(origin, session.https("api.test"), headers=bearer(session)).begun()

    new = take_over(postern, **denying if how == "new config" else config)
    if how == "deny":
        postern.output("session", "deny", "a", "api.test")
    elif how == "update":
        assert update(postern, "a", {"unlisted": "deny"}).returncode == 0
    elif how in ("freeze", "end"):
        postern.output("session", how, "a")
    elif how == "revoke":
        postern.output("credential", "revoke", "api")
    elif how == "reload":
        new.reload(**denying)
    elif how == "network":
        new.reload(**config, network={"private": [other.address]})
    elif how == "evasion":
        assert session.get(other.url, bearer(session)).reason == "credential_misuse"
    cut.assert_cut()
    bystander.assert_whole()
    assert len(origin.requests) == len(other.requests) == 1
    assert len(postern.audit("session", state="ended")) == (how == "end")


@pytest.mark.parametrize("by", ["reload", "takeover"])
@pytest.mark.parametrize("what", ["ceiling", "tenant's ceiling", "deny list"])
def test_the_operators_bounds_reach_the_first_of_three(postern, origin, origins, what, by):
    other, listed = origins("other.test"), postern.root / "listed.txt"
    listed.write_text("unrelated.test\n")
    config = {"policy": {"deny_lists": [listed]}}
    first = postern.serve(**config)
    session = create(postern, "a", "--tenant", "red", policy={"allow": ["*.test"]})
    cut, kept = download(session, origin), download(session, other)
    for _ in range(2 if by == "reload" else 1):
        latest = take_over(postern, **config)
    if what == "deny list":
        listed.write_text("api.test\n")
    else:
        lowered = {"ceiling": ["other.test"]}
        config |= lowered if what == "ceiling" else {"tenants": {"red": lowered}}
    if by == "reload":
        latest.reload(**config)
    else:
        take_over(postern, **config)
    cut.assert_cut()
    kept.assert_whole()
    session.close_connections()
    assert_leaves(first)
    assert len(origin.requests) == 1


@pytest.mark.parametrize("route", ["red/credentials/api", "red?end_sessions=true"])
def test_deleting_what_is_a_tenants_reaches_the_predecessor(postern, origin, route):
    postern.serve()
    downloads = []
    for tenant in ("red", "blue"):
        register(postern, tenant, value(SECRET))
        session = create(postern, tenant, "--tenant", tenant, policy=POLICY)
        downloads.append(
            Download(origin, session.https("api.test"), "/" + tenant, bearer(session)).begun())
    take_over(postern)
    assert Control(postern).call("DELETE", "/v1/tenants/" + route).status == 200
    downloads[0].assert_cut()
    downloads[1].assert_whole()


def test_a_session_expires_in_its_predecessor_too(postern, origin):
    old = postern.serve(**ALLOW)
    session = create(postern, "a", "--ttl", "8s")
    cut, kept = download(session, origin), download(old, origin, "/other")
    take_over(postern, **ALLOW)
    cut.assert_cut()
    wait_for(lambda: names(postern) == ["default"], "its end")
    assert not os.path.exists(session.address)
    kept.assert_whole()
    old.close_connections()
    assert_leaves(old)
    assert [record["cause"] for record in postern.audit("session", state="ended")] == ["expired"]


@pytest.mark.parametrize("how", ["revoke", "end", "update"])
def test_the_predecessors_token_is_revoked_at_its_issuer(postern, origin, origins, how):
    issuer = TokenServer(origins, postern)
    config = config_with(postern, source=issuer.source)
    old = postern.serve(**config)
    session, bystander = create(postern, "a"), download(old, origin)
    sent_key(session, origin)
    take_over(postern, **config)
    if how == "update":
        assert update(postern, "a", ALLOW).returncode == 0
    else:
        postern.output(*{"revoke": ("credential", "revoke", "api"),
                         "end": ("session", "end", "a")}[how])
    wait_for(lambda: issuer.revoked == issuer.issued, "the revocation")
    bystander.assert_whole()


def test_an_open_question_and_its_approver_pass_on(postern, origin):
    old = postern.serve()
    control = Control(postern)
    events = control.events("?approver=true")
    assert events.next()[0] == "ready"
    held = send(old)
    question = events.next()[1]
    for _ in range(2):
        new = take_over(postern)
        assert {events.next()[0], events.next()[0]} == {"ready", "question"}
    assert control.question() == question
    origin.assert_untouched()
    postern.output("answer", question["id"], "session")
    assert held.read_reply().status == 200
    assert events.next() == ("question_closed", {"id": question["id"]})
    assert new.get(origin.url).status == 200


def test_the_question_of_a_predecessor_that_dies_is_closed(postern, origin):
    old = postern.serve(policy=HOLD)
    send(old)
    Control(postern).question()
    new = take_over(postern, policy=HOLD)
    Control(postern).question()
    old.kill_all()
    Control(postern).questions(0)
    assert new.process.poll() is None
    origin.assert_untouched()


@pytest.mark.parametrize("fault", ["config", "port", "key", "source", "listener"])
def test_a_successor_that_cannot_start_leaves_the_old_one_serving(postern, origin, fault):
    config = config_with(postern)
    old = postern.serve(**config)
    session = create(postern, "a")
    running, before = download(session, origin), postern.json("session", "list")
    key = postern.root / "another.key"
    key.write_text("k" * 32)
    key.chmod(0o600)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = "%s:%d" % taken.getsockname()
        result = try_takeover(
            postern, *["--listen", address] if fault == "listener" else [], **config | {
                "config": {"policy": {"allow": ["not a host"]}},
                "port": {"daemon": {"metrics": address}},
                "key": {"daemon": {"sealing_key": key}},
                "source": config_with(postern, source={"type": "env", "name": "UNSET"}),
            }.get(fault, {}))
    assert result.returncode == (2 if fault == "config" else 1)
    assert {"config": "not a host", "key": "Bring the key back", "source": "UNSET"}.get(
        fault, "in use") in result.stderr
    assert Control(postern).get("/v1/health")["pid"] == old.process.pid
    assert postern.json("session", "list") == before
    assert sent_key(session, origin) == sent_key(old, origin)
    running.assert_whole()
    assert postern.audit("session", state="ended") == []
    session.close_connections()
    take_over(postern, **config)
    assert_leaves(old)


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_a_successor_that_vanishes_at_any_step_costs_nothing(postern, origin, steps):
    old = postern.serve(**ALLOW)
    ca_file, control, impostor = old.ca_file, Control(postern), Impostor(postern)
    assert len(impostor.call("greet", version=1)["session_ids"]) == 1
    assert "another successor" in try_takeover(postern, **ALLOW).stderr
    for step in ("hold_changes", "pause_exits")[:steps - 1]:
        assert not isinstance(impostor.call(step), str)
    client, operator = old.dial("api.test:443"), control.dial()
    client.send_request("CONNECT", "api.test:443")
    operator.send_request("POST", "/v1/sessions/default/rules",
                          body='{"list": "deny", "rule": "other.test"}')
    impostor.hang_up()
    assert client.read_reply("CONNECT").status == operator.read_reply().status == 200
    assert client.start_tls("api.test", ca_file).get("/").status == 200
    client.close()
    assert take_over(postern, **ALLOW).get("https://other.test/").reason == "denied_by_rule"
    assert_leaves(old)


@pytest.mark.parametrize("change", ["reload", "CA"])
def test_a_successor_undoes_no_change_that_came_after_its_start(postern, origin, change):
    old, denying = postern.serve(**ALLOW), {"policy": {"deny": ["api.test"]}}
    with (postern.state / "ca.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        successor = postern.start("serve", "--takeover", "-c", postern.config_file,
                                  stderr=subprocess.PIPE, text=True)
        wait_for(lambda: Proxy(postern, "", successor).pids()[1:], "it to have read its config")
        if change == "reload":
            old.reload(**denying)
        else:
            postern.output("ca", "rotate")
    assert "try again" in successor.communicate(timeout=PATIENCE)[1] and successor.returncode == 1
    assert Control(postern).get("/v1/health")["pid"] == old.process.pid
    assert take_over(postern, **denying).get(origin.url).reason == "denied_by_rule"
    origin.assert_untouched()


def test_a_failed_successor_leaves_the_control_socket_to_its_group(postern):
    if os.geteuid() != 0:
        missing("only root is sure to have two groups")
    keep_privileges(postern)
    path = postern.root / "shared.sock"
    postern.serve(daemon={"control": {"socket": path, "group": 4001}})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = try_takeover(postern, "--listen", "%s:%d" % taken.getsockname(),
                              daemon={"control": {"socket": path, "group": 4002}})
    assert "in use" in result.stderr
    wait_for(lambda: path.stat().st_gid == 4001, "its group")
    take_over(postern, daemon={"control": {"socket": path, "group": 4002}})
    assert path.stat().st_gid == 4002


def test_a_successor_that_is_starting_keeps_no_ended_sessions_port(postern, origin):
    postern.serve(**ALLOW)
    ended, impostor = create(postern, "a", "--listen", "0"), Impostor(postern)
    impostor.call("greet", version=1)
    impostor.keep_exit(postern.json("session", "show", "a")["id"])
    postern.output("session", "end", "a")
    assert create(postern, "b", "--listen", ended.port).get(origin.url).status == 200
    impostor.hang_up()


def test_a_daemon_of_another_protocol_says_so(postern, origin):
    old = postern.serve(**ALLOW)
    assert "cannot hand over" in Impostor(postern).call("greet", version=0)
    next(postern.state.glob("takeover/*.sock")).unlink()
    result = try_takeover(postern, **ALLOW)
    assert result.returncode == 1 and "cannot hand over" in result.stderr
    assert old.get(origin.url).status == 200


def test_a_change_that_the_predecessor_cannot_read_closes_that_sessions_flows(postern, origin):
    old = postern.serve(**ALLOW)
    session = create(postern, "a")
    cut, kept = download(session, origin), download(old, origin, "/other")
    ids = {each["name"]: each["id"] for each in postern.json("session", "list")}
    impostor = Impostor(postern)
    impostor.call("greet", version=1)
    for step in ("hold_changes", "pause_exits", "take_charge"):
        impostor.call(step)
    assert impostor.call("report_usage", session_id=ids["default"], later=[])["flows"] == 1
    assert "cannot read" in impostor.call("report_usage", session_id=ids["a"], later=["rule"])
    cut.assert_cut()
    kept.assert_whole()


def test_a_predecessor_that_loses_its_successor_closes_everything(postern, origin):
    old = postern.serve(**ALLOW)
    cut = download(old, origin)
    take_over(postern, **ALLOW).kill_all()
    cut.assert_cut()
    assert_leaves(old, 1)
    assert refuses_connections(old)
    assert postern.serve(**ALLOW).get(origin.url).status == 200


def test_a_suspended_predecessor_is_killed_by_a_change(postern, origin):
    old = postern.serve(**ALLOW)
    cut = download(old, origin)
    take_over(postern, **ALLOW)
    old.process.send_signal(signal.SIGSTOP)
    postern.output("session", "freeze", "default")
    cut.assert_cut()
    assert_leaves(old, -signal.SIGKILL)


def test_a_predecessor_that_ignores_a_change_is_killed(postern, origin):
    old = postern.serve(**ALLOW)
    cut = download(old, origin)
    new = take_over(postern, **ALLOW)
    with stopped(roles(postern, old.process)["proxy"]):
        postern.output("session", "deny", "default", "api.test")
        assert_leaves(old, -signal.SIGKILL)
    cut.assert_cut()
    assert "does not follow a change" in new.log.read_text()


@pytest.mark.parametrize("how", ["suspended", "slow"])
def test_a_successor_that_stalls_in_the_last_step_is_killed(postern, origin, how):
    old = postern.serve(**ALLOW)
    script = """if True:
        import pathlib, signal, sys, types
        from daemon.test_takeover import Impostor
        impostor = Impostor(types.SimpleNamespace(state=pathlib.Path(sys.argv[1])))
        impostor.call("greet", version=1)
        impostor.call("hold_changes")
        impostor.call("pause_exits")
        if sys.argv[2] == "suspended":
            signal.raise_signal(signal.SIGSTOP)
        signal.pause()"""
    stalled = subprocess.run([sys.executable, "-Bc", script, postern.state, how],
                             cwd=Path(__file__).parents[1], timeout=2 * PATIENCE)
    assert stalled.returncode == -signal.SIGKILL
    assert old.get(origin.url).status == 200 and names(postern) == ["default"]


def test_a_change_that_is_not_saved_puts_the_takeover_off(postern, origin, disk):  # noqa: F811
    config = config_off_disk(postern)
    old = postern.serve(**config)
    disk.fill()
    assert "not saved yet" in postern.cli("session", "deny", "default", "api.test").stderr
    result = try_takeover(postern, **config)
    assert result.returncode == 1 and "No space left" in result.stderr
    disk.free()
    wait_for(lambda: "is saved again" in old.log.read_text(), "the saving")
    assert take_over(postern, **config).get(origin.url).reason == "denied_by_rule"
    origin.assert_untouched()


def test_a_predecessor_that_is_told_to_stop_has_its_drain_timeout(postern, origin):
    config = ALLOW | {"daemon": {"drain_timeout": "100ms"}}
    old = postern.serve(**config)
    cut = download(old, origin)
    new = take_over(postern, **config)
    old.process.terminate()
    cut.assert_cut()
    assert_leaves(old)
    assert new.get(origin.url).status == 200 and postern.audit("session", state="ended") == []


def test_a_stop_drains_the_predecessor_too(postern, origin):
    config = ALLOW | {"daemon": {"drain_timeout": "5m"}}
    old = postern.serve(**config)
    running = download(old, origin)
    new = take_over(postern, **config)
    new.process.terminate()
    wait_for(lambda: refuses_connections(new), "the listener to close")
    running.assert_whole()
    old.close_connections()
    assert_leaves(old)
    assert_leaves(new)


def test_the_flags_may_move_guard_or_keep_the_default_listener(postern, origin):
    old = postern.serve(**ALLOW)
    password = postern.root / "password"
    password.write_text("made-up-password")
    guarded = take_over(postern, "--password-file", password, **ALLOW)
    assert guarded.address == old.address and guarded.get(origin.url).status == 407
    origin.assert_untouched()

    moved = postern.serve(postern.root / "proxy.sock", ["--takeover"], **ALLOW)
    assert_leaves(guarded)
    assert moved.get(origin.url).status == 200 and refuses_connections(old)
    bare = postern.start("serve", "--takeover", "-c", postern.config_file)
    assert_leaves(moved)
    assert moved.get(origin.url).status == 200 and bare.poll() is None


def test_a_failed_session_stays_listed(postern):
    daemon = postern.serve()
    port = create(postern, "a", "--listen", "0").port
    daemon.stop()
    with socket.create_server(("127.0.0.1", port)):
        postern.serve()
        take_over(postern)
        assert Control(postern).get("/v1/sessions/a")["state"] == "failed"
    wait_for(lambda: Control(postern).get("/v1/sessions/a")["state"] == "active", "its return")


def test_a_session_that_ends_while_a_failed_one_is_tried_stays_ended(postern):
    daemon = postern.serve()
    ports = {name: create(postern, name, "--listen", "0").port for name in "ab"}
    ids = {name: postern.json("session", "show", name)["id"] for name in "ab"}
    failed, ending = sorted(ids, key=ids.get)
    daemon.stop()
    with (socket.create_server(("127.0.0.1", ports[failed])),
          concurrent.futures.ThreadPoolExecutor() as pool):
        postern.serve()
        with (postern.state / f"sessions/{ids[failed]}.ledger").open() as ledger:
            fcntl.flock(ledger, fcntl.LOCK_SH)
            postern.output("session", "update", ending, "--ttl", "2s")
            successor = pool.submit(take_over, postern)
            postern.record("session", session=ending, cause="expired")
        successor.result()
        assert names(postern) == [failed, "default"]
