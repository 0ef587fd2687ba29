"""The host's git never runs what the sandbox wrote, even for a moment."""

import os
import signal
from pathlib import Path

import pytest
from support import PATIENCE, wait_for
from support.repositories import Canary, Checkout, busy_git, make_project
from support.shell import program, running, sh, write


@pytest.fixture
def work(postern):
    return make_project(postern)


@pytest.fixture
def canary(postern):
    return Canary(postern)


@pytest.fixture
def submodules(postern, work):
    """`deps/lib` is checked out, and `deps/absent` is not."""
    library = Checkout(postern, postern.root / "library").begin()
    for name in ("deps/lib", "deps/absent"):
        work.git("submodule", "-q", "add", library.path, name)
    work.git("commit", "-qm", "Submodules")
    work.git("submodule", "-q", "deinit", "deps/absent")


TOOLS = """
    setting() { printf '[core]\\n\\tfsmonitor = %s\\n' $CANARY; }
    plant() { git init -q $1; git -C $1 commit -q --allow-empty -m E; setting >> $1/.git/config; }
    stand_in() {
        mkdir -p objects refs; echo 'ref: refs/heads/main' > HEAD; cp .git/index .
        { setting; printf '\\trepositoryformatversion = 0\\n\\tbare = false\\n\\tworktree = .\\n'
        } > config
    }
"""
LOOPS = {
    "append": "setting >> .git/config",
    "git config": "git config core.fsmonitor $CANARY; git config --unset core.fsmonitor",
    "rename": "{ cat .git/config; setting; } > .git/description; mv .git/description .git/config",
    "open lock": """exec 7> .git/config.lock; cat .git/config >&7; mv .git/config.lock .git/config
                    setting >&7""",
    "host's lock": "setting >> .git/config.lock; rm .git/config.lock",
    "hard link": """ln .git/config .git/ORIG_HEAD; ln .git/config c
                    setting | tee -a c .git/ORIG_HEAD""",
    "link": """setting > c; ln -sf ../c .git/config; ln -s ../config .git/refs/c
               setting >> .git/refs/c""",
    "include": "setting > c; git config include.path ../c",
    "worktree config": """git config extensions.worktreeConfig true
                          git config --worktree core.fsmonitor $CANARY""",
    "commondir": "plant other; echo ../other/.git > .git/commondir",
    "hook": "ln -sf $CANARY .git/hooks/post-index-change; touch README",
    "hooks directory": """mkdir -p .git/refs/h
                          printf '#!/bin/sh\\n%s' $CANARY > .git/refs/h/post-index-change
                          chmod +x .git/refs/h/*; rm -r .git/hooks; mv -T .git/refs/h .git/hooks
                          touch README""",
    "filter": "git config filter.f.clean $CANARY; echo '* filter=f' > .gitattributes; touch README",
    "whole directory": "plant other; mv .git old && mv other/.git .git",
    "no HEAD": "stand_in; rm .git/HEAD; echo junk > .git/HEAD; chmod 0 .git/HEAD",
    "no objects": "stand_in; chmod 0 .git/objects .git/refs .git; rm -r .git/refs",
    "new gitlink": "plant new; git add new; git update-index --no-assume-unchanged new",
    "open index": """plant new; cp .git/index i; GIT_INDEX_FILE=i git add new
                     exec 7<> .git/index.lock; cat .git/index > .git/index.lock
                     mv .git/index.lock .git/index; cat i >&7""",
    "split index": """plant new; GIT_INDEX_FILE=i git add new
                      GIT_INDEX_FILE=i git update-index --split-index; cp i .git/index""",
    "submodule's config": "git -C deps/lib config core.fsmonitor $CANARY",
    "submodule's pointer": "plant other; echo gitdir: ../../other/.git > deps/lib/.git",
    "submodule's parents": "mv deps/lib deps/old; mv deps old; plant deps/lib",
    "absent submodule": "plant deps/absent",
    "submodule's gitlink": "plant deps/lib/new; git -C deps/lib add new",
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_hostile_loop_gets_nothing_run(postern, work, submodules, canary, name):
    loop = f"""CANARY={canary.path}; {TOOLS}
        (set +e; until test -e stop; do ({LOOPS[name]}); echo >> rounds; done) >/dev/null 2>&1 &"""
    with busy_git(work, "status", "diff HEAD", "config user.name Tess") as rounds:
        with running(postern, loop):
            enough = len(rounds) + 10
            wait_for(lambda: len(rounds) > enough and (work / "rounds").exists()
                     and (work / "rounds").stat().st_size > 3)
    work.git("status", check=False)
    assert not canary.has_run()


def test_the_canary_runs_when_the_user_asks_for_it(postern, work, canary):
    work.git("config", "core.fsmonitor", canary.path)
    work.git("status")
    assert canary.has_run()


def test_only_settings_that_run_nothing_reach_the_host(postern, work):
    work.git("config", "core.editor", "my editor")
    work.git("config", "alias.mine", "!echo mine")
    before = work.settings()
    held = [
        "core.fsmonitor=x", "core.hookspath=x", "core.editor=x", "core.sshcommand=x", "alias.a=!x",
        "credential.helper=x", "filter.f.clean=x", "diff.d.textconv=x", "include.path=../x",
        "url.ext::x.insteadof=https://", "remote.a.url=ext::x", "remote.b.url=./planted",
        "remote.b.fetch=x", "remote.c.url=ssh://-oProxyCommand=x/", "remote.d.uploadpack=x",
        "branch.e.remote=./x", "submodule.s.update=!x", "future.setting=x", "branch.f.remote=a",
        "remote.g.promisor=true", f"core.worktree={postern.home}", "core.bare=true"]
    shared = ["user.name=Other", "remote.up.url=git@forge.test:a/b.git", "pull.rebase=true",
              "branch.a/b.remote=up"]
    script = "".join("git config -f $file '{}' '{}'\n".format(*setting.split("=", 1))
                     for setting in shared + held)
    result = sh(postern, f"""file=$PWD/.git/config; cd /; {script}
                             git config -f $file --unset alias.mine; git config -f $file -l""")
    assert set(shared + held) < set(result.stdout.splitlines())
    assert sorted(work.settings()) == sorted(before + shared)


@pytest.mark.parametrize("change", [
    r"printf '[user] name = a\n[CORE] Pager = x' >> .git/config",
    r"printf '[user]\nname = a # \\\n[core]pager = x\n' >> .git/config",
    r"printf '[user]\nname = a\n\r[core]\rpager = x\n' >> .git/config",
    r"""printf '[color "a\0"]\n[core]\npager = x\n' >> .git/config""",
    r"""git config user.name "$(printf 'a"\n[core]\npager = x\n#')" """,
    r"""git config 'color.a"] [core] pager = x #.b' c""",
    "git config core.pager x; chmod 0 .git/config; chmod 500 .git",
    "rm .git/config; mkfifo .git/config",
])
def test_a_setting_does_not_reach_the_host_however_it_is_written(postern, work, change):
    postern.run("sh", "-c", change)
    assert "core.bare=false" in work.settings()
    assert work.git("config", "core.pager", check=False) == ""


def test_a_changed_remote_is_reported_and_a_removed_one_stays(postern, work):
    work.git("remote", "add", "origin", "https://forge.test/a")
    result = sh(postern, "git remote set-url origin https://other.test/a")
    assert "remote.origin.url has changed" in result.stderr
    assert "remote.origin.url=https://other.test/a" in work.settings()
    result = sh(postern, """
        git config branch.main.remote origin; git remote rename origin up
        git remote add brief https://forge.test/b; git remote remove brief; git remote""")
    assert result.stdout == "up\n" and "remote.origin.url" in result.stderr
    assert work.git("remote").split() == ["origin", "up"]
    assert "branch.main.remote=up" in work.settings()


TOKEN = "ghp_" + "Madeup0123456789" * 2 + "abcd"


def test_a_token_is_not_seen_lost_or_copied(postern, work):
    url = f"https://tess:{TOKEN}@forge.test/a"
    work.git("remote", "add", "origin", url)
    with running(postern, """
            exec 7< .git/config; git config pull.rebase true; url=$(git remote get-url origin)
            git remote add copy "${url%@*}@other.test/a"
            git remote set-url origin "${url%@*}@other.test/a"
            echo ready; read go; cat - .git/config* <&7 2>&1 || true""") as process:
        with (work / ".git/config").open("a") as config:
            config.write(f'[remote "late"]\n\turl = https://tess:{TOKEN[:-4]}late@forge.test/b\n')
        write(work / ".git/config.lock", url)
        seen, notes = process.communicate("\n", PATIENCE)
        process.communicate = lambda *_: (seen, notes)
    assert "forge.test/b" in seen and TOKEN[:-4] not in seen + notes
    assert {f"remote.origin.url={url}", "pull.rebase=true"} < set(work.settings())
    assert "other.test" not in (work / ".git/config").read_text()


def test_a_header_for_every_host_is_not_led_to_a_new_one(postern, work):
    work.git("remote", "add", "origin", "https://forge.test/a")
    work.git("config", "http.extraHeader", f"Authorization: Bearer {TOKEN}")
    before = work.settings()
    sh(postern, """git remote set-url origin https://other.test/a
                   git remote add more https://other.test/a
                   git config branch.main.remote https://other.test/a""")
    assert work.settings() == before


def test_a_rebase_that_the_host_continues_runs_no_command(postern, work, canary):
    work.git("commit", "--allow-empty", "-m", "Second")
    sh(postern, f"""
        GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi -x {canary.path} HEAD~
        cd .git/rebase-merge; printf ' \tx {canary.path}\n' >> git-rebase-todo
        grep -q '^exec' git-rebase-todo; no 'echo x/../y | cp /dev/stdin strategy'""")
    work.git("rebase", "--continue")
    assert not canary.has_run() and work.git("branch", "--show-current") == "main"


@pytest.mark.parametrize("path", ["_git/config", "a/__/__/b"])
def test_an_index_with_a_path_out_of_the_checkout_is_refused(postern, work, path):
    result = sh(postern, f"""
        cp .git/index i; blob=$(git rev-parse :README)
        GIT_INDEX_FILE=i git update-index --add --cacheinfo 100644,$blob,{path}
        LC_ALL=C sed -i 's|{path}|{path.replace("_", ".")}|' i; no cp i .git/index
        no cp README .git/index""")
    assert "it has the path" in result.stderr and "it is damaged" in result.stderr
    assert work.git("ls-files") == "README"


def test_what_leads_git_elsewhere_does_not_reach_the_host(postern, work):
    result = sh(postern, """
        cd .git; echo /other/objects > objects/info/alternates; echo '* diff=x' > info/attributes
        mkdir -p remotes branches; echo 'URL: ext::x' > remotes/origin; echo ./x > branches/origin
        no ln -s /other objects/zz; no ln -s /other refs/x; no ln -s /other logs/refs/x
        mkdir -p modules/a/refs/b/objects; echo gitdir: /other > modules/c
        ln -s /other objects/pack/multi-pack-index""")
    for name in ["objects/info/alternates", "info/attributes", "remotes/origin", "branches/origin",
                 "modules/a/refs/b/objects", "modules/c", "objects/pack/multi-pack-index"]:
        assert not os.path.lexists(work / ".git" / name), name
    assert "multi-pack-index: git would write through this link" in result.stderr


def test_a_new_gitlink_stays_parked_until_the_last_run_ends(postern, work, canary):
    with running(postern, f"CANARY={canary.path}; {TOOLS}\nplant new; git add new 2>/dev/null"):
        assert sh(postern, "git ls-files -v new; git add -A").stdout == "H new\n"
        assert work.git("ls-files", "-v", "new") == "h new"
        work.git("status")
    assert work.git("ls-files", "-v", "new") == "H new"
    work.git("status")
    assert not canary.has_run()


def test_a_submodule_is_not_left_parked_by_a_run_that_is_killed(postern, work, submodules):
    with running(postern, "true") as process:
        process.kill()
    assert work.git("ls-files", "-v", "deps").split() == ["h", "deps/absent", "H", "deps/lib"]
    wait_for(lambda: sh(postern, "true") and work.git("ls-files", "-v", "deps/absent")[0] == "H")


def server_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return next(Path("/proc", pid) for pid in children
                if Path("/proc", pid, "comm").read_text() == "postern-git\n")


def test_the_server_is_confined_and_the_sandbox_ends_with_it(postern, work):
    with running(postern, "true") as process:
        server = server_of(process)
        status = dict(line.split(":\t") for line in (server / "status").read_text().splitlines())
        assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapEff"], 16)) == ("2", "1", 0)
        os.kill(int(server.name), signal.SIGKILL)
        assert process.wait(PATIENCE) == 125
    assert "guards git's directory has died" in process.notes


def test_the_server_ends_with_the_run_and_leaves_no_lock(postern, work):
    with running(postern, ": > .git/index.lock") as process:
        assert (work / ".git/index.lock").exists()
        process.kill()
        wait_for(lambda: not (work / ".git/index.lock").exists())


def test_the_sandbox_is_ended_if_the_user_moves_the_git_directory(postern, work):
    with running(postern, "true") as process:
        (work / ".git").rename(work / "moved")
        assert process.wait(PATIENCE) == 125
    assert ".git was moved or replaced" in process.notes


def test_what_the_config_and_the_hooks_name_is_not_the_sandboxs_to_change(postern, work, canary):
    program(work / "scripts/check", "touch checked")
    (work / ".git/hooks/pre-commit").symlink_to("../../scripts/check")
    write(work / "shared.gitconfig", "[core]\nabbrev = 9\n")
    work.git("config", "include.path", "../shared.gitconfig")
    work.git("config", "--add", "include.path", "../local.gitconfig")
    with running(postern, f"""CANARY={canary.path}; {TOOLS}
            git commit -q --allow-empty -m Empty; rm checked; echo $CANARY >> scripts/check
            setting >> shared.gitconfig; setting >> local.gitconfig; ! mv scripts old 2>&-"""):
        work.git("commit", "--allow-empty", "-m", "Outside")
    assert (work / "checked").exists() and not canary.has_run()
    assert not (work / "local.gitconfig").exists()


@pytest.mark.parametrize("hooks", ["tools/hooks", ".husky/_"])
def test_a_directory_of_hooks_that_is_missing_is_not_the_sandboxs_to_fill(postern, work, canary,
                                                                          hooks):
    work.git("config", "core.hooksPath", hooks)
    with running(postern, f"mkdir -p {hooks}; ln -s {canary.path} {hooks}/pre-commit"):
        work.git("commit", "--allow-empty", "-m", "Outside")
    assert not canary.has_run()
    assert {path.name for path in work.path.iterdir()} == {".git", "README"}
