"""What the black-box tests share, besides the fixtures in conftest.py."""

import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

# Bounds every wait. Only a failing test waits this long.
PATIENCE = 30
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
PYTHON = "/usr/bin/python3"

# Where `./dev tools` installs from conda-forge and npm. scripts/common.sh finds the same directory.
_CACHE = "/var/cache" if os.geteuid() == 0 else (
    os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
TOOLS = Path(os.environ.get("POSTERN_TOOLS") or Path(_CACHE, "postern-tools"))
NODE_MODULES = TOOLS / "npm/node_modules"
TOOLS_PATH = f"{TOOLS}/conda/bin:{NODE_MODULES}/.bin:{TOOLS}/unpacked/usr/bin"

PACKAGES = {
    "dig": "bind9-dnsutils", "dnsmasq": "dnsmasq-base",
    "bwrap": "bubblewrap", "ip": "iproute2", "nft": "nftables", "nginx": "nginx-light",
    "node": "nodejs", "prlimit": "util-linux", "setpriv": "util-linux", "unshare": "util-linux",
}


def missing(message):
    if os.environ.get("POSTERN_REQUIRE_ALL") == "1":
        pytest.fail(f"{message} (POSTERN_REQUIRE_ALL=1 allows no skipping)", pytrace=False)
    pytest.skip(message)


# The only tests that CI lets off: what they need comes from none of the package lists' sources.
NOT_INSTALLABLE = {
    "firecracker": "it needs KVM, firecracker on PATH and a kernel in POSTERN_FIRECRACKER_KERNEL",
}


def cannot_run_here(what):
    """Skips even under POSTERN_REQUIRE_ALL=1. scripts/test.sh reports it by these words."""
    pytest.skip(f"cannot run on this machine: {what}: {NOT_INSTALLABLE[what]}")


def _source_of(package):
    lists = Path(__file__).resolve().parents[3] / "packages"
    for name, registry in (("conda", "conda-forge"), ("npm", "npm"), ("tools", "Debian or Ubuntu"),
                           ("unpacked", "Debian or Ubuntu")):
        if re.search(rf"^{re.escape(package)}([=@ ]|$)", (lists / f"{name}.txt").read_text(), re.M):
            return f"the {registry} package {package}, which ./dev tools installs"
    return f"the Debian or Ubuntu package {package}"


def need(program, package=None):
    """Gives the path of a program or of an absolute file name, or skips the test."""
    search = f"{PATH}:{TOOLS_PATH}"
    found = program if os.path.isabs(program) else shutil.which(program, path=search)
    if not found or not os.path.exists(found):
        package = package or PACKAGES.get(program, program)
        missing(f"{program} is missing; it comes from {_source_of(package)}")
    return found


def need_npm(package):
    """Gives the node_modules directory that holds the package, or skips the test."""
    if not (NODE_MODULES / package).is_dir():
        missing(f"the npm package {package} is missing; ./dev tools installs it")
    return NODE_MODULES


def need_module(module, package):
    """Skips the test unless the system's Python can import the module."""
    if subprocess.run([PYTHON, "-I", "-c", f"import {module}"], capture_output=True).returncode:
        missing(f"the Python module {module} is missing; it comes from the package {package}")


def wait_for(condition, what="the condition", patience=PATIENCE, interval=0.01):
    """Polls until `condition()` is true, and gives that value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(interval)
    return value


def listens(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0
