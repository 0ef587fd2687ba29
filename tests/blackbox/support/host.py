"""A daemon on a made-up host, and what the kernel says of its processes."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

from . import need, wait_for
from .proxy import Proxy


def with_mounts(script):
    """A wrapper: the command is root in namespaces of its own, where the script has run."""
    return [need("unshare"), "--map-root-user", "--mount", "sh", "-ec", f'{script}; exec "$@"', "-"]


def own_etc(postern):
    """Gives a directory, and a wrapper under which it is /etc."""
    etc = postern.root / "etc"
    etc.mkdir()
    shutil.copy("/etc/ld.so.cache", etc)
    return etc, with_mounts(f"mount --bind {etc} /etc")


def replace(path, text):
    """By a rename, as editors and network managers do."""
    path.with_suffix(".new").write_text(text)
    os.replace(path.with_suffix(".new"), path)


def roles(postern, process):
    """The pids of the processes that this test started through `process`."""
    names = {Path(f"/proc/{pid}/comm").read_text().strip(): pid
             for pid in Proxy(postern, "", process).pids()[1:]}
    return {"supervisor": process.pid, "broker": names["postern-broker"],
            "proxy": names["postern-proxy"]}


def process_state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(lambda: process_state(pid) == "T", "the process to stop")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def has_ended(pid):
    try:
        return process_state(pid) == "Z"
    except OSError:
        return True
