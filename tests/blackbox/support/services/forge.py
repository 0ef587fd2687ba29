"""Git repositories behind OpenSSH's own server, which runs once for each connection."""

import contextlib
import os
import subprocess
from pathlib import Path

from .. import PATH, PATIENCE, need
from .git import Repository


def make_key(path, kind="ed25519"):
    """Gives the public key, as known_hosts has it after the name."""
    size = ["-b", "2048"] if kind == "rsa" else []
    subprocess.run([need("ssh-keygen", "openssh-client"), "-q", "-t", kind, *size, "-N", "", "-f",
                    path], check=True)
    return " ".join(Path(f"{path}.pub").read_text().split()[:2])


class Forge:
    """The users `git` and `deploy` have the repositories in their home, and take `key`."""

    def __init__(self, postern, origin, port=22, host_keys=("ed25519",), settings=""):
        self._launcher, self._sshd = postern.launcher, need("sshd", "openssh-server")
        wrapper = next(Path("/usr/lib").glob("*/libnss_wrapper.so"), "/usr/lib/libnss_wrapper.so")
        self.origin, self.root = origin, postern.root / f"sshd-{origin.name}-{port}"
        self.home, self.programs, self.key = self.root / "home", self.root / "bin", self.root / "id"
        self.home.mkdir(parents=True)
        self.programs.mkdir()
        self.host_keys = {kind: make_key(self.root / kind, kind) for kind in host_keys}
        self.authorize(make_key(self.key))
        self.program("record", f"""
            printf '%s\\n' "$USER: $SSH_ORIGINAL_COMMAND" >>{self.root}/commands
            env >{self.root}/environment
            PATH={self.programs}:{PATH} exec sh -c "$SSH_ORIGINAL_COMMAND" """)
        (self.root / "config").write_text(
            "".join(f"HostKey {self.root / kind}\n" for kind in host_keys) +
            f"AuthorizedKeysFile {self.root}/authorized_keys\nStrictModes no\nUsePAM no\n"
            "PasswordAuthentication no\nAcceptEnv *\nLogLevel DEBUG1\n"
            f"ForceCommand {self.programs}/record\n{settings}")
        uid = os.geteuid() or 1000
        (self.root / "passwd").write_text(
            "".join(f"{user}:x:{uid}:{uid}::{self.home}:/bin/sh\n" for user in ("git", "deploy")))
        (self.root / "group").write_text(f"git:x:{uid}:\n")
        self._accounts = {
            "LD_PRELOAD": need(str(wrapper), "libnss-wrapper"),
            "NSS_WRAPPER_PASSWD": f"{self.root}/passwd", "NSS_WRAPPER_GROUP": f"{self.root}/group"}
        for name in ("commands", "log"):
            (self.root / name).touch()
        origin.listen(port, self._serve)

    def authorize(self, *public_keys):
        (self.root / "authorized_keys").write_text("".join(f"{key}\n" for key in public_keys))

    def program(self, name, script):
        """It is found before the system's."""
        (self.programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.programs / name).chmod(0o755)

    def repository(self, name):
        return Repository(self.origin, self.home, name)

    @property
    def commands(self):
        """Each as `user: command`."""
        return (self.root / "commands").read_text().splitlines()

    @property
    def environment(self):
        """Of the last command."""
        return (self.root / "environment").read_text().splitlines()

    @property
    def logins_tried(self):
        return (self.root / "log").read_text().count("userauth-request")

    def _serve(self, connection):
        connection.socket.setblocking(True)
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run([*self._launcher(), self._sshd, "-i", "-E", self.root / "log", "-f",
                            self.root / "config"], stdin=connection.socket,
                           stdout=connection.socket, env=self._accounts, timeout=2 * PATIENCE)
