"""The homes and answers that make_project.py packed join those of their repository."""

import hashlib
import subprocess
from pathlib import Path

import pytest
from support import need
from support.shell import sh
from stored_state.make import ROOT
from stored_state.make_project import PLACES, make_repository


def unpack(postern):
    """Both formats name a project by its path, which is another one in each test."""
    archive = Path(__file__).with_name("f94a988-project.tar.gz")
    subprocess.run([need("tar"), "-xpf", archive, "--no-same-owner", "--warning=no-timestamp",
                    "-C", postern.root], check=True)
    postern.state.chmod(0o700)
    answers = postern.state / "approvals.json"
    answers.write_text(answers.read_text().replace(str(ROOT), str(postern.root)))
    for place in PLACES.values():
        then, now = (hashlib.sha256(bytes(root / place)).hexdigest()[:24]
                     for root in (ROOT, postern.root))
        for entry in list(postern.state.glob(f"homes/v1/*-{then}*")):
            entry.rename(entry.with_name(entry.name.replace(then, now)))


@pytest.mark.parametrize("first", PLACES.values())
def test_every_file_and_answer_is_carried_over(postern, origins, first):
    make_repository(postern)
    unpack(postern)
    servers = [origins(f"{name}.test") for name in (*PLACES, "other")]
    fetch = "; ".join(f"{need('curl')} -so /dev/null {server.url}" for server in servers)
    result = sh(postern, f"cat ~/history ~/sessions/*; {fetch}", cwd=postern.root / first)
    assert result.stdout.split() == ["top", *sorted(PLACES)]
    assert [len(server.requests) for server in servers] == [1, 1, 1, 0]
    histories = [(Path(home["path"]) / "history").read_text().strip()
                 for home in postern.json("home", "list")]
    assert sorted(histories) == sorted(PLACES)
