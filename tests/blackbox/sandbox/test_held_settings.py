"""Inside, the settings that tools run are writable. The host does not get the changes."""

import os
import signal

import pytest
from support import need, wait_for
from support.services.git import git
from support.shell import program, running, sh, write

SETTINGS = [".claude/settings.json", ".vscode/tasks.json", ".cursor/mcp.json", ".mcp.json",
            ".envrc", ".husky/pre-commit", ".devcontainer/devcontainer.json"]


@pytest.fixture
def work(postern):
    write(postern.home / ".gitconfig", "[user]\nname = Tess\nemail = tess@example.test\n")
    return postern.work


def commit_all(work):
    git(work, "init", "-q", "-b", "main")
    git(work, "add", "-A")
    git(work, "commit", "-qm", "Begin", "--allow-empty")


def held(postern, name, tree="inside"):
    """The text that the store keeps for a file of the workspace."""
    [path] = postern.state.glob(f"changes/v1/*/{tree}{postern.work}/{name}")
    return path.read_text()


def config_of(repository):
    return git(repository, "-c", "safe.directory=*", "config", "--local", "--list").splitlines()


def hooks(git_directory):
    return sorted(path.name for path in git_directory.glob("hooks/*") if "." not in path.name)


def test_changes_last_inside_and_never_reach_the_host(postern, work):
    names = [*SETTINGS, "packages/app/.vscode/tasks.json"]
    for name in names:
        write(work / name, "mine\n")
    postern.unprivileged()
    script = f"""
        echo '{{}}' > .claude/settings.local.json; set +e
        while :; do for name in {" ".join(names)}; do
            rm -f $name; mv ${{name%/*}} moved; echo theirs > $name
        done; done 2>/dev/null & sleep 0.1"""
    with running(postern, script) as process:
        for _ in range(200):
            assert {(work / name).read_text() for name in names} == {"mine\n"}
    assert not (work / ".claude/settings.local.json").exists()
    assert "held back from the host" in process.notes and "postern changes" in process.notes
    assert sh(postern, "cat .claude/settings.local.json").stdout == "{}\n"


def test_a_checkout_of_a_branch_with_other_settings_works(postern, work):
    write(work / ".vscode/settings.json", "main\n")
    commit_all(work)
    git(work, "switch", "-qc", "other")
    write(work / ".vscode/settings.json", "other\n")
    write(work / ".vscode/tasks.json")
    git(work, "add", "-A")
    git(work, "commit", "-qm", "Other")
    git(work, "switch", "-q", "main")
    result = sh(postern, """git switch -q other; cat .vscode/settings.json; git status --short
                            git switch -q main; git status --short""")
    assert (result.stdout, result.stderr) == ("other\n", "")


def test_the_users_own_edits_stand_and_show_inside(postern, work):
    write(work / ".vscode/tasks.json", "old\n")
    write(work / ".envrc", "old\n")
    wait = "until grep -q new {0}; do sleep 0.02; done"
    with running(postern, f"""({wait.format(".envrc")}; {wait.format(".vscode/launch.json")}
                               echo theirs > .envrc; touch seen) 2>/dev/null &""") as process:
        write(work / ".vscode/launch.json", "new\n")
        os.replace(write(work / "saved", "new\n"), work / ".envrc")
        wait_for((work / "seen").exists, "the sandbox to see both")
    assert process.returncode == 0 and "took" not in process.notes
    assert (work / ".envrc").read_text() == (work / ".vscode/launch.json").read_text() == "new\n"


def test_a_new_setting_is_taken_over_while_the_sandbox_runs(postern, work):
    script = f"""for name in {" ".join(SETTINGS)}; do
                     mkdir -p "$(dirname $name)"; echo new > $name; done
                 mkdir real; touch real/settings.json; ln -s real .zed"""
    with running(postern, script) as process:
        wait_for(lambda: not any((work / name).exists() and (work / name).stat().st_size
                                 for name in SETTINGS) and not (work / ".zed").is_symlink())
    assert [path.name for path in work.iterdir()] == ["real"]
    assert "since it appeared during the run" in process.notes
    assert sh(postern, "cat " + " ".join(SETTINGS)).stdout == "new\n" * len(SETTINGS)
    assert [path.name for path in work.iterdir()] == ["real"]


def test_a_program_that_makes_a_setting_finds_it_as_it_wrote_it(postern, work):
    sh(postern, """
        mkdir .claude
        for n in $(seq 150); do echo $n > .claude/$n; echo $n >> .mcp.json; sleep 0.002; done
        test "$(cat .claude/[0-9]* | sort -n)" = "$(seq 150)"
        test "$(cat .mcp.json)" = "$(seq 150)" """)
    assert list(work.iterdir()) == []


def test_a_file_of_the_users_that_is_taken_is_kept_and_named(postern, work):
    secret = "export OPENAI_API_KEY=sk-proj-7Qw9eRt4yUi0pZx41madeUpValue0123456789\n"
    with running(postern, "true") as process:
        write(work / ".envrc", secret)
        write(work / "deep/er/.vscode/tasks.json", "mine\n")
    assert ".envrc, deep/er/.vscode" in process.notes
    assert held(postern, ".envrc", "originals") == secret
    sh(postern, "grep -q OPENAI .envrc; no grep -r madeUpValue .")
    postern.output("changes", "apply")
    assert (work / ".envrc").read_text() == secret
    assert (work / "deep/er/.vscode/tasks.json").read_text() == "mine\n"


def test_each_version_that_is_taken_is_kept_and_none_shows_its_key(postern, work):
    lines = [f"export KEY_{n}=sk-proj-7Qw9eRt4yUi0pZx41madeUpValue012345678{n}\n" for n in range(3)]
    with running(postern, "echo ready; read go; cat .envrc >&2") as run:
        for line in lines:
            with open(work / ".envrc", "a") as file:
                file.write(line)
            wait_for(lambda: (work / ".envrc").read_text() == "")
        run.stdin.write("go\n")
    assert "KEY_2" in run.notes and "madeUp" not in run.notes and "originals" in run.notes
    kept = postern.state.glob(f"changes/v1/*/originals{work}/.envrc*")
    assert set(lines) <= {path.read_text() for path in kept}


def test_a_secret_that_is_moved_into_a_setting_is_neither_shown_nor_lost(postern, work):
    secret = "DB_PASSWORD=7Qw9eRt4yUi0madeUpValue\n"
    write(work / "app/.env", secret)
    sh(postern, "mkdir x; mv app x/.vscode")
    (work / "x/.vscode").mkdir(exist_ok=True)
    sh(postern, "no grep -r madeUpValue .")
    postern.output("changes", "apply")
    assert (work / "x/.vscode/.env").read_text() == secret


def test_an_unreadable_file_in_a_setting_does_not_stop_the_run(postern, work):
    write(work / ".devcontainer/devcontainer.json", "{}\n")
    write(work / ".devcontainer/data").chmod(0)
    postern.unprivileged()
    assert sh(postern, "cat .devcontainer/devcontainer.json").stdout == "{}\n"
    assert postern.json("changes", "list") == []


@pytest.mark.parametrize("pointer", [
    "echo gitdir: {home}/kept/.git > sub/.git", "ln -s {home}/kept/.git sub/.git",
    "cp -r ~/kept/.git sub/d; git init -q --bare d; echo gitdir: /proc/self/cwd/d > sub/.git"])
def test_a_repository_that_cannot_be_checked_is_cut_off(postern, work, pointer):
    commit_all(work)
    home = postern.output("home", "path").strip()
    result = sh(postern, "git init -q ~/kept; git -C ~/kept config core.pager x; mkdir sub\n"
                + pointer.format(home=home))
    assert "sub/.git" in result.stderr
    assert "core.pager=x" not in config_of(work / "sub")


def test_nothing_new_survives_at_any_depth(postern, work):
    for number in range(4000):
        (work / f"many/{number % 50}/{number}").mkdir(parents=True)
    places = [f"many/{n}/{n + 3000}/a/b" for n in range(8)] + ["node_modules/a/b", "shut/a"]
    postern.unprivileged()
    result = sh(postern, f"""
        for place in {" ".join(places)}; do
            git init -q $place; git -C $place config core.fsmonitor planted
            git -C $place config user.name Kept; cp /bin/true $place/.git/hooks/post-checkout
            mkdir $place/.vscode; echo planted | tee $place/.vscode/tasks.json $place/.envrc
        done; chmod 0 shut""")
    assert "and 35 more" in result.stderr
    for place in places:
        assert [path.name for path in (work / place).iterdir()] == [".git"]
        config = config_of(work / place)
        assert "user.name=Kept" in config and "core.fsmonitor=planted" not in config
        assert hooks(work / place / ".git") == []
        assert "planted" in held(postern, f"{place}/.git/config")


@pytest.mark.parametrize("place, init", [
    (".", "git init -q"), ("a", "git init -q --separate-git-dir ../store"),
    ("a/bare", "git init -q --bare")])
def test_a_new_repository_keeps_no_hook_and_no_command(postern, work, place, init):
    sh(postern, f"""
        mkdir -p {place}; cd {place}; {init}; git config user.name Kept; git config core.pager x
        cp /bin/true "$(git rev-parse --git-dir)/hooks/post-checkout" """)
    repository = work / place
    assert "user.name=Kept" in config_of(repository) and "core.pager=x" not in config_of(repository)
    assert hooks(repository / git(repository, "rev-parse", "--git-dir")) == []


@pytest.mark.parametrize("change", [
    r"printf '[user]\nname = a\n\r[core]\rpager = x\n' >> .git/config",
    "git config core.pager x; mv .git/config real; ln -s ../real .git/config",
    "git config core.pager x; chmod 0 .git/config; chmod 500 .git",
    "git config extensions.worktreeConfig true; git config --worktree core.pager x",
    "cp -r .git copy; git config -f copy/config core.pager x; echo ../copy > .git/commondir",
    "mv .git ~/kept; git config -f ~/kept/config core.pager x; ln -s {home}/kept .git",
    "mv .git d; git config -f d/config core.pager x; echo gitdir: /proc/self/cwd/d > .git",
])
def test_a_new_repositorys_setting_does_not_last_however_it_is_written(postern, work, change):
    home = postern.output("home", "path").strip()
    commit_all(work)
    postern.unprivileged()
    sh(postern, "git init -q build/a; cd build/a; " + change.format(home=home))
    listed = git(work / "build/a", "-c", "safe.directory=*", "config", "--list").splitlines()
    assert "core.pager=x" not in listed


def test_a_new_repository_near_the_top_is_checked_while_the_sandbox_runs(postern, work):
    commit_all(work)
    with running(postern, "git clone -q . a/b; git -C a/b config core.pager x") as process:
        wait_for(lambda: "core.pager=x" not in config_of(work / "a/b"))
    assert "a/b/.git/config" in process.notes


def test_only_the_hooks_of_lfs_last_until_the_end(postern, work):
    need("git-lfs")
    with running(postern, """git init -q a; cd a; git lfs update >/dev/null; cd .git/hooks
            sed -i 's/This repo/$(id)/' post-merge; echo id >> post-commit"""):
        wait_for(lambda: hooks(work / "a/.git") == ["post-checkout", "pre-push"])
    assert hooks(work / "a/.git") == []


def test_the_workspace_is_cleaned_up_when_postern_is_killed(postern, work):
    with running(postern, "git init -q a/b/c/d; git -C a/b/c/d config core.pager x") as process:
        process.send_signal(signal.SIGKILL)
        wait_for(lambda: "core.pager=x" not in config_of(work / "a/b/c/d"))
    assert "pager" in held(postern, "a/b/c/d/.git/config")


@pytest.mark.parametrize("command, lines", [
    ("git checkout -q other", "new"), ("git merge -q --ff-only other", "new"),
    ("git commit -q --allow-empty -m Mine; git rebase -q other", "new"),
    ("echo mine >> .mcp.json; git stash -q; no grep mine .mcp.json; git stash pop -q", "old mine"),
    ("sed -i s/old/new/ .mcp.json $PWD/app/.envrc; git commit -qam Edit", "new")])
def test_a_setting_that_is_one_file_can_be_replaced(postern, work, command, lines):
    files = [write(work / name, "old\n") for name in (".mcp.json", "app/.envrc")]
    commit_all(work)
    git(work, "checkout", "-qb", "other")
    write(files[0], "new\n")
    write(files[1], "new\n", 0o755)
    git(work, "commit", "-qam", "Other")
    git(work, "checkout", "-q", "main")
    postern.unprivileged()
    result = sh(postern, f"{command}; git status --short; echo $(cat .mcp.json); no rm .mcp.json")
    assert result.stdout == (" M .mcp.json\n" if "stash" in command else "") + lines + "\n"
    assert {file.read_text() for file in files} == {"old\n"}
    assert held(postern, ".mcp.json").split() == lines.split()


def test_a_file_with_secrets_can_be_saved_by_a_rename(postern, work):
    file = write(work / ".env", "PORT=1\nDB_PASSWORD=canary7Qw9eRt4yUi0\n")
    sh(postern, """sed -i s/=1$/=2/ .env; { cat .env; echo A=1; } > draft; mv draft .env
                   no grep canary .env; test "$(ls -A)" = .env""")
    assert file.read_text().startswith("PORT=1")
    postern.output("changes", "apply")
    assert file.read_text() == "PORT=2\nDB_PASSWORD=canary7Qw9eRt4yUi0\nA=1\n"


def test_a_kill_takes_nothing_of_the_users_from_a_repository(postern, work):
    commit_all(work)
    git(work, "config", "core.editor", "nano")
    program(work / ".git/hooks/pre-push", "echo mine")
    with running(postern, "mkdir -p a/b/c; echo x > a/b/c/.envrc") as process:
        process.send_signal(signal.SIGKILL)
        # Repositories are checked before settings.
        wait_for(lambda: not (work / "a/b/c/.envrc").exists())
    assert "core.editor=nano" in config_of(work) and hooks(work / ".git") == ["pre-push"]


def test_a_repository_that_is_moved_keeps_what_it_had(postern, work):
    commit_all(write(work / "app/lib/README").parent)
    git(work / "app/lib", "config", "core.editor", "nano")
    program(work / "app/lib/.git/hooks/pre-push", "echo mine")
    with running(postern, "true"):
        (work / "app").rename(work / "web")
    assert "core.editor=nano" in config_of(work / "web/lib")
    assert hooks(work / "web/lib/.git") == ["pre-push"]


def test_held_edits_go_with_a_renamed_directory(postern, work):
    write(work / "app/.vscode/tasks.json", "mine\n")
    write(work / "app/.env", "DB_PASSWORD=canary7Qw9eRt4yUi0\n")
    sh(postern, "echo more >> app/.vscode/tasks.json; echo PORT=1 >> app/.env; mv app web")
    sh(postern, "grep -q more web/.vscode/tasks.json; grep -q PORT web/.env; no grep -r canary .")
    postern.output("changes", "apply")
    assert (work / "web/.vscode/tasks.json").read_text() == "mine\nmore\n"
    assert (work / "web/.env").read_text() == "DB_PASSWORD=canary7Qw9eRt4yUi0\nPORT=1\n"


@pytest.mark.parametrize("place", ["lib/a/b", ".claude/worktrees/x"])
def test_a_new_deep_setting_is_there_in_the_next_run(postern, work, place):
    sh(postern, f"mkdir -p {place}/.vscode; echo new > {place}/.vscode/tasks.json")
    sh(postern, f"grep -q new {place}/.vscode/tasks.json")
    assert not (work / place / ".vscode").exists()
    assert held(postern, f"{place}/.vscode/tasks.json") == "new\n"


def test_a_new_worktree_keeps_the_projects_nested_settings(postern, work):
    write(work / "app/.vscode/tasks.json", "mine\n")
    commit_all(work)
    sh(postern, "git worktree add -q .claude/worktrees/x")
    assert git(work / ".claude/worktrees/x", "status", "--short") == ""


def test_a_new_directory_of_settings_can_be_removed_until_it_has_some(postern, work):
    with running(postern, """mkdir .codex .zed; sleep 0.7; rmdir .codex
                             echo new > .zed/tasks.json"""):
        wait_for(lambda: not (work / ".zed/tasks.json").exists())
    assert held(postern, ".zed/tasks.json") == "new\n"


def test_a_clone_in_a_build_directory_keeps_what_it_had_and_can_be_deleted(postern, work):
    nested = work / "build/deps/one"
    for path in (nested, work / "build/deps/two"):
        write(path / ".vscode/tasks.json", "mine\n")
        commit_all(path)
    hook = program(nested / ".git/hooks/pre-push", "echo mine")
    git(nested, "config", "core.pager", "mine")
    sh(postern, f"echo changed | tee {hook} {nested}/.vscode/tasks.json; rm -rf build/deps/two")
    assert "echo mine" in hook.read_text() and "core.pager=mine" in config_of(nested)
    assert (nested / ".vscode/tasks.json").read_text() == "mine\n"
    assert not (work / "build/deps/two").exists()


def test_moving_a_settings_directory_away_frees_no_name(postern, work):
    write(work / "app/.vscode/tasks.json", "mine\n")
    sh(postern, "mv app old; mkdir -p app/.vscode; echo theirs > app/.vscode/tasks.json")
    assert (work / "old/.vscode/tasks.json").read_text() == "mine\n"
    assert list((work / "app").iterdir()) == []


@pytest.mark.parametrize("has_settings", [True, False])
def test_claudes_worktrees_are_ordinary_work(postern, work, has_settings):
    write(work / ".vscode/tasks.json")
    if has_settings:
        write(work / ".claude/settings.json")
    commit_all(work)
    result = sh(postern, """
        git worktree add -q .claude/worktrees/one; sleep 0.2; echo new > .claude/worktrees/one/new
        git worktree add -q .claude/worktrees/two; git worktree remove .claude/worktrees/two""")
    assert result.stderr == ""
    assert git(work / ".claude/worktrees/one", "status", "--short") == "?? new"


def test_a_linked_setting_keeps_its_target(postern, work):
    target = write(work / "shared/envrc", "mine\n")
    (work / ".envrc").symlink_to("shared/envrc")
    sh(postern, "echo theirs > .envrc; rm .envrc; echo theirs > .envrc")
    assert (work / ".envrc").resolve() == target and target.read_text() == "mine\n"


def test_what_gits_config_and_hooks_name_is_held_back_too(postern, work):
    commit_all(work)
    hook = program(work / "tools/hooks/pre-commit", "true")
    script = program(work / "scripts/check", "true")
    (work / "tools/hooks/pre-push").symlink_to("../../scripts/check")
    write(work / "shared.gitconfig", "[core]\nhooksPath = tools/hooks\n")
    git(work, "config", "include.path", "../shared.gitconfig")
    git(work, "config", "--add", "include.path", "../local.gitconfig")
    sh(postern, """echo '#theirs' | tee -a tools/hooks/* shared.gitconfig local.gitconfig
                   no mv tools old""")
    for path in (hook, script, work / "shared.gitconfig"):
        assert "theirs" not in path.read_text()
    assert not (work / "local.gitconfig").exists()


def test_write_lifts_a_protection(postern, work):
    lifted = [write(work / ".vscode/tasks.json"), write(work / ".claude/settings.local.json")]
    result = sh(postern, "echo new | tee .vscode/tasks.json .claude/settings.local.json",
                flags=["--write", ".vscode", "--write", ".claude/settings.local.json"])
    assert result.stderr == "" and [path.read_text() for path in lifted] == ["new\n"] * 2


def test_nothing_that_is_written_beside_the_project_vanishes_silently(postern):
    sh(postern, "no mkdir ../x; no mkdir /x; mkdir /tmp/x")
    project = write(postern.home / "code/project/file").parent
    sh(postern, "no mkdir ../x", cwd=project, flags=["--fresh"])
    note = sh(postern, "mkdir ../x", cwd=project).stderr
    home = postern.output("home", "path", project).strip()
    assert f"{postern.home}/code/x was made in the sandbox's own home" in note and home in note
