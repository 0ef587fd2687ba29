"""Without FUSE the sandbox has a git directory of its own, whose commits come over at the end."""

import pytest
from support import need, wait_for
from support.repositories import Canary, Checkout, busy_git, make_project
from support.shell import running, sh, write

from . import test_git_view


@pytest.fixture
def work(postern):
    postern.without_fuse()
    return make_project(postern)


COMMIT = "echo new > new; git add new; git commit -qm Inside\n"


def aside(work, name):
    """The one ref with that name that was kept out of the way."""
    (ref,) = work.git("for-each-ref", "--format=%(refname)", f"refs/postern/*/{name}").split()
    return ref


def held(postern):
    return {item["path"]: item["change"] for item in postern.json("changes", "list")}


@pytest.mark.parametrize("name, form", [(name, "sha1") for name in test_git_view.OPERATIONS]
                         + [("new submodule", "sha256"), ("worktrees", "sha256")])
def test_git_gives_the_same_results_inside_as_outside(postern, name, form):
    postern.without_fuse()
    test_git_view.compare_with_outside(postern, name, form)


def test_commits_come_over_at_the_end_and_run_says_so(postern, work):
    script = "git switch -qc topic\n" + COMMIT + "echo 2 > staged; git add staged"
    with running(postern, script) as p:
        assert work.git("branch", "--format=%(refname:short)") == "main"
    assert "private git directory" in p.notes and ".git: brought over topic" in p.notes
    assert work.git("status", "--short", "--branch") == "## topic\nA  staged"
    assert work.git("log", "-1", "--format=%s %an") == "Inside Tess T"
    assert "commit: Inside" in work.git("reflog", "topic")
    assert work.git("fsck") == "" and held(postern) == {}


def test_the_hosts_git_never_runs_what_a_hostile_loop_writes(postern, work):
    canary = Canary(postern)
    library = Checkout(postern, postern.root / "lib").begin()
    work.git("submodule", "-q", "add", library.path, "a/lib")
    work.git("update-index", "--add", "--cacheinfo", f"160000,{work.git('rev-parse', '@')},absent")
    (work / "absent").mkdir()
    work.git("commit", "-qm", "Submodules")
    script = f"""
        plant() {{ git config -f "$1/config" core.fsmonitor {canary.path}
                  cp {canary.path} "$1/hooks/post-index-change"; }}
        no mv .git old; no mv a b; no mv a/lib a/old; no 'echo gitdir: ../../evil > a/lib/.git'
        no 'touch .git/host-objects/x'; no 'touch .git/host-objects/info/alternates'
        for n in $(seq 10); do
            plant .git; plant .git/modules/a/lib
            for place in absent fresh; do
                git init -q $place; git -C $place commit -q --allow-empty -m $n; plant $place/.git
            done
            git -c core.fsmonitor= -c core.hooksPath=/dev/null add fresh 2>/dev/null
        done
        git branch moved; cp {canary.path} .git/hooks/reference-transaction
        mkdir .git/rebase-merge; echo 'exec {canary.path}' > .git/rebase-merge/git-rebase-todo
        echo ../absent/.git > .git/commondir; echo wrecked > .git/HEAD"""
    with busy_git(work) as rounds:
        sh(postern, script, flags=["--read", canary.path])
        seen = len(rounds)
        wait_for(lambda: len(rounds) > seen + 1)
    assert not canary.has_run()
    assert work.git("branch", "--show-current") == "main" and work.git("rev-parse", "moved")
    assert (work / ".git/rebase-merge/git-rebase-todo").read_text().startswith("#")
    assert {".git/config", ".git/hooks/post-index-change", ".git/modules/a/lib/config"} < set(
        held(postern))


def test_harmless_settings_come_over_and_the_others_stay_the_sandboxs(postern, work):
    url = "https://tess:ghp_madeUp7Qx2Lm9Rv4Tb8Nc1Wd6Hy3Kf5Zg0Js@forge.test/a"
    work.git("remote", "add", "origin", url)
    with running(postern, """
            test -z "$(grep madeUp7Q .git/config)"; git config pull.rebase true
            git config alias.hello '!echo hello'; echo 'echo hook' > .git/hooks/post-commit
            chmod +x .git/hooks/post-commit"""):
        work.git("config", "core.editor", "mine")
    assert {"pull.rebase=true", "core.editor=mine"} < set(work.settings())
    assert "hello" not in (work / ".git/config").read_text()
    later = sh(postern, "git hello; git config core.editor; git commit -q --allow-empty -m x 2>&1")
    assert later.stdout.split() == ["hello", "mine", "hook"]
    postern.output("changes", "apply")
    assert work.git("hello") == "hello" and f"remote.origin.url={url}" in work.settings()


def test_a_ref_that_has_moved_outside_too_is_kept_under_another_name(postern, work):
    work.git("branch", "doomed")
    with running(postern, COMMIT + "git branch -qD doomed; git tag v1") as process:
        work.git("commit", "--allow-empty", "-qm", "Outside")
        work.git("branch", "-f", "doomed")
    assert work.git("log", "--format=%s", "doomed").split() == ["Outside", "Begin"]
    assert work.git("log", "-1", "--format=%s") == "Outside"
    kept = aside(work, "heads/main")
    assert work.git("rev-parse", kept) == work.git("rev-parse", "v1")
    assert f"kept as {kept.removeprefix('refs/')}" in process.notes
    assert "doomed was deleted inside, but has moved outside" in process.notes


def test_staged_work_of_both_sides_survives(postern, work):
    script = "echo inside | tee a both; git add a both; echo later > both"
    with running(postern, f"({script}) > /dev/null") as process:
        for name in ("b", "both"):
            work.git("add", write(work / name, "outside\n"))
    assert [work.git("show", f":{name}") for name in ("a", "b", "both")] == [
        "inside", "outside", "outside"]
    assert work.git("show", aside(work, "index") + ":both") == "inside"
    assert "the index was left as it is for both" in process.notes


def test_stashes_of_both_sides_survive(postern, work):
    def stash(name):
        write(work / "README", name)
        work.git("stash", "push", "-m", name)

    stash("oldest")
    stash("dropped")
    with running(postern, """
            git stash drop -q
            for n in one two; do echo $n > README; git stash push -qm $n; done"""):
        stash("outside")
    assert [line.split()[-1] for line in work.git("stash", "list").splitlines()] == [
        "two", "one", "outside", "oldest"]
    assert work.git("show", "stash@{1}:README") == "one"


def test_a_rebase_can_be_finished_outside(postern, work):
    sh(postern, """
        git switch -qc topic; echo a > README; git commit -qam A; git switch -q main
        echo b > README; git commit -qam B; git switch -q topic; no git rebase main""")
    assert work.git("status", "--short") == "UU README"
    work.git("add", write(work / "README", "both\n"))
    work.git("rebase", "--continue")
    assert work.git("log", "--format=%s", "topic").split() == ["A", "B", "Begin"]


def test_a_linked_worktree_works_and_harms_no_other(postern, work):
    linked, other = (Checkout(postern, postern.root / name) for name in ("linked", "other"))
    for each in (linked, other):
        work.git("worktree", "add", "-q", each.path)
    other.git("add", write(other / "staged"))
    sh(postern, COMMIT + f"""
        git worktree prune; git gc -q --prune=now; cd {work.path}/.git
        cp worktrees/linked/index index; echo ref: refs/heads/x > HEAD; rm -r worktrees/other""",
       cwd=linked.path)
    assert linked.git("log", "-1", "--format=%s") == "Inside" and linked.git("status", "-s") == ""
    assert work.git("status", "-sb") == "## main"
    assert other.git("status", "-sb") == "## other\nA  staged"


def test_a_worktree_made_inside_can_be_removed_by_a_later_run(postern, work):
    sh(postern, "git worktree add -q trees/topic")
    assert work.at("trees/topic").git("branch", "--show-current") == "topic"
    sh(postern, "git worktree remove trees/topic")
    assert len(work.git("worktree", "list").splitlines()) == 1


def test_large_files_of_both_sides_are_there_and_a_forged_one_is_not(postern, work):
    need("git-lfs")
    work.git("lfs", "install", "--local")
    work.git("lfs", "track", "*.bin")
    work.git("add", ".gitattributes", write(work / "old.bin", "old\n"))
    work.git("commit", "-qm", "Old")
    sh(postern, f"""
        rm old.bin; git checkout -q old.bin; grep -q old old.bin; seq 2000000 > new.bin
        git add new.bin; git commit -qm New; mkdir -p .git/lfs/objects/aa/aa
        echo forged > .git/lfs/objects/aa/aa/{'a' * 64}""")
    (work / "new.bin").unlink()
    work.git("checkout", "new.bin")
    assert (work / "new.bin").read_text().endswith("\n2000000\n")
    assert not (work / ".git/lfs/objects/aa").exists()


@pytest.mark.parametrize("forgery", [
    """blob=$(git rev-parse @:new); other=$(echo forged | git hash-object -w --stdin)
       path() { echo .git/objects/$(echo $1 | sed 's|..|&/|'); }
       mv -f $(path $other) $(path $blob)""",
    """tree=$(printf '040000 tree %s\\t.git\\n' $(git rev-parse @:) | git mktree)
       git update-ref HEAD $(git commit-tree -m Bad $tree)"""], ids=["content", "dot git"])
def test_objects_are_checked_and_what_fails_is_kept(postern, work, forgery):
    assert "cannot bring over .git" in sh(postern, COMMIT + forgery).stderr
    assert work.git("log", "--format=%s") == "Begin" and work.git("fsck", "--no-dangling") == ""
    assert held(postern) == {".git": "git"}
    assert postern.cli("changes", "apply").returncode == 1
    postern.output("changes", "discard")
    assert "cannot bring" not in sh(postern, "true").stderr


def test_a_wrecked_git_directory_takes_nothing_from_the_host(postern, work):
    sh(postern, "rm -rf .git/* 2>/dev/null || true")
    assert work.git("status", "-sb") == "## main" and work.git("log", "--format=%s") == "Begin"


def test_a_shallow_clone_can_be_deepened(postern, work):
    source = Checkout(postern, postern.root / "source").begin()
    for name in "AB":
        source.git("commit", "--allow-empty", "-qm", name)
    clone = work.at("clone")
    work.git("clone", "-q", "--depth=1", f"file://{source.path}", "clone")
    sh(postern, COMMIT + "git fetch -q --unshallow", cwd=clone.path, flags=["--read", source.path])
    assert clone.git("log", "--format=%s").split() == ["Inside", "B", "A", "Begin"]
    sh(postern, "git rev-parse @ > .git/shallow", cwd=clone.path)
    assert clone.git("rev-parse", "--is-shallow-repository") == "false"


@pytest.mark.parametrize("flags", [[], ["--review"]])
def test_a_clone_of_it_has_its_own_objects_afterwards(postern, work, flags):
    sh(postern, COMMIT + "git clone -q . copy", flags=flags)
    postern.output("changes", "apply")
    assert work.at("copy").git("log", "--format=%s").split() == ["Inside", "Begin"]
    assert not (work / "copy/.git/objects/info/alternates").exists()


def test_a_partial_clone_works(postern, work):
    source = Checkout(postern, postern.root / "source").begin()
    source.git("config", "uploadpack.allowFilter", "true")
    source.git("add", write(source / "far/file", "never fetched\n"))
    source.git("commit", "-qm", "Far")
    work.git("clone", "-q", "--sparse", "--filter=blob:none", f"file://{source.path}", "clone")
    sh(postern, COMMIT, cwd=work / "clone")
    assert work.at("clone").git("log", "-1", "--format=%s") == "Inside"
    assert work.at("clone").git("status", "--short") == ""


def test_a_hidden_tracked_file_stays_as_it_is(postern, work):
    sh(postern, "git stash -q; echo 1 > new; git add -A; git commit -qam New",
       flags=["--hide", "README"])
    assert work.git("show", "--format=", "--name-only") == "new"
    assert work.git("ls-files", "-v").split() == ["H", "README", "H", "new"]


@pytest.mark.parametrize("finder", ["changes", "run"])
def test_commits_survive_a_crash(postern, work, finder):
    with running(postern, COMMIT) as process:
        assert held(postern) == {}
        process.kill()
    wait_for(lambda: held(postern) == {".git": "git"})
    assert "    Inside\n" in postern.output("changes", "diff")
    if finder == "run":
        assert "from an earlier run, .git: brought over main" in sh(postern, "true").stderr
    else:
        postern.output("changes", "apply")
    assert work.git("log", "-1", "--format=%s") == "Inside" and work.git("status", "-s") == ""
    assert held(postern) == {}


def test_two_runs_at_once_lose_no_commit(postern, work):
    with running(postern, "git commit -q --allow-empty -m First"):
        sh(postern, "git commit -q --allow-empty -m Second")
    assert work.git("log", "-1", "--format=%s") == "Second"
    assert work.git("log", "-1", "--format=%s", aside(work, "heads/main")) == "First"
