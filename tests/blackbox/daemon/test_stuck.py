"""Taking away waits for nothing that is stuck."""

import contextlib
import fcntl
import json
import os
import select
import signal
import ssl
import subprocess

import pytest
from support import PATIENCE, need, wait_for
from support.control import Control
from support.credentials import SECRET, bearer, config_with
from support.host import roles, stopped
from support.protocols.wire import Closed
from support.proxy import Proxy
from support.sessions import create, names, update
from policy.test_revocation import Download, download
from sessions.test_restart import refuses_connections
from sessions.test_tenants import POLICY, register, value


def test_a_session_expires_while_its_supervisor_is_stopped(postern, origin):
    daemon = postern.serve(**config_with(postern))
    ca_file = daemon.ca_file
    session = create(postern, "a", "--ttl", "5s")
    session.ca_file, headers = ca_file, bearer(session)
    running, idle = download(session, origin), session.https("api.test")
    assert idle.get("/", headers).status == 200
    with stopped(daemon.process.pid):
        running.assert_cut()
        with pytest.raises(OSError):
            idle.get("/", headers)
        assert refuses_connections(session) and len(origin.requests) == 2
        assert postern.record("session", session="a", state="ended")["cause"] == "expired"
    wait_for(lambda: names(postern) == ["default"], "the supervisor to end it too")
    assert len(postern.audit("session", session="a", state="ended")) == 1


def test_a_credential_expires_while_the_broker_is_stopped(postern, origin):
    daemon = postern.serve(**config_with(postern, ttl="3s"))
    running = Download(origin, daemon.https("api.test"), headers=bearer(daemon)).begun()
    with stopped(roles(postern, daemon.process)["broker"]):
        running.assert_cut()
        assert "`ttl` has run out" in postern.record("close")["detail"]


def test_a_full_stderr_holds_up_nothing(postern, origin):
    reader, writer = os.pipe()
    process = postern.start("serve", "-c", postern.configure(allow=["api.test"]), stderr=writer)
    assert b"ready" in os.read(reader, 4096)
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    events = Control(postern).events()
    for _ in range(2):
        process.send_signal(signal.SIGHUP)
        while events.next()[0] != "config_reloaded":
            pass
    session = create(postern, "a")
    postern.output("session", "freeze", "a")
    assert session.get(origin.url).reason == "frozen"
    origin.assert_untouched()
    process.terminate()
    assert process.wait(PATIENCE) == 0
    os.close(reader)
    os.close(writer)


def test_a_suspended_run_holds_up_no_command_for_the_daemon(postern, origin):
    daemon = postern.serve(allow=["api.test"])
    session = create(postern, "a", "--label", "team=red")
    run = postern.start("run", "--", "sh", "-c", "echo; read line",
                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    run.stdout.readline()
    with stopped(run.pid):
        # A command that waited for the run would take its full 10 seconds.
        for words, reason in [(["freeze", "a"], "frozen"), (["thaw", "a"], None),
                              (["freeze", "--label", "team=red"], "frozen"), (["thaw", "a"], None),
                              (["deny", "a", "api.test"], "denied_by_rule")]:
            result = postern.cli("session", *words, timeout=9)
            assert result.returncode == 0 and "does not answer" in result.stderr
            assert session.get(origin.url).reason == reason
        postern.output("session", "end", "a", timeout=9)
        postern.output("session", "create", "b", "--listen", "0", timeout=9)
    assert not os.path.exists(session.address) and len(origin.requests) == 2
    run.communicate(b"\n", PATIENCE)
    assert daemon.get(origin.url).status == 200


TAKING = {
    "freeze": ("POST", "/v1/sessions/a/freeze", None),
    "freeze by label": ("POST", "/v1/freeze", {"labels": {"team": "red"}}),
    "deny": ("POST", "/v1/sessions/a/rules", {"list": "deny", "rule": "api.test"}),
    "forget": ("POST", "/v1/sessions/a/forget", {"rule": "api.test"}),
    "update": ("PUT", "/v1/sessions/a/policy", {"policy": {"unlisted": "deny"}}),
    "update with a credential": ("PUT", "/v1/sessions/a/policy",
                                 {"policy": {"credentials": ["api", "other"]}}),
    "replace": ("PUT", "/v1/tenants/red/credentials/api",
                {"hosts": ["other.test"], "env": "KEY", "source": value("made-up-next")}),
    "end": ("DELETE", "/v1/sessions/a", None),
    "remove": ("DELETE", "/v1/tenants/red/credentials/api", None),
    "revoke": ("POST", "/v1/credentials/api/revoke", None)}


@pytest.mark.parametrize("how", TAKING)
def test_a_stopped_broker_and_a_waiting_reload_hold_up_no_revocation(postern, origin, how):
    daemon = postern.serve()
    register(postern, "red", value(SECRET))
    assert Control(postern).call("PUT", "/v1/tenants/red/credentials/other", {
        "hosts": ["other.test"], "env": "OTHER_KEY", "source": value("made-up")}).status == 200
    session = create(postern, "a", "--tenant", "red", "--label", "team=red",
                     policy={"credentials": ["api"]})
    postern.output("session", "allow", "a", "api.test")
    headers, control, idle = bearer(session), Control(postern), session.https("api.test")
    running = Download(origin, session.https("api.test"), headers=headers).begun()
    call = control.dial()
    with stopped(roles(postern, daemon.process)["broker"]):
        daemon.process.send_signal(signal.SIGHUP)
        assert control.call("GET", "/v1/metrics").status == 200
        method, route, document = TAKING[how]
        call.send_request(method, route, body=document and json.dumps(document))
        running.assert_cut()
        with contextlib.suppress(Closed, ConnectionError, ssl.SSLEOFError):
            assert idle.get("/", headers).status != 200
        assert len(origin.requests) == 1 and "reloaded" not in daemon.log.read_text()
        needs_broker = how in ("revoke", "replace", "update with a credential")
        assert needs_broker or call.read_reply().status == 200
    assert not needs_broker or call.read_reply().status == 200
    wait_for(lambda: "reloaded the config" in daemon.log.read_text(), "the reload")
    assert how == "end" or session.get(origin.url, headers).status != 200
    assert len(origin.requests) == 1


@pytest.mark.parametrize("policy", [{"allow": ["api.test"], "deny": ["api.test"]}, {},
                                    {"allow": ["api.test"], "credentials": []}])
def test_a_reload_takes_away_while_the_broker_is_stopped(postern, origin, policy):
    config = config_with(postern)
    daemon = postern.serve(**config)
    running = Download(origin, daemon.https("api.test"), headers=bearer(daemon)).begun()
    with stopped(roles(postern, daemon.process)["broker"]):
        daemon.process.send_signal(signal.SIGHUP)
        daemon.record("policy", policy=2)
        postern.configure(**config | {"policy": {"credentials": ["api"]} | policy})
        daemon.process.send_signal(signal.SIGHUP)
        running.assert_cut()
    wait_for(lambda: daemon.log.read_text().count("reloaded the config") == 2, "both reloads")
    assert daemon.get(origin.url, bearer(daemon)).status != 200 and len(origin.requests) == 1


def test_a_reload_that_waits_and_fails_gives_back_what_it_took(postern, origin):
    daemon = postern.serve(allow=["api.test"])
    running = download(daemon, origin)
    with stopped(roles(postern, daemon.process)["broker"]):
        postern.configure(**config_with(postern, allow=[], source={"type": "env", "name": "UNSET"}))
        daemon.process.send_signal(signal.SIGHUP)
        running.assert_cut()
    wait_for(lambda: "not reloaded" in daemon.log.read_text(), "the failure")
    assert daemon.get(origin.url).status == 200


@pytest.mark.parametrize("asked_by", ["create", "update", "reload"])
def test_an_npm_that_hangs_holds_up_no_freeze(postern, origin, asked_by):
    gate, npm = postern.root / "gate", postern.root / "bin/npm"
    os.mkfifo(gate)
    npm.parent.mkdir()
    npm.write_text(f"#!/bin/sh\nread line <{gate}\necho 'registry = \"https://api.test/\"'\n")
    npm.chmod(0o755)
    daemon = postern.serve(allow=["api.test"], env={"PATH": f"{npm.parent}:/usr/bin:/bin"})
    policy = {"presets": ["npm"]}
    with Control(postern).dial() as call:
        if asked_by == "create":
            call.send_request("POST", "/v1/sessions", body=json.dumps(
                {"name": "a", "exit": {"type": "listen", "address": "0"}, "policy": policy}))
        elif asked_by == "update":
            call.send_request("PUT", "/v1/sessions/default/policy",
                              body=json.dumps({"policy": policy}))
        else:
            postern.configure(policy=policy)
            daemon.process.send_signal(signal.SIGHUP)
        with gate.open("w"):
            postern.output("session", "freeze", "default")
            assert daemon.get(origin.url).reason == "frozen"
        assert asked_by == "reload" or call.read_reply().status == 200
    origin.assert_untouched()


def test_commands_for_a_suspended_daemon_say_what_became_of_them(postern, origin):
    daemon = postern.serve(allow=["api.test"])
    with stopped(daemon.process.pid):
        for words, outcome in [(["deny", "default", "api.test"], "nothing was done"),
                               (["freeze", "default"], "when it goes on"),
                               (["thaw", "default"], "no session was thawed")]:
            result = postern.cli("session", *words)
            assert result.returncode == 1 and outcome in result.stderr
    daemon.record("session", state="frozen")
    assert postern.json("session", "list")[0]["state"] == "frozen"
    assert daemon.get(origin.url).reason == "frozen"
    origin.assert_untouched()


def test_an_update_that_waits_does_not_undo_a_later_one(postern, origin):
    daemon = postern.serve(credentials=config_with(postern)["credentials"])
    control = Control(postern)
    with control.dial() as slow:
        with stopped(roles(postern, daemon.process)["broker"]):
            slow.send_request("PUT", "/v1/sessions/default/policy",
                              body=json.dumps({"policy": POLICY}))
            control.get("/v1/health")
            assert update(postern, "default", {"unlisted": "deny"}).returncode == 0
        assert slow.read_reply().status == 409
    assert daemon.get(origin.url).reason == "not_allowed"
    origin.assert_untouched()


@pytest.mark.parametrize("sent", ["", "GET /v1/hea", "GET /v1/events HTTP/1.1\r\nHost: p\r\n\r\n"],
                         ids=["idle", "half a request", "event streams"])
def test_a_crowd_of_control_clients_keeps_out_no_freeze(postern, origin, sent):
    daemon = postern.serve(allow=["api.test"])
    control = Control(postern)
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(control.dial()) for _ in range(520)]
        for connection in crowd:
            with contextlib.suppress(ConnectionError):
                connection.send(sent)
        postern.output("session", "freeze", "default")
        assert (b"event: ready" in crowd[0].read_to_end()) == ("events" in sent)
    assert daemon.get(origin.url).reason == "frozen"
    origin.assert_untouched()


def test_an_event_stream_that_is_not_read_is_closed(postern):
    postern.serve()
    control = Control(postern)
    labels = [f"--label=key{number}={'x' * 250}" for number in range(60)]
    create(postern, "a", *labels)
    with control.events().connection as stalled:
        for _ in range(60):
            for verb in ("freeze", "thaw"):
                assert control.call("POST", "/v1/sessions/a/" + verb).status == 200
        hang_up = select.poll()
        hang_up.register(stalled.socket, select.POLLHUP)
        assert hang_up.poll(1000 * PATIENCE)


def test_idle_sessions_leave_descriptors_for_requests(postern, origin):
    daemon = postern.serve(allow=["api.test"], wrapper=[need("prlimit"), "--nofile=128"])
    control, made = Control(postern), []
    for number in range(128):
        reply = control.call("POST", "/v1/sessions", {
            "name": f"s{number}", "exit": {"type": "listen", "address": "0"}})
        if reply.status != 200:
            break
        made.append(Proxy(postern, reply.json()["details"]["listen"]))
    assert reply.status == 409 and "their share of the 128 files" in reply.text
    for session in (daemon, made[0], made[-1]):
        assert session.https("api.test").get().status == 200
    postern.output("session", "end", "s1")
    assert create(postern, "next").get(origin.url).status == 200
