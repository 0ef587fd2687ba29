"""The repository is the project: its worktrees and subdirectories, its home and its answers."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from credentials.test_workspace_secrets import answering, keys_at, offer
from support import PATH, PATIENCE, need
from support.repositories import Canary, Checkout, make_project
from support.shell import program, refusal, running, sh, write

KEY = "sk-proj-canary" + "Qw7Lk2Zx9Vb4Nm6Hj8" * 2


@pytest.fixture
def work(postern):
    top = make_project(postern)
    write(top / "app/main.js")
    write(top / "lib/util.js")
    write(top / ".gitignore", ".env\n")
    top.git("add", "-A")
    top.git("commit", "-qm", "Add packages")
    return top


def add_worktree(work, name="side"):
    work.postern.launcher()
    work.git("worktree", "add", "-q", work.postern.root / name)
    return Checkout(work.postern, work.postern.root / name)


def home_of(postern, directory):
    return Path(postern.output("home", "path", directory).strip())


def own_state(postern, kind, directory):
    """Where the state of a directory lies while it is a project of its own."""
    digest = hashlib.sha256(bytes(directory)).hexdigest()[:24]
    return postern.state / kind / "v1" / f"{directory.name}-{digest}"


def placeholder(postern, cwd, file=".env"):
    return sh(postern, f"cat {file}", cwd=cwd).stdout.strip().partition("=")[2]


def test_worktrees_and_subdirectories_share_a_home_and_placeholders(postern, work):
    side = add_worktree(work)
    for checkout in (work, side):
        write(checkout / ".env", f"OPENAI_API_KEY={KEY}\n")
    sh(postern, "cp .env ~/.env")
    for directory in (work / "app", side.path, side / "lib"):
        result = sh(postern, 'cmp ~/.env "$(git rev-parse --show-toplevel)/.env"; cat ~/.env',
                    cwd=directory)
        assert "OPENAI_API_KEY=sk-proj-" in result.stdout and "canary" not in result.stdout
    assert [home["project"] for home in postern.json("home", "list")] == [str(work.path)]


@pytest.mark.parametrize("mode", ["view", "private", "review"])
@pytest.mark.parametrize("linked", [False, True], ids=["main", "worktree"])
def test_git_works_from_a_subdirectory(postern, work, mode, linked):
    top = add_worktree(work) if linked else work
    remote = postern.root / "remote.git"
    work.git("init", "-q", "--bare", remote)
    write(top / "lib/util.js", "the user's edit\n")
    canary = Canary(postern)
    if mode == "private":
        postern.without_fuse()
    result = sh(postern, f"""
        git status --porcelain; git switch -qc topic; echo new > new.js; git add .
        git commit -qm New; git push -q {remote} topic; no touch ../new; no 'echo x >../README'
        git config core.fsmonitor {canary.path}
        cp /bin/true "$(git rev-parse --git-common-dir)/hooks/post-commit" """,
                cwd=top / "app", flags=["--write", remote, *["--review"] * (mode == "review")])
    assert result.stdout == " M lib/util.js\n" and "could not write" not in result.stderr
    if mode == "review":
        assert not (top / "app/new.js").exists()
        postern.output("changes", "apply", "app", remote, cwd=top.path)
        listed = json.loads(postern.output("changes", "list", "--json", cwd=top.path))
        assert "git" in [change["change"] for change in listed]
        postern.output("changes", "discard", work / ".git/config", work / ".git/hooks",
                       cwd=top.path)
        postern.output("changes", "apply", cwd=top / "app")
    assert top.git("status", "--porcelain", "-b") == "## topic\n M lib/util.js"
    assert top.git("log", "-1", "--format=%s") == "New"
    assert work.git("--git-dir", remote, "rev-parse", "topic") == top.git("rev-parse", "HEAD")
    assert not canary.has_run() and not (work / ".git/hooks/post-commit").exists()


def test_the_rest_of_the_repository_has_its_secrets_covered_and_hidden(postern, work):
    write(work / "lib/deep/.env", f"OPENAI_API_KEY={KEY}\n")
    write(work / "lib/notes.private", "canary")
    work.git("remote", "add", "origin", f"https://tess:{KEY}@forge.test/x")
    sh(postern, """
        grep -q OPENAI ../lib/deep/.env; no grep -r canary ..; test -z "$(git status -s)"
        git add -f ../lib/deep/.env""", cwd=work / "app", flags=["--hide", "*.private"])
    assert work.git("diff", "--cached", "--name-only") == ""


def branch_that_changes(work, *names):
    work.git("switch", "-qc", "other")
    for name in names:
        write(work / name, "other\n")
    work.git("add", "-A")
    work.git("commit", "-qm", "Change")
    work.git("switch", "-q", "main")


def index_flags(work):
    return {line[0] for line in work.git("ls-files", "-v").splitlines()}


def test_git_loses_nothing_of_what_it_cannot_write(postern, work):
    branch_that_changes(work, "README")
    write(work / "lib/util.js", "the user's edit\n")
    sh(postern, """
        git stash || true; git reset --hard || true; git clean -fdx .. || true
        no git switch other""", cwd=work / "app")
    assert (work / "lib/util.js").read_text() == "the user's edit\n"
    assert work.git("status", "--porcelain", "-b") == "## main\n M lib/util.js"
    work.git("fsck")


@pytest.mark.parametrize("linked", [False, True], ids=["main", "worktree"])
def test_what_would_change_a_file_outside_fails_whole(postern, work, linked):
    branch_that_changes(work, "app/main.js", "lib/util.js")
    top = add_worktree(work) if linked else work
    # Each start gives the files their owner anew.
    postern.launcher()
    top.git("config", "core.trustctime", "false")
    top.git("update-index", "--refresh")
    result = sh(postern, """
        start=$(git rev-parse HEAD)
        for command in 'switch other' 'checkout -f other' 'merge other' 'pull . other' \\
                'rebase other' 'cherry-pick other' 'reset --hard other'; do
            no git $command
            test "$(git rev-parse HEAD) $(git status -s)" = "$start "
        done
        echo mine > main.js; git stash -q; grep -q made-up main.js; git stash pop -q
        git commit -qam Mine; git reset -q --hard""", cwd=top / "app")
    assert "could not write" not in result.stderr
    assert top.git("show", "--format=", "--name-only") == "app/main.js"
    # The host's index has its own times again, so git need not read a file to know.
    assert top.git("diff-files", "--name-only", "README", "lib") == ""
    assert top.git("status", "--porcelain") == "" and index_flags(top) == {"H"}


def test_git_inside_sees_the_users_edits_and_keeps_the_users_flags(postern, work):
    write(work / "lib/util.js", "committed\n")
    work.git("commit", "-qam", "Change the library")
    work.git("update-index", "--skip-worktree", ".gitignore")
    result = sh(postern, "git reset -q HEAD~; git status -s", cwd=work / "app")
    assert result.stdout == " M ../lib/util.js\n"
    assert work.git("ls-files", "-v", ".gitignore", "lib") == "S .gitignore\nH lib/util.js"

    pipe = subprocess.PIPE
    process = postern.start("run", "-c", postern.configure(), "--", "sh", "-ec", """
        git status -s ../README; echo ready; read line
        until git status -s | grep -q README; do sleep 0.1; done
        git commit -qam Both""", cwd=work / "app", stdin=pipe, stdout=pipe, text=True)
    assert process.stdout.readline() == "ready\n"
    write(work / "README", "edited during the run\n")
    process.communicate("\n", PATIENCE)
    assert work.git("show", "--format=", "--name-only") == "README\nlib/util.js"


def test_a_sparse_checkout_works_from_a_subdirectory(postern, work):
    work.git("sparse-checkout", "set", "app")
    postern.launcher()
    work.git("config", "core.trustctime", "false")
    work.git("update-index", "--refresh")
    sh(postern, "echo mine > main.js; git stash -q; git stash pop -q; git reset -q --hard",
       cwd=work / "app")
    assert work.git("ls-files", "-v", "README", "lib") == "H README\nS lib/util.js"


def test_a_file_that_git_could_not_make_is_named_and_not_committed_away(postern, work):
    branch_that_changes(work, "lib/new.js")
    result = sh(postern, "git switch other || true; echo mine > main.js; git commit -qam Mine",
                cwd=work / "app")
    assert "index has changed for lib/new.js, which the sandbox could not write" in result.stderr
    assert work.git("show", "--format=", "--name-only") == "app/main.js"
    work.git("restore", "lib/new.js")
    assert work.git("status", "--porcelain") == "" and index_flags(work) == {"H"}


def test_a_read_only_working_directory_has_a_read_only_git(postern, work):
    for directory in (work / "app", add_worktree(work).path):
        sh(postern, "git log -1; no git branch new", cwd=directory, flags=["--read", "."])


def test_links_in_the_rest_of_the_repository_bring_nothing_into_view(postern, work):
    private = program(postern.home / "private/bin/tool", "echo canary")
    (work / "bin").symlink_to(private.parent)
    sh(postern, f"no test -e {private}", cwd=work / "app", env={"PATH": f"{work / 'bin'}:{PATH}"})
    assert "symbolic link" in refusal(postern, cwd=work / "app", flags=["--read", "../bin"])


def test_runs_from_the_top_and_a_subdirectory_overlap(postern, work):
    write(work / "app/.env", f"OPENAI_API_KEY={KEY}\n")
    work.git("config", "core.hooksPath", "app/hooks")
    with running(postern, "echo TOP=1 >> app/.env"):
        sh(postern, "grep -q TOP .env; echo APP=1 >> .env; touch hooks/pre-commit; "
                    "git commit -q --allow-empty -m App", cwd=work / "app")
        assert os.listdir(work / "app/hooks") == []
        assert "same --reveal" in refusal(postern, cwd=work / "app", flags=["--reveal", ".env"])
    postern.output("changes", "apply", "app/.env")
    assert (work / "app/.env").read_text() == f"OPENAI_API_KEY={KEY}\nTOP=1\nAPP=1\n"
    assert not (work / "app/hooks").exists()


def test_a_new_repository_in_a_subdirectory_uncovers_nothing(postern, work):
    write(work / "app/.env", f"OPENAI_API_KEY={KEY}\n")
    sh(postern, "git init -q; git add -f .env", cwd=work / "app")
    sh(postern, "no grep canary .env", cwd=work / "app")


def test_a_sandbox_cannot_make_a_directory_join_another_project(postern, work):
    add_worktree(work)
    sh(postern, "touch ~/private")
    stranger = write(postern.root / "stranger/below/file").parents[1]
    for forge in [f"echo gitdir: {work.path}/.git/worktrees/side > .git",
                  f"ln -s {work.path}/.git .git",
                  f"git init -q; echo {work.path}/.git > .git/commondir"]:
        # As if the last check had missed it.
        assert os.system(f"cd {stranger} && rm -rf .git && {forge}") == 0
        for directory in (stranger, stranger / "below"):
            sh(postern, f"no test -e ~/private; no test -e {work.path}", cwd=directory)

    shutil.rmtree(stranger / ".git")
    sh(postern, f"git -C {work.path} worktree add -q $PWD/made", cwd=stranger,
       flags=["--write", work.path])
    sh(postern, "no test -e ~/private", cwd=stranger / "made")
    sh(postern, "git worktree add -q .claude/worktrees/own")
    sh(postern, "test -e ~/private", cwd=work / ".claude/worktrees/own")


def test_a_sandbox_s_git_init_takes_in_no_project(postern):
    make_project(postern)
    below = write(postern.root / "code/below/file").parent
    other = write(postern.root / "other/file").parent
    sh(postern, "touch ~/private", cwd=below)
    sh(postern, f"""touch ~/planted; git init -q; git add -A; git commit -qm Take
        git worktree add -q {other}/made""", cwd=below.parent, flags=["--write", other])
    sh(postern, "no test -e ~/private", cwd=below.parent)
    sh(postern, "test -e ~/private; no test -e ~/planted", cwd=below)
    sh(postern, "no test -e ~/planted", cwd=other / "made")


def test_a_repository_of_dotfiles_is_not_the_project(postern):
    write(postern.home / "private")
    Checkout(postern, postern.home).begin()
    one, two = (write(postern.home / name / "file").parent for name in ("one", "two"))
    sh(postern, "no test -e ~/private; no test -e ~/.git; touch ~/mark", cwd=one)
    sh(postern, "no test -e ~/mark", cwd=two)


def test_another_users_repository_is_not_the_project(postern):
    if os.geteuid() != 0:
        pytest.skip("only root can make another user's files")
    top = Checkout(postern, postern.work).begin()
    below = write(top / "below/file").parent
    os.chown(top / ".git", 1001, 1001)
    sh(postern, "no test -e ../README", cwd=below)
    assert home_of(postern, below) != home_of(postern, top.path)


def test_old_homes_are_carried_over_with_nothing_lost(postern, work):
    side = add_worktree(work)
    old = {work.path: {"history": "top", "state.db": "top", "same": "same"},
           work / "app": {"history": "app", "state.db": "app", "state.db-wal": "app",
                          "same": "same", "sessions/app": "app"},
           side / "lib": {"sessions/lib": "lib"},
           write(work / "untracked/file").parent: {"sessions/late": "late"}}
    for directory, files in old.items():
        for name, text in files.items():
            write(own_state(postern, "homes", directory) / name, text)
    result = sh(postern, "cat ~/history ~/sessions/*; no test -e ~/state.db-wal")
    assert result.stdout == "topapplib" and "the files that differ are kept" in result.stderr

    with running(postern, "true"):
        assert "at a later run" in sh(postern, "true", cwd=work / "untracked").stderr
    sh(postern, "test -e ~/sessions/late", cwd=work / "untracked")
    postern.output("home", "prune", "--unknown")
    [kept] = [home for home in postern.json("home", "list") if home["project"] is None]
    assert sorted(os.listdir(kept["path"])) == ["history", "state.db", "state.db-wal"]
    assert sh(postern, "cat ~/history", flags=["--home", kept["name"]]).stdout == "app"


def test_old_answers_are_carried_over(postern, work, origins):
    write(work / "nested/file")
    side, nested = add_worktree(work), work.at("nested").begin()
    saved = {work.path: "top.test", work / "app": "app.test", side.path: "side.test",
             nested.path: "nested.test"}
    servers = {name: origins(name) for name in saved.values()}

    def scope(directory):
        return f"run in {directory} with {postern.config_file}"

    write(postern.state / "approvals.json", json.dumps({"version": 1, "scopes": {
        scope(directory): [{"rule": f"{name}:443",
                            "saved_at": "2026-03-01T10:00:00.123Z"}]
        for directory, name in saved.items()}}))
    sh(postern, "; ".join(f"{need('curl')} -s {server.url}" for server in servers.values()),
       cwd=side / "lib", policy={"unlisted": "ask"})
    assert [len(server.requests) for server in servers.values()] == [1, 1, 1, 0]

    def hosts(directory):
        listed = postern.json("approvals", "list", "--scope", scope(directory))
        return sorted(answer["host"] for answer in listed)

    assert hosts(work.path) == hosts(work / "app") == ["app.test", "side.test", "top.test"]
    postern.output("approvals", "forget", "--all", "--scope", scope(work / "app"))
    assert [answer["host"] for answer in postern.json("approvals", "list")] == ["nested.test"]


def test_a_directory_keeps_its_held_changes_when_it_joins(postern):
    app = write(postern.work / "app/.env", f"OPENAI_API_KEY={KEY}\n").parent
    write(postern.work / ".gitignore", ".env\n")
    sh(postern, "true")
    sh(postern, "echo NEW=1 >> .env", cwd=app)
    make_project(postern, unprivileged=False)
    before = sh(postern, "cat .env", cwd=app).stdout
    assert before.endswith("NEW=1\n")
    postern.output("changes", "apply", cwd=app)
    assert (app / ".env").read_text() == f"OPENAI_API_KEY={KEY}\nNEW=1\n"
    assert placeholder(postern, app) == placeholder(postern, postern.work, "app/.env")
    assert placeholder(postern, app) not in before


def test_a_named_home_follows_its_name(postern):
    other = write(postern.root / "other/file").parent
    sh(postern, "touch ~/mark", flags=["--home", "client"])
    sh(postern, "test -e ~/mark", flags=["--home", "client"], cwd=other)
    sh(postern, "no test -e ~/mark")
    home = Path(postern.output("home", "path", "--home", "client").strip())
    assert (home / "mark").exists()
    postern.output("home", "reset", "--home", "client")
    assert not home.exists()
    for name in ("../v1", "a.lock"):
        assert "letters, digits" in refusal(postern, flags=["--home", name])
    assert "exclude" in refusal(postern, flags=["--home", "a", "--fresh"])


def test_reset_of_a_missing_directory_spares_the_project_around_it(postern, work):
    write(work / "nested/file")
    nested = work.at("nested").begin()
    for directory in (work.path, nested.path):
        sh(postern, "touch ~/mark", cwd=directory)
    shutil.rmtree(nested.path)
    assert "no private home" in postern.output("home", "reset", "misspelt")
    assert "Deleted" in postern.output("home", "reset", "nested")
    assert [home["project"] for home in postern.json("home", "list")] == [str(work.path)]
    sh(postern, "test -e ~/mark")


def test_prune_deletes_only_the_homes_whose_project_is_gone(postern):
    gone = write(postern.root / "gone/file").parent
    sh(postern, "mkdir -p ~/cache/sealed; chmod -R a-w ~/cache", cwd=gone)
    sh(postern, "true", flags=["--home", "client"])
    write(own_state(postern, "homes", postern.root / "older") / "history")
    shutil.rmtree(gone)

    def states():
        return sorted((home["state"], home["in_use"]) for home in postern.json("home", "list"))

    with running(postern, "true"):
        assert f"({gone})" in postern.output("home", "prune", "--dry-run")
        assert states() == [("gone", False), ("named", False), ("present", True),
                            ("unknown", False)]
        assert f"({gone})" in postern.output("home", "prune")
        assert "--home client" in postern.output("home", "list") and len(states()) == 3
    with running(postern, "true", flags=["--home", "busy"]):
        assert "In use" in postern.output("home", "prune", "--named", "--unknown")
        assert states() == [("named", True), ("present", False)]


def test_a_keys_answers_and_doubts_go_with_its_directory(postern, origins):
    shop, openai = origins("shop.test"), origins("api.openai.com")
    hooks, asked = answering(postern, "always")
    config = {"cwd": postern.work / "app", "allow": [shop.name, openai.name]}
    write(postern.work / "app/.env", "SHOP_KEY=Zq7c41d8cd98f00b204e9800998ecf8427e\n")
    sh(postern, "true")
    sh(postern, f"""{offer("SHOP_KEY", shop.url)}
        mkdir -p a/b/c; echo OPENAI_API_KEY={KEY} > a/b/c/.env""", hooks=hooks, **config)
    assert len(asked()) == 1

    make_project(postern, unprivileged=False).git("rm", "-rq", "--cached", "app")
    before = placeholder(postern, postern.work, "app/.env")
    sh(postern, f"""grep -q {before} .env; {offer("SHOP_KEY", shop.url)}
        cd a/b/c; {offer("OPENAI_API_KEY", openai.url)}""", **config)
    assert keys_at(shop) == ["Bearer Zq7c41d8cd98f00b204e9800998ecf8427e"] * 2
    assert f"Bearer {KEY}" not in keys_at(openai)
