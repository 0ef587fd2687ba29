"""Shell scripts in a sandbox, and the files that they start from."""

import contextlib
import subprocess

from . import PATIENCE


def write(path, text="made-up\n", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def program(path, script):
    return write(path, f"#!/bin/sh\n{script}\n", 0o755)


def sh(postern, script, **options):
    """Runs a script in which every command must succeed. `no COMMAND` wants that one to fail."""
    prelude = 'no() { if (eval "$*") 2>/dev/null; then echo "worked: $*" >&2; exit 1; fi; }\n'
    result = postern.run("sh", "-ec", prelude + script, **options)
    assert result.returncode == 0, result.stderr
    return result


def refusal(postern, **options):
    """The message with which `run` refuses to start."""
    result = postern.run("echo", "started", **options)
    assert (result.returncode, result.stdout) == (125, "")
    return result.stderr


@contextlib.contextmanager
def running(postern, script, flags=(), **config):
    """A sandbox that has run the script and stays until the block ends. Then `.notes` is stderr."""
    pipe = subprocess.PIPE
    process = postern.start("run", "-c", postern.configure(**config), *flags, "--", "sh", "-ec",
                            f"{script}\necho ready; cat", stdin=pipe, stdout=pipe, stderr=pipe,
                            text=True)
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    yield process
    process.notes = process.communicate("", PATIENCE)[1]
