"""SSH in a `tcp` tunnel, against OpenSSH's server, under capture and through `postern connect`."""

import os
import shutil

import pytest
from support.services.forge import Forge
from support.services.origin import echo_bytes

RULE = {"host": "git.test:22", "protocol": "tcp"}


@pytest.fixture
def forge(postern, origins):
    """git.test, whose keys are in the workspace."""
    origin = origins("git.test")
    server = Forge(postern, origin)
    shutil.copy(server.key, postern.work / "key")
    (postern.work / "known_hosts").write_text(f"git.test {server.host_keys['ed25519']}\n")
    origin.repository = origins.git(origin)
    return origin


def clone_and_push(forge, proxy_command=None):
    ssh = "ssh -F none -i $PWD/key -o UserKnownHostsFile=$PWD/known_hosts -o BatchMode=yes"
    if proxy_command:
        ssh += f" -o ProxyCommand='{proxy_command} %h %p'"
    return ["sh", "-ec", f"""
        export GIT_SSH_COMMAND="{ssh}"
        git clone -q git@git.test:{forge.repository.path} clone
        cd clone; head -c 2000000 /dev/urandom >large; git add large
        git -c user.name=Tess -c user.email=tess@example.test commit -qm Large
        git push -q origin main"""]


def assert_pushed(postern, forge, result):
    assert result.returncode == 0, result.stderr
    assert forge.repository.git("cat-file", "-s", "main:large") == "2000000"
    assert len(postern.audit("tunnel", host="git.test", port=22, decision="allow")) == 2


def test_under_capture(postern, forge):
    assert_pushed(postern, forge, postern.run(*clone_and_push(forge), allow=[RULE]))


@pytest.mark.parametrize("flags", [[], ["--no-capture"]])
def test_proxy_command_inside_run(postern, forge, flags):
    command = clone_and_push(forge, "/run/postern/postern connect")
    assert_pushed(postern, forge, postern.run(*command, allow=[RULE], flags=flags))


def test_proxy_command_with_a_daemon_that_has_a_password(postern, forge):
    proxy = postern.serve(allow=[RULE], env={"POSTERN_LISTEN_PASSWORD": "made-up/p@ssword"})
    result = proxy.client(*clone_and_push(forge, f"{postern.binary} connect"))
    assert_pushed(postern, forge, result)


def test_ssh_needs_a_tcp_rule(postern, forge):
    result = postern.run(*clone_and_push(forge), allow=["git.test:22"])
    assert result.returncode != 0
    assert "--allow '{host: git.test:22, protocol: tcp}'" in result.stderr
    forge.assert_untouched()


def test_connect_by_itself(postern, origin):
    origin.listen(7, echo_bytes)
    socket = postern.root / "proxy.sock"
    postern.serve(listen=socket, allow=[{"host": "api.test:7", "protocol": "tcp"}],
                  policy={"unlisted": "deny"})
    refused = postern.cli("connect", "--proxy", socket, "api.test", "22")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "403" in refused.stderr and "no rule allows api.test:22" in refused.stderr
    origin.assert_untouched()
    data = os.urandom(1 << 20)
    assert postern.cli("connect", "--proxy", socket, "api.test:7", input=data).stdout == data
    for arguments, cause in ((["api.test", "22"], "give --proxy"), (["api.test", "ssh"], "port")):
        result = postern.cli("connect", *arguments)
        assert result.returncode == 2 and cause in result.stderr
