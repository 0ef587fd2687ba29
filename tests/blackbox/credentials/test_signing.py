"""Commits and tags are signed with a key that stays outside, and git outside verifies them."""

import json
import os
import resource
import shutil
import subprocess
import time

import pytest
from support import PATH, PYTHON, need, wait_for

from .test_canary import SEARCH

SIGN = "http://postern.internal/sign"
PERSON = "Tess <tess@example.test> 1700000000 +0000"
COMMIT = f"tree {'a' * 40}\nauthor {PERSON}\ncommitter {PERSON}\n\nA message\n"
UNSIGNED = "will be unsigned"


class Project:
    def __init__(self, postern):
        self.postern, self.signers, self.agent = postern, postern.root / "signers", None
        self.env = {"PATH": PATH, "HOME": str(postern.home)}
        self.git("config", "--global", "user.name", "Tess")
        self.git("config", "--global", "user.email", "tess@example.test")
        self.git("init", "-qb", "main")

    def outside(self, *command):
        result = subprocess.run(command, env=self.env, cwd=self.postern.work, text=True,
                                capture_output=True, stdin=subprocess.DEVNULL)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def git(self, *arguments):
        return self.outside(need("git"), "-c", "safe.directory=*", "-c",
                            f"gpg.ssh.allowedSignersFile={self.signers}", *arguments)

    def key(self, *options, name="key"):
        """Makes the one key that git outside accepts."""
        path = self.postern.home / name
        self.outside(need("ssh-keygen", "openssh-client"), "-q", "-N", "", "-f", path,
                     *(options or ["-t", "ed25519"]))
        self.signers.write_text("tess " + path.with_suffix(".pub").read_text())
        return path

    def fingerprint(self, key):
        return self.outside("ssh-keygen", "-lf", key.with_suffix(".pub")).split()[1]

    def start_agent(self, socket, *additions):
        self.agent = subprocess.Popen([need("ssh-agent", "openssh-client"), "-D", "-a", socket],
                                      env=self.env, stdout=subprocess.DEVNULL)
        wait_for(socket.exists, "the agent")
        self.env["SSH_AUTH_SOCK"] = self.postern.env["SSH_AUTH_SOCK"] = str(socket)
        for arguments in additions:
            self.outside("ssh-add", *arguments)

    def run(self, script, source, **credential):
        return self.postern.run("sh", "-ec", script, **signing(source, **credential))

    def signatures(self):
        return self.postern.audit("credential", action="sign")


def signing(source, **credential):
    source = source if isinstance(source, dict) else {"type": "file", "path": source}
    return {"sandbox": {"sign": "mine"}, "credentials": {"mine": {"source": source, **credential}}}


@pytest.fixture
def project(postern):
    made = Project(postern)
    yield made
    if made.agent:
        made.agent.kill()
        made.agent.wait()


@pytest.mark.parametrize("options", [
    "-t ed25519", "-t ecdsa -b 256", "-t ecdsa -b 521", "-t rsa -b 2048",
    "-t ecdsa -b 384 -m PEM", "-t rsa -b 2048 -m PKCS8"])
def test_git_outside_verifies_each_kind_of_key(project, options):
    key = project.key(*options.split())
    key.write_bytes(key.read_bytes().replace(b"\n", b"\r\n"))
    result = project.run("git commit -q --allow-empty -m One; git tag -m One v1; git tag light\n"
                         "git verify-commit HEAD; git log --show-signature", key)
    assert result.returncode == 0 and 'Good "git" signature' in result.stdout, result.stderr
    assert "warning" not in result.stderr
    project.git("verify-commit", "HEAD")
    project.git("verify-tag", "v1")
    assert project.git("cat-file", "-t", "light") == "commit"
    commit, tag = project.signatures()
    assert (commit["kind"], commit["tree"]) == ("commit", project.git("rev-parse", "HEAD^{tree}"))
    assert (tag["kind"], tag["object"]) == ("tag", project.git("rev-parse", "HEAD"))
    assert commit["fingerprint"] == tag["fingerprint"] == project.fingerprint(key)


def test_a_rebase_and_a_merge_of_a_signed_tag_are_signed(project):
    result = project.run("""
        change() { echo $1 >$1; git add $1; git commit -qm $1; }
        change base; git switch -qc topic; change a; change b
        git switch -q main; change c; git rebase -q main topic; git tag -s -m Done done
        git switch -q main; git merge -q --no-ff --no-edit done""", project.key())
    assert result.returncode == 0, result.stderr
    assert "mergetag" in project.git("cat-file", "commit", "main")
    assert project.git("log", "--format=%G?", "main").split() == ["G"] * 5


@pytest.mark.parametrize("choice", ["none", "file", "fingerprint"])
def test_an_agent_signs_and_is_out_of_reach(project, postern, choice):
    keys = [project.key(name="other")] if choice != "none" else []
    key = project.key("-t", "rsa", "-b", "2048")
    project.start_agent(postern.work / "agent", *([each] for each in [*keys, key]))
    source = {"type": "ssh_agent"} | {"none": {}, "file": {"key": key.with_suffix(".pub")},
                                      "fingerprint": {"key": project.fingerprint(key)}}[choice]
    result = project.run('git commit -q --allow-empty -m One; test -z "$SSH_AUTH_SOCK"\n'
                         "SSH_AUTH_SOCK=$PWD/agent ssh-add -l || echo status $?", source)
    assert result.stdout == "status 2\n", result.stderr
    project.git("verify-commit", "HEAD")


def test_an_agent_that_waits_holds_up_nothing_and_a_freeze_meanwhile_counts(project, postern):
    asked, answered, ask = (postern.root / name for name in ("asked", "answered", "ask"))
    ask.write_text(f"#!/bin/sh\ntouch {asked}\n"
                   f"timeout 30 sh -c 'until [ -e {answered} ]; do sleep 0.05; done'\n")
    ask.chmod(0o755)
    project.env |= {"SSH_ASKPASS": str(ask), "SSH_ASKPASS_REQUIRE": "force", "DISPLAY": "none"}
    project.start_agent(postern.root / "agent", ["-c", project.key()])
    proxy = postern.serve(**signing({"type": "ssh_agent"}))
    waiting = subprocess.Popen([need("curl"), "-sx", proxy.url, "--data-binary", COMMIT, SIGN],
                               env={"PATH": PATH}, stdout=subprocess.PIPE, text=True)
    wait_for(asked.exists, "the agent's question")
    assert proxy.get("https://postern.internal/").status == 200  # its leaf is the broker's
    postern.output("session", "freeze", "default")
    answered.touch()
    assert waiting.communicate()[0].startswith("frozen: ")


@pytest.mark.parametrize("first", [0, 1])
def test_settings_of_a_preset_the_user_and_signing_add_up(project, postern, first):
    project.git("config", "user.signingKey", "/nonexistent/key.pub")
    own = [f"COUNT={first + 1}", f"KEY_{first}=made.up", f"VALUE_{first}=mine"]
    result = postern.run("sh", "-ec", """git commit -q --allow-empty -m One
        git config made.up; git config credential.https://github.com.helper""",
                         flags=[word for each in own for word in ("--env", "GIT_CONFIG_" + each)],
                         policy={"presets": ["github-read"]}, **signing(project.key()))
    assert result.stdout.startswith("mine\n!f()"), result.stderr
    project.git("verify-commit", "HEAD")


@pytest.mark.parametrize("given, cause", [
    (["COUNT=many"], "must be a number"), (["COUNT=1", "KEY_0=made.up"], "go together")])
def test_settings_that_git_could_not_read_are_refused(postern, given, cause):
    result = postern.run(
        "true", flags=[word for each in given for word in ("--env", "GIT_CONFIG_" + each)])
    assert result.returncode and cause in result.stderr


def test_the_repository_s_own_means_of_signing_are_overruled(project):
    for name, value in {"user.signingKey": "0123ABCD", "gpg.format": "openpgp"}.items():
        project.git("config", name, value)
    project.git("config", "--global", "tag.gpgSign", "true")
    result = project.run("""
        git commit -q --allow-empty -m One; git tag -a -m One v1
        git init -q /tmp/own; cd /tmp/own; ssh-keygen -qt ed25519 -N '' -f own
        git -c user.signingKey=$PWD/own commit -q --allow-empty -m Own""", project.key())
    assert result.returncode == 0, result.stderr
    project.git("verify-commit", "HEAD")
    project.git("verify-tag", "v1")
    assert len(project.signatures()) == 2 and project.git("config", "gpg.format") == "openpgp"


@pytest.mark.parametrize("place", ["--global", "--local"])
@pytest.mark.parametrize("name", ["commit.gpgSign", "tag.gpgSign"])
def test_without_sign_run_says_so_and_commits_work(project, postern, place, name):
    project.git("config", place, name, "true")
    result = postern.run("sh", "-ec", "git commit -q --allow-empty -m One; git tag -a -m One v1")
    assert result.returncode == 0 and result.stderr.count(UNSIGNED) == 1, result.stderr
    assert "SIGNATURE" not in project.git("cat-file", "commit", "HEAD") + project.git("show", "v1")
    project.git("config", "--local", name, "false")
    assert UNSIGNED not in postern.run("true").stderr


def test_nothing_else_is_signed(project, postern):
    proxy = postern.serve(**signing(project.key()))
    push = f"certificate version 0.1\npusher {PERSON}\nnonce 1\n\n{'0' * 40} {'a' * 40} refs/a\n"
    for payload in ("A file\n", push, COMMIT.replace("author", "writer"), COMMIT + "\0",
                    COMMIT.replace("\n\n", "\ngpgsig x\n\n"), COMMIT.replace("a" * 40, "a"),
                    COMMIT.replace("\n\n", f"\nauthor {PERSON}\n\n")):
        reply = proxy.request("POST", SIGN, body=payload.encode())
        assert reply.status == 400 and "only well-formed commits and tags" in reply.text
    long = proxy.request("POST", SIGN, body=COMMIT.ljust(2 ** 20 + 1).encode())
    assert long.text.startswith("limit_exceeded")
    (postern.work / "file").write_text(COMMIT)
    other = proxy.client(postern.binary, "-Y", "sign", "-n", "file", "-f", "postern", "file")
    assert other.returncode == 1 and "only commits and tags" in other.stderr
    assert not project.signatures()
    assert len(postern.audit(decision="deny", reason="bad_request")) == 7


def test_a_daemon_signs_until_a_freeze_or_a_revocation(project, postern):
    proxy = postern.serve(**signing(project.key()))

    def commit():
        return proxy.client("git", "-c", "gpg.format=ssh", "-c", "user.signingKey=postern", "-c",
                            f"gpg.ssh.program={postern.binary}", "commit", "-S", "--allow-empty",
                            "-m", "One")

    postern.output("session", "freeze", "default")
    assert "not signed: frozen" in commit().stderr and not project.signatures()
    postern.output("session", "thaw", "default")
    assert commit().returncode == 0
    project.git("verify-commit", "HEAD")
    postern.output("credential", "revoke", "mine")
    assert "it has been revoked" in commit().stderr and len(project.signatures()) == 1


def test_max_uses_counts_signatures(project):
    result = project.run("for n in 1 2 3; do git commit -q --allow-empty -m $n; done",
                         project.key(), max_uses=2)
    assert result.returncode != 0 and "`max_uses` are used up" in result.stderr
    assert project.git("log", "--format=%G?").split() == ["G", "G"]


def test_past_its_burst_a_session_waits(project, postern):
    proxy = postern.serve(**signing(project.key()))
    began = time.monotonic()
    for _ in range(256 + 20):
        assert proxy.request("POST", SIGN, body=COMMIT.encode()).status == 200
    assert time.monotonic() - began >= 1.9


def test_a_session_without_the_credential_gets_no_signature(project, postern):
    reply = postern.serve().request("POST", SIGN, body=COMMIT.encode())
    assert reply.status == 503 and "`sandbox.sign`" in reply.text


@pytest.mark.parametrize("form", ["RFC4716", "PEM", "PKCS8"])
def test_a_key_with_a_passphrase_names_the_cure(project, form):
    key = project.key("-t", "ecdsa", "-m", form, "-N", "made-up phrase")
    result = project.run("echo started", key)
    assert not result.stdout and "passphrase" in result.stderr and "ssh_agent" in result.stderr


def test_what_cannot_sign_stops_the_run(project, postern):
    key = project.key()
    as_header = {"hosts": ["api.test"], "env": "KEY"}
    for source, credential, cause in (
            (key.with_suffix(".pub"), {}, "not a private key"),
            ({"type": "ssh_agent"}, {}, "SSH_AUTH_SOCK is not set"),
            (key, as_header, "`sign` needs an SSH key")):
        result = project.run("echo started", source, **credential)
        assert not result.stdout and cause in result.stderr
    assert "does not define" in postern.run("true", sandbox={"sign": "absent"}).stderr


def test_a_search_inside_finds_no_key(project, postern, origin):
    key = shutil.move(project.key(), postern.work / "signer")
    line = key.read_text().splitlines()[4]  # within the private half
    (postern.work / "control").write_text(control := os.urandom(12).hex())
    postern.env["KEY"] = "none"
    result = postern.run("sh", "-ec", 'git commit -q --allow-empty -m One; exec "$@"', "sh", PYTHON,
                         "-c", SEARCH, line[::-1], control[::-1], flags=["--env", "KEY"],
                         allow=["api.test"], **signing(key))
    assert {needle for _, needle in json.loads(result.stdout)["found"]} == {control[::-1]}
    project.git("verify-commit", "HEAD")
    assert line not in json.dumps(postern.audit())


def test_no_signature_is_given_unless_it_is_in_the_log(project, postern):
    proxy = postern.serve(**signing(project.key()))
    assert proxy.request("POST", SIGN, body=COMMIT.encode()).status == 200
    children = proxy.pids()[1:]
    for pid in children:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    reply = proxy.request("POST", SIGN, body=COMMIT.encode())
    assert reply.status == 503 and "SIGNATURE" not in reply.text
    assert len(project.signatures()) == 1
    for pid in children:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


def test_check_and_credential_test_know_the_key(project, postern):
    key = project.key()
    config = postern.configure(**signing(key))
    assert "signs commits and tags" in postern.output("check", "-c", config)
    trial = postern.json("credential", "test", "mine", "-c", config)
    assert trial["scope"] == project.fingerprint(key)
