"""Git repositories on the host, as a user has them."""

import contextlib
import os
import subprocess
import threading

from . import PATIENCE, need
from .services.git import ENVIRONMENT
from .shell import program, write


def host_git(postern, directory, *arguments, check=True, input=None):
    """Real git outside the sandbox, as the user who runs the product."""
    owner = postern.work.stat()
    user = {"user": owner.st_uid, "group": owner.st_gid} if owner.st_uid != os.geteuid() else {}
    done = subprocess.run(
        [need("git"), "-c", "protocol.file.allow=always", "-C", directory, *arguments],
        env=ENVIRONMENT | {"HOME": str(postern.home), "GIT_EDITOR": "true"}, input=input,
        text=True, capture_output=True, timeout=PATIENCE, **user)
    assert done.returncode == 0 or not check, done.stderr
    return done.stdout.rstrip("\n")


class Checkout:
    def __init__(self, postern, path):
        self.postern, self.path = postern, path

    def __truediv__(self, name):
        return self.path / name

    def git(self, *arguments, **options):
        return host_git(self.postern, self.path, *arguments, **options)

    def at(self, name):
        return Checkout(self.postern, self.path / name)

    def begin(self):
        write(self / "README")
        self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-qm", "Begin")
        return self

    def settings(self):
        return self.git("config", "--local", "--includes", "--list").splitlines()


def make_project(postern, unprivileged=True):
    """The working directory as a repository with one commit, and a user who has a name."""
    write(postern.home / ".gitconfig", '[user]\n\tname = "Tess T"\n\temail = tess@example.test\n')
    if unprivileged:
        postern.unprivileged()
    return Checkout(postern, postern.work).begin()


class Canary:
    """A program that leaves a mark if it runs outside the sandbox."""

    def __init__(self, postern):
        self._mark = postern.root / "marks" / "ran"
        self._mark.parent.mkdir(mode=0o777)
        self.path = program(postern.root / "marks" / "canary", f"echo ran >> {self._mark}")

    def has_run(self):
        return self._mark.exists()


@contextlib.contextmanager
def busy_git(checkout, *commands):
    """Runs git outside over and over, as an editor does. Gives a list that grows each round."""
    checkout.postern.launcher()  # settles who owns the files
    rounds, stop = [], threading.Event()

    def work():
        while not stop.is_set():
            for command in commands or ["status", "diff", "diff HEAD"]:
                checkout.git(*command.split(), check=False)
            rounds.append(True)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield rounds
    finally:
        stop.set()
        thread.join()
