"""A real systemd as PID 1 of namespaces of its own, with Postern installed as the package does."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from . import PATH, PATIENCE, missing, need, wait_for
from .product import REPOSITORY

FILES = REPOSITORY / "packaging/systemd"
UID = 64990


def own_cgroup():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    top = next((fields[1] for fields in mounts if fields[2] == "cgroup2"), None)
    if os.geteuid() != 0 or not top or not os.access(top, os.W_OK):
        missing("a systemd of the test's own needs root, and a cgroup2 that it can write to")
    return Path(top + Path("/proc/self/cgroup").read_text().partition("0::")[2].strip())


class Systemd:
    """It knows no unit but Postern's, and can write only under `root` and its own cgroup.

    It shares the test's network. `etc`, `run` and `var` are what it has under those names.
    """

    def __init__(self, root, binary):
        program, parent = need("/lib/systemd/systemd", "systemd"), own_cgroup()
        self.etc, self.run, self.var, self.bin = (
            root / name for name in ("etc", "run", "var", "bin"))
        self.units, self.log = self.etc / "systemd/system", root / "run/postern.log"
        self._install(binary)
        self._cgroup = Path(tempfile.mkdtemp(prefix="postern-test-", dir=parent))
        self._process = subprocess.Popen([
            "sh", "-ec", 'echo $$ >"$0/cgroup.procs"; exec "$@"', self._cgroup,
            need("bwrap"), "--die-with-parent", "--as-pid-1", "--cap-add", "ALL",
            # As PID 1 it would load modules, and might set the clock.
            "--cap-drop", "CAP_SYS_MODULE", "--cap-drop", "CAP_SYS_TIME",
            "--cap-drop", "CAP_SYS_BOOT", "--unshare-pid",
            "--unshare-cgroup", "--unshare-ipc", "--unshare-uts", "--ro-bind", "/", "/",
            "--dev", "/dev", "--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys",
            "--tmpfs", "/tmp", "--bind", self.etc, "/etc", "--bind", self.run, "/run",
            "--bind", self.var, "/var", "--ro-bind", self.bin, "/usr/local/bin",
            "--tmpfs", "/usr/share", "--ro-bind", FILES, "/usr/share/postern/systemd",
            "sh", "-ec", 'mount -t cgroup2 none /sys/fs/cgroup; mount --make-rshared /; exec "$@"',
            "sh", program, "--system", "--unit=basic.target", "--log-target=console"],
            env={"PATH": PATH, "container": "test", "SYSTEMD_UNIT_PATH": "/etc/systemd/system",
                 "SYSTEMD_GENERATOR_PATH": "/none", "SYSTEMD_ENVIRONMENT_GENERATOR_PATH": "/none"},
            stdin=subprocess.DEVNULL, start_new_session=True)
        self._init = None

    def _install(self, binary):
        for directory in (self.units / "postern.service.d", self.etc / "postern", self.run,
                          self.etc / "sysusers.d",
                          self.var / "lib", self.var / "tmp", self.bin):
            directory.mkdir(parents=True)
        for name in ("ssl", "alternatives"):
            shutil.copytree(f"/etc/{name}", self.etc / name, symlinks=True,
                            ignore=shutil.ignore_patterns("private"))
        shutil.copy("/etc/ld.so.cache", self.etc)
        shutil.copy("/etc/os-release", self.etc)
        (self.etc / "passwd").write_text(
            f"root:x:0:0::/:/bin/sh\npostern:x:{UID}:{UID}::/var/lib/postern:/bin/false\n")
        (self.etc / "group").write_text(f"root:x:0:\npostern:x:{UID}:\n")
        for target in ("basic", "sysinit"):
            (self.units / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")
        shutil.copy(FILES / "postern.service", self.units)
        shutil.copy(FILES / "sysusers.conf", self.etc / "sysusers.d/postern.conf")
        # There is no journal.
        self.drop_in("test", "StandardOutput=append:/run/postern.log")
        self.install_binary(binary)

    def install_binary(self, binary):
        shutil.copy(binary, self.bin / "new")
        (self.bin / "new").rename(self.bin / "postern")

    def drop_in(self, name, settings):
        (self.units / f"postern.service.d/{name}.conf").write_text(f"[Service]\n{settings}\n")

    def await_boot(self):
        def listens():
            assert self._process.poll() is None, "systemd has ended"
            return (self.run / "systemd/private").exists()

        wait_for(listens, "systemd")
        pids = map(int, (self._cgroup / "init.scope/cgroup.procs").read_text().split())
        self._init, = (pid for pid in pids if pid != self._process.pid)

    def command(self, *command):
        """Runs as root beside systemd."""
        return subprocess.run(
            [need("nsenter"), f"--target={self._init}", "--mount", "--pid", "--cgroup",
             *map(str, command)], env={"PATH": PATH}, stdin=subprocess.DEVNULL,
            capture_output=True, text=True, timeout=2 * PATIENCE)

    def output(self, *command):
        result = self.command(*command)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def show(self, name):
        return self.output("systemctl", "show", "--value", "--property", name, "postern").strip()

    def close(self):
        # The end of PID 1 is that of its namespace, and nothing is shut down.
        os.kill(self._init or self._process.pid, signal.SIGKILL)
        self._process.wait(PATIENCE)
        wait_for(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text())
        for directory, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(directory)
