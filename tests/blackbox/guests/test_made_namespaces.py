"""Wherever the daemon is killed, a namespace that it made has a session, or goes."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from support import PATIENCE, PYTHON, missing, need, wait_for
from support.control import Control
from support.guests.namespaces import OwnMounts, keep_privileges
from support.sessions import names

PRINT_COOKIE = "import socket; print(memoryview(socket.socket().getsockopt(1, 71, 8)).cast('Q')[0])"


class Host:
    def __init__(self, postern):
        self._postern, self.mounts = postern, OwnMounts()
        self.path = postern.root / "netns" / "vm"
        self.create = ("session", "create", "vm", "--netns", self.path, "--tap", "tap0")

    def serve(self):
        return self._postern.serve(wrapper=self.mounts.enter())

    def serve_until(self, call):
        """The daemon is killed as it makes that system call with the namespace's path."""
        return self._postern.serve(env={"ASAN_OPTIONS": "detect_leaks=0"}, wrapper=[
            *self.mounts.enter(), need("strace"), "-D", "-o", "/dev/null", "-P", self.path,
            "-e", f"inject={call}:signal=KILL"])

    def is_mounted(self):
        return f" {self.path} " in Path(f"/proc/{self.mounts.pid}/mountinfo").read_text()

    def assert_nothing_is_left(self):
        assert names(self._postern) == ["default"]
        assert not self.is_mounted() and not self.path.exists()
        assert not list(self._postern.state.glob("sessions/*.netns"))


@pytest.fixture
def host(postern):
    if os.geteuid() != 0:
        missing("mounting a network namespace needs root")
    keep_privileges(postern)
    made = Host(postern)
    yield made
    made.mounts.stop()


@pytest.mark.parametrize("call, exists, mounted", [
    ("linkat", False, False), ("mount", True, False), ("statfs", True, True)])
def test_a_kill_while_the_session_is_made(postern, host, call, exists, mounted):
    daemon = host.serve_until(call)
    assert postern.cli(*host.create).returncode != 0
    assert daemon.process.wait(PATIENCE) == -9
    assert (host.path.exists(), host.is_mounted()) == (exists, mounted)
    host.serve()
    host.assert_nothing_is_left()
    postern.output(*host.create)


@pytest.mark.parametrize("call, mounted", [("umount2", True), ("?unlink,unlinkat", False)])
def test_a_kill_while_the_session_ends(postern, host, call, mounted):
    daemon = host.serve_until(call)
    postern.output(*host.create)
    postern.cli("session", "end", "vm")
    assert daemon.process.wait(PATIENCE) == -9
    assert host.path.exists() and host.is_mounted() == mounted
    host.serve()
    host.assert_nothing_is_left()


def test_a_successor_removes_a_stray_one_and_no_other(postern, host):
    host.serve()
    postern.output(*host.create)
    [note] = postern.state.glob("sessions/*.netns")
    noted = note.read_text()
    postern.serve(flags=["--takeover"], wrapper=host.mounts.enter())
    assert host.is_mounted()
    # As after a removal that failed.
    same = postern.root / "netns" / "same"
    same.touch()
    subprocess.run([*host.mounts.enter(), "mount", "--bind", host.path, same], check=True)
    postern.output("session", "end", "vm")
    note.write_text(noted.replace(str(host.path), str(same)))
    postern.serve(flags=["--takeover"], wrapper=host.mounts.enter())
    assert not same.exists()
    host.assert_nothing_is_left()


def test_a_stored_session_keeps_its_namespace_until_it_ends_even_as_failed(postern, host):
    daemon = host.serve()
    postern.output(*host.create)
    daemon.kill_all()
    subprocess.run([*host.mounts.enter(), need("nsenter"), f"--net={host.path}", need("ip"),
                    "link", "add", "eth0", "type", "veth", "peer", "name", "eth1"], check=True)
    host.serve()
    assert postern.json("session", "show", "vm")["state"] == "failed" and host.is_mounted()
    postern.output("session", "end", "vm")
    host.assert_nothing_is_left()


def test_a_namespace_that_has_taken_the_path_stays(postern, host):
    daemon = host.serve_until("statfs")
    postern.cli(*host.create)
    daemon.process.wait(PATIENCE)
    subprocess.run([*host.mounts.enter(), "sh", "-ec", 'umount "$0"; unshare --net="$0" true',
                    host.path], check=True)
    host.serve()
    assert host.is_mounted() and not list(postern.state.glob("sessions/*.netns"))


def test_so_does_one_with_the_same_number(postern, host):
    """Before Linux 5.14 the number is the inode's, which the next namespace gets again."""
    def number():
        return subprocess.check_output(
            [*host.mounts.enter(), need("nsenter"), f"--net={host.path}", PYTHON, "-c",
             PRINT_COOKIE], text=True).strip()

    daemon = host.serve_until("statfs")
    postern.cli(*host.create)
    daemon.process.wait(PATIENCE)
    [note], before = postern.state.glob("sessions/*.netns"), number()
    subprocess.run([*host.mounts.enter(), "sh", "-ec", 'umount "$0"; unshare --net="$0" true',
                    host.path], check=True)
    noted = json.loads(note.read_text())
    noted["identity"], changes = re.subn(rf"/{before}\b", f"/{number()}", noted["identity"], 1)
    assert changes == 1
    note.write_text(json.dumps(noted))
    host.serve()
    assert host.is_mounted() and not note.exists()


def test_a_refused_session_leaves_nothing(postern, host):
    host.serve()
    refused = postern.cli("session", "create", "default", "--netns", host.path, "--tap", "tap0")
    assert refused.returncode != 0 and "already" in refused.stderr
    host.assert_nothing_is_left()


def test_a_client_that_dies_before_the_reply_leaves_a_session(postern, host):
    host.serve()
    with Control(postern).dial() as client:
        client.send_request("POST", "/v1/sessions", body=json.dumps(
            {"name": "vm", "exit": {"type": "netns", "path": str(host.path), "tap": "tap0"}}))
    wait_for(lambda: "vm" in names(postern), "the session")
    postern.output("session", "end", "vm")
    host.assert_nothing_is_left()
