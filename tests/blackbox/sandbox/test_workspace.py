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


def test_a_normal_day(postern, work, origin, origins):
    remote = origins.git(origin)
    write(work / ".env")
    write(work / "scratch.swp")
    write(postern.config_home / "git" / "ignore", "*.swp\n")
    result = sh(postern, f"""
        git remote add origin {remote.url}; git switch -qc topic
        echo new > new; git add -A; git commit -qm Add; git push -qu origin topic""",
                allow=["api.test"], flags=["--hide", ".env"])
    assert result.stderr == ""
    assert remote.git("ls-tree", "--name-only", "topic").split() == ["README", "new"]
    assert remote.git("log", "-1", "--format=%an <%ae>", "topic") == "Tess T <tess@example.test>"
    assert git(work, "rev-parse", "--abbrev-ref", "@{upstream}") == "origin/topic"
    assert {p.name for p in work.iterdir()} == {".env", ".git", "README", "new", "scratch.swp"}


def test_the_identity_follows_includes_and_nothing_else_comes_along(postern, work):
    write(postern.home / "job.inc", "[user]\nemail = tess@job.test # at work\n")
    write(postern.home / "club.inc", "[user]\nemail = tess@club.test\n")
    write(postern.home / ".gitconfig", f"""
        [user] name = Tess
        [includeIf "gitdir:{work}/"] path = job.inc
        [includeIf "gitdir:~/club/"] path = ~/club.inc
        [url "https://tess:canary@forge.test/"] insteadOf = https://forge.test/
        [commit] gpgsign = true""")
    result = sh(postern, """
        git config user.email; no 'git config --list | grep -e canary -e gpgsign'
        git config --global user.name Other; git config user.name""")
    assert result.stdout.split() == ["tess@job.test", "Other"]


def test_a_linked_worktree_works_and_its_repository_is_guarded(postern, work):
    linked, other = postern.root / "linked", postern.root / "other"
    for path in (linked, other):
        git(work, "worktree", "add", "-q", path)
    before = settings(work)
    sh(postern, f"""
        echo new > new; git add -A; git commit -qm Add; git worktree prune 2>/dev/null || true
        no test -e {work}/README; no touch {work}/.git/hooks/pre-commit; no 'echo x > .git'
        git config core.pager made-up; echo {linked} > {work}/.git/worktrees/linked/commondir""",
       cwd=linked)
    assert git(work, "log", "-1", "--format=%s", "linked") == "Add"
    assert settings(linked) == settings(other) == before


def test_a_worktree_made_inside_lasts(postern, work):
    assert sh(postern, "git worktree add -q trees/topic").stderr == ""
    assert git(work / "trees/topic", "branch", "--show-current") == "topic"


def test_a_forged_git_file_brings_no_repository_into_view(postern):
    private = make_repository(postern.root / "private")
    write(postern.work / ".git", f"gitdir: {private}/.git\n")
    assert "does not list this directory" in sh(postern, f"no test -e {private}/.git").stderr


def test_a_subdirectory_of_a_repository_says_how_to_get_git(postern, work):
    below = write(work / "below" / "file").parent
    assert f"--write {work}" in sh(postern, "no test -e ../README", cwd=below).stderr
    sh(postern, "git add -A; git commit -qm Add; no touch ../.git/hooks/x", cwd=below,
       flags=["--write", work])


def test_hooks_are_read_only_and_still_run(postern, work):
    program(work / "scripts" / "check", "touch checked")
    (work / ".git/hooks/pre-commit").symlink_to("../../scripts/check")
    sh(postern, """
        no touch .git/hooks/post-commit; no mv .git/hooks .git/old; no mv .git old
        no 'echo x > scripts/check'; no mv scripts old
        git commit -q --allow-empty -m Empty; test -e checked""")


def test_what_the_config_points_at_is_read_only(postern, work):
    program(work / "tools" / "hooks" / "pre-commit", "true")
    write(work / "shared.gitconfig", "[core]\nhooksPath = tools/hooks\n")
    git(work, "config", "include.path", "../shared.gitconfig")
    git(work, "config", "--add", "include.path", "../local.gitconfig")
    sh(postern, "no touch tools/hooks/x; no touch shared.gitconfig; touch local.gitconfig")
    assert not (work / "local.gitconfig").exists()


def test_only_settings_that_run_nothing_last(postern, work):
    git(work, "config", "core.editor", "my editor")
    git(work, "config", "alias.mine", "!echo mine")
    before = settings(work)
    refused = [
        "core.fsmonitor=x", "core.hookspath=x", "core.editor=x", "core.sshcommand=x", "alias.a=!x",
        "credential.helper=x", "filter.f.clean=x", "diff.d.textconv=x", "include.path=../x",
        "url.ext::x.insteadof=https://", "remote.a.url=ext::x", "remote.b.url=./planted",
        "remote.c.url=ssh://-oProxyCommand=x/", "remote.d.uploadpack=x", "branch.e.remote=./x",
        "submodule.s.update=!x", "future.setting=x", "branch.f.remote=a",
        f"core.worktree={postern.home}"]
    kept = ["user.name=Other", "remote.up.url=git@forge.test:a/b.git", "pull.rebase=true",
            "branch.a/b.remote=up"]
    result = sh(postern, "\n".join(
        "git config -f .git/config '{}' '{}'".format(*s.split("=", 1)) for s in kept + refused))
    assert sorted(settings(work)) == sorted(before + kept)
    assert ".git/config: undid" in result.stderr
    sh(postern, "git config core.pager later")
    undone = (work / ".git/config.postern-blocked").read_text()
    assert "worktree" in undone and "pager = later" in undone


@pytest.mark.parametrize("change", [
    r"printf '[user] name = a\n[CORE] Pager = x' >> .git/config",
    r"printf '[user]\nname = a # \\\n[core]pager = x\n' >> .git/config",
    r"printf '[user]\nname = a\n\r[core]\rpager = x\n' >> .git/config",
    r"""printf '[color "a\0"]\n[core]\npager = x\n' >> .git/config""",
    "git config core.pager x; mv .git/config real; ln -s ../real .git/config",
    "git config core.pager x; chmod 0 .git/config; chmod 500 .git",
    "rm .git/config; mkfifo .git/config",
    "git config extensions.worktreeConfig true; git config --worktree core.pager x",
    "cp -r .git copy; git config -f copy/config core.pager x; echo ../copy > .git/commondir",
])
def test_a_setting_does_not_last_however_it_is_written(postern, work, change):
    postern.unprivileged()
    assert "could run code on the host" in sh(postern, change).stderr
    listed = git(work, "-c", "safe.directory=*", "config", "--list").splitlines()
    assert "core.bare=false" in listed and "core.pager=x" not in listed


def test_a_changed_remote_lasts_and_is_reported(postern, work):
    git(work, "remote", "add", "origin", "https://forge.test/a")
    result = sh(postern, "git remote set-url origin https://other.test/a")
    assert "remote.origin.url has changed" in result.stderr
    assert "remote.origin.url=https://other.test/a" in settings(work)


def test_a_renamed_remote_keeps_its_branches(postern, work):
    git(work, "remote", "add", "origin", "https://forge.test/a")
    result = sh(postern, "git config branch.main.remote origin; git remote rename origin up")
    assert "remote.origin.url has changed or gone" in result.stderr
    assert "branch.main.remote=up" in settings(work)


@pytest.mark.parametrize("pointer", [
    "echo gitdir: {home}/kept/.git > sub/.git", "ln -s {home}/kept/.git sub/.git",
    "cp -r ~/kept/.git sub/d; git init -q --bare d; echo gitdir: /proc/self/cwd/d > sub/.git"])
def test_a_repository_that_cannot_be_checked_is_cut_off(postern, work, pointer):
    home = postern.output("home", "path").strip()
    result = sh(postern, "git init -q ~/kept; git -C ~/kept config core.pager x; mkdir sub\n"
                + pointer.format(home=home))
    assert "sub/.git: could run code" in result.stderr
    assert "core.pager=x" not in settings(work / "sub")


def test_a_submodule_can_be_cloned_inside(postern, work, origin, origins):
    result = sh(postern, f"git submodule -q add {origins.git(origin).url} deps/lib",
                allow=["api.test"])
    assert result.stderr == ""
    assert git(work / "deps/lib", "status", "--short", "--branch") == "## main...origin/main"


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


def test_a_submodule_is_guarded_and_works_as_a_working_directory(postern, work):
    library = make_repository(postern.root / "library")
    git(work, "-c", "protocol.file.allow=always", "submodule", "-q", "add", library, "deps/lib")
    before = settings(work / "deps/lib")
    script = """git commit -q --allow-empty -m Empty; git config core.pager x
                no touch "$(git rev-parse --git-dir)/hooks/x" """
    sh(postern, "cd deps/lib; " + script)
    sh(postern, script, cwd=work / "deps/lib")
    assert settings(work / "deps/lib") == before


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


def test_a_token_in_a_remote_is_reported_without_being_shown(postern, work):
    git(work, "remote", "add", "origin", "https://tess:canary@forge.test/a")
    warning = sh(postern, "true").stderr
    assert "a token in a remote's URL" in warning and "canary" not in warning
    assert sh(postern, "no grep canary .git/config", flags=["--hide", ".git/config"]).stderr == ""


def test_hiding_a_tracked_file_is_reported(postern, work):
    assert "git tracks README" in sh(postern, "true", flags=["--hide", "README"]).stderr
