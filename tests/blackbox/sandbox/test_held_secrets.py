"""Files with secrets are found wherever they lie, and stay covered when they are saved outside."""

import os
import signal

import pytest
from support import need, wait_for
from support.services.git import git
from support.shell import running, sh, write


def dotenv(version=1):
    return f"PORT={version}\nOPENAI_API_KEY=sk-proj-canary7Qw9eRt4yUi0pZx41Lm3Nb5Vc{version}\n"


def ask(process, command):
    """Has the shell of `shell` run a command, and gives its one line."""
    process.stdin.write(command + "\n")
    process.stdin.flush()
    return process.stdout.readline().strip()


def shell(postern, **options):
    return running(postern, "echo ready; exec sh", **options)


def is_frozen(postern):
    return bool(postern.audit("session", state="frozen"))


def save(file, text, how):
    if how == "rename":
        os.replace(write(file.with_name("draft"), text), file)
        return
    if how == "backup":
        file.rename(f"{file}~")
    write(file, text)


def test_they_are_found_at_any_depth_and_behind_links(postern):
    work = postern.work
    for number in range(4000):
        (work / f"many/{number % 50}/{number}").mkdir(parents=True)
    names = [".env", "many/7/3007/.env.local", "node_modules/a/.env", ".devcontainer/.env",
             "shut/.env", "conf/values"]
    files = [write(work / name, dotenv()) for name in names]
    (work / ".env.linked").symlink_to("conf/values")
    shown = write(postern.home / "other/deep/.env", dotenv())
    (work / "shut").chmod(0)
    postern.unprivileged()
    sh(postern, f"""chmod 700 shut; no grep -r canary . {shown}
                    for file in {" ".join(names)} {shown}; do grep -qx PORT=1 $file; done""",
       flags=["--read", postern.home / "other"])
    assert {file.read_text() for file in files} == {dotenv()}


PASSWORD = "DB_PASSWORD=canary7Qw9eRt4yUi0\n"  # only its name gives it away


@pytest.mark.parametrize("trick", [
    "ln -s app/.env .a.key", "ln -s conf .a.key", "mkdir .git; touch .git/HEAD; mv app .git/",
    "git init -q a; ln -s ../../../app/.env a/.git/hooks/x.sample", "rm .env.local"])
def test_no_link_or_move_changes_how_a_file_is_read(postern, trick):
    write(postern.work / "app/.env", PASSWORD)
    write(postern.work / "conf", PASSWORD)
    (postern.work / ".env.local").symlink_to("conf")
    sh(postern, trick)
    sh(postern, "test $(grep -r DB_PASSWORD . | wc -l) = 2; no grep -r canary .")


@pytest.mark.parametrize("name", ["notes", "a.key"])
def test_a_covered_file_is_known_under_a_new_name(postern, name):
    write(postern.work / ".env", PASSWORD)
    sh(postern, "true")
    (postern.work / ".env").rename(postern.work / name)
    sh(postern, f"grep -q DB_PASSWORD {name}; no grep canary {name}")


def test_a_file_that_arrives_with_its_directory_is_covered(postern):
    outside = write(postern.root / "service/app/.env", PASSWORD).parent.parent
    with shell(postern) as process:
        outside.rename(postern.work / "service")
        wait_for(lambda: ask(process, "grep -c canary service/app/.env") == "0")
        assert ask(process, "grep -c DB_PASSWORD service/app/.env") == "1"
    assert "service/app/.env: got secrets" in process.notes


@pytest.mark.parametrize("name", [".mcp.json", ".cursor/mcp.json", ".claude/settings.local.json"])
def test_keys_in_an_agents_settings_are_covered(postern, name):
    text = '{"env": {"PORT": "1", "GITHUB_TOKEN": "ghp_canary7Qw9eRt4yUi0pZx41Lm3Nb5Vc8Xz"}}\n'
    file = write(postern.work / name, text)
    sh(postern, f"grep -q ghp_ {name}; no grep canary {name}; sed s/1/2/ {name} >/tmp/new; "
                f"cat /tmp/new >{name}")
    postern.output("changes", "apply")
    assert file.read_text() == text.replace("1", "2", 1)


@pytest.mark.parametrize("arguments", ['"--api-key", "{}"', '"--token={}"'])
def test_a_key_among_a_servers_arguments_is_covered(postern, arguments):
    arguments = arguments.format("canary7Qw9eRt4yUi0pZx41")
    write(postern.work / ".mcp.json", f'{{"args": ["--port", "3000", {arguments}, "last"]}}\n')
    sh(postern, "grep -q '3000.*last' .mcp.json; no grep canary .mcp.json")


def test_a_draft_that_has_a_secret_can_be_moved_into_place(postern):
    write(postern.work / ".env", "PORT=1\n")
    sh(postern, "echo DB_PASSWORD=Zk3m9Qw7Lp2Xv8Rt5 > .env.new; sleep 0.2; mv .env.new .env")


def test_what_one_run_reveals_no_other_sees(postern):
    write(postern.work / ".env", "PORT=1\n" + PASSWORD)
    reveal = ["--reveal", "DB_PASSWORD"]
    with running(postern, "true"):
        refused = postern.run("true", flags=reveal)
        assert refused.returncode == 125 and "reveals other secrets" in refused.stderr
        sh(postern, "true")
    sh(postern, "grep -q canary .env; sed s/=1/=2/ .env >/tmp/new; cat /tmp/new >.env",
       flags=reveal)
    sh(postern, "grep -q PORT=2 .env; no grep canary .env")
    postern.output("changes", "apply")
    assert (postern.work / ".env").read_text() == "PORT=2\n" + PASSWORD


def test_a_token_in_a_repository_without_a_view_is_covered(postern):
    places = [postern.work / "vendor/one", postern.root / "lib"]
    for place in places:
        git(write(place / "README").parent, "init", "-q")
        git(place, "remote", "add", "origin", "https://me:canary7Qw9eRt4yUi0@git.test/repo.git")
    configs = " ".join(f"{place}/.git/config" for place in places)
    sh(postern, f"test $(cat {configs} | grep -c git.test) = 2; no grep canary {configs}",
       flags=["--read", places[1]])


def test_placeholders_are_not_committed(postern):
    git(write(postern.work / "README").parent, "init", "-q")
    write(postern.work / "app/.env", PASSWORD)
    with running(postern, "echo ready; exec sh") as run:
        write(postern.work / ".env", PASSWORD)
        wait_for(lambda: ask(run, "grep -c canary .env") == "0")
        run.stdin.write("git add -A\n")
    assert git(postern.work, "ls-files") == "README"


@pytest.mark.parametrize("edit", ["echo DB_PASSWORD= > .devcontainer/.env",
                                  "mv .devcontainer/.env .devcontainer/.env.local"])
def test_a_value_that_an_applied_change_drops_is_kept(postern, edit):
    write(postern.work / ".devcontainer/.env", PASSWORD)
    sh(postern, edit)
    said = postern.cli("changes", "apply")
    [kept] = postern.state.glob("changes/v1/*/originals/**/.env")
    assert kept.read_text() == PASSWORD and str(kept) in said.stdout + said.stderr


def test_a_key_that_the_sandbox_makes_is_the_one_that_the_host_gets(postern):
    result = sh(postern, f"{need('openssl')} genrsa -out key.pem; sleep 0.3; cat key.pem")
    assert result.stdout == (postern.work / "key.pem").read_text()
    assert "key.pem: has new secrets" in result.stderr


def test_hiding_a_tracked_file_is_reported(postern):
    git(write(postern.work / "README").parent, "init", "-q")
    git(postern.work, "add", "-A")
    assert "git tracks README" in sh(postern, "true", flags=["--hide", "README"]).stderr


def test_a_login_in_the_private_home_is_covered_and_stays_where_it_is(postern):
    home = postern.root / postern.output("home", "path").strip()
    write(home / ".claude/.credentials.json",
          '{"claudeAiOauth": {"refreshToken": "sk-ant-ort01-canary7Qw9eRt4yUi0pZx41Lm3Nb5Vc"}}')
    sh(postern, "grep -q refreshToken ~/.claude/.cred*; no grep -r canary ~; no mv ~/.claude ~/far")


def test_one_run_cannot_uncover_a_file_for_the_next(postern):
    write(postern.work / "app/.env", dotenv())
    git(postern.work, "init", "-q")
    sh(postern, "mkdir -p a/.git node_modules; mv app a/.git; mv a node_modules")
    sh(postern, "no grep -r canary .; mv node_modules/a/.git/app .; git add -f app/.env")
    sh(postern, "no grep -r canary .")


@pytest.mark.parametrize("name", [".env", ".envrc", ".vscode/.env"])
def test_a_tracked_file_is_left_alone_with_a_warning(postern, name):
    write(postern.work / name, dotenv())
    git(postern.work, "init", "-q")
    git(postern.work, "add", name)
    result = sh(postern, f"cat {name}")
    assert result.stdout == dotenv()
    assert f"{name}: git tracks it" in result.stderr and "canary" not in result.stderr


@pytest.mark.parametrize("how", ["in place", "rename", "backup"])
def test_saving_outside_does_not_end_the_run(postern, how):
    file = write(postern.work / "app/.env", dotenv())
    with shell(postern) as process:
        assert ask(process, "echo ADDED=inside >> app/.env; echo added") == "added"
        for version in (2, 3):
            save(file, dotenv(version), how)
            wait_for(lambda: f"PORT={version}" in held_text(postern), "the copy")
            assert ask(process, "grep -c -e canary -e PORT app/.env") == "1"
        assert ask(process, "grep -rl canary . | wc -l") == "0"
        assert ask(process, "tail -1 app/.env") == "ADDED=inside"
    assert process.returncode == 0 and not is_frozen(postern), process.notes
    assert file.read_text() == dotenv(3)


def held_text(postern):
    return "".join(path.read_text() for path in postern.state.glob("changes/v1/*/inside/**/.env"))


def test_a_key_that_is_added_in_place_is_never_in_view(postern):
    file = write(postern.work / ".env", "PORT=1\n")
    with running(postern, "(while :; do grep canary .env || :; done > seen) &"):
        file.write_text(dotenv())
        wait_for(lambda: "OPENAI_API_KEY" in held_text(postern), "the copy")
    assert (postern.work / "seen").read_text() == ""


def test_a_new_file_is_covered_and_named(postern):
    (postern.work / "packages/api").mkdir(parents=True)
    with shell(postern) as process:
        file = postern.work / "packages/api/.env"
        wait_for(lambda: write(file, dotenv()) and held_text(postern), "the copy", interval=0.1)
        wait_for(lambda: ask(process, "grep -c canary packages/api/.env") == "0", "the cover")
    assert "packages/api/.env: got secrets during the run" in process.notes
    assert file.read_text() == dotenv()


@pytest.mark.parametrize("flags", [[], ["--hide", ".env"]])
@pytest.mark.parametrize("reach", ["grep -c canary .env", "exec 7<.env; echo 1"])
def test_the_session_is_frozen_if_the_sandbox_was_first(postern, origin, flags, reach):
    file = write(postern.work / ".env", dotenv())
    with shell(postern, flags=flags, allow=["api.test"]) as process:
        process.send_signal(signal.SIGSTOP)
        save(file, dotenv(2), "rename")
        assert ask(process, reach) == "1"
        process.send_signal(signal.SIGCONT)
        wait_for(lambda: is_frozen(postern), "the freeze")
        assert ask(process, f"curl -fs {origin.url} || echo refused") == "refused"
        assert ask(process, "grep -c canary .env") == "0"
    origin.assert_untouched()
    assert ".env was saved outside and read before it could be covered" in process.notes


def test_a_namespace_that_the_cover_cannot_reach_freezes_the_session(postern):
    file = write(postern.work / ".env", dotenv())
    with running(postern, f"exec {need('unshare')} -Urm sh -c 'echo ready; cat'"):
        save(file, dotenv(2), "rename")
        wait_for(lambda: is_frozen(postern), "the freeze")


def test_a_hidden_file_that_is_saved_is_hidden_again(postern):
    file = write(postern.work / "notes", "canary")
    with shell(postern, flags=["--hide", "notes"]) as process:
        save(file, "canary again", "rename")
        wait_for(lambda: ask(process, "stat -c %s notes") == "0", "the cover")
        assert ask(process, "chmod u+w notes 2>/dev/null || echo read-only") == "read-only"
    assert process.returncode == 0 and not is_frozen(postern), process.notes


def test_a_file_that_is_saved_where_a_covered_one_used_to_be_is_covered(postern):
    file = write(postern.work / "app/.env", dotenv())
    with shell(postern) as process:
        assert ask(process, "mv app old; mkdir app; echo moved") == "moved"
        wait_for(lambda: write(file, dotenv(2)) and "PORT=2" in held_text(postern), "the copy",
                 interval=0.1)
        wait_for(lambda: ask(process, "grep -rl canary . | wc -l") == "0", "the cover")
