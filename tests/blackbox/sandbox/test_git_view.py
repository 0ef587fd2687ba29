"""Git gives the same results inside as outside, and the two sides share one repository."""

import subprocess

import pytest
from support import PATH, PATIENCE, need, wait_for
from support.repositories import Checkout, busy_git, make_project
from support.shell import program, refusal, running, sh, write


@pytest.fixture
def work(postern):
    return make_project(postern)


SAME = """
    export GIT_AUTHOR_NAME=T GIT_AUTHOR_EMAIL=t@example.test GIT_AUTHOR_DATE='1700000000 +0000'
    export GIT_COMMITTER_NAME=T GIT_COMMITTER_EMAIL=t@example.test
    export GIT_COMMITTER_DATE='1700000000 +0000' GIT_EDITOR=true GIT_ALLOW_PROTOCOL=file
    commit() { echo "$2" >> "$1"; git add "$1"; git commit -qm "$1 $2"; }
"""
BEGIN = """
    git init -q -b main $FORMAT; commit a 1; commit a 2; echo /lib.git > .gitignore
    git init -q -b main $FORMAT lib; (cd lib; commit l 1); git clone -q --bare lib lib.git
    rm -rf lib; git add -A; git commit -qm Ignore
"""
WITH_SUBMODULE = "git submodule -q add ./lib.git deps/lib; git commit -qm Submodule\n"
# What is there before the run, and what is done in it.
OPERATIONS = {
    "rebase": ("", """
        git switch -qc topic HEAD~; commit b 1; commit b 2; commit a 3; git switch -q main
        commit a 4; git switch -q topic; git rebase -q main || echo stopped
        echo both > a; git add a; git rebase --continue
        GIT_SEQUENCE_EDITOR='sed -i 2s/pick/fixup/' git rebase -qi -x 'echo step' main"""),
    "merge": ("git config rerere.enabled true", """
        git switch -qc topic; commit a 3; commit b 1; git switch -q main; commit a 4
        git merge topic || git merge --abort; git cherry-pick main..topic || git cherry-pick --skip
        git revert --no-edit HEAD; git format-patch -1 --stdout HEAD~ | git am -3 --whitespace=fix
        git notes add -m Note; git tag -am Tag v1; git branch -m topic old/topic
        git bisect start HEAD HEAD~4; git bisect run test ! -e b; git bisect reset"""),
    "stash": ("", """
        echo 3 >> a; echo new > b; git stash -u; git stash list; git stash pop; git add b
        git commit -qm Partial b; git stash push a; git stash show -p; git stash drop"""),
    "gc": ("", """
        for n in 1 2 3; do commit b $n; done; git reset -q --hard HEAD~; git gc -q --prune=now
        git reflog expire --expire=now --all; git repack -qadb; git prune; git count-objects
        git commit-graph write --reachable --split; git multi-pack-index write; git pack-refs --all
        git update-server-info; git maintenance run; git fsck"""),
    "push into it": ("", """
        copy=$(mktemp -d); git clone -q . $copy; cd $copy; seq 200 | split -l1; git add .
        git commit -qm Many; git push -q origin HEAD:many; rm -rf $copy"""),
    "new submodule": ("", """
        git submodule -q add ./lib.git deps/lib; git commit -qm Add; (cd deps/lib; commit l 2)
        git status --short; git commit -qam Move; git submodule status; echo 3 >> deps/lib/l
        git status --short; git -C deps/lib config core.filemode"""),
    "old submodule": (WITH_SUBMODULE, """
        (cd deps/lib; commit l 2; git gc -q); git commit -qam Move; git mv a deps/a
        git checkout -q HEAD~ deps/lib; git submodule -q update; git submodule status"""),
    "absent submodule": (WITH_SUBMODULE + "git submodule -q deinit --all; rm -r .git/modules", """
        git submodule -q update --init; echo 2 >> deps/lib/l; git status --short
        git submodule -q deinit -f deps/lib; git submodule -q update --init; cat deps/lib/l"""),
    "worktrees": ("", """
        git worktree add -q trees/x; git worktree add -q .claude/worktrees/y
        (cd trees/x; commit b 1); git worktree move trees/x trees/z; git worktree lock trees/z
        git worktree remove .claude/worktrees/y; git worktree prune; git gc -q; ls .git/worktrees
        git worktree add -q trees/w; rm -rf trees/w; git worktree prune; ls .git/worktrees"""),
    "sparse": ("mkdir d e; commit d/f; commit e/f; git sparse-checkout set --sparse-index d", """
        commit d/f 2; git sparse-checkout add e; git sparse-checkout set e; ls"""),
    "split index": ("git config core.splitIndex true; commit b 1", "commit b 2; git ls-files"),
    "large index": ("git config index.threads 2; git update-index --index-version 4", """
        mkdir d; (cd d; seq 3000 | split -a3 -l1); git add d; git commit -qm Many; git rm -q d/xaab
        echo 1 > new; git add -N .; git ls-files | wc -l"""),
    "lfs": ("", """
        git lfs install --local; git lfs track '*.bin'; seq 500000 > big.bin; git add -A
        git commit -qm Big; git lfs ls-files; rm big.bin; git checkout -q big.bin; cksum big.bin
        git lfs fsck; git cat-file -p HEAD:big.bin; git rm -q --cached big.bin; rm big.bin"""),
}


def compare_with_outside(postern, name, form):
    before, script = OPERATIONS[name]
    if name == "lfs":
        need("git-lfs")

    def outside(directory, text):
        directory.mkdir(exist_ok=True)
        done = subprocess.run(
            ["sh", "-ec", SAME + text], cwd=directory, text=True, capture_output=True,
            env={"PATH": PATH, "HOME": postern.home, "FORMAT": f"--object-format={form}"},
            timeout=PATIENCE)
        assert done.returncode == 0, done.stderr
        return done.stdout.replace(str(directory), "")

    twin = postern.root / "twin"
    for directory in (twin, postern.work):
        outside(directory, BEGIN + before)
    assert sh(postern, SAME + script).stdout.replace(str(postern.work), "") == outside(twin, script)
    state = """git status --short --branch; git ls-files -sv; git for-each-ref; git fsck
               git worktree list --porcelain; git submodule foreach git status --short"""
    assert outside(postern.work, state) == outside(twin, state)


@pytest.mark.parametrize("name, form", [(name, "sha1") for name in OPERATIONS]
                         + [("new submodule", "sha256"), ("worktrees", "sha256")])
def test_git_gives_the_same_results_inside_as_outside(postern, name, form):
    compare_with_outside(postern, name, form)


def test_a_normal_day(postern, origin, origins):
    work = make_project(postern, unprivileged=False)  # the origin must own its repository
    remote = origins.git(origin)
    write(work / ".env")
    write(work / "scratch.swp")
    write(postern.config_home / "git" / "ignore", "*.swp\n")
    result = sh(postern, f"""
        git remote add origin {remote.url}; git switch -qc topic
        echo new > new; git add -A; git commit -qm Add; git push -qu origin topic""",
                allow=["api.test"], flags=["--hide", ".env"])
    assert result.stderr == "postern: wrote elsewhere:\n  api.test  push to repo: topic\n"
    assert work.git("rev-parse", "--abbrev-ref", "@{upstream}") == "origin/topic"
    assert work.git("ls-tree", "--name-only", "origin/topic").split() == ["README", "new"]
    assert work.git("log", "-1", "--format=%an <%ae>") == "Tess T <tess@example.test>"
    assert {p.name for p in work.path.iterdir()} == {".env", ".git", "README", "new", "scratch.swp"}


def test_a_submodule_can_be_cloned_inside(postern, origin, origins):
    work = make_project(postern, unprivileged=False)
    result = sh(postern, f"git submodule -q add {origins.git(origin).url} deps/lib",
                allow=["api.test"])
    assert result.stderr == ""
    assert work.at("deps/lib").git("status", "--short", "--branch") == "## main...origin/main"


def test_both_sides_see_each_others_commits_and_locks_at_once(postern, work):
    script = """
        git commit -q --allow-empty -m Inside; echo ready; read go; git log -1 --format=%s
        git config user.email; git add README 2>/dev/null || echo locked
        rm .git/index.lock 2>/dev/null || echo kept; : > .git/config.lock"""
    with running(postern, script) as process:
        assert work.git("log", "-1", "--format=%s") == "Inside"
        work.git("commit", "--allow-empty", "-m", "Outside")
        work.git("config", "user.email", "new@example.test")
        write(work / ".git/index.lock", "")
        process.stdin.write("\n")
        process.stdin.flush()
        assert [process.stdout.readline().strip() for _ in range(5)] == [
            "Outside", "new@example.test", "locked", "kept", "ready"]
        work.git("config", "user.name", "Late", check=False)
    assert "user.name=Late" not in work.settings()
    assert not (work / ".git/config.lock").exists()


def test_no_update_is_lost_when_both_sides_write(postern, work):
    def count(side):
        return f"""for n in $(seq 25); do
            until git config branch.{side}$n.merge refs/heads/main 2>/dev/null; do :; done
            echo $n > {side}$n; until git add {side}$n 2>/dev/null; do :; done
        done"""

    with running(postern, f"({count('in')}; touch .git/DONE_HEAD) & true"):
        subprocess.run([*postern.launcher(), "sh", "-c", count("out")], cwd=work.path,
                       env=postern.env, timeout=PATIENCE, check=True)
        wait_for((work / ".git/DONE_HEAD").exists)
    assert len(work.git("ls-files").split()) == 51
    assert sum(line.startswith("branch.") for line in work.settings()) == 50


def test_reading_works_while_the_host_keeps_replacing_files(postern, work):
    with busy_git(work, "commit -q --allow-empty -m Busy", "pack-refs --all", "config a.b c"):
        result = sh(postern, "for n in $(seq 100); do git --no-optional-locks status -s; done")
    assert (result.stdout, result.stderr) == ("", "")


def test_the_users_own_settings_are_never_undone(postern, work):
    with running(postern, "git config core.pager inside; echo ready; read go\n"
                 "git config pull.rebase true; git config core.editor; git config core.pager") as p:
        work.git("config", "core.editor", "my editor")
        with (work / ".git/config").open("a") as config:
            config.write("# my comment\n")
        p.stdin.write("\n")
        p.stdin.flush()
        assert [p.stdout.readline() for _ in range(2)] == ["my editor\n", "inside\n"]
    assert {"core.editor=my editor", "pull.rebase=true"} < set(work.settings())
    assert "# my comment" in (work / ".git/config").read_text()
    assert "pager" not in (work / ".git/config").read_text()
    assert ".git/config: only the sandbox has its change to core.pager" in p.notes


def test_held_settings_and_hooks_work_inside_and_last(postern, work):
    program(work / ".git/hooks/pre-commit", "echo mine")
    program(work / ".git/hooks/pre-push", "echo mine")
    write(work / ".git/hooks/commit-msg", "#!/bin/sh\nexit 1\n")
    sh(postern, """
        git config alias.hello '!echo hello'; echo 'echo more' >> .git/hooks/pre-commit
        rm .git/hooks/pre-push; ln -s pre-commit .git/hooks/post-commit
        mkdir .git/tool; echo state > .git/tool/a; mv .git/tool/a .git/tool/b
        sed -i '$a*.tmp' .git/info/exclude""")
    later = sh(postern, """
        git hello; git -c advice.ignoredHook=false commit -q --allow-empty -m Empty 2>&1
        no test -e .git/hooks/pre-push; ls .git/hooks | grep -v sample; cat .git/tool/*""")
    assert later.stdout.split() == ["hello", "mine", "more", "mine", "more", "commit-msg",
                                    "post-commit", "pre-commit", "state"]
    assert "more" not in (work / ".git/hooks/pre-commit").read_text()
    assert (work / ".git/hooks/pre-push").exists() and not (work / ".git/tool").exists()
    assert not (work / ".git/hooks/post-commit").is_symlink()
    assert work.git("check-ignore", "a.tmp") == "a.tmp"


def test_write_lifts_the_rule_for_hooks_or_the_config(postern, work):
    sh(postern, "git config core.editor earlier")
    sh(postern, "touch .git/hooks/pre-push", flags=["--write", ".git/hooks"])
    sh(postern, "touch .git/hooks/pre-commit", flags=["--write", ".git"])
    sh(postern, "git config core.pager wanted", flags=["--write", ".git/config"])
    assert (work / ".git/hooks/pre-push").exists() and not (work / ".git/hooks/pre-commit").exists()
    assert "core.pager=wanted" in work.settings() and "core.editor=earlier" not in work.settings()


def test_a_linked_worktree_works_and_harms_no_other(postern, work):
    linked, other = (Checkout(postern, postern.root / name) for name in ("linked", "other"))
    for each in (linked, other):
        work.git("worktree", "add", "-q", each.path)
    for each in (work, other):
        write(each / "staged", f"only in the index of {each.path}\n")
        each.git("add", "staged")
    before = work.settings()
    sh(postern, f"""
        echo new > new; git add -A; git commit -qm Add; git worktree prune; git gc -q --prune=now
        git config core.pager made-up; no test -e {work.path}/README; no 'echo x > .git'
        cd {work.path}/.git; no rm index; no 'echo ref: refs/heads/x > HEAD'
        no rm -r worktrees/other; no git worktree remove -ff {other.path}
        no "echo {linked.path} | cp /dev/stdin worktrees/linked/commondir" """, cwd=linked.path)
    assert work.git("log", "-1", "--format=%s", "linked") == "Add"
    assert linked.settings() == before
    for each in (work, other):
        assert each.git("show", ":staged") == f"only in the index of {each.path}"
    assert "locked" not in work.git("worktree", "list")


def test_a_worktree_that_the_user_makes_during_the_run_is_safe(postern, work):
    with running(postern, "echo ready; read go; git worktree prune") as process:
        work.git("worktree", "add", "-q", postern.root / "late")
        process.stdin.write("\n")
    assert Checkout(postern, postern.root / "late").git("branch", "--show-current") == "late"


def test_a_worktree_made_inside_lasts_and_can_be_removed_later(postern, work):
    work.git("worktree", "add", "-q", "trees/mine")
    assert sh(postern, "git worktree add -q trees/topic").stderr == ""
    assert work.at("trees/topic").git("branch", "--show-current") == "topic"
    sh(postern, """git worktree remove trees/topic; no git worktree remove trees/mine
                   git -C trees/mine commit -q --allow-empty -m Empty""")
    assert [path.name for path in (work / "trees").iterdir()] == ["mine"]
    assert work.at("trees/mine").git("status", "--short") == ""


@pytest.mark.parametrize("place", ["/tmp/x", "~/x", ".git/x"])
def test_a_worktree_that_would_be_lost_is_refused(postern, work, place):
    assert "would be lost when the run ends" in sh(postern, f"no git worktree add {place}").stderr
    assert len(work.git("worktree", "list").splitlines()) == 1


def test_a_submodule_works_as_a_working_directory(postern, work):
    library = Checkout(postern, postern.root / "library").begin()
    work.git("submodule", "-q", "add", library.path, "deps/hooks")
    before = work.at("deps/hooks").settings()
    script = "git commit -q --allow-empty -m Empty; git config core.pager x"
    sh(postern, "cd deps/hooks; " + script)
    sh(postern, script, cwd=work / "deps/hooks")
    assert work.at("deps/hooks").settings() == before
    assert work.at("deps/hooks").git("rev-list", "--count", "HEAD") == "3"


def test_a_bare_repository_with_its_worktrees_inside_works(postern, work):
    bare = Checkout(postern, postern.root / "project.git")
    work.git("clone", "-q", "--bare", ".", bare.path)
    bare.git("worktree", "add", "-q", "topic")
    sh(postern, "echo new > new; git add new; git commit -qm Add; git config core.pager x",
       cwd=bare / "topic")
    assert bare.git("show", "topic:new") + "\n" == (bare / "topic/new").read_text()
    assert "core.pager=x" not in bare.settings()


def test_a_git_directory_behind_a_link_has_a_view(postern, work):
    (work / "store").mkdir()
    (work / ".git").rename(work / "store/git")
    (work / ".git").symlink_to("store/git")
    sh(postern, """git commit -q --allow-empty -m Empty; git config core.pager x
                   no rm .git; no mv store other; no mv store/git store/other""")
    assert work.git("log", "-1", "--format=%s") == "Empty" and "core.pager=x" not in work.settings()


def test_a_hidden_tracked_file_is_neither_stashed_nor_committed(postern, work):
    write(work / "keys/one", "made-up key\n")
    write(work / "secret", "made-up secret\n")
    work.git("add", "-A")
    work.git("commit", "-qm", "Add")
    result = sh(postern, """
        git status --short; echo more >> README; git stash -q; git stash pop -q
        git add -A; git commit -qam Change; git reset -q --hard; git fsck --no-dangling""",
                flags=["--hide", "secret", "--hide", "keys"])
    assert result.stdout == ""
    assert work.git("show", "--format=", "--name-only") == "README"
    assert work.git("ls-files", "-v").split() == ["H", "README", "H", "keys/one", "H", "secret"]
    assert (work / "secret").read_text() == "made-up secret\n"


def test_a_hidden_config_is_empty(postern, work):
    work.git("remote", "add", "origin", "https://forge.test/private")
    sh(postern, "no grep private .git/config; no git config a.b c; git status",
       flags=["--hide", ".git/config"])


def test_a_lock_that_is_in_the_way_at_the_start_is_named(postern, work):
    work.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},absent")
    write(work / ".git/index.lock", "")
    assert "index.lock is in the way" in refusal(postern)


def test_doctor_says_whether_a_view_can_be_made(postern):
    def status():
        return next(each["status"] for each in postern.json("doctor") if each["check"] == "git")

    assert status() == "ok"
    postern.without_fuse()
    assert status() == "warning"


def test_the_identity_follows_includes_and_nothing_else_comes_along(postern, work):
    write(postern.home / "job.inc", "[user]\nemail = tess@job.test # at work\n")
    write(postern.home / "club.inc", "[user]\nemail = tess@club.test\n")
    write(postern.home / ".gitconfig", f"""
        [user] name = Tess
        [includeIf "gitdir:{work.path}/"] path = job.inc
        [includeIf "gitdir:~/club/"] path = ~/club.inc
        [url "https://tess:canary@forge.test/"] insteadOf = https://forge.test/
        [commit] gpgsign = true""")
    result = sh(postern, """
        git config user.email; no 'git config --list | grep -e canary -e gpgsign'
        git config --global user.name Other; git config user.name""")
    assert result.stdout.split() == ["tess@job.test", "Other"]


def test_a_forged_git_file_brings_no_repository_into_view(postern):
    private = Checkout(postern, postern.root / "private").begin().path
    write(postern.work / ".git", f"gitdir: {private}/.git\n")
    assert "does not list this directory" in sh(postern, f"no test -e {private}/.git").stderr


def test_a_subdirectory_can_be_given_the_whole_repository(postern, work):
    below = write(work / "below" / "file").parent
    sh(postern, "git add -A; git commit -qm Add; touch ../.git/hooks/x", cwd=below,
       flags=["--write", work.path])
    assert work.git("log", "-1", "--format=%s") == "Add" and not (work / ".git/hooks/x").exists()
