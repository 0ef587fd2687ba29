"""The recipe of docs/guides/containers.md, with Podman as root and an image made of local files."""

import io
import os
import re
import subprocess
import tarfile

import pytest

from support import PATH, PATIENCE, missing, need
from support.guests.guest import programs_with_libraries
from support.guests.namespaces import (
    SECRET, OwnMounts, keep_privileges, origin_off_loopback, serve_with_credential)
from guests.test_containers import FETCH, SET_UP

# crun refuses hybrid cgroups. The rest keeps Podman's locks and caches off this machine.
MOUNTS = ("umount -R /sys/fs/cgroup; mount -t cgroup2 cgroup /sys/fs/cgroup; "
          "for path in /run /dev/shm /var/lib; do mount -t tmpfs -o size=16m tmpfs $path; done")
# For a machine that is itself a container, with no cgroups to give and low limits.
NESTED = ("--cgroups", "disabled", "--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024")


def image():
    archive = io.BytesIO()
    files = programs_with_libraries(need("busybox", "busybox-static"), need("curl"))
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in (files | {"etc/passwd": b"root:x:0:0::/root:/bin/sh\n"}).items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
        for name in "sh sleep cat env mkdir mktemp mv".split():
            entry = tarfile.TarInfo(f"bin/{name}")
            entry.type, entry.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(entry)
    return archive.getvalue()


@pytest.fixture
def podman(postern):
    program, runtime = need("podman"), need("crun")
    if os.geteuid() != 0:
        missing("this test runs Podman as root")
    keep_privileges(postern)
    mounts = OwnMounts(MOUNTS)

    def run(*arguments, input=b""):
        result = subprocess.run(
            [*mounts.enter(), program, "--root", postern.root / "containers", "--runtime", runtime,
             "--network-config-dir", "/run/networks", "--storage-driver", "vfs",
             "--cgroup-manager", "cgroupfs", "--events-backend", "none", *arguments],
            input=input, capture_output=True, env={"PATH": PATH, "HOME": str(postern.home)},
            timeout=2 * PATIENCE)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.decode()

    try:
        run("import", "-", "localhost/agent", input=image())
        yield run
        run("rm", "--all", "--force", "--time", "0")
    finally:
        mounts.stop()


def test_the_container_recipe(postern, podman, origin, origins):
    other = origin_off_loopback(origins, "other.test")
    serve_with_credential(postern)
    podman("run", "-d", "--name", "agent", "--network", "none", "--pull", "never", *NESTED,
           "localhost/agent", "sleep", "infinity")
    pid = podman("inspect", "-f", "{{.State.Pid}}", "agent").strip()
    postern.output("session", "create", "agent", "--pid", pid)

    def inside(script):
        return podman("exec", "agent", "sh", "-c", f"{SET_UP}; {script}")

    assert inside(FETCH) == origin.greeting
    assert origin.requests.pop().header("Authorization") == f"Bearer {SECRET}"
    assert postern.record("request", session="agent", host="api.test")["intake"] == "capture"
    assert re.fullmatch(r"key=(\S+)\n\1\n", inside('cat /root/.tool/key; echo "$API_KEY"'))
    assert SECRET not in inside("env; cat /run/postern/*")
    assert inside(f"curl -sS https://other.test/ http://{other.address}/").count("not_allowed") == 2
    other.assert_untouched()

    podman("kill", "agent")
    assert postern.record("session", session="agent", state="ended")["cause"] == "sandbox_gone"
