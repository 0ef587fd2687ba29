"""`protocol: ssh`, with OpenSSH's client, server and agent, and real git and git-lfs."""

import contextlib
import hashlib
import importlib
import json
import random
import re
import shlex
import subprocess
import threading

import pytest
from support import PATH, PATIENCE, need, need_module, wait_for
from support.control import HOLD, Control
from support.services.forge import Forge, make_key
from support.services.git import ENVIRONMENT, commands
from support.sessions import create

AGENT = {"repos": ["acme/app"], "push": ["refs/heads/agent/**"]}
URL = "git@git.test:acme/app.git"
FETCH = "git-upload-pack 'acme/app.git'"
WHOLE = {"host": "git.test:22", "protocol": "ssh"}


def rule(**git):
    return {**WHOLE, "git": git}


def trust(postern, *lines, end="\n"):
    (postern.home / ".ssh").mkdir(exist_ok=True)
    (postern.home / ".ssh/known_hosts").write_bytes("".join(f"{x}{end}" for x in lines).encode())


@pytest.fixture
def forge(postern, origins):
    made = Forge(postern, origins("git.test"))
    made.app = made.repository("acme/app.git")
    trust(postern, "git.test " + made.host_keys["ed25519"])
    return made


def config(forge, *allow, policy=None, **credential):
    key = {"hosts": ["git.test:22"], "ssh": {}, "source": {"type": "file", "path": forge.key}}
    return {"credentials": {"forge": key | credential},
            "policy": {"allow": list(allow), "credentials": ["forge"], **(policy or {})}}


class Client:
    """git and ssh with a daemon's variables, in a home that has no key and no known_hosts."""

    def __init__(self, postern, proxy):
        self.proxy, self._work = proxy, postern.work
        keys = postern.work / "postern_hosts"
        keys.write_text(proxy.get("http://postern.internal/known_hosts").text)
        way = proxy.address if str(proxy.address).startswith("/") else proxy.url
        self.ssh_words = [
            need("ssh", "openssh-client"), "-F", "none", "-oBatchMode=yes", "-oIdentityFile=none",
            f"-oUserKnownHostsFile={keys}",
            f"-oProxyCommand={postern.binary} connect --proxy {way} %h %p"]
        self.env = ENVIRONMENT | {"GIT_SSH_COMMAND": shlex.join(self.ssh_words)}

    def git(self, *arguments, **options):
        return self.proxy.client(need("git"), *arguments, env=self.env, **options)

    def clone(self, url=URL):
        """Gives a function that runs git in the clone."""
        cloned = self.git("clone", url, "w")
        assert cloned.returncode == 0, cloned.stderr
        return lambda *arguments, **options: self.git("-C", "w", *arguments, **options)

    def ssh(self, *arguments, input="0000"):
        return self.proxy.client(*self.ssh_words, *arguments, input=input)

    def start(self, *command, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, env=self.proxy.env | self.env, cwd=self._work,
                                **pipes | options)

    def open(self, command=FETCH):
        """An ssh whose command has begun to answer."""
        process = self.start(*self.ssh_words, "git@git.test", command)
        assert process.stdout.read(1), process.stderr.read()
        return process


def serve(postern, forge, *allow, **more):
    return Client(postern, postern.serve(**config(forge, *allow, **more)))


def commit_large(postern, git, size=6 << 20):
    """More than any window holds."""
    (postern.work / "w/large").write_bytes(random.Random(1).randbytes(size))
    git("add", "large")
    git("commit", "-m", "Add")


def ends_with(process, reason):
    process.stdout.read()
    assert process.wait(PATIENCE) != 0
    assert reason in process.communicate()[1].decode()


def test_unmodified_git_clones_and_pushes_with_no_key_inside(postern, forge):
    canary = forge.key.read_text().splitlines()[4]
    (postern.work / "halves").write_text(f"{canary[:30]}\n{canary[30:]}\n")
    result = postern.run("sh", "-ec", f"""
        git clone -q {URL} w; cd w
        head -c 3000000 /dev/urandom >large; git add large
        git -c user.name=Tess -c user.email=tess@example.test commit -qm Large
        git push -q origin @:agent/a; ! git push origin main
        ! {{ env; cat {forge.key} /proc/*/environ; grep -rsh '' ~ .. /run /etc/ssh /tmp; }} \\
            2>/dev/null | grep -aF "$(tr -d '\\n' <../halves)" """, **config(forge, rule(**AGENT)))
    assert result.returncode == 0, result.stderr
    assert "main -> main (Postern: not_allowed: no rule allows `push refs/heads/main`" \
        in result.stderr
    assert forge.app.git("cat-file", "-s", "agent/a:large") == "3000000"
    assert forge.app.git("rev-list", "--count", "main") == "1"
    records = postern.audit("request", protocol="ssh", repository="acme/app", credential="forge")
    assert [(record["actions"], record["decision"]) for record in records] == [
        ("fetch", "allow"), ("prepare-push", "allow"), ("push refs/heads/agent/a", "allow"),
        ("prepare-push", "allow"), ("push refs/heads/main", "deny")]
    assert not any(canary in path.read_text() for path in postern.state.glob("audit/*.jsonl"))


def test_every_way_to_fetch(postern, forge):
    forge.app.git("update-ref", "refs/heads/main",
                  forge.app.git("commit-tree", "-m", "Second", "-p", "main", "main^{tree}"))
    client = serve(postern, forge, WHOLE)
    for number, (version, url, flags) in enumerate([
            (0, URL, []), (1, "git.test:~/acme/app.git/", []), (2, URL, ["--depth=1"]),
            (0, f"ssh://git@git.test:22{forge.app.path}", ["--depth=1"]),
            (2, "ssh://root@git.test/~/acme/app", [])]):
        cloned = client.git("-c", f"protocol.version={version}", "clone", *flags, url, f"c{number}")
        assert cloned.returncode == 0, cloned.stderr
        assert (f"GIT_PROTOCOL=version={version}" in forge.environment) == (version > 0)
        assert client.git("-C", f"c{number}", "rev-list", "--count", "@").stdout == \
            ("1\n" if flags else "2\n")
    assert forge.commands[1] == f"git: {FETCH}"
    assert forge.commands[4] == "git: git-upload-pack 'acme/app'"
    assert client.git("-C", "c2", "push", "origin", "@:refs/heads/shallow").returncode == 0
    assert "hello from git" in client.git("archive", "--remote", URL, "main").stdout
    missing = client.git("ls-remote", "git@git.test:acme/none")
    assert "does not appear to be a git repository" in missing.stderr
    assert client.ssh("git.test", "git-upload-pack 'none'").returncode == 128


def test_git_rules_hold_as_over_https(postern, forge):
    forge.repository("acme/other.git")
    forge.repository("acme/docs.git")
    forge.app.git("config", "receive.advertisePushOptions", "true")
    forge.program("git-receive-pack", f'tee -a {forge.root}/received | git receive-pack "$1"')
    client = serve(postern, forge, rule(repos=["acme/docs"]),
                   rule(**AGENT, delete=["refs/heads/agent/tmp"], push_options=["ci.skip"]))
    refused = client.git("ls-remote", "git.test:acme/other").stderr
    assert "no rule allows `fetch` in acme/other" in refused
    assert "{host: git.test:22, protocol: ssh, git: {repos: [acme/other], fetch: true}}" in refused
    forge.origin.assert_untouched()
    git = client.clone()
    assert "no rule allows a push to acme/docs" in git("push", "git.test:acme/docs", "@").stderr
    assert len(forge.commands) == 1

    commit_large(postern, git)
    refused = git("push", "origin", "@:agent/a", "@:main")
    assert "! [remote rejected] HEAD -> main (Postern: not_allowed: no rule allows `push " \
        "refs/heads/main` in acme/app)" in refused.stderr
    assert "git: {repos: [acme/app], push: [refs/heads/main]}" in refused.stderr
    assert "`push-option merge`" in git("push", "-o", "merge=1", "origin", "@:agent/b").stderr
    assert "`delete refs/heads/main`" in git("push", "origin", ":main").stderr
    receive = ("git.test", "git-receive-pack 'acme/app.git'")
    smuggled = commands("refs/heads/agent/a") + commands("refs/heads/main")
    assert b"is not a pack" in client.ssh(*receive, input=smuggled).stderr
    assert (forge.root / "received").read_bytes() == b""

    (forge.programs / "git-receive-pack").unlink()
    assert git("push", "-o", "ci.skip", "origin", "@:agent/a", "@:agent/tmp").returncode == 0
    assert forge.app.git("rev-parse", "agent/a") == git("rev-parse", "@").stdout.strip()
    assert git("push", "origin", ":agent/tmp").returncode == 0
    assert "agent/tmp" not in forge.app.git("branch")
    assert "Everything up-to-date" in git("push", "origin", "@:agent/a").stderr
    pushed = postern.record("request", decision="allow", method="POST",
                            path="/acme/app.git/git-receive-pack")
    assert postern.record("close", id=pushed["id"])["bytes_out"] > 6 << 20
    assert client.git("clone", "-b", "agent/a", URL, "again").returncode == 0


@pytest.mark.parametrize("deny, fetches", [
    ({"paths": ["/**/info/refs"]}, False), ({"methods": ["POST"]}, False),
    ({"paths": ["/acme/**"]}, False), ({"paths": ["/**/git-receive-pack"]}, True),
    ({"git": {"push": True}}, True)])
def test_a_deny_rule_for_https_catches_the_same_over_ssh(postern, forge, deny, fetches):
    client = serve(postern, forge, WHOLE, policy={"deny": [{"host": "git.test", **deny}]})
    if fetches:
        assert "denied_by_rule" in client.clone()("push", "origin", "@:refs/heads/new").stderr
        assert forge.app.git("branch") == "* main"
    else:
        assert "denied_by_rule" in client.git("ls-remote", URL).stderr
        forge.origin.assert_untouched()


def test_questions_come_before_the_dial_and_before_the_refs(postern, forge):
    client = serve(postern, forge, policy={**HOLD, "ask": [rule(push=["refs/heads/**"])]})
    cloning = client.start("git", "clone", URL, "w")
    question = Control(postern).question()
    assert question["actions"] == "fetch" and not question["takes_read_only"]
    refused = postern.cli("answer", question["id"], "session", "--read-only")
    assert refused.returncode and "PostgreSQL or SSH login" in refused.stderr
    forge.origin.assert_untouched()
    postern.output("answer", question["id"], "session")
    assert cloning.communicate(timeout=PATIENCE) and cloning.returncode == 0
    commit_large(postern, lambda *arguments: client.git("-C", "w", *arguments))
    for ref, answer in (("no", "deny"), ("yes", "once")):
        pushing = client.start("git", "-C", "w", "push", "origin", f"@:refs/heads/{ref}", text=True)
        question = Control(postern).question()
        assert question["actions"] == f"push refs/heads/{ref}"
        postern.output("answer", question["id"], answer)
        assert ("(Postern: prompt_denied" in pushing.communicate(timeout=PATIENCE)[1]) == (
            answer == "deny")
    assert forge.app.git("branch", "--format=%(refname:short)").split() == ["main", "yes"]


@pytest.mark.parametrize("asked, denied", [
    ({"paths": ["/**/info/refs"]}, {"methods": ["POST"]}),
    ({"methods": ["POST"]}, {"paths": ["/**/info/refs"]})])
def test_a_new_deny_rule_catches_either_half_of_a_fetch(postern, forge, asked, denied):
    ask = {**HOLD, "ask": [{"host": "git.test", **asked}]}
    deny = {"deny": [{"host": "git.test", **denied}]}
    client = serve(postern, forge, WHOLE, policy=ask)
    with client.start(*client.ssh_words, "git.test", FETCH) as waiting:
        question = Control(postern).question()
        client.proxy.reload(**config(forge, WHOLE, policy=ask | deny))
        postern.cli("answer", question["id"], "once")
        waiting.stdin.write(b"0000")
        assert b"denied_by_rule" in waiting.communicate(timeout=PATIENCE)[1]
    forge.origin.assert_untouched()
    client.proxy.reload(**config(forge, WHOLE))
    with client.open() as running:
        client.proxy.reload(**config(forge, WHOLE, policy=deny))
        ends_with(running, "revoked: the policy no longer allows it")


def test_a_nearer_tcp_rule_beats_a_wildcard_login(postern, forge):
    tunnel, below = {"host": "git.corp.test:22", "protocol": "tcp"}, "*.corp.test:22"

    def under(*allow, **policy):
        return postern.configure(**config(forge, *allow, policy=policy, hosts=[below]))

    def reason(*allow, **policy):
        return json.loads(postern.cli("explain", "--json", "-c", under(*allow, **policy),
                                      "tcp://git.corp.test:22").stdout)["reason"]

    login = {"host": below, "protocol": "ssh"}
    for wider in ([], [login], [login | {"git": AGENT}], [login | {"protocol": "postgres"}]):
        assert reason(tunnel, *wider) == "allowed"
    assert reason(tunnel, tunnel | {"protocol": "ssh"}) == "protocol_mismatch"
    assert reason(tunnel | {"host": below}) == "protocol_mismatch"
    pushes = {"git": {"push": True}}
    assert reason(tunnel, ask=[login | pushes]) == "protocol_mismatch"
    assert reason(tunnel, deny=[{"host": "*.corp.test"} | pushes]) == "protocol_mismatch"

    database = {"host": "*.corp.test:5432", "protocol": "postgres"}
    review = postern.json("check", "-c", under(tunnel, login, database))["review"]
    tunnels = [item for item in review if item["code"] == "uninspected_tunnel"]
    assert len(tunnels) == 1 and "git.corp.test" in str(tunnels)


def test_all_but_git_is_refused_with_a_reason(postern, forge):
    client = serve(postern, forge, WHOLE)
    for arguments, cause in [
            (["git.test"], "this is a shell"), (["-tt", "git.test"], "this is a shell"),
            (["git.test", "id"], "this is another"), (["-s", "git.test", "sftp"], "subsystem"),
            (["-W", "git.test:80", "git.test"], "nothing is forwarded"),
            (["-NR", "7000:git.test:80", "git.test"], "nothing is forwarded"),
            (["git.test", f"{FETCH}; id"], "bad_request"),
            (["git.test", "git-upload-pack --strict acme/app"], "bad_request"),
            (["git.test", "git-lfs-authenticate acme/app delete"], "bad_request"),
            (["git.test", f"git-upload-pack '{'a' * 5000}'"], "limit_exceeded"),
            *((["git.test", f"git-upload-pack {path}"], "ambiguous_path") for path in (
                "'acme/x/../app'", "'--help'", "'a'\\''b'", "$(id)", "'acme//app'", "'a\nb'",
                "'a/info/lfs/b?'; id; ''"))]:
        result = client.ssh(*arguments)
        assert result.returncode != 0 and result.stdout == ""
        assert "Postern, this sandbox's proxy, refused" in result.stderr, arguments
        assert cause in result.stderr, arguments
    wait_for(lambda: len(postern.audit("request", decision="deny", protocol="ssh")) == 17)
    client.proxy.tunnel("git.test", 22).send("GET / HTTP/1.1\r\n\r\n")
    postern.record("request", reason="protocol_mismatch")
    forge.origin.assert_untouched()


def test_the_sandbox_chooses_no_user_and_no_variable(postern, forge):
    client = serve(postern, forge, WHOLE, user="deploy")
    result = client.ssh("-oSetEnv=GIT_DIR=/x GIT_PROTOCOL=other=1:version=2", "root@git.test",
                        "git upload-pack acme/app.git")
    assert result.returncode == 0 and "version 2" in result.stdout, result.stderr
    assert forge.commands == [f"deploy: {FETCH}"]
    assert [line for line in forge.environment if line.startswith("GIT_")] == \
        ["GIT_PROTOCOL=version=2"]


def test_only_a_host_key_on_record_gets_a_login(postern, origins):
    forge = Forge(postern, origins("git.test"), 2222, host_keys=("ed25519", "ecdsa", "rsa"))
    forge.repository("acme/app.git")
    client = serve(postern, forge, "git.test:2222", hosts=["git.test:2222"])
    name, real, other = "[git.test]:2222", forge.host_keys, make_key(postern.root / "other")

    def fetch(*lines, **options):
        trust(postern, *lines, **options)
        return client.git("ls-remote", "ssh://git.test:2222/~/acme/app.git")

    for lines in ([], [f"[git.test]:22222 {real['rsa']}"], [f"@cert-authority * {real['rsa']}"],
                  [f"*,!{name},!git.test {real['rsa']}"]):
        refused = fetch(*lines).stderr
        assert "host_key_failed: known_hosts has no host key of git.test:2222" in refused
        assert "`ssh -p 2222 git.test`" in refused
    assert "revokes" in fetch(f"{name} {real['rsa']}", f"@revoked * {real['rsa']}").stderr
    forge.origin.assert_untouched()
    assert "is not the one on record" in fetch(f"{name} {other}").stderr
    assert "is revoked" in fetch(f"{name} {other}", f"{name} {real['ed25519']}",
                                 f"@revoked * {real['ed25519']}").stderr
    assert forge.logins_tried == 0
    postern.record("close", reason="host_key_failed")

    for kind in real:
        assert fetch("# old", "broken", f"a,{name} {real[kind]} note", end="\r\n").returncode == 0
    assert fetch(f"[*.TEST]:2222 {real['ecdsa']}").returncode == 0
    assert fetch(f"git.test {real['ecdsa']}").returncode == 0
    trust(postern, f"{name} {real['ed25519']}")
    subprocess.run(["ssh-keygen", "-qHf", postern.home / ".ssh/known_hosts"], check=True)
    hashed = (postern.home / ".ssh/known_hosts").read_text()
    assert hashed.startswith("|1|") and fetch(hashed).returncode == 0
    assert forge.logins_tried > 0


def test_a_named_file_replaces_the_users(postern, forge):
    named = postern.root / "known_hosts"
    named.write_text(f"git.test {make_key(postern.root / 'other', 'ecdsa')}\n")
    client = serve(postern, forge, WHOLE, ssh={"known_hosts": "known_hosts"})
    assert "no host key of a type on record" in client.git("ls-remote", URL).stderr
    named.unlink()
    assert "cannot read known_hosts" in client.git("ls-remote", URL).stderr
    assert forge.logins_tried == 0
    named.write_text(f"git.test {forge.host_keys['ed25519']}")
    assert client.git("ls-remote", URL).returncode == 0


def test_the_sandbox_cannot_change_a_named_file(postern, forge):
    named, line = postern.work / "known_hosts", f"git.test {forge.host_keys['ed25519']}\n"
    named.write_text(line)
    result = postern.run("sh", "-c", f"echo >>known_hosts; rm known_hosts; git ls-remote {URL}",
                         **config(forge, WHOLE, ssh={"known_hosts": str(named)}))
    assert result.returncode == 0 and named.read_text() == line, result.stderr


@pytest.mark.parametrize("exists", [True, False])
def test_nor_the_users_file_where_it_is_in_view(postern, forge, exists):
    kept = postern.work / "dotfiles"
    (postern.home / ".ssh").rename(kept)
    (postern.home / ".ssh").symlink_to(kept)
    if not exists:
        (kept / "known_hosts").unlink()
    result = postern.run("sh", "-c", "echo planted >>dotfiles/known_hosts; echo ran",
                         **config(forge, WHOLE))
    assert result.stdout == "ran\n", result.stderr
    assert "planted" not in (kept / "known_hosts").read_text()


def test_out_of_view_the_users_file_may_come_and_change(postern, forge):
    usual = postern.home / ".ssh/known_hosts"
    line = usual.read_text()
    usual.unlink()
    assert postern.run("true", **config(forge, WHOLE)).returncode == 0 and not usual.exists()
    usual.write_text("")

    def replace():
        wait_for((postern.work / "started").exists, "the run")
        usual.with_name("new").write_text(line)
        usual.with_name("new").replace(usual)
        (postern.work / "replaced").touch()

    outside = threading.Thread(target=replace)
    outside.start()
    result = postern.run("sh", "-c", f"""touch started; until [ -e replaced ]; do sleep 0.05; done
        git ls-remote {URL}""", **config(forge, WHOLE))
    outside.join()
    assert result.returncode == 0 and "refs/heads/main" in result.stdout, result.stderr


def test_the_users_agent_logs_in_and_is_not_forwarded(postern, forge):
    socket = postern.root / "agent.sock"
    public = [make_key(postern.root / kind, kind) for kind in ("ed25519", "ecdsa", "rsa")]
    with subprocess.Popen([need("ssh-agent", "openssh-client"), "-Da", socket],
                          stdout=subprocess.DEVNULL) as agent:
        try:
            wait_for(socket.exists, "the agent")
            postern.env["SSH_AUTH_SOCK"] = str(socket)
            subprocess.run(["ssh-add", "-q", "ed25519", "ecdsa", "rsa"], cwd=postern.root,
                           env={"PATH": PATH, "SSH_AUTH_SOCK": socket}, check=True)
            client = serve(postern, forge, WHOLE, source={"type": "ssh_agent"})
            assert "takes no key of the credential forge for the user git" in \
                client.git("ls-remote", URL).stderr
            for key in public:
                forge.authorize(key)
                result = client.ssh("-A", f"-oIdentityAgent={socket}", "git.test", FETCH)
                assert "refs/heads/main" in result.stdout, result.stderr
                assert "Postern forwards no SSH agent" in result.stderr
                assert not any(line.startswith("SSH_AUTH_SOCK") for line in forge.environment)
        finally:
            agent.terminate()


def test_git_prints_what_is_missing(postern, forge):
    fetch = ("git", "ls-remote", URL)
    keyless = postern.run(*fetch, allow=[WHOLE]).stderr
    assert "credential_unavailable: this session has no SSH key for git.test:22" in keyless
    assert "source: {type: ssh_agent}" in keyless
    for settings, advice in (
            (config(forge, policy={"unlisted": "deny"}), "{host: git.test:22, protocol: ssh"),
            ({"policy": {"deny": ["git.test"]}}, "denied_by_rule"),
            ({}, "use `protocol: ssh` and a credential")):
        told = postern.run("sh", "-c", f"{shlex.join(fetch)} 2>&1", **settings).stdout
        assert "Postern, this sandbox's proxy, refused" in told and advice in told
    forge.origin.assert_untouched()


def test_taking_away_ends_a_command_that_runs(postern, forge):
    client = serve(postern, forge, WHOLE)
    with client.open() as running:
        client.proxy.reload(**config(forge, rule(repos=["acme/other"])))
        ends_with(running, "revoked: the policy no longer allows it")
    client.proxy.reload(**config(forge, WHOLE))
    with client.open() as running:
        postern.output("session", "freeze", "default")
        ends_with(running, "frozen")
    postern.output("session", "thaw", "default")
    with client.open() as running:
        postern.output("credential", "revoke", "forge")
        ends_with(running, "revoked")
    assert "credential_unavailable" in client.git("ls-remote", URL).stderr
    assert len(forge.commands) == 3


def test_a_lost_key_does_not_make_its_host_a_tunnel(postern, forge):
    tunnel = {"host": "git.test:22", "protocol": "tcp"}
    client = serve(postern, forge, tunnel)
    client.proxy.reload(policy={"allow": [tunnel]})
    assert "Postern" in client.git("ls-remote", URL).stderr
    assert not postern.audit("tunnel", decision="allow")
    forge.origin.assert_untouched()


def test_a_ttl_and_a_budget_end_commands(postern, forge):
    client = serve(postern, forge, WHOLE, policy={"budget": {"upload": "1MB"}})
    git = client.clone()
    commit_large(postern, git)
    assert "budget_exceeded" in git("push", "origin", "@:refs/heads/large").stderr
    assert forge.app.git("branch") == "* main"
    client.proxy.reload(**config(forge, WHOLE, ttl="2s"))
    with client.open() as running:
        ends_with(running, "`ttl`")


def test_a_reader_that_stalls_holds_up_the_origin(postern, forge):
    """With new keys on both sides as it goes, and a second command on the same connection."""
    size = 64 << 20
    forge.program("git-upload-archive", f"head -c {size} /dev/zero; touch {forge.root}/sent")
    with (forge.root / "config").open("a") as settings:
        settings.write("RekeyLimit 8M\n")
    proxy = postern.serve(daemon={"session_memory": "32MB"}, **config(forge, WHOLE))
    client = Client(postern, proxy)
    client.ssh_words += ["-oRekeyLimit=8M", "-oControlMaster=auto", f"-S{postern.root}/shared"]
    with client.open("git-upload-archive 'acme/app'") as stalled:
        for _ in range(3):
            assert "refs/heads/main" in client.ssh("git.test", FETCH).stdout
        assert not (forge.root / "sent").exists()
        assert len(stalled.stdout.read()) == size - 1 and stalled.wait(PATIENCE) == 0
    assert len({r["id"].rpartition(".")[0] for r in postern.audit("request", port=22)}) == 1


def test_another_client_and_what_openssh_would_never_send(postern, forge):
    need_module("paramiko", "python3-paramiko")
    paramiko = importlib.import_module("paramiko")
    client = serve(postern, forge, WHOLE)

    def log_in():
        transport = paramiko.Transport(client.proxy.tunnel("git.test", 22).socket)
        transport.start_client(timeout=PATIENCE)
        transport.auth_password("anyone", "anything")
        return transport

    with log_in() as transport:
        channels = [transport.open_session() for _ in range(16)]
        with pytest.raises(paramiko.ChannelException):
            transport.open_session()
        channels[0].exec_command(FETCH)
        channels[0].sendall(b"0000")
        assert b"refs/heads/main" in channels[0].makefile().read()
        assert channels[0].recv_exit_status() == 0

        # Nothing reads a channel that has no command, so its window stays shut.
        channels[1].out_window_size = 1 << 30
        flood = threading.Thread(target=flood_until_closed, args=(channels[1],))
        flood.start()
        flood.join(2)
        assert (1 << 30) - channels[1].out_window_size < 32 << 20
    flood.join(PATIENCE)

    with log_in() as transport:
        transport._sanitize_packet_size = lambda size: 10
        with contextlib.suppress(paramiko.SSHException, EOFError):
            transport.open_session().exec_command("id")
        wait_for(lambda: not transport.is_active(), "the connection's end")
    assert client.git("ls-remote", URL).returncode == 0


def flood_until_closed(channel):
    with contextlib.suppress(OSError, EOFError):
        channel.sendall(bytes(64 << 20))


def test_a_command_that_breaks_off_does_not_succeed(postern, forge):
    forge.program("git-upload-pack", "echo part; kill -9 $$")
    result = serve(postern, forge, WHOLE).ssh("git.test", FETCH)
    assert result.returncode != 0 and result.stdout == "part\n"


def test_a_workspace_secret_leaves_in_no_command_and_no_ref(postern, forge):
    secret = "made-up-5f1c9a7be2d84c03a6b1"
    (postern.work / ".env").write_text(f"API_KEY={secret}\n")
    result = postern.run("sh", "-c", f"""
        read -r secret; git ls-remote "git.test:acme/$secret"
        git clone -q {URL} w; git -C w push origin "@:refs/heads/$secret" """,
                         input=secret, **config(forge, WHOLE))
    assert result.returncode != 0
    assert len(postern.audit("request", reason="secret_leak", protocol="ssh")) == 2
    assert secret not in json.dumps([postern.audit(), forge.commands, forge.app.git("branch")])


def test_lfs_works_and_its_token_stays_outside(postern, forge):
    need("git-lfs")
    content, token = b"a large file\n", "RemoteAuth made-up-7c41d09e5b2a8f36"
    oid, api = hashlib.sha256(content).hexdigest(), f"{forge.origin.url}/acme/app.git/info/lfs"
    grant = json.dumps({"href": api, "header": {"Authorization": token}, "expires_in": 600})
    forge.program("git-lfs-authenticate", f"echo '{grant}'")

    def serve_lfs(request):
        body = request.read_body()
        if request.header("Authorization") != token:
            return request.reply(status=403)
        if not request.path.endswith("/objects/batch"):
            return request.reply(content if request.method == "GET" else b"")
        batch = json.loads(body)
        link = {"href": f"{api}/objects/{oid}", "header": {"Authorization": token}}
        objects = [{**each, "actions": {batch["operation"]: link}} for each in batch["objects"]]
        return request.reply(json.dumps({"objects": objects}),
                             headers={"Content-Type": "application/vnd.git-lfs+json"})

    forge.origin.route("/acme/app.git/info/lfs/*", serve_lfs)
    client = serve(postern, forge, rule(**AGENT), "git.test")
    git = client.clone()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"
    smudged = git("lfs", "smudge", input=pointer)
    assert smudged.stdout == content.decode(), smudged.stderr
    assert "no rule allows `lfs upload`" in git("lfs", "push", "--object-id", "origin", oid).stderr
    assert forge.commands[1:] == ["git: git-lfs-authenticate acme/app.git download"]
    client.proxy.reload(**config(forge, rule(**AGENT, lfs=["download", "upload"]), {
        "host": "git.test", "git": {"repos": ["acme/app"], "lfs": ["download", "upload"]}}))
    assert git("lfs", "push", "--object-id", "origin", oid).returncode == 0
    assert [r.body for r in forge.origin.requests if r.method == "PUT"] == [content]

    asked = ("git.test", "git-lfs-authenticate acme/app.git upload")
    shown = client.ssh(*asked).stdout
    assert json.loads(shown)["href"] == api and token.split()[1] not in shown
    for script in (f"echo 'Welcome {grant}'", f"echo '{grant}'; exit 1"):
        forge.program("git-lfs-authenticate", script)
        result = client.ssh(*asked)
        assert result.returncode != 0 and token.split()[1] not in result.stdout + result.stderr


def test_an_lfs_token_makes_no_push_over_https(postern, forge):
    api = f"{forge.origin.url}/acme/app.git/info/lfs"
    grant = {"href": api, "header": {"Authorization": "RemoteAuth made-up-7c41d09e5b2a8f36"}}
    forge.program("git-lfs-authenticate", f"echo '{json.dumps(grant)}'")
    client = serve(postern, forge, rule(**AGENT), "git.test")
    granted = client.ssh("git.test", "git-lfs-authenticate acme/app.git download").stdout
    for path in ("git-receive-pack", "info/lfs/../../git-receive-pack",
                 "info/lfs/..%2f..%2fgit-receive-pack"):
        assert client.proxy.request(
            "POST", f"{forge.origin.url}/acme/app.git/{path}", json.loads(granted)["header"],
            commands("refs/heads/main")).reason == "credential_misuse"
    assert forge.origin.requests == []


def test_a_tenant_brings_its_own_key_and_host_keys(postern, forge):
    postern.serve()
    definition = {"hosts": ["git.test:22"],
                  "source": {"type": "value", "value": forge.key.read_text()}}

    def put(ssh):
        return Control(postern).call("PUT", "/v1/tenants/acme/credentials/forge",
                                     definition | {"ssh": ssh})

    for ssh in ({}, {"known_hosts": str(postern.home / ".ssh/known_hosts")}):
        assert "reads no file of this host" in put(ssh).text
    assert put({"host_keys": [f"git.test {forge.host_keys['ed25519']}"]}).status < 300
    proxy = create(postern, "one", "--tenant", "acme",
                   policy={"allow": [WHOLE], "credentials": ["forge"]})
    listed = Client(postern, proxy).git("ls-remote", URL)
    assert "refs/heads/main" in listed.stdout, listed.stderr


@pytest.mark.parametrize("credential, cause", [
    ({"ssh": {"known_hosts": "absent"}}, "there is no file"),
    ({"ssh": {"known": 1}}, "known_hosts"),
    ({"ssh": {"host_keys": ["git.test AAAA"]}}, "a line of known_hosts"),
    ({"user": "a b"}, "only letters")])
def test_a_bad_setting_is_named_with_its_line(postern, forge, credential, cause):
    result = postern.cli("check", "-c", postern.configure(**config(forge, **credential)))
    assert result.returncode != 0 and re.search(rf"postern\.yaml:\d+: .*{cause}", result.stderr)


def test_explain_replay_and_learn_know_ssh(postern, forge):
    client = serve(postern, forge, policy={"unlisted": "learn"})
    assert client.clone()("push", "origin", "@:refs/heads/agent/a").returncode == 0
    client.proxy.stop()
    assert "{host: git.test:22, protocol: ssh, git: {repos: [acme/app], " \
        "push: [refs/heads/agent/a]}}" in postern.output("learn", "-c", postern.config_file)

    def under(*rules):
        return postern.configure(**config(forge, *rules, policy={"unlisted": "deny"}))

    def replay(*rules):
        return json.loads(postern.cli("audit", "replay", "--json", "--policy",
                                      under(*rules)).stdout)["changes"]

    assert replay(rule(**AGENT)) == []
    assert {(change["actions"], change["now"]) for change in replay(rule(repos=["acme/app"]))} == {
        ("prepare-push", "deny"), ("push refs/heads/agent/a", "deny")}

    def explain(*arguments):
        return json.loads(
            postern.cli("explain", "--json", "-c", under(rule(**AGENT)), *arguments).stdout)

    for url in (URL, "ssh://git@git.test/acme/app"):
        fetch = explain(url)
        assert (fetch["decision"], fetch["protocol"], fetch["actions"], fetch["credentials"]) == \
            ("allow", "ssh", "fetch", ["forge"])
    push = (URL, "--action", "push refs/heads/main")
    refused = explain(*push)
    assert refused["reason"] == "not_allowed"
    assert explain("--allow", refused["suggestion"], *push)["decision"] == "allow"


def test_a_ceiling_bounds_the_refs(postern, forge):
    proxy = postern.serve(ceiling=[rule(**AGENT)], **config(forge, WHOLE))
    git = Client(postern, proxy).clone()
    assert "above_ceiling" in git("push", "origin", "@:release").stderr
    assert git("push", "origin", "@:agent/a").returncode == 0
    assert forge.app.git("branch", "--format=%(refname:short)").split() == ["agent/a", "main"]
