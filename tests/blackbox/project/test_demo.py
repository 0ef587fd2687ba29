"""The demo tells its whole story as an ordinary user, and leaves nothing behind."""

import re
import shutil
import subprocess

from support import PATIENCE, PYTHON, need
from support.product import REPOSITORY


def test_the_demo(postern):
    need("openssl")
    postern.unprivileged()
    demo = shutil.copytree(REPOSITORY / "demo", postern.root / "demo")
    result = subprocess.run(
        [*postern.launcher(), PYTHON, demo / "demo.py"], cwd=postern.work, text=True,
        env=postern.env | {"POSTERN_BINARY": postern.binary, "TMPDIR": postern.work},
        stdin=subprocess.DEVNULL, capture_output=True, timeout=3 * PATIENCE)
    print(result.stdout)

    assert result.returncode == 0, result.stderr
    assert re.findall(r"Z  (\w+) +(\w+) +GET (\S+)", result.stdout) == [
        ("allow", "allowed", "api.demo.test/status"),
        ("allow", "approved", "docs.demo.test/guide"),
        ("deny", "fronting_host", "api.demo.test/upload"),
        ("allow", "allowed", "api.demo.test/account")]
    held, sent = re.search(r"sandbox had: (\S+)\nThe origin got: +(\S+)", result.stdout).groups()
    assert held != sent and result.stdout.count(sent) == 1
    assert [*postern.work.iterdir(), *postern.home.iterdir()] == []
    assert not postern.state.exists()
