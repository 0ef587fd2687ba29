"""Stopping the daemon, and what comes back when it starts again."""

import base64
import json
import signal
import threading
import time

import pytest
from support import PATIENCE, wait_for
from support.credentials import SECRET, bearer, config_with
from support.services.origin import echo_bytes
from support.sessions import create, names, update
from policy.test_revocation import download

API = {"allow": ["api.test"], "unlisted": "deny"}
PASSWORD = "made-up-listener-password"


def restart(postern, daemon, how=signal.SIGKILL, **config):
    daemon.close_connections()
    daemon.process.send_signal(how)
    daemon.process.wait(PATIENCE)
    return postern.serve(**config)


def stored_bytes(postern):
    return b"".join(path.read_bytes() for path in postern.state.rglob("*") if path.is_file())


def refuses_connections(proxy):
    try:
        proxy.dial().close()
    except ConnectionError:
        return True


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_session_comes_back_as_it_was(postern, origin, origins, how):
    other = origins("other.test")
    config = config_with(postern)
    daemon = postern.serve(**config)
    session = create(postern, "a", "--listen", "0", "--label", "team=red", "--ttl", "1h")
    update(postern, "a", {"allow": ["api.test", "other.test"], "credentials": ["api"]})
    postern.output("session", "deny", "a", "other.test")
    assert session.get(origin.url, bearer(session)).status == 200
    before, default_key = postern.json("session", "show", "a"), daemon.env["KEY"]

    daemon = restart(postern, daemon, how, **config)
    assert session.get(other.url).reason == "denied_by_rule"
    other.assert_untouched()
    assert session.get(origin.url, bearer(session)).status == 200
    assert origin.requests[-1].header("Authorization") == f"Bearer {SECRET}"
    after = postern.json("session", "show", "a")
    for field in ("id", "started", "expires", "labels", "exit"):
        assert after[field] == before[field]
    assert after["policy_number"] == before["policy_number"] and daemon.env["KEY"] == default_key
    ids = [record["id"] for record in postern.audit("request")]
    assert len(ids) == len(set(ids))


def test_killing_every_process_regains_no_budget(postern, origin):
    origin.listen(7000, echo_bytes)
    daemon = postern.serve()
    sessions = {
        name: create(postern, name, policy={
            "allow": [{"host": "api.test:7000", "protocol": "tcp"}, "api.test"],
            "budget": {name: limit}})
        for name, limit in [("upload", 9000), ("upload_per_host", 9000),
                            ("requests_per_minute", 1)]}
    for session in sessions.values():
        tunnel = session.tunnel("api.test", 7000)
        tunnel.send(b"x" * 6000)
        tunnel.read(6000)
    daemon.kill_all()
    postern.serve()
    for session in sessions.values():
        assert session.request("POST", origin.url, body=b"x" * 6000).reason == "budget_exceeded"
    assert not origin.requests


def test_no_secret_is_stored_in_the_clear(postern, origin):
    config = config_with(postern)
    daemon = postern.serve(**config)
    (postern.root / "password").write_text(PASSWORD)
    session = create(postern, "a", "--listen", "0", "--password-file", postern.root / "password")
    key = session.env["KEY"]
    restart(postern, daemon, **config)
    assert session.get(origin.url).status == 407
    origin.assert_untouched()
    assert session.client("curl", "-sS", "-u", f"x:{key}", origin.url).stdout == origin.greeting
    shown = stored_bytes(postern) + postern.output("session", "show", "a", "--json").encode()
    for secret in (SECRET.encode(), PASSWORD.encode(), key.encode()):
        assert secret not in shown and base64.b64encode(secret)[:-4] not in shown


def test_what_ended_expired_or_froze_stays_so(postern, origin):
    daemon = postern.serve(allow=["api.test"])
    create(postern, "ended")
    frozen = create(postern, "frozen")
    postern.output("session", "end", "ended")
    postern.output("session", "freeze", "frozen")
    create(postern, "expiring", "--ttl", "1s")
    daemon.process.kill()
    time.sleep(1)
    restart(postern, daemon, allow=["api.test"])
    assert names(postern) == ["default", "frozen"]
    assert frozen.get(origin.url).reason == "frozen"
    assert postern.json("session", "show", "frozen")["frozen"]
    origin.assert_untouched()
    assert len(list(postern.state.glob("sessions/*"))) == 4


def test_a_stricter_config_binds_the_sessions_that_come_back(postern, origin, origins):
    inner = origins("inner.test", private=False)
    daemon = postern.serve(network={"grantable": [inner.address]}, **config_with(postern))
    session = create(postern, "a", policy={"credentials": ["api"], "allow": [
        "api.test", {"host": "inner.test", "addresses": [inner.address]}]})
    headers = bearer(session)
    restart(postern, daemon)
    assert session.get(inner.url).status == 403
    inner.assert_untouched()
    assert session.get(origin.url, headers).reason == "credential_unavailable"
    origin.assert_untouched()
    assert session.get(origin.url).status == 200


def test_a_broken_source_costs_no_session(postern, origin):
    credentials = config_with(postern)["credentials"]
    daemon = postern.serve(credentials=credentials)
    session = create(postern, "a", policy=API | {"credentials": ["api"]})
    del postern.env["REAL_KEY"]
    restart(postern, daemon, credentials=credentials)
    assert session.get(origin.url, bearer(session)).reason == "credential_unavailable"
    assert session.get(origin.url).status == 200


@pytest.mark.parametrize("damage, cause", [
    (lambda file: file.write_text("{"), "did not come back"),
    (lambda file: file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 2})),
     "format version 2"),
    (lambda file: file.with_suffix(".ledger").write_text(""), "cut short"),
    (lambda file: file.with_suffix(".ledger").unlink(), "cannot open"),
], ids=["damaged", "newer", "emptied ledger", "no ledger"])
def test_a_session_that_cannot_be_read_stays_closed_and_is_kept(postern, origin, damage, cause):
    daemon = postern.serve()
    create(postern, "a", policy=API)
    whole = create(postern, "b", policy=API)
    file = postern.state / "sessions" / f"{postern.json('session', 'show', 'a')['id']}.json"
    daemon.stop()
    damage(file)
    assert cause in postern.serve().log.read_text()
    [failed] = [each for each in postern.json("session", "list") if each["state"] == "failed"]
    assert failed["id"] == file.stem and whole.get(origin.url).status == 200
    assert file.exists() and not (postern.root / "a.sock").exists()
    postern.output("session", "end", file.stem)
    assert names(postern) == ["b", "default"] and not list(file.parent.glob(file.stem + "*"))


def test_sigterm_lets_open_flows_finish_and_takes_no_new_one(postern, origin):
    daemon = postern.serve(allow=["api.test"], daemon={"drain_timeout": "5m"})
    running, idle = download(daemon, origin), daemon.https("api.test")
    daemon.process.terminate()
    wait_for(lambda: refuses_connections(daemon), "the listener to close")
    assert idle.get().reason == "shutting_down" and len(origin.requests) == 1
    running.assert_whole()
    assert daemon.process.wait(PATIENCE) == 0


def test_a_slow_client_gets_the_end_of_its_reply(postern, origin):
    body, sent = b"x" * (8 << 20), threading.Event()
    origin.route("/", lambda request: (request.reply(body), sent.set()))
    daemon = postern.serve(allow=["api.test"], daemon={"drain_timeout": "5m"})
    session = create(postern, "a")
    connection = session.https("api.test")
    connection.send_request("GET", "/")
    pieces, received = connection.pieces(connection.read_head()), 0
    daemon.process.terminate()
    for piece in pieces:
        received += len(piece)
        if received > len(body) - (512 << 10):
            time.sleep(0.02)
    assert received == len(body) and sent.wait(PATIENCE) and daemon.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("timeout", ["100ms", "5m"])
def test_the_timeout_or_a_second_signal_ends_the_drain(postern, origin, timeout):
    daemon = postern.serve(allow=["api.test"], daemon={"drain_timeout": timeout})
    running = download(daemon, origin)
    daemon.process.terminate()
    if timeout == "5m":
        wait_for(lambda: refuses_connections(daemon), "the listener to close")
        daemon.process.terminate()
    running.assert_cut()
    assert daemon.process.wait(PATIENCE) == 0 and postern.record("close")["reason"] == "revoked"
    assert postern.record("session", state="ended")["cause"] == "daemon_stopped"
