"""Git takes no placeholder to the host, and its directory shows no secret to the sandbox."""

import pytest
from support import wait_for
from support.repositories import make_project
from support.shell import running, sh, write

from .test_held_secrets import ask, dotenv

TOKEN = "canary7Qx2Lm9Rv4Tb8Nc1Wd6"
URL = f"https://tess:{TOKEN}@forge.test/a"


class Mode:
    """One of the three ways in which a sandbox gets git's directory."""

    def __init__(self, postern, name):
        self.postern, self.name = postern, name
        self.flags = ["--review"] if name == "review" else []

    def settle(self):
        """Gives what was said."""
        if self.name != "review":
            return ""
        result = self.postern.cli("changes", "apply")
        assert result.returncode == 0, result.stderr
        return result.stdout + result.stderr

    def run(self, script):
        return sh(self.postern, script, flags=self.flags).stderr + self.settle()


@pytest.fixture(params=["view", "private", "review"])
def mode(request, postern):
    if request.param == "private":
        postern.without_fuse()
    return Mode(postern, request.param)


@pytest.fixture
def work(postern, mode):
    return make_project(postern)


def committed(work):
    return set(work.git("log", "--branches", "--tags", "HEAD", "--format=", "--name-only").split())


@pytest.mark.parametrize("packed", [False, True])
def test_a_tracked_file_that_git_writes_during_a_run_stays_as_it_is(mode, work, packed):
    work.git("switch", "-qc", "up")
    write(work / ".env.test", dotenv())
    for number in range(30):
        write(work / f"more/{number}")
    work.git("add", "-A")
    work.git("commit", "-qm", "Up")
    work.git("switch", "-q", "main")
    if packed:
        work.git("gc", "-q")
    notes = mode.run("""sleep 0.1; git merge -q up; git clone -q . copy; sleep 0.3; rm -rf copy
                        echo b > b; git add -A; git commit -qm Unrelated""")
    assert work.git("show", "--format=", "--name-only", "main").split() == ["b"]
    assert (work / ".env.test").read_text() == dotenv() and "secrets" not in notes


def test_git_can_leave_and_come_back_to_a_branch_that_adds_a_setting(mode, work):
    work.git("commit", "-q", "--allow-empty", "-m", "Later")
    work.git("switch", "-qc", "topic", "main~")
    write(work / ".mcp.json", "{}\n")
    work.git("add", "-A")
    work.git("commit", "-qm", "Setting")
    mode.run("""git switch -q main; git switch -q topic; git rebase -q main; grep -q {} .mcp.json
                git rm -q .mcp.json; git add -A; git commit -qm Removed""")
    assert work.git("log", "--format=%s", "topic").split() == [
        "Removed", "Setting", "Later", "Begin"]


@pytest.mark.parametrize("version, start", [
    ("2", ""), ("4", "git switch -qc topic"), ("2", "git switch -q --detach")])
def test_a_covered_file_that_is_added_by_force_stays_out(mode, work, version, start):
    long = "app/" + "x" * 150
    for name in (".env", "app/.env", f"{long}/.env", f"{long}/.env.local"):
        write(work / name, dotenv())
    work.git("update-index", "--index-version", version)
    said = mode.run(f"""{start}
        touch app/.a app/.envy {long}/.a {long}/z; git add -f .; git commit -qm All""")
    assert ".env was not staged" in said
    others = {"README", "app/.a", "app/.envy", f"{long}/.a", f"{long}/z"}
    assert set(work.git("ls-files").split()) == others
    if mode.name == "view":
        assert committed(work) == others
    else:
        assert committed(work) == {"README"} and work.git("branch", "--show-current") == "main"
        (kept,) = work.git("for-each-ref", "--format=%(refname)", "refs/postern").split()
        assert work.git("log", "-1", "--format=%s", kept) == "All"
        assert f"kept as {kept.removeprefix('refs/')}" in said
    work.git("fsck")
    work.git("reset", "-q", "--hard")
    assert (work / ".env").read_text() == (work / "app/.env").read_text() == dotenv()


def test_an_ordinary_commit_leaves_out_only_what_is_covered(postern, mode, work):
    write(work / "early.env", dotenv())
    with running(postern, "echo ready; exec sh", flags=mode.flags) as run:
        write(work / "late.env", dotenv(2))
        wait_for(lambda: ask(run, "git check-ignore late.env || echo no") == "late.env")
        assert ask(run, "echo PORT=1 | tee .env > .env.test; git add -A && git commit -qm Work; "
                        "echo $? $(git status --short)") == "0"
    assert "placeholders over" not in run.notes + mode.settle()
    assert committed(work) == {"README", ".env", ".env.test"}


@pytest.mark.parametrize("mode", ["view", "private"], indirect=True)
def test_a_covered_file_is_known_in_a_renamed_directory(mode, work):
    write(work / "app/.env", dotenv())
    mode.run("mv app web; touch web/a; git add -A; git commit -qm Moved")
    assert set(work.git("ls-files").split()) == {"README", "web/a"}
    assert "web/.env" not in committed(work)


def test_a_covered_file_that_the_user_then_commits_keeps_its_values(mode, work):
    write(work / ".env", dotenv())
    mode.run("touch a")
    work.git("add", ".env")
    work.git("commit", "-qm", "Mine")
    mode.run("""no grep canary .env; echo 2 >> README; git commit -qam One; touch b; git add -A
                git commit -qm Two; git update-index --no-skip-worktree .env
                git add -f .env || true""")
    assert work.git("log", "-1", "--format=%s") == "Two"
    assert work.git("show", "HEAD:.env") == work.git("show", ":.env") == dotenv().strip()
    assert work.git("ls-files", "-v", ".env") == "H .env" and work.git("status", "--short") == ""


def test_logs_and_backups_show_no_token(postern, mode, work):
    work.git("switch", "-qc", "ahead")
    work.git("commit", "-q", "--allow-empty", "-m", "Ahead")
    work.git("switch", "-qc", "pulled", "main")
    work.git("-c", f"url.{work.path}.insteadOf={URL}", "pull", "-q", URL, "ahead")
    line = (work / ".git/logs/HEAD").read_text().splitlines(keepends=True)[-1]
    assert TOKEN in line
    work.git("switch", "-q", "main")
    write(work / ".git/logs/refs/heads/long", line * 2000)
    config = (f'[remote "a"]\n\turl = {URL}\n'
              f"[http]\n\textraheader = Authorization: Bearer {TOKEN}\n")
    files = dict.fromkeys(["config.bak", "config~", "config.orig", "saved"], config) | {
        ".config.swp": "b0VIM\0\0" + config.replace("\n", "\0"), "remotes/a": f"URL: {URL}\n",
        "branches/a": f"{URL}#main\n", "lfs/logs/1.log": f"Endpoint={URL}/info/lfs\n",
        "hooks/publish": f"git push {URL}\n", "credentials": URL + "\n",
        "FETCH_HEAD": f"branch 'main' of https://forge.test/a?private_token={TOKEN}\n"}
    for name, text in files.items():
        write(work / ".git" / name, text)
    sh(postern, """
        no grep -r canary .git; grep -q forge.test .git/config.bak
        git reflog pulled | grep -q 'pull -q https://tess:[*]*@forge.test/a'
        git commit -q --allow-empty -m Inside; git branch -m pulled renamed
        echo >> .git/config~; mv .git/config.orig .git/description
        mv .git/logs/refs/heads/long .git/COMMIT_EDITMSG; no grep -r canary .git""",
       flags=mode.flags)
    if mode.name == "review":
        postern.output("changes", "discard", ".git/config~", ".git/config.orig")
    mode.settle()
    log = (work / ".git/logs/HEAD").read_text()
    assert TOKEN in log and "commit: Inside" in log
    assert (work / ".git/config.bak").read_text() == config


@pytest.mark.parametrize("mode", ["view"], indirect=True)
def test_a_log_that_is_open_or_edited_shows_no_token(postern, mode, work):
    with running(postern, "exec 7<> .git/logs/HEAD; echo ready; exec sh") as run:
        work.git("update-ref", "-m", f"pull {URL}", "HEAD", work.git(
            "commit-tree", "-m", "Pulled", "HEAD^{tree}"))
        log = (work / ".git/logs/HEAD").read_bytes()
        ask(run, f"truncate -s {log.rindex(b'@forge')} .git/logs/HEAD; printf xxx | dd "
                 f"of=.git/logs/HEAD bs=1 seek={log.rindex(b'://')} conv=notrunc; echo")
        assert ask(run, "grep -c forge.test .git/logs/HEAD") == "1"
        assert ask(run, "cat - .git/logs/HEAD <&7 | grep -c canary") == "0"
    assert (work / ".git/logs/HEAD").read_bytes().startswith(log)
