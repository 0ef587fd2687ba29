"""What the black-box tests share, besides the fixtures in conftest.py."""

import os
import shutil
import subprocess
import time

import pytest

# Bounds every wait. Only a failing test waits this long.
PATIENCE = 30
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
PYTHON = "/usr/bin/python3"

PACKAGES = {
    "bwrap": "bubblewrap", "ip": "iproute2", "nft": "nftables", "nginx": "nginx-light",
    "node": "nodejs", "prlimit": "util-linux", "setpriv": "util-linux", "unshare": "util-linux",
}


def missing(message):
    if os.environ.get("POSTERN_REQUIRE_ALL") == "1":
        pytest.fail(f"{message} (POSTERN_REQUIRE_ALL=1 allows no skipping)", pytrace=False)
    pytest.skip(message)


def need(program, package=None):
    """Gives the path of a program or of an absolute file name, or skips the test."""
    found = program if os.path.isabs(program) else shutil.which(program, path=PATH)
    if not found or not os.path.exists(found):
        package = package or PACKAGES.get(program, program)
        missing(f"{program} is missing; it comes from the Debian or Ubuntu package {package}")
    return found


def need_module(module, package):
    """Skips the test unless the system's Python can import the module."""
    if subprocess.run([PYTHON, "-I", "-c", f"import {module}"], capture_output=True).returncode:
        missing(f"the Python module {module} is missing; it comes from the package {package}")


def wait_for(condition, what="the condition"):
    """Polls until `condition()` is true, and gives that value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value
