"""Under `run --review` nothing reaches the host until `changes apply`."""

import os
import shutil
import stat
import subprocess

import pytest
from support import PATIENCE, wait_for
from support.repositories import Canary, Checkout, busy_git, make_project
from support.shell import refusal, running, sh, write

REVIEW = ["--review"]
KEY = "sk-proj-madeUp7Qx2Lm9Rv4Tb8Nc1Wd6Hy3Kf5Zg0Js"


@pytest.fixture
def work(postern):
    work = make_project(postern)
    for name in ("src/a", "src/b", "src/deep/c", "docs/d", "tool"):
        write(work / name, name + "\n")
    (work / "link").symlink_to("src")
    work.git("add", "-A")
    work.git("commit", "-qm", "Files")
    return work


def review(postern, script, *flags):
    return sh(postern, script, flags=[*REVIEW, *flags])


def listed(postern):
    return {item["path"]: item["change"] for item in postern.json("changes", "list")}


def snapshot(top, without=()):
    def entry(path):
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return os.readlink(path)
        return mode, path.read_bytes() if stat.S_ISREG(mode) else None

    return {str(path.relative_to(top)): entry(path) for path in top.rglob("*")
            if path.relative_to(top).parts[0] not in without}


EDITS = {
    "files": "echo more >> src/a; echo new > src/new; rm src/b; seq 2000000 > large; : > docs/d",
    "renamed directory": "mv src lib; mv docs lib/deep/docs",
    "made again": "rm -r src; mkdir -p src/deep; echo src/a > src/a; echo other > src/deep/e",
    "modes": "chmod +x tool; chmod 600 src/a; chmod 700 docs; mkdir -m 750 empty",
    "links": "rm link tool; ln -s /etc/passwd tool; mkdir link; echo x > link/a; ln src/a hard",
    "kinds": "rm -r src tool docs; echo file > src; mkdir tool; echo x > tool/x; ln -s / docs",
    "odd names": "echo 1 > \"$(printf 'a\\377\\n,:b')\"; echo 2 > ./-x",
}


@pytest.mark.parametrize("name", EDITS)
def test_nothing_reaches_the_host_until_it_is_applied(postern, work, name):
    twin = shutil.copytree(work.path, postern.root / "twin", symlinks=True)
    subprocess.run(["sh", "-ec", EDITS[name]], cwd=twin, check=True, timeout=PATIENCE)
    before = snapshot(work.path)
    assert "held for review" in review(postern, EDITS[name]).stderr
    postern.output("changes", "diff")
    assert snapshot(work.path) == before
    postern.output("changes", "apply")
    assert snapshot(work.path) == snapshot(twin)
    assert listed(postern) == {} and sh(postern, "true").stderr == ""


@pytest.mark.parametrize("name", EDITS)
def test_discard_leaves_no_trace(postern, work, name):
    look = "find . -path ./.git -prune -o -printf '%p %y %m\\n' | sort; cat src/a"
    before = review(postern, look)
    assert before.stderr == ""
    review(postern, EDITS[name] + "; git add -A; git commit -q --allow-empty -m Gone")
    postern.output("changes", "discard")
    after = review(postern, look + "; git status --short")
    assert (after.stdout, after.stderr) == (before.stdout, "")


def test_what_would_run_on_the_host_is_marked(postern, work):
    marked = ["package.json", "Makefile", "web/eslint.config.js", ".eslintrc.cjs", "conftest.py",
              ".vscode/tasks.json", ".github/workflows/ci.yml", "node_modules/x/index.js",
              "new/.envrc"]
    result = review(postern, f"""
        for file in {' '.join(marked)} src/a .gitignore; do
            mkdir -p $(dirname $file); echo x > $file
        done; chmod +x tool; git config core.pager x; cp tool .git/hooks/pre-commit""")
    assert "12 changed files (10 would run on the host)" in result.stderr
    items = postern.json("changes", "list")
    assert {item["path"] for item in items if item["runs_on_host"]} == {
        *marked, "tool", ".git/config", ".git/hooks/pre-commit"}
    assert {item["path"] for item in items if not item["runs_on_host"]} == {"src/a", ".gitignore"}
    assert postern.output("changes", "diff", "tool") == (
        "! would run on the host:\n--- tool\t(file, mode 644)\n+++ tool\t(file, mode 755)\n")


def test_commits_come_over_as_objects_and_refs_after_the_files(postern, work):
    review(postern, """
        git switch -qc topic; echo more >> src/a; git commit -qam Inside; git tag v1
        echo stashed > tool; git stash -q; echo staged > new; git add new""")
    assert work.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert listed(postern) == {"new": "added", "src/a": "modified", ".git": "git"}
    assert "topic, tags/v1, the stash, HEAD at topic" in postern.output("changes", "list")
    assert "    Inside\n" in postern.output("changes", "diff", ".git")
    postern.output("changes", "apply")
    assert work.git("status", "-sb") == "## topic\nA  new"
    assert work.git("show", "stash:tool") == "stashed" and work.git("describe", "--tags") == "v1"
    assert work.git("fsck") == "" and listed(postern) == {}


def test_paths_choose_what_is_applied_or_discarded(postern, work):
    review(postern, "rm -r src; echo new > docs/d; echo new > tool; git commit -qam Inside")
    postern.output("changes", "discard", "src/deep/c", ".git")
    postern.output("changes", "apply", "src/a", "docs")
    assert listed(postern) == {"src/b": "deleted", "tool": "modified"}
    assert work.git("status", "--short") == " M docs/d\n D src/a"
    write(work / "docs/d", "later\n")
    assert review(postern, "find src -type f; cat docs/d").stdout == "src/deep/c\nlater\n"


def test_a_new_directory_has_its_mode_when_one_file_of_it_is_applied(postern, work):
    review(postern, "mkdir -m 700 private; touch private/a private/b")
    postern.output("changes", "apply", "private/a")
    assert stat.S_IMODE((work / "private").stat().st_mode) == 0o700
    assert listed(postern) == {"private/b": "added"}


@pytest.mark.parametrize("when", ["during", "after"])
@pytest.mark.parametrize("inside, outside", [
    ("echo inside > src/a", "src/a"), ("rm src/a", "src/a"), ("echo inside > new", "new"),
    ("rm -r src", "src/deep/mine"), ("rm -r src; mkdir src", "src/b")])
def test_a_conflict_with_an_outside_edit_overwrites_nothing(postern, work, inside, outside, when):
    with running(postern, inside + "; echo fine > tool", flags=REVIEW):
        if when == "during":
            write(work / outside, "outside\n")
    if when == "after":
        write(work / outside, "outside\n")
    review(postern, "true")
    before = snapshot(work.path)
    result = postern.cli("changes", "apply")
    assert result.returncode == 1 and f"conflict: {outside}: " in result.stderr
    assert snapshot(work.path) == before
    postern.output("changes", "discard", outside)
    postern.output("changes", "apply")
    assert (work / outside).read_text() == "outside\n" and (work / "tool").read_text() == "fine\n"


def test_apply_follows_no_link_that_has_appeared(postern, work):
    review(postern, "mkdir new; echo x > new/file; echo x > docs/file")
    shutil.move(work / "docs", postern.root / "docs")
    (work / "docs").symlink_to(postern.root / "docs")
    result = postern.cli("changes", "apply")
    assert result.returncode == 1 and "conflict: docs" in result.stderr
    assert os.listdir(postern.root / "docs") == ["d"]


def test_a_second_review_continues_the_first_and_a_plain_run_says_that_it_is_pending(postern, work):
    review(postern, "echo one >> src/a; git commit -qam One")
    write(work / "src/b", "outside\n")
    assert "a review is pending" in sh(postern, "no grep one src/a").stderr
    review(postern, "grep -q one src/a; echo two >> src/b; git commit -qam Two")
    postern.output("changes", "apply")
    assert (work / "src/b").read_text() == "outside\ntwo\n"
    assert work.git("log", "-2", "--format=%s").split() == ["Two", "One"]


def test_a_live_review_can_be_read_but_not_shared(postern, work):
    with running(postern, "echo new > new", flags=REVIEW):
        assert "review is in use" in refusal(postern, flags=REVIEW)
        assert "+new\n" in postern.output("changes", "diff")
        for verb in ("apply", "discard"):
            result = postern.cli("changes", verb)
            assert result.returncode == 1 and "review is in use" in result.stderr
    assert listed(postern) == {"new": "added"}


def test_a_review_survives_a_crash_of_the_run(postern):
    work = make_project(postern, unprivileged=False)  # a `chown` would count as an outside edit
    with running(postern, "echo more >> README; git commit -qam Inside", flags=REVIEW) as process:
        process.kill()
    wait_for(lambda: listed(postern) == {"README": "modified", ".git": "git"})
    sh(postern, "true")
    assert work.git("log", "-1", "--format=%s") == "Begin"
    review(postern, "git log -1 | grep -q Inside")
    postern.output("changes", "apply")
    assert work.git("log", "-1", "--format=%s") == "Inside" and work.git("status", "-s") == ""


def test_an_apply_that_is_killed_can_be_run_again(postern, work):
    review(postern, """
        rm -r src; echo file > src; mkdir many; cd many; seq 3000 | split -a3 -l1
        git add -A ..; git commit -qm Many""")
    process = postern.start("changes", "apply", stdout=subprocess.DEVNULL)
    while not (work / "many/xaak").exists():
        assert process.poll() is None
    process.kill()
    process.wait()
    assert work.git("log", "-1", "--format=%s") == "Files"
    postern.output("changes", "apply")
    assert work.git("log", "-1", "--format=%s") == "Many" and work.git("status", "-s") == ""


def test_secrets_are_placeholders_and_are_restored(postern, work):
    write(work / "app/.env", f"OPENAI_API_KEY={KEY}\n")
    review(postern, "no grep -r madeUp7Q .; echo PORT=1 >> app/.env; cp app/.env .env")
    assert KEY not in postern.output("changes", "diff")
    postern.output("changes", "apply")
    assert (work / "app/.env").read_text() == f"OPENAI_API_KEY={KEY}\nPORT=1\n"
    assert KEY not in (work / ".env").read_text()


def test_a_secret_in_a_directory_that_the_review_deleted_is_neither_shown_nor_lost(postern, work):
    review(postern, "rm -r docs")
    write(work / "docs/.env", f"OPENAI_API_KEY={KEY}\n")
    review(postern, "mkdir docs; no test -e docs/.env")
    assert KEY not in postern.output("changes", "diff")
    assert "conflict: docs/.env" in postern.cli("changes", "apply").stderr


@pytest.mark.parametrize("is_new", [False, True])
def test_saving_dotenv_outside_does_not_end_a_review(postern, work, is_new):
    if not is_new:
        write(work / ".env", f"OPENAI_API_KEY={KEY}\n")
    script = """test -e .env || true; echo ready; read go
                until grep -q " $PWD/.env " /proc/self/mountinfo; do sleep 0.05; done
                until grep -q PORT .env; do sleep 0.05; done; cat .env"""
    with running(postern, script, flags=REVIEW) as process:
        write(work / "draft", f"PORT=1\nOPENAI_API_KEY={KEY}\n").rename(work / ".env")
        process.stdin.write("\n")
        process.stdin.flush()
        assert process.stdout.readline() == "PORT=1\n"
        assert KEY not in process.stdout.readline()
    assert process.returncode == 0


def test_write_directories_are_held_too_and_a_single_file_is_refused(postern, work):
    other = Checkout(postern, postern.root / "other").begin()
    review(postern, f"cd {other.path}; echo new > README; git commit -qam New",
           "--write", other.path)
    assert other.git("status", "-s") == "" and other.git("log", "--format=%s") == "Begin"
    assert listed(postern) == {str(other / "README"): "modified", str(other / ".git"): "git"}
    assert "single file" in refusal(postern, flags=[*REVIEW, "--write", other / "README"])
    postern.output("changes", "apply")
    assert other.git("status", "-s") == "" and other.git("log", "-1", "--format=%s") == "New"


def test_nested_repositories_submodules_and_worktrees_wait_too(postern, work):
    canary = Canary(postern)
    nested = work.at("vendor/nested").begin()
    work.git("submodule", "-q", "add", Checkout(postern, postern.root / "lib").begin().path, "lib")
    work.git("commit", "-qm", "Submodule")
    before = snapshot(work.path)
    script = f"""
        for place in vendor/nested lib; do git -C $place commit -q --allow-empty -m Inside; done
        git commit -qm Move lib; git worktree add -q trees/x; git init -q fresh
        for place in . vendor/nested lib fresh; do git -C $place config core.fsmonitor {canary.path}
        done"""
    with busy_git(work, "--no-optional-locks status"):
        review(postern, script, "--write", ".git/config")
    assert snapshot(work.path) == before
    configs = [item["path"] for item in postern.json("changes", "list") if item["path"].endswith(
        "/config") and item["runs_on_host"]]
    assert len(configs) == 4
    postern.output("changes", "discard", *configs)
    postern.output("changes", "apply")
    for each in (nested, work.at("lib")):
        assert each.git("log", "-1", "--format=%s") == "Inside"
    assert work.at("trees/x").git("branch", "--show-current") == "x"
    assert work.git("status", "-s", "-uno") == "" and not canary.has_run()


def test_a_linked_worktree_can_be_reviewed(postern, work):
    linked = Checkout(postern, postern.root / "linked")
    work.git("worktree", "add", "-q", linked.path)
    before = snapshot(work.path)
    sh(postern, "echo new > tool; git commit -qam New", cwd=linked.path, flags=REVIEW)
    assert snapshot(work.path) == before
    postern.output("changes", "apply", cwd=linked.path)
    assert linked.git("log", "-1", "--format=%s") == "New" and linked.git("status", "-s") == ""


def test_a_state_directory_in_the_workspace_is_refused(postern, work):
    assert "state directory outside" in refusal(postern, flags=[*REVIEW, "--state-dir", "state"])


def test_a_record_of_another_version_is_left_alone(postern, work):
    review(postern, "echo new > new")
    (record,) = postern.state.glob("changes/v1/*/review/record.json")
    record.write_text('{"version": 2}')
    assert "format version" in postern.cli("changes", "discard").stderr
    assert "format version" in refusal(postern, flags=REVIEW)
    assert (record.parent / "upper" / work.path.relative_to("/") / "new").exists()
