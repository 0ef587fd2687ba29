"""Network namespaces for containers and guests, and a daemon that may enter them."""

import fcntl
import socket
import struct
import subprocess

from .. import PATH, PATIENCE, need

SIOCSIFADDR, SIOCSIFNETMASK = 0x8916, 0x891c
SECRET = "made-up-secret-51d0c7aa"


class Container:
    """What `podman run --network none` makes: a process in new user and network namespaces."""

    def __init__(self, postern):
        self._postern = postern
        self._process = subprocess.Popen(
            [*postern.launcher(), need("unshare"), "--map-root-user", "--net",
             "sh", "-c", "echo ready; exec cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdout.readline() == b"ready\n"
        self.pid = self._process.pid
        self.netns = f"/proc/{self.pid}/ns/net"

    def enter(self):
        """What goes in front of a command to run it as the container's root."""
        return [*self._postern.launcher(), need("nsenter", "util-linux"), f"--target={self.pid}",
                "--user", "--net", "--preserve-credentials"]

    def run(self, script):
        files = self._postern.root / f"container-{self.pid}"
        return subprocess.run(
            [*self.enter(), "sh", "-c", script], capture_output=True, text=True, input="",
            env={"PATH": PATH, "HOME": str(files), "POSTERN_TRUST_DIR": str(files)}, cwd="/",
            timeout=2 * PATIENCE)

    def output(self, script):
        result = self.run(script)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def stop(self):
        if self._process.returncode is None:
            self._process.communicate()


class OwnMounts:
    """For root: a mount namespace of the test's own, which outlasts what runs in it."""

    def __init__(self, script=":"):
        self._process = subprocess.Popen(
            [need("unshare"), "--mount", "sh", "-ec", f"{script}; echo ready; exec cat"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdout.readline() == b"ready\n"
        self.pid = self._process.pid

    def enter(self):
        return [need("nsenter", "util-linux"), f"--mount=/proc/{self.pid}/ns/mnt"]

    def stop(self):
        self._process.communicate()


def keep_privileges(postern):
    """Runs the product as the tests' own user: root, if that is who they run as."""
    postern.launcher = lambda: []


def serve_with_credential(postern, allow=("api.test",), **options):
    """A daemon whose sessions get API_KEY and ~/.tool/key for api.test, and nothing unlisted."""
    postern.env["REAL"] = SECRET
    source = {"type": "env", "name": "REAL"}
    api = {"hosts": ["api.test"], "env": "API_KEY", "source": source,
           "file": {"path": "~/.tool/key", "template": "key={}\n"}}
    return postern.serve(
        credentials={"api": api},
        policy={"unlisted": "deny", "credentials": ["api"], "allow": list(allow)}, **options)


def origin_off_loopback(origins, name):
    """An origin at an address that a sandbox would route outwards. It is on the test's own `lo`."""
    address = "192.0.2.77"
    # Not with `ip`, which under an ordinary user would lose the capability at exec.
    with socket.socket() as control:
        for request, value in ((SIOCSIFADDR, address), (SIOCSIFNETMASK, "255.255.255.255")):
            fcntl.ioctl(control, request, struct.pack(
                "16sH2x4s16x", b"lo:77", socket.AF_INET, socket.inet_aton(value)))
    return origins(name, address=address)
