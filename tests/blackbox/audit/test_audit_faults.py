"""An audit log that is removed, and an audit disk that is full."""

import contextlib
import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from support import PATIENCE, need, wait_for
from support.credentials import lent, serve_with
from support.services.origin import stream
from support.sessions import create

ALLOW = ["api.test", {"host": "api.test:7000", "protocol": "tcp"}]
DISK_BYTES = 2 << 20


@pytest.fixture
def disk(postern):
    """A small tmpfs, in namespaces that Postern joins. It is the state directory."""
    postern.state.mkdir(mode=0o700)
    script = f"mount -t tmpfs -o size={DISK_BYTES},mode=700 none {postern.state}; echo; exec cat"
    with subprocess.Popen(
            [need("unshare"), "--map-root-user", "--mount", "sh", "-ec", script],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"\n"
        launcher = [need("nsenter", "util-linux"), f"--target={holder.pid}", "--user", "--mount",
                    "--preserve-credentials", need("unshare"), "--map-user=1000",
                    "--map-group=1000", f"--wd={postern.work}"]
        postern.launcher = lambda: launcher
        postern.state = Path(f"/proc/{holder.pid}/root{postern.state}")
        yield postern.state


def fill(disk):
    with pytest.raises(OSError, match="No space left"):
        (disk / "filler").write_bytes(bytes(DISK_BYTES))


def room_on(disk):
    return os.statvfs(disk).f_bavail


class OpenFlows:
    """A tunnel, an upload and a streamed reply, all under way."""

    def __init__(self, origin):
        self.origin, self.arrived, self.ends = origin, [], []
        self.finish = threading.Event()
        origin.listen(7000, lambda connection: self._take(iter(connection.read_some, b"")))
        origin.route("/upload", lambda request: self._take(request.pieces))
        origin.route("/stream", stream("first", self.finish, "last"))

    def _take(self, pieces):
        with contextlib.suppress(OSError):
            for piece in pieces:
                self.arrived.append(piece)
        self.ends.append(True)

    def open(self, proxy):
        self.tunnel = proxy.tunnel("api.test", 7000)
        self.upload, self.download = proxy.https("api.test"), proxy.https("api.test")
        self.upload.send_request("PUT", "/upload", {"Content-Length": 100})
        self.download.send_request("GET", "/stream")
        self.download.read_until("first")
        self.tunnel.send("1")
        self.upload.send("1")
        wait_for(lambda: len(self.arrived) == 2)

    def assert_cut(self):
        wait_for(lambda: len(self.ends) == 2, "the origin's connections to end")
        self.finish.set()
        for connection in (self.tunnel, self.upload):
            with contextlib.suppress(OSError):
                connection.send("2")
        assert self.arrived == [b"1", b"1"] and b"last" not in self.download.read_to_end()


def test_open_flows_are_cut_when_the_disk_is_full(postern, origin, disk):
    flows = OpenFlows(origin)
    proxy = postern.serve(allow=ALLOW)
    session = create(postern, "other")
    flows.open(session)
    fill(disk)
    flows.assert_cut()
    assert session.get("http://api.test/").reason == "audit_unavailable"
    assert len(origin.requests) == 2

    (disk / "filler").unlink()
    wait_for(lambda: len(postern.audit("close", session="other", reason="audit_unavailable")) == 3)
    assert proxy.get(origin.url).status == 200
    assert proxy.stop() == 0 and postern.json("audit", "verify", "--strict")["intact"]


def test_a_removed_file_cuts_open_flows_and_a_new_stream_follows(postern, origin):
    flows = OpenFlows(origin)
    proxy = postern.serve(allow=ALLOW, audit={"checkpoint_interval": "1h"})
    flows.open(proxy)
    [file] = postern.state.glob("audit/*.jsonl")
    records = len(postern.audit())
    file.unlink()
    flows.assert_cut()

    gap = postern.record("gap")
    assert (gap["removed_file"], gap["lost"]) == (file.name, records)
    assert proxy.get(origin.url + "/logged").status == 200
    assert [request.path for request in origin.requests[2:]] == ["/logged"]
    assert postern.record("request")["path"] == "/logged"
    assert len(postern.audit("close", reason="audit_unavailable")) == 3
    assert proxy.stop() == 0 and "it has been removed" in proxy.log.read_text()
    verified = postern.cli("audit", "verify", "--strict").stdout
    assert f"FAULT {file.name}: the file is missing" in verified and "1 fault." in verified


def test_the_broker_too_goes_on_in_a_new_stream(postern, origin):
    proxy = serve_with(postern)
    lent(proxy, origin)
    [file] = postern.state.glob(f"audit/*{postern.record('credential')['stream']}.jsonl")
    file.unlink()
    assert proxy.stop() == 0
    assert postern.record("gap")["removed_file"] == file.name
    assert postern.record("credential")["action"] == "revoke"


def test_nothing_passes_once_the_directory_is_removed_until_a_restart(postern, origin):
    daemon = postern.serve(allow=ALLOW)
    session = create(postern, "kept")
    shutil.rmtree(postern.state / "audit")
    assert session.get(origin.url).reason == "audit_unavailable"
    wait_for(lambda: "restart Postern" in daemon.log.read_text())
    assert session.connect("api.test", 7000)[1].reason == "audit_unavailable"
    origin.assert_untouched()

    daemon.process.terminate()
    assert daemon.process.wait(PATIENCE) == 0
    postern.serve(allow=ALLOW)
    assert session.get(origin.url).status == 200
    assert postern.record("request")["session"] == "kept"


def write_rotated_log(postern, rotate_size):
    proxy = postern.serve(policy={"unlisted": "deny"},
                          audit={"rotate_size": rotate_size, "compress": False})
    for number in range(200):
        proxy.get(f"http://unlisted.test/{number}/" + "a" * 900)
    assert proxy.stop() == 0
    return sorted(postern.state.glob("audit/*.jsonl"))


@pytest.mark.parametrize("copied", [False, True], ids=["in place", "copied, with no spare room"])
def test_prune_frees_a_full_disk_and_signs_what_it_removes(postern, disk, copied):
    files = write_rotated_log(postern, "4KiB")
    [ledger] = disk.glob("audit/*.ledger")
    # Whether an entry would fit into the ledger's last block must not be left to chance.
    while len(ledger.read_bytes()) % 4096 < 3850:
        postern.serve().stop()
    if copied:
        ledger.write_bytes(ledger.read_bytes())
    assert (ledger.stat().st_blocks * 512 - ledger.stat().st_size >= 16 << 10) != copied
    fill(disk)
    assert room_on(disk) == 0

    done = postern.json("audit", "prune", "--max-age", "1ms", "-c", postern.configure())
    assert done["files_removed"] >= len(files) > 40 and room_on(disk) >= len(files)
    assert not any(disk.glob("audit/*.jsonl*"))
    found = postern.json("audit", "verify")
    assert found["intact"] and found["streams_removed"] > 0


def test_prune_compresses_with_the_room_that_it_has_made(postern, disk):
    write_rotated_log(postern, "32KiB")
    fill(disk)
    done = postern.json("audit", "prune", "-c", postern.configure(audit={"max_size": "200KiB"}))
    assert done["files_removed"] > 0 and done["files_compressed"] > 0
    assert postern.json("audit", "verify", "--strict")["intact"]
