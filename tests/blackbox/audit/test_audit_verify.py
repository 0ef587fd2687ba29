"""Checkpoints, the ledger, `audit verify`, rotation, retention and the quota."""

import base64
import hashlib
import json
import os
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from support import PATIENCE, need, wait_for
from support.audit_log import Stream
from support.credentials import credential, lent, serve_with

DENY = {"unlisted": "deny"}
ROTATING = {"rotate_size": "4KiB", "compress": False}


def traffic(proxy, count):
    for number in range(count):
        assert proxy.get(f"http://unlisted.test/{number}").status == 403


def write_log(postern, count=8, **audit):
    proxy = postern.serve(policy=DENY, audit={"checkpoint_interval": "1h", **audit})
    traffic(proxy, count)
    proxy.stop()
    return sorted(postern.state.glob("audit/*.jsonl*"), key=first_seq)


def first_seq(path):
    return int((path.name.split(".")[0].split("-") + ["1"])[2])


def ledger(postern):
    [path] = postern.state.glob("audit/*.ledger")
    return path


def verify(postern, *flags):
    result = postern.cli("audit", "verify", "--json", *flags)
    assert result.stdout, result.stderr
    found = json.loads(result.stdout)
    assert result.returncode == (0 if found["intact"] else 1)
    return found


def faults(postern, *flags):
    return [(fault["kind"], fault["line"]) for fault in verify(postern, *flags)["faults"]]


def rechain(lines):
    """What a forger does who knows the format but has no key."""
    prev = "0" * 64
    for seq, line in enumerate(lines, 1):
        line = json.dumps(json.loads(line) | {"seq": seq, "prev": prev}, separators=(",", ":"))
        prev = hashlib.sha256(line.encode()).hexdigest()
        yield line


def edit(lines, number, old="deny", new="allow"):
    assert old in lines[number - 1]
    return [*lines[:number - 1], lines[number - 1].replace(old, new), *lines[number:]]


def forged_fifth(lines):
    return list(rechain(edit(lines, 5)))[4]


# The log has a session's start, its policy, eight denials, its end and the final checkpoint.
TAMPERING = {
    "edit": (lambda lines: edit(lines, 5), "edited", 5),
    "edit the first": (lambda lines: edit(lines, 1, "default", "other"), "edited", 1),
    "edit the last": (lambda lines: edit(lines, 12, '"time":"2', '"time":"1'), "edited", 12),
    "edit seq": (lambda lines: edit(lines, 5, '"seq":5', '"seq":50'), "edited", 5),
    "edit prev": (lambda lines: edit(lines, 5, json.loads(lines[4])["prev"], "f" * 64),
                  "edited", 5),
    "garble": (lambda lines: [*lines[:4], "nonsense", *lines[5:]], "edited", 5),
    "remove": (lambda lines: lines[:4] + lines[6:], "removed", 5),
    "remove the first": (lambda lines: lines[1:], "removed", 1),
    "remove the last": (lambda lines: lines[:-1], "truncated", 11),
    "empty": (lambda lines: [], "truncated", 0),
    "swap": (lambda lines: [*lines[:4], lines[5], lines[4], *lines[6:]], "reordered", 5),
    "repeat": (lambda lines: lines[:5] + lines[4:], "inserted", 6),
    "insert": (lambda lines: [*lines[:4], forged_fifth(lines), *lines[4:]], "inserted", 5),
    "insert after": (lambda lines: [*lines[:5], forged_fifth(lines), *lines[5:]], "inserted", 6),
    "insert text": (lambda lines: [*lines[:4], "", *lines[4:]], "inserted", 5),
    "append": (lambda lines: rechain([*lines, lines[4]]), "inserted", 13),
    "rechain": (lambda lines: rechain(edit(lines, 5)), "rewritten", 12),
    "rechain without checkpoints": (lambda lines: rechain([*lines[:11], lines[4]]),
                                    "rewritten", 12),
    "move a checkpoint": (lambda lines: edit(lines, 12, '"signed_seq":11', '"signed_seq":10'),
                          "bad_signature", 12),
}


def test_each_change_is_named_with_its_line(postern):
    [path] = write_log(postern)
    lines = path.read_text().splitlines()
    assert len(lines) == 12 and faults(postern) == []
    found = {}
    for name, (change, _, _) in TAMPERING.items():
        path.write_text("".join(line + "\n" for line in change(lines)))
        found[name] = faults(postern)
    assert found == {name: [(kind, line)] for name, (_, kind, line) in TAMPERING.items()}
    path.write_text("\n".join(edit(lines, 5)) + "\n")
    assert f"{path}:5: record 5 has been edited" in postern.cli("audit", "verify").stdout


def test_the_public_key_is_enough_and_other_software_can_use_it(postern):
    write_log(postern)
    pem, other_pem = postern.root / "key.pem", postern.root / "other.pem"
    pem.write_text(postern.output("audit", "key"))
    checkpoint = postern.record("checkpoint")
    load_pem_public_key(pem.read_bytes()).verify(
        base64.b64decode(checkpoint["signature"]),
        "postern-checkpoint 1 {stream} {signed_seq} {signed_hash} {signed_time} true"
        .format(**checkpoint).encode())
    assert stat.S_IMODE((postern.state / "audit-key/private").stat().st_mode) == 0o600

    copy = shutil.copytree(postern.state / "audit", postern.root / "copy")
    shutil.rmtree(postern.state)
    assert "--public-key" in postern.cli("audit", "verify", "--dir", copy).stderr
    assert faults(postern, "--dir", copy, "--public-key", pem) == []
    other_pem.write_text(postern.output("audit", "key"))
    assert {kind for kind, _ in faults(postern, "--dir", copy, "--public-key", other_pem)} == {
        "unknown_key"}
    next(copy.glob("*.ledger")).unlink()
    assert faults(postern, "--dir", copy, "--public-key", pem) == [("unknown_file", 0)]
    assert faults(postern, "--dir", copy, "--public-key", pem, "--partial") == []


def test_a_new_key_leaves_the_old_log_verifiable_and_a_broken_one_stops_the_start(postern):
    write_log(postern, 1)
    private = postern.state / "audit-key/private"
    private.write_text("postern-audit-key 2 something\n")
    result = postern.run("true")
    assert result.returncode == 125 and "not an audit key of version 1" in result.stderr
    private.unlink()
    write_log(postern, 1)
    assert postern.output("audit", "key").count("BEGIN") == 2
    assert [stream["state"] for stream in verify(postern)["streams"]] == ["sealed"] * 2


def test_any_missing_file_is_named(postern):
    write_log(postern, 30, **ROTATING)
    paths = write_log(postern, 1)
    assert len(paths) >= 4 and faults(postern) == []
    for path in paths:
        content = path.read_bytes()
        path.unlink()
        [fault] = verify(postern)["faults"]
        assert (fault["kind"], Path(fault["file"]).name) == ("missing_file", path.name)
        path.write_bytes(content)


def test_an_added_file_and_an_empty_directory_do_not_pass(postern):
    [path] = write_log(postern)
    forged = Stream(path.parent, "forged").path
    assert faults(postern) == [("unknown_file", 0)]
    forged.rename(path.parent / "notes.jsonl")
    assert faults(postern) == [("unknown_file", 0)]
    shutil.rmtree(path.parent)
    result = postern.cli("audit", "verify")
    assert result.returncode == 1 and "no audit log" in result.stderr


def test_a_changed_ledger_stays_a_fault_when_postern_writes_on(postern):
    [hidden] = write_log(postern, 1)
    write_log(postern, 1)
    hidden.unlink()
    lines = ledger(postern).read_text().splitlines()
    ledger(postern).write_text("\n".join(lines[2:]) + "\n")
    assert faults(postern) == [("edited", 1)]

    first = json.dumps(json.loads(lines[2]) | {"prev": "0" * 64}, separators=(",", ":"))
    prev = hashlib.sha256(first.encode()).hexdigest()
    second = json.dumps(json.loads(lines[3]) | {"prev": prev}, separators=(",", ":"))
    ledger(postern).write_text(f"{first}\n{second}\n")
    write_log(postern, 1)
    postern.output("audit", "prune")
    assert ("edited", 1) in faults(postern)


def test_a_crash_is_not_tampering(postern):
    proxy = postern.serve(policy=DENY, audit={"checkpoint_interval": "20ms"})
    traffic(proxy, 3)
    wait_for(lambda: [s["unsigned_records"] for s in verify(postern, "--strict")["streams"]] == [0])
    assert verify(postern)["streams"][0]["state"] == "live"
    [pid] = [pid for pid in proxy.pids()
             if Path(f"/proc/{pid}/comm").read_text() == "postern-proxy\n"]
    os.kill(pid, signal.SIGKILL)
    proxy.process.wait(PATIENCE)
    [path] = postern.state.glob("audit/*.jsonl")
    whole = path.read_bytes()
    path.write_bytes(whole + b'{"v":1,"stream":"')
    with ledger(postern).open("a") as file:
        file.write('{"v":1,"ti')

    [stream] = verify(postern)["streams"]
    assert (stream["state"], stream["torn"]) == ("unsealed", True)
    assert "torn line" in postern.output("audit", "verify")
    assert faults(postern, "--strict") == [("unsealed", 0)]
    write_log(postern, 1)
    assert faults(postern) == []
    # The broker outlived the proxy, and noted how far it had signed.
    path.write_bytes(b"".join(whole.splitlines(keepends=True)[:2]))
    assert faults(postern) == [("truncated", 2)]


def test_a_torn_line_in_a_sealed_stream_is_tampering(postern):
    [path] = write_log(postern)
    whole = path.read_bytes()
    path.write_bytes(whole[:-20])
    assert faults(postern) == [("truncated", 12)]
    path.write_bytes(whole + b"{")
    assert faults(postern) == [("inserted", 13)]


def test_only_a_checkpoint_kept_elsewhere_shows_a_rollback(postern):
    [kept] = write_log(postern, 1)
    earlier = ledger(postern).read_bytes()
    [later] = set(write_log(postern, 1)) - {kept}
    anchors = postern.root / "anchors.jsonl"
    anchors.write_text(postern.output("audit", "export", "--event", "checkpoint"))
    assert faults(postern, "--checkpoints", anchors) == []
    later.unlink()
    ledger(postern).write_bytes(earlier)
    assert faults(postern) == []
    assert faults(postern, "--checkpoints", anchors) == [("missing_file", 0)]


def signer(postern):
    """What a thief of the key can do."""
    seed = (postern.state / "audit-key/private").read_text().split()[3]
    key = Ed25519PrivateKey.from_private_bytes(base64.b64decode(seed))
    return lambda text: base64.b64encode(key.sign(text.encode())).decode()


def test_a_later_checkpoint_does_not_hide_that_a_kept_one_was_signed_over(postern):
    [path] = write_log(postern)
    lines = path.read_text().splitlines()
    forged = list(rechain([*edit(lines[:11], 5), lines[10]]))
    checkpoint = json.loads(lines[11]) | {
        "signed_seq": 12, "signed_hash": hashlib.sha256(forged[11].encode()).hexdigest()}
    checkpoint["signature"] = signer(postern)(
        "postern-checkpoint 1 {stream} {signed_seq} {signed_hash} {signed_time} true"
        .format(**checkpoint))
    forged = list(rechain([*forged, json.dumps(checkpoint)]))
    path.write_text("\n".join(forged) + "\n")
    ledger(postern).write_text(ledger(postern).read_text().splitlines(keepends=True)[0])
    assert faults(postern, "--strict") == []
    anchors = postern.root / "anchors.jsonl"
    anchors.write_text(f"{lines[11]}\n{forged[12]}\n")
    assert faults(postern, "--checkpoints", anchors) == [("rewritten", 11)]


def test_a_final_checkpoint_cannot_pass_for_another_record(postern):
    [path] = write_log(postern)
    lines = path.read_text().splitlines()
    ledger(postern).write_text(ledger(postern).read_text().splitlines(keepends=True)[0])
    assert faults(postern, "--strict") == []
    opening = '"time":"{time}","event":"checkpoint"'.format(**json.loads(lines[11]))
    # It has the word `checkpoint` where a checkpoint has it.
    disguise = '"time":"2026-03-01","event":"close", "x":"checkpoint"'
    disguise = disguise.replace(" ", " " * (1 + len(opening) - len(disguise)))
    for changed in (disguise, opening + ',"host":"forged.test"'):
        path.write_text("\n".join(edit(lines, 12, opening, changed)) + "\n")
        assert faults(postern) == [("edited", 12)]


def test_a_forged_file_cannot_take_the_place_of_a_removed_stream(postern):
    [path] = write_log(postern)
    lines, genuine = path.read_text().splitlines(), path.read_bytes()
    # Live streams keep the ledger from being compacted, which would forget the removed one.
    for _ in range(3):
        postern.start("run", "--", "sleep", "60")
    wait_for(lambda: len(postern.audit("policy")) == 4)
    wait_for(lambda: "Removed 1" in postern.cli("audit", "prune", "--max-age", "1ms").stdout)
    assert '"removed"' in ledger(postern).read_text()
    # As when a crash comes between the ledger's entry and the removal.
    path.write_bytes(genuine)
    assert faults(postern, "--strict") == []
    rotate = {key: json.loads(lines[0])[key] for key in ("v", "stream", "seq", "time")}
    rotate |= {"event": "rotate", "next": "gone.jsonl"}
    path.write_text("\n".join(rechain([*edit(lines, 5)[:5], json.dumps(rotate)])) + "\n")
    assert faults(postern) == [("missing_file", 0)]


def test_runs_and_the_daemon_share_a_new_directory(postern):
    runs = [postern.start("run", "--", "true") for _ in range(5)]
    proxy = postern.serve(policy=DENY)
    traffic(proxy, 2)
    assert [run.wait(PATIENCE) for run in runs] == [0] * 5
    states = sorted(stream["state"] for stream in verify(postern, "--strict")["streams"])
    assert states == ["live"] + ["sealed"] * 5
    assert postern.output("audit", "key").count("BEGIN") == 1


def test_the_brokers_own_stream_is_signed_and_reported(postern, origin):
    proxy = serve_with(postern)
    lent(proxy, origin)
    proxy.stop()
    [token] = postern.json("audit", "report", "default")["tokens"]
    assert (token["credential"], token["uses"]) == ("api", 1)
    assert [event["action"] for event in token["events"]] == ["mint", "revoke"]
    assert credential(postern, "test").returncode == 0
    assert [stream["state"] for stream in verify(postern, "--strict")["streams"]] == ["sealed"] * 3

    [path] = postern.state.glob(f"audit/*{token['events'][0]['stream']}.jsonl")
    path.write_text(path.read_text().replace('"mint"', '"tnim"'))
    assert faults(postern) == [("edited", 1)]


def test_rotated_files_are_compressed_and_stay_readable(postern):
    proxy = postern.serve(policy=DENY, audit={"rotate_size": "200KiB",
                                              "checkpoint_interval": "20ms"})
    paths = [f"/{number}/" + "a" * 900 for number in range(200)]
    for path in paths:
        proxy.get("http://unlisted.test" + path)
    [packed] = wait_for(lambda: list(postern.state.glob("audit/*.zst")))
    proxy.stop()
    assert faults(postern, "--strict") == []
    assert [r["path"] for r in postern.json("audit", "query", "--event", "request")] == paths
    latest = postern.json("audit", "query", "--event", "request", "--limit", "150")
    assert [record["path"] for record in latest] == paths[50:]
    plain = subprocess.run([need("zstd"), "-dc", packed], capture_output=True, check=True).stdout
    assert json.loads(plain.splitlines()[-1])["event"] == "rotate"
    packed.write_bytes(packed.read_bytes()[:-10])
    assert [kind for kind, _ in faults(postern)] == ["unreadable"]


def test_retention_bounds_the_log_and_leaves_it_verifiable(postern):
    [old] = write_log(postern, 1)
    stranger = Stream(postern.root / "state-of-another", "other").path
    stranger = Path(shutil.copy(stranger, old.parent))
    assert postern.json("audit", "query", "--session", "default", "--event", "session")
    write_log(postern, 100, max_size="20KiB", checkpoint_interval="10ms", **ROTATING)
    assert stranger.exists() and not old.exists()
    stranger.unlink()
    paths = sorted(old.parent.glob("*.jsonl"), key=first_seq)
    assert 10_000 < sum(path.stat().st_size for path in paths) < 30_000

    found = verify(postern, "--strict")
    assert found["intact"] and found["streams_removed"] == 1
    assert found["streams"][0]["first_seq"] == first_seq(paths[0]) > 1
    assert postern.json("audit", "query")[0]["seq"] == first_seq(paths[0])
    paths[0].unlink()
    assert [Path(fault["file"]) for fault in verify(postern)["faults"]] == [paths[0]]


def test_retention_by_age_goes_by_the_signed_time_and_shrinks_the_ledger(postern):
    for _ in range(2):
        paths = write_log(postern, 1)
    os.utime(paths[0], (0, 0))
    assert postern.json("audit", "prune", "--max-age", "1h")["files_removed"] == 0
    live = postern.serve(policy=DENY)
    wait_for(lambda: "Removed 2" in postern.cli("audit", "prune", "--max-age", "1ms").stdout)
    assert len(ledger(postern).read_text().splitlines()) == 2
    traffic(live, 1)
    live.stop()
    found = verify(postern, "--strict")
    assert (found["intact"], found["streams_removed"], len(found["streams"])) == (True, 2, 1)


def test_past_its_quota_a_session_is_refused_and_only_counted(postern, origin):
    proxy = postern.serve(allow=["api.test"], policy=DENY, audit={"session_quota": "8KiB"})
    connection = proxy.https("api.test")
    served = next(count for count in range(100) if connection.get().status != 200)
    assert 5 < served < 20
    for _ in range(20):
        reply = proxy.get(origin.url)
        assert (reply.status, reply.reason) == (429, "limit_exceeded") and "quota" in reply.text
        assert proxy.get("http://unlisted.test/").status in (403, 429)
    assert len(origin.requests) == served
    proxy.record("quota")

    socket = postern.root / "other.sock"
    postern.output("session", "create", "other", "--unix", socket)
    assert type(proxy)(postern, socket, proxy.process).get("http://api.test/").status == 200
    proxy.stop()
    assert postern.audit(decision="deny") == []
    counts = [record["refused"] for record in postern.audit("quota", session="default")]
    assert sum(counts) == 41 and len(counts) < 20
    assert postern.json("audit", "report", "default")["over_quota"] == 41


@pytest.mark.parametrize("audit, cause", [
    ({"rotate_size": "12"}, "at least 4KiB"), ({"max_size": "lots"}, "not a size"),
    ({"max_size": "1MiB", "rotate_size": "2MiB"}, "at most"), ({"max_age": "0s"}, "range"),
    ({"otlp": {"endpoint": "collector:4318"}}, "http"),
    ({"otlp": {"endpoint": "https://c.test", "headers": {"a b": "c"}}}, "header's name")])
def test_bad_settings_are_refused(postern, audit, cause):
    result = postern.cli("check", "-c", postern.configure(audit=audit))
    assert result.returncode == 2 and cause in result.stderr
