"""A project's `.postern.yaml`, and `postern trust`."""

import json
import os

import pytest
from support import need
from support.credentials import SECRET, config_with
from support.repositories import make_project
from support.services.issuers import GitHub
from support.shell import program, refusal, running, sh, write
from support.terminal import Terminal


class Project:
    def __init__(self, postern):
        self.postern, self.checkout = postern, make_project(postern, unprivileged=False)
        self.file = postern.work / ".postern.yaml"
        postern.configure()

    def cli(self, *arguments, **options):
        return self.postern.cli(*arguments, "-c", self.postern.config_file, **options)

    def trust(self, text=None):
        if text is not None:
            write(self.file, text)
        result = self.cli("trust", "--yes")
        assert result.returncode == 0, result.stderr
        return result.stdout

    def complaint(self, text):
        write(self.file, text)
        result = self.cli("trust", "--yes")
        assert result.returncode == 2 and self.postern.json("trust", "--list") == []
        return result.stderr

    def decisions(self, *hosts, **options):
        return [json.loads(self.cli("explain", "--json", f"https://{host}.test/", **options).stdout)
                ["decision"] for host in hosts]


@pytest.fixture
def project(postern):
    return Project(postern)


def test_it_counts_only_while_it_is_as_it_was_trusted(postern, origin, project):
    def fetch():
        return postern.run(need("curl"), "-s", "https://api.test/")

    write(project.file, "policy: {allow: api.test}\n")
    [line] = fetch().stderr.splitlines()[:1]
    assert ".postern.yaml is not trusted" in line and "`postern trust`" in line
    unasked = project.cli("trust", input="y\n")
    assert unasked.returncode == 1 and "api.test" in unasked.stdout and "--yes" in unasked.stderr
    assert project.cli("trust", "--show").returncode == 0
    assert "is not trusted" in fetch().stderr
    origin.assert_untouched()

    project.trust()
    result = fetch()
    assert (result.stdout, result.stderr) == (origin.greeting, "")
    assert ".postern.yaml:1" in project.cli("explain", origin.url).stdout
    assert postern.serve().get(origin.url).status == 403

    write(project.file, "policy: {allow: [api.test, b.test]} \n")
    assert "has changed since you trusted it" in fetch().stderr and len(origin.requests) == 1
    changes = project.trust().split("Changes from")[1].splitlines()[1:]
    assert changes[:2] == ["  + Reach with no question: b.test", ""]
    assert fetch().stdout == origin.greeting


@pytest.mark.parametrize("answer, decision", [("y", "allow"), ("", "ask"), ("yesterday", "ask")])
def test_the_answer_is_about_what_was_shown(postern, project, answer, decision):
    shown = "policy: {allow: a.test}\n"
    write(project.file, shown)
    terminal = Terminal()
    terminal.type("y\n")
    assert "a.test" in terminal.start(postern, "trust").expect("Trust it? [y/N]")
    write(project.file, "policy: {allow: b.test}\n")
    terminal.type(answer + "\n")
    assert terminal.wait() == (0 if answer == "y" else 1)
    terminal.close()
    assert project.decisions("a", "b") == ["ask", "ask"]
    write(project.file, shown)
    assert project.decisions("a", "b") == [decision, "ask"]


def test_everything_that_it_allows_is_shown_and_printable(postern, project):
    postern.configure(credentials=config_with(postern)["credentials"])
    (postern.home / "data").mkdir()
    write(postern.work / "etc/base.yaml", "policy: {presets: github}\nsandbox: {write: ../.idea}\n")
    (postern.work / ".idea").mkdir()
    shown = project.trust(r"""
extends: etc/base.yaml
policy:
  allow: [{host: "db.test:5432", protocol: tcp}, bücher.test]
  credentials: [api, {name: other, optional: true}]
  budget: {upload: 5MB}
sandbox:
  read: ~/data
  reveal: STRIPE_KEY
  host_ports: 5433
  publish: "8080:3000"
  devices: /dev/null
  env: [AWS_PROFILE, {MODE: "\e[2Ja\nb"}]
""")
    for text in ("with etc/base.yaml", "protocol: tcp} (anything, unseen)", "xn--bcher-kva.test",
                 "api, from your variable REAL_KEY, at api.test", "other (optional: true)",
                 "from your variable GH_TOKEN", "budget: {upload: 5MB}", f"  {postern.home}/data\n",
                 f"  {postern.work}/.idea\n", "secrets of:\n  STRIPE_KEY\n",
                 "AWS_PROFILE, with your real value", r"MODE=\x1b[2Ja\x0ab", "ports:\n  5433\n",
                 "ports:\n  8080:3000\n", "devices:\n  /dev/null\n"):
        assert text in shown
    for rule in postern.json("preset", "show", "github")["allow"]:
        assert f"  {rule} (preset github)\n" in shown
    assert shown.replace("\n", "").isprintable() and SECRET not in shown


@pytest.mark.parametrize("text, error", [
    ("credentials: {a: {hosts: a.test, source: {type: command, argv: [id]}}}", "`credentials`"),
    ("policy: {credentials: {name: api, source: {type: env, name: HOME}}}", "key 'source'"),
    ("policy: {credentials: {name: api, hosts: b.test}}", "key 'hosts'"),
    ("policy: {credentials: other}", "no credential 'other'"),
    *((f"{key}: {{}}", f"can't have `{key}`") for key in (
        "hooks", "network", "ca", "audit", "daemon", "tenants", "kubernetes", "future")),
    ("sandbox: {sign: api}", "can't have `sandbox.sign`"),
    ("policy: {no_approver: hold}", "can't have `policy.no_approver`"),
    ("policy: {unlisted: learn}", "cannot be 'learn'"),
    ("policy: {allow: 10.0.0.1}", "`network.grantable`"),
    ("policy: {allow: {host: a.test, addresses: 10.0.0.0/8}}", "`network.grantable`"),
    ("sandbox: {env: REAL_KEY}", "a credential's source reads REAL_KEY"),
    ("allow: a.test", "belongs under `policy:`"),
    ("[a.test]", "must hold keys"),
    ('"\\e[2J": 1', r"\x1b[2J"),
    *((f"extends: {name}", "only files of its repository") for name in (
        "../postern.yaml", "~/a.yaml", "/etc/a.yaml", "profile")),
    ("extends: link.yaml", "no symbolic link"),
    ("extends: up/postern.yaml", "no symbolic link")])
def test_what_it_may_not_say(postern, project, text, error):
    postern.configure(credentials=config_with(postern)["credentials"])
    (postern.work / "link.yaml").symlink_to(write(postern.work / "real.yaml", ""))
    (postern.work / "up").symlink_to("..")
    complaint = project.complaint(f"\n{text}\n")
    assert f"{project.file}:2: " in complaint and error in complaint


def test_it_loosens_nothing_of_the_users(postern, project):
    postern.configure(policy={"unlisted": "deny", "deny": "a.test", "ask": "b.test",
                              "budget": {"upload": "1KiB"}})
    project.trust("policy: {allow: [a.test, b.test, c.test], deny: [], ask: , unlisted: ask,\n"
                  "  budget: {upload: 1GiB, upload_per_host: 512}}\n")
    assert project.decisions(*"abcd") == ["deny", "ask", "allow", "deny"]
    assert "1.0 KiB a session, 512 B a host" in project.cli("check").stdout


@pytest.mark.parametrize("change", ["edit", "edit a base", "delete", "link", "revoke", "nest"])
def test_no_change_lifts_a_restriction(postern, origin, project, change):
    write(postern.work / "app/keys/a.txt")
    write(postern.work / "app/locked/a.txt")
    base = write(postern.work / "base.yaml", "policy: {deny: api.test}\n")
    project.trust("extends: base.yaml\nsandbox: {hide: app/keys/*, read: app/locked, env: {A: 1}}\n"
                  "policy: {allow: c.test, ask: b.test, unlisted: deny, budget: {upload: 1MiB}}\n")
    here = postern.work / "app" if change == "nest" else postern.work
    if change in ("edit", "edit a base"):
        write(project.file if change == "edit" else base, "policy: {allow: c.test}\n[")
    elif change == "revoke":
        assert project.cli("trust", "--revoke").returncode == 0
    elif change == "nest":
        project.checkout.at("app").git("init", "-q")
    else:
        project.file.rename(postern.work / "moved.yaml")
        if change == "link":
            project.file.symlink_to("moved.yaml")

    result = sh(postern, f"""cd {postern.work}/app; test ! -s keys/a.txt; no touch locked/a.txt
        test -z "$A"; {need("curl")} -s https://api.test/""", allow=["api.test", "b.test"],
                cwd=here)
    assert "denied_by_rule" in result.stdout
    assert change == "nest" or result.stderr.count("`postern trust`") == 1
    origin.assert_untouched()
    assert project.decisions("b", "c", cwd=here) == ["ask", "deny"]
    assert "1.0 MiB a session" in project.cli("check", cwd=here).stdout


def test_it_names_and_narrows_a_credential_and_a_change_does_not_undo_that(postern, origins):
    github = GitHub(origins, postern)
    project = Project(postern)
    config = config_with(postern, allow=["github.test"], hosts=["github.test"], source=(
        github.source | {"installation_id": 5678, "permissions": {"contents": "write"}}))
    users = {**config, "policy": {"allow": "github.test"}}
    postern.configure(**users)
    assert "does not give the permission" in project.complaint(
        "policy: {credentials: {name: api, permissions: {pages: write}}}")
    project.trust("policy:\n  credentials:\n"
                  "    - {name: api, repositories: widget, permissions: {contents: read}}\n")
    call = f"{need('curl')} -s -H \"Authorization: Bearer ${{KEY:-theirs}}\" https://github.test/"
    sh(postern, call, **users)
    project.file.unlink()
    assert "foreign_credential" in sh(postern, call, **users).stdout
    sh(postern, call, **config)
    assert github.minted == [{"repositories": ["widget"], "permissions": {"contents": "read"}}] * 2


@pytest.mark.parametrize("policy", ["presets: anthropic",
                                    "allow: {host: api.anthropic.com, methods: GET}"])
def test_deleting_it_does_not_bring_in_an_agents_preset(postern, project, policy):
    agent = program(postern.work / "claude", 'echo "${ANTHROPIC_API_KEY:+a key}"')
    postern.env["ANTHROPIC_API_KEY"] = SECRET
    assert postern.run(agent).stdout == "a key\n"
    project.trust(f"policy: {{{policy}}}\n")
    project.file.unlink()
    assert postern.run(agent).stdout == "\n"
    assert "a copy of your set-up in ~/.claude" in project.trust("policy: {presets: claude}\n")


def test_worktrees_and_branches_share_trust_and_other_repositories_do_not(postern, project):
    git = project.checkout.git
    project.trust("policy: {allow: [a.test, b.test]}\n")
    git("add", "-A")
    git("commit", "-qm", "First")
    git("worktree", "add", "-q", "-b", "other", postern.root / "other")
    git("clone", "-q", ".", postern.root / "clone")
    project.trust("policy: {allow: c.test, deny: b.test}\n")
    (postern.work / "sub").mkdir()
    assert project.decisions(*"abc", cwd=postern.work / "sub") == ["ask", "deny", "allow"]
    # The older version allows what it did, but for what the latest denies.
    assert project.decisions(*"abc", cwd=postern.root / "other") == ["allow", "deny", "ask"]
    assert project.decisions(*"abc", cwd=postern.root / "clone") == ["ask", "ask", "ask"]


def test_taking_trust_back(postern, project):
    first = "policy: {allow: a.test, deny: b.test}\n"
    project.trust(first)
    [listed] = postern.json("trust", "--list")
    assert (listed["project"], listed["revoked"]) == (str(postern.work), False)
    postern.output("trust", "--revoke")
    assert "revoked" in postern.output("trust", "--list")
    project.trust("policy: {deny: b.test}\n")
    write(project.file, first)
    assert project.decisions("a", "b") == ["ask", "deny"]

    project.file.unlink()
    assert "  - Never reach: b.test" in project.trust()
    assert project.decisions("b") == ["ask"] and project.cli("check").stderr == ""

    [record] = postern.state.glob("trusted-projects/*.json")
    record.write_text('{"version": 2}')
    assert "format version 2" in refusal(postern)
    postern.output("trust", "--forget", postern.work, cwd=postern.home)
    assert postern.json("trust", "--list") == []
    assert postern.cli("trust", "--forget").returncode == postern.cli("trust").returncode == 1


@pytest.mark.parametrize("kind", ["invalid", "huge", "fifo", "link", "directory"])
@pytest.mark.parametrize("known", [False, True])
def test_an_untrusted_file_of_any_kind_costs_a_run_one_line(postern, project, kind, known):
    if known:
        project.trust("policy: {deny: a.test}\n")
        project.file.unlink()
    if kind == "fifo":
        os.mkfifo(project.file)
    elif kind == "link":
        project.file.symlink_to(write(postern.home / "private", "canary: 1\n"))
    elif kind == "directory":
        project.file.mkdir()
    else:
        os.truncate(write(project.file, "canary: ["), 1 << 32 if kind == "huge" else 9)
    result = sh(postern, f"echo started; no cat {postern.home}/private")
    if kind == "huge":
        sh(postern, "no 'echo > .postern.yaml'; no rm .postern.yaml")
        assert not [path for path in postern.state.rglob("*") if path.stat().st_size > 1 << 24]
    assert result.stdout == "started\n" and result.stderr.count("\n") == 1
    assert "`postern trust`" in result.stderr and "canary" not in result.stderr
    assert project.cli("trust", "--yes").returncode == 2


@pytest.mark.parametrize("key", ["read", "write", "reveal"])
@pytest.mark.parametrize("target", ["../home", ".git"])
def test_a_trusted_path_that_becomes_a_link_is_refused(postern, project, key, target):
    for directory in (postern.work / "out/hooks", postern.work / "sub", postern.home / "hooks"):
        directory.mkdir(parents=True)
    project.trust(f"sandbox:\n  {key}: out/hooks\n")
    sh(postern, "true", cwd=postern.work / "sub")
    (postern.work / "out").rename(postern.work / "was")
    (postern.work / "out").symlink_to(target)
    message = refusal(postern, cwd=postern.work / "sub")
    assert f"{project.file}:2: " in message and f"symbolic link {postern.work}/out," in message


def test_a_path_out_of_the_checkout_is_the_same_from_every_worktree(postern, project):
    shown, beside = write(postern.root / "data/a"), write(postern.root / "far/data/a")
    project.trust("sandbox: {read: ../data}\n")
    project.checkout.git("add", "-A")
    project.checkout.git("commit", "-qm", "Add")
    project.checkout.git("worktree", "add", "-q", postern.root / "far/tree")
    sh(postern, f"cat {shown}; no cat {beside}", cwd=postern.root / "far/tree")


def test_a_change_inside_is_held_back_and_one_outside_ends_nothing(postern, project):
    text = "policy: {deny: a.test}\n"
    project.trust(text)
    with running(postern, "echo 'policy: {allow: b.test}' > .postern.yaml") as process:
        assert project.file.read_text() == text
        assert project.cli("check").stderr == ""
        write(postern.work / "new", "policy: {deny: c.test}\n").rename(project.file)
    assert process.returncode == 0, process.notes
    assert project.file.read_text() == "policy: {deny: c.test}\n"


def test_a_reload_follows_the_trust(postern, origins, project):
    def fetch_after_reload(origin):
        postern.output("session", "reload", "live")
        return postern.output("session", "exec", "live", "--", need("curl"), "-s", origin.url)

    allowed, denied = origins("a.test"), origins("b.test")
    project.trust("policy: {deny: b.test}\n")
    with running(postern, "true", flags=["--name", "live"], allow=["b.test"]):
        write(project.file, "policy: {allow: a.test}\n")
        assert "no_approver" in fetch_after_reload(allowed)
        assert "denied_by_rule" in fetch_after_reload(denied)
        project.trust("policy: {allow: a.test, deny: b.test}\n")
        assert fetch_after_reload(allowed) == allowed.greeting
        postern.output("trust", "--revoke")
        assert "no_approver" in fetch_after_reload(allowed)
    assert len(allowed.requests) == 1
    denied.assert_untouched()
    assert postern.record("session", state="started")["project_file"] == str(project.file)
    assert [record.get("project_file") for record in postern.audit("change", action="reload")] == [
        None, None, str(project.file), None]


def test_the_other_spelling_is_pointed_out(postern, project):
    write(postern.work / ".postern.yml", "policy: {allow: a.test}\n")
    for command in ("check", "trust"):
        assert "rename it to .postern.yaml" in project.cli(command).stderr
    assert project.decisions("a") == ["ask"]
