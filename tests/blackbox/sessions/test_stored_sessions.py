"""A full state disk, a wrong sealing key, and sessions that can't come back at once."""

import json
import os
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from support import PATIENCE, need, wait_for
from support.control import Control
from support.credentials import bearer, config_with
from support.host import with_mounts
from support.sessions import create, names, update
from sessions.test_restart import restart
from sessions.test_tenants import POLICY, register, value


class SmallDisk:
    """A tmpfs for the state directory, which outlasts the daemon."""

    def __init__(self, postern):
        postern.state.mkdir()
        self._holder = subprocess.Popen(
            [*postern.launcher(), *with_mounts(
                f"mount -t tmpfs -o size=4m,mode=700 none {postern.state}"),
             "sh", "-c", "echo; read line"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline()
        outside, pid = postern.state, self._holder.pid
        postern.launcher = lambda: [need("nsenter"), f"--target={pid}", "--user", "--mount",
                                    "--preserve-credentials"]
        self._handle = os.open(f"/proc/{pid}/root{outside}", os.O_RDONLY)
        postern.state = Path(f"/proc/self/fd/{self._handle}")
        self._filler = postern.state / "filler"

    def fill(self):
        with pytest.raises(OSError, match="No space left"):
            self._filler.write_bytes(bytes(4 << 20))

    def free(self):
        self._filler.unlink()

    def close(self):
        os.close(self._handle)
        self._holder.communicate(timeout=PATIENCE)


@pytest.fixture
def disk(postern):
    disk = SmallDisk(postern)
    yield disk
    disk.close()


def config_off_disk(postern):
    """With the log elsewhere, traffic goes on while the state disk is full."""
    return config_with(postern) | {"audit": {"dir": postern.root / "audit"}}


def state_of(postern, name):
    return postern.json("session", "show", name)["state"]


def stored_files(postern):
    return {path: path.read_bytes() for path in postern.state.rglob("*") if path.is_file()}


def refused_start(postern, **config):
    before = stored_files(postern)
    result = postern.cli("serve", "-c", postern.configure(**config), "--listen", "0")
    assert result.returncode == 1 and stored_files(postern) == before
    return result.stderr


TAKING = {"credential_unavailable": ["credential", "revoke", "api"],
          "denied_by_rule": ["session", "deny", "a", "api.test"]}


@pytest.mark.parametrize("reason", TAKING)
@pytest.mark.parametrize("room_before_restart", [True, False])
def test_what_is_taken_on_a_full_disk_stays_taken(postern, origin, disk, reason,
                                                  room_before_restart):
    config = config_off_disk(postern)
    daemon = postern.serve(**config)
    session = create(postern, "a")
    headers = bearer(session)
    disk.fill()
    result = postern.cli(*TAKING[reason])
    assert result.returncode == 1 and "holds, but is not saved yet" in result.stderr
    assert session.get(origin.url, headers).reason == reason
    if not room_before_restart:
        daemon.kill_all()
    disk.free()
    if room_before_restart:
        wait_for(lambda: "the session a is saved again" in daemon.log.read_text(), "the saving")
    daemon = restart(postern, daemon, **config)
    for _ in range(2):
        assert session.get(origin.url, headers).reason == (
            reason if room_before_restart else "frozen")
        daemon = restart(postern, daemon, **config)
    origin.assert_untouched()


@pytest.mark.parametrize("credentials", [[], ["api"]])
def test_a_change_that_gives_and_cannot_be_saved_changes_nothing(postern, origin, origins, disk,
                                                                 credentials):
    other, config = origins("other.test"), config_off_disk(postern)
    daemon = postern.serve(**config)
    session = create(postern, "a", policy={"unlisted": "deny"})
    postern.output("session", "deny", "a", "other.test")
    before = postern.json("session", "show", "a")["policy"]
    disk.fill()
    refused = update(postern, "a", {"unlisted": "learn", "credentials": credentials})
    assert refused.returncode == 1 and "No space left" in refused.stderr
    assert postern.cli("session", "allow", "a", "api.test").returncode == 1
    assert postern.json("session", "show", "a")["policy"] == before
    disk.free()
    for _ in range(2):
        assert session.get(origin.url).reason == "not_allowed"
        assert session.get(other.url).reason == "denied_by_rule"
        daemon = restart(postern, daemon, **config)
    origin.assert_untouched()


def test_a_full_disk_takes_a_freeze_and_an_end_and_refuses_a_start(postern, origin, disk):
    config = config_off_disk(postern)
    daemon = postern.serve(**config)
    frozen, whole = create(postern, "frozen"), create(postern, "whole")
    create(postern, "ended")
    disk.fill()
    postern.output("session", "freeze", "frozen")
    postern.output("session", "end", "ended")
    daemon.kill_all()
    disk.fill()
    assert "No space left" in refused_start(postern, **config)
    disk.free()
    postern.serve(**config)
    assert names(postern) == ["default", "frozen", "whole"]
    assert frozen.get(origin.url).reason == "frozen"
    assert whole.get(origin.url).status == 200 and len(origin.requests) == 1


def test_a_freeze_reaches_the_disk_before_it_is_confirmed(postern):
    trace = postern.root / "trace"
    postern.serve(env={"ASAN_OPTIONS": "detect_leaks=0"}, wrapper=[
        need("strace"), "-D", "-y", "-e", "trace=fsync", "-o", trace])
    before = trace.read_text().count("fsync(")
    postern.output("session", "freeze", "default")
    assert trace.read_text().count("fsync(") == before + 1


@pytest.mark.parametrize("sealed", ["session", "tenant"])
@pytest.mark.parametrize("key", ["wrong", "missing"])
def test_a_start_with_another_sealing_key_touches_nothing(postern, origin, sealed, key):
    config = config_with(postern) if sealed == "session" else {"allow": ["api.test"]}
    daemon = postern.serve(**config)
    session = create(postern, "a")
    if sealed == "tenant":
        register(postern, "red", value("made-up-key"))
    daemon.stop()
    file = postern.state / "sealing.key"
    right = file.read_bytes()
    file.unlink()
    if key == "wrong":
        file.write_bytes(b"w" * 32)
    assert "sealing.key" in refused_start(postern, **config)
    file.write_bytes(right)
    postern.serve(**config)
    assert session.get(origin.url).status == 200


@pytest.mark.parametrize("meanwhile, reason", [
    ([], None), (["session", "freeze", "--label", "team=red"], "frozen"),
    (["credential", "revoke", "api"], "credential_unavailable")])
def test_a_session_whose_port_is_taken_is_failed_until_it_is_free(postern, origin, meanwhile,
                                                                  reason):
    config = config_with(postern)
    daemon = postern.serve(**config)
    session = create(postern, "a", "--listen", "0", "--label", "team=red", policy=POLICY)
    headers = bearer(session)
    daemon.stop()
    with socket.create_server(("127.0.0.1", session.port)):
        daemon = postern.serve(**config)
        assert "failed" in postern.output("session", "list")
        assert "in use" in postern.output("session", "show", "a")
        control = Control(postern)
        assert 'postern_sessions{state="failed"} 1' in control.call("GET", "/v1/metrics").text
        assert control.call("GET", "/v1/sessions/a/env").json()["error"] == "session_failed"
        assert "end it first" in postern.cli("session", "create", "a", "--listen", "0").stderr
        if meanwhile:
            postern.output(*meanwhile)
        restart(postern, daemon, **config)
    wait_for(lambda: state_of(postern, "a") != "failed", "the session to come back")
    assert session.get(origin.url, headers).reason == reason
    assert len(origin.requests) == (reason is None)


def test_a_restart_does_not_refill_the_audit_quota(postern, origin):
    config = {"allow": ["api.test"], "audit": {"session_quota": "8KiB"}}
    daemon = postern.serve(**config)
    connection = daemon.https("api.test")
    assert any(connection.get().reason == "limit_exceeded" for _ in range(100))
    before = len(origin.requests)
    assert restart(postern, daemon, **config).get(origin.url).reason == "limit_exceeded"
    assert len(origin.requests) == before


@pytest.mark.parametrize("frozen", [0, 1])
def test_a_session_of_the_first_format_opens_whole(postern, origin, frozen):
    config = config_with(postern) | {"audit": {"session_quota": "1MiB"}}
    daemon = postern.serve(**config)
    headers = bearer(daemon)
    assert daemon.request("POST", origin.url, headers, b"x" * 5000).status == 200
    daemon.stop()
    [file] = postern.state.glob("sessions/*.json")
    stored = json.loads(file.read_text())
    for later in ("credential_history", "denied_by_answer", "answers_set_aside"):
        del stored[later]
    file.write_text(json.dumps(stored))
    ledger = file.with_suffix(".ledger")
    accounts = struct.iter_unpack("=QQ", ledger.read_bytes()[-975 * 16:])
    [(host, uploaded)] = filter(any, accounts)
    # That format has 977 hosts, up to the end of the counts. The last two are taken here.
    hosts = {975: (975, 100), 976: (976, 200), host % 977: (host, uploaded)}
    ledger.write_bytes(
        struct.pack("=16s4Q488x", b"postern-ledger1", 1, 1, frozen, uploaded)
        + b"".join(struct.pack("=QQ", *hosts.get(slot, (0, 0))) for slot in range(977)))
    config["policy"] = config.get("policy", {}) | {"budget": {"upload_per_host": 9000}}
    daemon = postern.serve(**config)
    usage = postern.json("session", "show", "default")["usage"]
    assert usage["upload_bytes"] > 5000 and usage["tokens"] == 0
    assert daemon.get(origin.url, headers).reason == ("frozen" if frozen else None)
    assert daemon.request("POST", origin.url, headers, b"x" * 5000).reason == (
        "frozen" if frozen else "budget_exceeded")
    assert len(origin.requests) == 2 - frozen
