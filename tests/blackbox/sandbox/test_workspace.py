"""Git works in the sandbox, and the workspace does not become a way to run code on the host."""

import pytest
from support import wait_for
from support.services.git import git
from support.shell import program, running, sh, write


def make_repository(path):
    write(path / "README")
    git(path, "init", "-q", "-b", "main")
    git(path, "add", "-A")
    git(path, "commit", "-qm", "Begin")
    return path


def settings(repository):
    return git(repository, "config", "--local", "--includes", "--list").splitlines()


def hooks(git_directory):
    return sorted(path.name for path in git_directory.glob("hooks/*") if "." not in path.name)


@pytest.fixture
def work(postern):
    write(postern.home / ".gitconfig", '[user]\n\tname = "Tess T"\n\temail = tess@example.test\n')
    return make_repository(postern.work)


@pytest.mark.parametrize("pointer", [
    "echo gitdir: {home}/kept/.git > sub/.git", "ln -s {home}/kept/.git sub/.git",
    "cp -r ~/kept/.git sub/d; git init -q --bare d; echo gitdir: /proc/self/cwd/d > sub/.git"])
def test_a_repository_that_cannot_be_checked_is_cut_off(postern, work, pointer):
    home = postern.output("home", "path").strip()
    result = sh(postern, "git init -q ~/kept; git -C ~/kept config core.pager x; mkdir sub\n"
                + pointer.format(home=home))
    assert "sub/.git: could run code" in result.stderr
    assert "core.pager=x" not in settings(work / "sub")


def test_a_change_is_undone_while_the_sandbox_runs(postern, work):
    with running(postern, "git config core.pager x; touch .envrc"):
        wait_for(lambda: "core.pager=x" not in settings(work) and not (work / ".envrc").exists())


def test_the_workspace_is_cleaned_up_when_postern_is_killed(postern, work):
    # A nested repository is looked at only in the last check.
    with running(postern, "git init -q a/b; git -C a/b config core.pager x") as process:
        process.kill()
        wait_for(lambda: "core.pager=x" not in settings(work / "a/b"))


@pytest.mark.parametrize("place, init", [
    (".", "git init -q"), ("a/b", "git init -q"), ("a", "git init -q --separate-git-dir ../store"),
    ("a/bare", "git init -q --bare")])
def test_a_new_repository_keeps_no_hook_and_no_command(postern, place, init):
    sh(postern, f"""
        mkdir -p {place}; cd {place}; {init}; git config user.name Kept; git config core.pager x
        cp /bin/true "$(git rev-parse --git-dir)/hooks/post-checkout" """)
    repository = postern.work / place
    assert "user.name=Kept" in settings(repository) and "core.pager=x" not in settings(repository)
    assert hooks(repository / git(repository, "rev-parse", "--git-dir")) == []


@pytest.mark.parametrize("index_version", [2, 4])
def test_a_submodule_beyond_the_search_is_found_through_the_index(postern, work, index_version):
    for number in range(400):
        (work / f"d{number}").mkdir()
    sh(postern, f"""
        git init -q node_modules/a/b; cd node_modules/a/b; git commit -q --allow-empty -m Empty
        cd {work}; git add -A 2>/dev/null; git update-index --index-version {index_version}
        git -C node_modules/a/b config core.pager x""")
    assert "core.pager=x" not in settings(work / "node_modules/a/b")


def test_a_nested_clone_keeps_its_own_hooks_and_can_be_deleted(postern, work):
    nested = make_repository(work / "build" / "deps" / "one")
    make_repository(work / "build" / "deps" / "two")
    hook = program(nested / ".git/hooks/pre-push", "echo mine")
    git(nested, "config", "core.pager", "mine")
    sh(postern, f"echo changed > {hook}; mv build moved; rm -rf moved/deps/two")
    assert "echo mine" in (work / "moved/deps/one/.git/hooks/pre-push").read_text()
    assert "core.pager=mine" in settings(work / "moved/deps/one")


AUTO_RUN = [".claude/settings.json", ".vscode/tasks.json", ".cursor/mcp.json", ".mcp.json",
            ".envrc", ".husky/pre-commit", ".devcontainer/devcontainer.json"]


def test_auto_run_settings_are_read_only(postern):
    for name in AUTO_RUN:
        write(postern.work / name)
    sh(postern, f"""
        for name in {" ".join(AUTO_RUN)}; do
            cat $name; no "echo x > $name"; no rm $name; no mv ${{name%/*}} moved
        done
        no touch .claude/settings.local.json""")


def test_new_auto_run_settings_are_set_aside(postern, work):
    result = sh(postern, f"""
        for name in {" ".join(AUTO_RUN)} .claude/notes.md; do
            mkdir -p "$(dirname $name)"; (echo new > $name) || true
        done
        mkdir real; touch real/settings.json; ln -s real .zed""")
    assert not any((work / name).exists() for name in [*AUTO_RUN, ".zed"])
    assert (work / ".envrc.postern-blocked").read_text() == "new\n"
    assert (work / ".claude/notes.md").exists()
    assert ".vscode/tasks.json: could run code on the host" in result.stderr


def test_a_linked_setting_keeps_its_target(postern):
    target = write(postern.work / "shared" / "envrc")
    (postern.work / ".envrc").symlink_to("shared/envrc")
    sh(postern, "no 'echo x > .envrc'; rm .envrc; echo x > .envrc")
    assert (postern.work / ".envrc").resolve() == target


def test_write_lifts_a_protection(postern, work):
    write(postern.work / ".vscode/tasks.json")
    write(postern.work / ".claude/settings.local.json")
    result = sh(postern, """
        echo new | tee .vscode/tasks.json .vscode/launch.json .claude/settings.local.json
        no touch .claude/settings.json; touch .git/hooks/pre-push""",
                flags=["--write", ".vscode", "--write", ".claude/settings.local.json",
                       "--write", ".git/hooks"])
    assert hooks(work / ".git") == ["pre-push"]
    assert result.stderr == ""
    assert (postern.work / ".vscode/launch.json").read_text() == "new\n"


def test_hiding_a_tracked_file_is_reported(postern, work):
    assert "git tracks README" in sh(postern, "true", flags=["--hide", "README"]).stderr
