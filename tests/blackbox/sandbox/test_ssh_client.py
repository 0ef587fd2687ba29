"""ssh in a sandbox starts, and knows the proxy's host key for the right hosts alone."""

import os

import pytest
from support import need
from support.services.forge import Forge

KNOWN_HOSTS = "http://postern.internal/known_hosts"
URL = "git@git.test:acme/app.git"
RULES = [{"host": "git.test:22", "protocol": "ssh"}, {"host": "git.test:2222", "protocol": "ssh"},
         {"host": "*.forge.test:22", "protocol": "ssh"},
         {"host": "shell.forge.test:22", "protocol": "tcp"}]
HOSTS = "*.forge.test,[git.test]:2222,git.test,!shell.forge.test"


@pytest.fixture(autouse=True)
def client():
    need("ssh", "openssh-client")


@pytest.mark.parametrize("allow", [[], RULES])
def test_ssh_starts_for_an_ordinary_user_with_root_s_included_files(postern, allow):
    if os.geteuid() != 0:
        pytest.skip("only root can make a file of root's")
    postern.unprivileged()
    script = """mount -t tmpfs -o mode=755 none /etc/ssh; mkdir /etc/ssh/ssh_config.d; cd /etc/ssh
        echo 'Include /etc/ssh/ssh_config.d/*.conf' >ssh_config
        echo 'Include deeper' >ssh_config.d/a.conf; echo 'ServerAliveInterval 77' >deeper
        cd - >/dev/null; exec "$@" """
    launcher = postern.launcher()
    postern.launcher = lambda: [need("unshare"), "--mount", "sh", "-ec", script, "sh", *launcher]
    result = postern.run("ssh", "-G", "git.test", allow=allow)
    assert result.returncode == 0 and "serveraliveinterval 77" in result.stdout, result.stderr


def test_run_names_the_key_only_for_hosts_whose_ssh_it_takes(postern):
    result = postern.run("sh", "-ec", """
        file=$(ssh -G git.test | awk '$1 == "globalknownhostsfile" { print $2 }')
        for host in git.test [git.test]:2222 a.forge.test shell.forge.test [git.test]:23 b.test; do
          if ssh-keygen -f "$file" -F "$host" >/dev/null; then echo "$host"; fi
        done""", allow=RULES)
    assert result.stdout.split() == ["git.test", "[git.test]:2222", "a.forge.test"], result.stderr


def test_a_daemon_s_key_lasts_as_long_as_its_ca(postern):
    proxy = postern.serve(allow=RULES)
    line = proxy.get(KNOWN_HOSTS).text
    assert line.split()[:2] == [HOSTS, "ssh-ed25519"]
    proxy.stop()
    proxy = postern.serve(allow=RULES)
    assert proxy.get(KNOWN_HOSTS).text == line

    def keys():
        return (postern.state / "trust/serve/ssh_host_keys").read_text().splitlines()

    postern.output("ca", "rotate", "--overlap", "1h")
    old, new = keys()
    assert line == f"{HOSTS} {old}\n" and new != old
    postern.output("ca", "rotate", "--overlap", "0s")
    assert keys() == [new]


def test_the_setup_script_gives_git_the_key(postern):
    proxy = postern.serve(allow=RULES)
    directory = postern.root / "trust files"
    result = proxy.client("sh", "-ec", """
        eval "$(curl -sf http://postern.internal/setup.sh)"; eval "$GIT_SSH_COMMAND -G git.test"
        """, env={"POSTERN_TRUST_DIR": str(directory)})
    assert f"globalknownhostsfile {directory}/known_hosts /etc/ssh/" in result.stdout, result.stderr
    assert (directory / "known_hosts").read_text() == proxy.get(KNOWN_HOSTS).text


def test_without_such_hosts_ssh_is_left_alone(postern):
    proxy = postern.serve(allow=RULES[-1:])
    assert proxy.get(KNOWN_HOSTS).text == "" and "GIT_SSH_COMMAND" not in proxy.env


def known_to_the_user(postern, origins):
    forge = Forge(postern, origins("git.test"))
    forge.repository("acme/app.git")
    (postern.home / ".ssh").mkdir()
    (postern.home / ".ssh/known_hosts").write_text(f"git.test {forge.host_keys['ed25519']}\n")
    key = {"hosts": ["git.test:22"], "ssh": {}, "source": {"type": "file", "path": forge.key}}
    return forge, {"credentials": {"forge": key},
                   "policy": {"allow": RULES[:1], "credentials": ["forge"]}}


@pytest.mark.parametrize("flags", [[], ["--no-capture"]])
def test_an_older_key_in_the_home_does_no_harm(postern, origins, flags):
    forge, config = known_to_the_user(postern, origins)
    result = postern.run("sh", "-ec", f"""
        mkdir -p ~/.ssh; echo 'git.test {forge.host_keys["ed25519"]}' >~/.ssh/known_hosts
        echo "UserKnownHostsFile $HOME/.ssh/known_hosts" >/tmp/config
        cat /etc/ssh/ssh_config >>/tmp/config
        git -c core.sshCommand='ssh -F /tmp/config' ls-remote {URL}""", flags=flags, **config)
    assert "refs/heads/main" in result.stdout and "CHANGED" not in result.stderr, result.stderr


def test_session_env_gives_git_the_key(postern, origins):
    proxy = postern.serve(**known_to_the_user(postern, origins)[1])
    ssh = (f"{proxy.env['GIT_SSH_COMMAND']} -F none -oBatchMode=yes -oUserKnownHostsFile=none "
           f"-oIdentityFile=none -oProxyCommand='{postern.binary} connect %h %p'")
    result = proxy.client("git", "ls-remote", URL, env={"GIT_SSH_COMMAND": ssh})
    assert "refs/heads/main" in result.stdout, result.stderr
