"""`postern state reseal`, on the state that releases made."""

import base64
import hashlib
import itertools
import json
import os
import re
import shutil
import signal
import subprocess

import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from support import PATIENCE, need
from support.credentials import SECRET
from daemon.test_takeover import take_over
from policy.test_revocation import download
from stored_state.make import REFRESH_TOKEN, TENANT_SECRET
from stored_state.test_stored_state import unpacked  # noqa: F401

pytestmark = pytest.mark.usefixtures("unpacked")


@pytest.fixture
def stored(request):
    return request.getfixturevalue("unpacked")


def opened_by(key, state):
    """What the key opens in any file of the directory, by its purpose."""
    cipher, found = AESGCM(hashlib.sha256(key).digest()), {}
    for file in filter(os.path.isfile, state.rglob("*.json*")):
        name = file.name.partition(".")[0]
        purposes = [f"session {name}", f"credential {file.parent.name}/{name}",
                    f"refresh token {name}"]
        texts = re.findall(rb'"sealed":"([\w+/=]+)"', file.read_bytes())
        for purpose, sealed in itertools.product(purposes, map(base64.b64decode, texts)):
            try:
                found[purpose] = cipher.decrypt(
                    sealed[:12], sealed[28:] + sealed[12:28], purpose.encode())
            except InvalidTag:
                pass
    return found


def default_key(postern):
    return (postern.state / "sealing.key").read_bytes()


def key_file(postern, name):
    (postern.root / name).write_bytes(os.urandom(32))
    return postern.root / name


def contents(postern):
    return {file: file.read_bytes() for file in postern.state.rglob("*")
            if file.is_file() and file.suffix != ".lock"}


def assert_all_works(stored):
    daemon = stored.serve()
    assert stored.sent_key(stored.get("clone")) == SECRET
    assert stored.sent_key(stored.get("tenant")) == TENANT_SECRET
    assert stored.get("oauth", "https://oauth.test/").status == 200
    assert [form["refresh_token"] for form in stored.issuer.forms] == [REFRESH_TOKEN]
    assert stored.session("guarded").connect("api.test")[1].status == 407
    assert "did not come back" not in daemon.log.read_text()


def test_the_new_key_opens_all_and_the_old_one_nothing(postern, stored):
    old = default_key(postern)
    files = {json.loads(file.read_text())["name"]: file
             for file in postern.state.glob("sessions/*.json")}
    first, second = files["frozen"], files["changed"]
    shutil.copy(first, f"{first}.left.tmp")
    first.rename(f"{first}.frozen")
    second.rename(f"{second}.failed")
    before = opened_by(old, postern.state)
    assert "tenants' credentials 1, refresh tokens 1" in postern.output("state", "reseal")
    after = opened_by(default_key(postern), postern.state)
    assert before.items() <= after.items() and REFRESH_TOKEN.encode() in after.values()
    assert opened_by(old, postern.state) == {}
    assert (postern.state / "sealing.key").stat().st_mode & 0o777 == 0o600
    assert_all_works(stored)


def test_to_a_file_to_another_and_back(postern, stored):
    def reseal(key, *flags):
        config = postern.configure(daemon={"sealing_key": key} if key else {})
        return postern.cli("state", "reseal", "-c", config, *flags)

    one, two = key_file(postern, "one"), key_file(postern, "two")
    assert f"set `daemon.sealing_key` to {one}" in reseal(None, "--to", one).stdout
    assert not (postern.state / "sealing.key").exists()
    assert "daemon.sealing_key" in postern.cli("serve").stderr
    assert "sessions 0" in reseal(None, "--to", one).stdout
    assert reseal(one).returncode == 2
    assert "the key that the config has" in reseal(one, "--to", one).stderr
    everything = opened_by(one.read_bytes(), postern.state)
    assert reseal(one, "--to", two).returncode == 0
    assert opened_by(one.read_bytes(), postern.state) == {}
    assert opened_by(two.read_bytes(), postern.state) == everything != {}
    assert "remove `daemon" in reseal(two, "--to", postern.state / "sealing.key").stdout
    assert_all_works(stored)


@pytest.mark.parametrize("fault, words", [
    ("short key", "at least 32"), ("no key", "a regular file"), ("pipe", "a regular file"),
    ("damaged file", "is damaged"), ("wrong key", "another key"),
    ("no room", "nothing was changed")])
def test_a_failure_changes_nothing(postern, fault, words):
    new, wrapper = key_file(postern, "new"), []
    if fault == "short key":
        new.write_text("short")
    elif fault == "no key":
        new.unlink()
    elif fault == "pipe":
        new, wrapper = "/dev/stdin", ["sh", "-c", 'head -c 32 /dev/urandom | "$@"', "sh"]
    elif fault == "damaged file":
        next(postern.state.glob("tenants/*/*.json")).write_text("{")
    elif fault == "wrong key":
        (postern.state / "sealing.key").write_bytes(os.urandom(32))
    else:
        wrapper = [need("prlimit"), "--fsize=100"]
    before = contents(postern)
    result = postern.cli("state", "reseal", "--to", new, wrapper=wrapper)
    assert result.returncode == 1 and words in result.stderr
    assert contents(postern) == before


@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_nothing_is_lost_at_any_rename(postern, stored, fault):
    """Every step that counts is a rename."""
    postern.output("state", "reseal")
    everything = opened_by(default_key(postern), postern.state)
    renames, outcomes = "?rename,?renameat,?renameat2", []

    def cut_short_at(step):
        return postern.cli("state", "reseal", env={"ASAN_OPTIONS": "detect_leaks=0"}, wrapper=[
            need("strace"), "-o", "/dev/null", "-e", f"trace={renames}",
            "-e", f"inject={renames}:{fault}:when={step}"]).returncode != 0

    for step in range(1, 100):
        old = default_key(postern)
        if not cut_short_at(step):
            break
        outcomes.append((postern.state / "resealed").exists())
        if outcomes[-1]:
            assert "Finished" in postern.output("state", "reseal")
        assert (default_key(postern) != old) == outcomes[-1]
        assert opened_by(default_key(postern), postern.state) == everything
    assert outcomes == sorted(outcomes) and set(outcomes) == {False, True} and step < 99

    assert cut_short_at(step - 3)
    assert "'postern state reseal' finishes it" in postern.run("true").stderr
    assert_all_works(stored)
    assert not list(postern.state.glob("resealed*"))


def test_it_refuses_while_anything_could_write_with_the_old_key(postern, stored):
    def refusal():
        result = postern.cli("state", "reseal")
        assert result.returncode == 1 and default_key(postern) == key
        return result.stderr

    key = default_key(postern)
    run = postern.start("run", "-c", postern.configure(), "--", "sh", "-c", "echo; read line",
                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert run.stdout.readline()
    assert "`run`" in refusal()
    run.communicate(timeout=PATIENCE)

    old = stored.serve()
    assert "a daemon is running" in refusal()
    download(old, stored.origins["api.test"])
    new = take_over(postern, **stored.facts["config"])
    os.kill(old.process.pid, signal.SIGSTOP)
    try:
        new.kill_all()
        assert "is using" in refusal()
    finally:
        os.kill(old.process.pid, signal.SIGCONT)
    old.process.wait(PATIENCE)
    postern.output("state", "reseal")
