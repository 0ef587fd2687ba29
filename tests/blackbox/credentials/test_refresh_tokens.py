"""Refresh tokens at rest, and the key that seals them."""

import concurrent.futures
import hashlib
import json

import pytest
from support.credentials import secret
from support.services.issuers import JSON, TokenServer
from sessions.test_restart import stored_bytes as stored

FIRST = "made-up-refresh-first"


@pytest.fixture
def issuer(origins, postern):
    """Each reply has the next refresh token."""
    server = TokenServer(origins, postern)
    server.answer = lambda request: request.reply(json.dumps({
        "access_token": server.issue(), "refresh_token": f"made-up-refresh-{len(server.forms)}"}),
        headers=JSON)
    return server


def configure(postern, issuer, tokens=(FIRST,), **config):
    return postern.configure(credentials={f"c{number}": {"hosts": ["api.test"], "source": {
        **issuer.source, "grant": "refresh_token",
        "refresh_token": secret(postern, f"REFRESH{number}", token)}}
        for number, token in enumerate(tokens)}, **config)


def mint(postern, number=0):
    return postern.cli("credential", "test", f"c{number}", "-c", postern.config_file)


def file_of(postern, token):
    name = hashlib.sha256(f"https://id.test/token\n{token}".encode()).hexdigest()[:32]
    return postern.state / f"refresh-tokens/{name}.json"


def test_a_file_of_version_1_is_used_and_sealed(postern, issuer):
    configure(postern, issuer)
    postern.state.mkdir(mode=0o700)
    file_of(postern, FIRST).parent.mkdir(mode=0o700)
    file_of(postern, FIRST).write_text('{"version":1,"refresh_token":"made-up-refresh-old"}\n')
    assert [mint(postern).returncode for _ in range(2)] == [0, 0]
    assert [form["refresh_token"] for form in issuer.forms] == [
        "made-up-refresh-old", "made-up-refresh-1"]
    assert b"made-up-refresh" not in stored(postern)


@pytest.mark.parametrize("own_key", [False, True])
def test_a_wrong_or_missing_key_is_named_and_loses_nothing(postern, issuer, own_key):
    key = postern.root / "own.key" if own_key else postern.state / "sealing.key"
    configure(postern, issuer, daemon={"sealing_key": key} if own_key else {})
    if own_key:
        assert str(key) in mint(postern).stderr and not key.exists() and issuer.forms == []
        key.write_text("made-up key " * 3)
    assert mint(postern).returncode == 0
    assert (postern.state / "sealing.key").exists() != own_key
    right, sealed = key.read_bytes(), file_of(postern, FIRST).read_bytes()

    key.unlink()
    assert f"cannot read {key}" in mint(postern).stderr and not key.exists()
    key.write_text("another key " * 3)
    assert f"another key than {key}" in mint(postern).stderr
    assert file_of(postern, FIRST).read_bytes() == sealed and len(issuer.forms) == 1
    key.write_bytes(right)
    assert mint(postern).returncode == 0 and issuer.forms[1]["refresh_token"] == "made-up-refresh-1"


def test_processes_that_race_make_one_key_and_each_file_opens_only_in_its_place(postern, issuer):
    tokens = [f"{FIRST}-{number}" for number in range(6)]
    configure(postern, issuer, tokens)
    for _ in ("making the key", "opening what each sealed"):
        with concurrent.futures.ThreadPoolExecutor(6) as pool:
            assert [*pool.map(lambda n: mint(postern, n).returncode, range(6))] == [0] * 6
    assert [path.name for path in postern.state.glob("sealing.key*")] == ["sealing.key"]

    file_of(postern, tokens[0]).write_bytes(file_of(postern, tokens[1]).read_bytes())
    assert "damaged" in mint(postern).stderr and len(issuer.forms) == 12
