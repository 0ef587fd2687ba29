"""`postern changes` shows what was held back, and gives it to the host only when told to."""

import os
import stat

import pytest
from support.repositories import make_project
from support.shell import program, running, sh, write

KEY = "sk-proj-madeUp7Qx2Lm9Rv4Tb8Nc1Wd6Hy3Kf5Zg0Js"
DOTENV = f"PORT=3000\nA=1\nB=2\nOPENAI_API_KEY={KEY}\nC=3\nD=4\nDEBUG=0\n"


@pytest.fixture
def work(postern):
    work = make_project(postern)
    write(work / ".env", DOTENV, 0o600)
    write(work / ".vscode/settings.json", "{}\n")
    write(work / ".vscode/old/tasks.json", "[]\n")
    return work


def listed(postern, *paths):
    return {item["path"]: item["change"] for item in postern.json("changes", "list", *paths)}


def failure(postern, *arguments):
    result = postern.cli("changes", *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def ask(process):
    process.stdin.write("\n")
    process.stdin.flush()
    return process.stdout.readline().strip()


def test_nothing_is_held_at_first(postern, work):
    sh(postern, "cat .env .vscode/settings.json; echo work > file")
    assert postern.json("changes", "list") == []
    assert postern.output("changes", "diff") == ""
    assert postern.output("changes", "apply") == "No changes are held.\n"
    assert "no change is held at file" in failure(postern, "discard", "file")
    assert postern.cli("changes", "discard", "").returncode == 2


def test_settings_hooks_and_config_are_listed_marked_and_applied(postern, work):
    sh(postern, """
        echo '{"a": 1}' > .vscode/settings.json; rm -r .vscode/old; echo 'use nix' > .envrc
        ln -s settings.json .vscode/link; git config core.pager made-up
        printf '#!/bin/sh\\n' > .git/hooks/pre-push; chmod +x .git/hooks/pre-push""")
    assert postern.output("changes", "list") == (
        "! added     .envrc\n! modified  .git/config\n! added     .git/hooks/pre-push\n"
        "! added     .vscode/link\n  deleted   .vscode/old/tasks.json\n"
        "! modified  .vscode/settings.json\n\n! would run on the host\n")
    assert postern.json("changes", "list", ".envrc") == [
        {"path": ".envrc", "change": "added", "type": "file", "runs_on_host": True}]
    assert "+\tpager = made-up" in postern.output("changes", "diff", ".git")
    assert not (work / ".envrc").exists() and "core.pager=made-up" not in work.settings()

    postern.output("changes", "apply")
    assert (work / ".envrc").read_text() == "use nix\n"
    assert (work / ".vscode/settings.json").read_text() == '{"a": 1}\n'
    assert sorted(os.listdir(work / ".vscode")) == ["link", "settings.json"]
    assert os.readlink(work / ".vscode/link") == "settings.json"
    assert os.access(work / ".git/hooks/pre-push", os.X_OK)
    assert "core.pager=made-up" in work.settings()
    assert listed(postern) == {}
    assert "held back" not in sh(postern, "grep -q nix .envrc").stderr


def test_paths_choose_what_is_applied_or_discarded(postern, work):
    sh(postern, "cd .vscode; echo 1 | tee '[a,b]' ./-x settings.json old/y")
    postern.output("changes", "apply", ".vscode/[a,b]", "--", work / ".vscode/-x")
    postern.output("changes", "discard", "./.vscode/old/")
    assert listed(postern) == {".vscode/settings.json": "modified"}
    assert sorted(os.listdir(work / ".vscode")) == ["-x", "[a,b]", "old", "settings.json"]
    postern.output("changes", "discard")
    assert sh(postern, "cat .vscode/settings.json; ls .vscode/old").stdout == "{}\ntasks.json\n"


@pytest.mark.parametrize("flags", [[], ["--reveal", "OPENAI_API_KEY"]])
def test_an_edit_to_dotenv_shows_placeholders_and_is_applied_with_the_real_value(
        postern, work, flags):
    sh(postern, "sed s/B=2/B=5/ .env > /tmp/new; cat /tmp/new > .env", flags=flags)
    shown = postern.output("changes", "diff")
    assert "-B=2\n+B=5\n OPENAI_API_KEY=sk-proj-" in shown and KEY not in shown
    postern.output("changes", "apply")
    assert (work / ".env").read_text() == DOTENV.replace("B=2", "B=5")
    assert stat.S_IMODE((work / ".env").stat().st_mode) == 0o600
    assert listed(postern) == {}


def test_the_sandbox_cannot_choose_where_a_real_value_goes(postern, work):
    sh(postern, """
        . ./.env; echo "NEXT_PUBLIC_X=$OPENAI_API_KEY" >> .env; cp .env .vscode/.env
        echo "OPENAI_API_KEY=$OPENAI_API_KEY" > .vscode/settings.json""")
    postern.output("changes", "apply")
    assert (work / ".env").read_text().count(KEY) == 1
    for name in (".vscode/.env", ".vscode/settings.json"):
        assert "sk-proj-" in (work / name).read_text() and KEY not in (work / name).read_text()


def test_an_edit_that_would_lose_a_real_value_is_refused(postern, work):
    sh(postern, "sed s/OPENAI_API_KEY/OTHER_TOKEN/ .env > /tmp/new; cat /tmp/new > .env")
    assert "OPENAI_API_KEY" in failure(postern, "apply")
    assert (work / ".env").read_text() == DOTENV


def test_a_placeholder_hides_nothing_that_the_sandbox_wrote(postern, work):
    sh(postern, "echo 'API_TOKEN=x9Kq2Lm7Rv4Tb8Nc1Wd6;./evil' >> .env")
    assert "+API_TOKEN=x9Kq2Lm7Rv4Tb8Nc1Wd6;./evil\n" in postern.output("changes", "diff")


def test_an_outside_edit_is_merged_if_that_is_clean(postern, work):
    sh(postern, """sed s/DEBUG=0/DEBUG=1/ .env > /tmp/new; cat /tmp/new > .env
                   git config core.pager a""")
    newer = DOTENV.replace("3000", "4000").replace("madeUp", "rotate")
    write(work / ".env", newer)
    work.git("config", "core.editor", "mine")
    postern.output("changes", "apply")
    assert (work / ".env").read_text() == newer.replace("DEBUG=0", "DEBUG=1")
    assert {"core.pager=a", "core.editor=mine"} < set(work.settings())
    assert listed(postern) == {}


@pytest.mark.parametrize("inside", ["echo inside > .vscode/settings.json",
                                    "rm .vscode/settings.json"])
def test_a_conflict_overwrites_nothing(postern, work, inside):
    sh(postern, inside + "; echo new > .vscode/a")
    write(work / ".vscode/settings.json", "outside\n")
    assert "conflict: .vscode/settings.json: it has changed outside" in failure(postern, "apply")
    assert (work / ".vscode/settings.json").read_text() == "outside\n"
    assert not (work / ".vscode/a").exists()
    postern.output("changes", "discard", ".vscode/settings.json")
    postern.output("changes", "apply")
    assert sh(postern, "cat .vscode/settings.json .vscode/a").stdout == "outside\nnew\n"


def test_apply_follows_no_link(postern, work):
    elsewhere = write(postern.root / "elsewhere/file", "mine\n")
    sh(postern, "mkdir .vscode/a; echo inside | tee .vscode/a/file .vscode/b")
    (work / ".vscode/a").symlink_to(elsewhere.parent)
    (work / ".vscode/b").symlink_to(elsewhere)
    assert "is not a directory" in failure(postern, "apply", ".vscode/a")
    assert "conflict: .vscode/b" in failure(postern, "apply", ".vscode/b")
    assert elsewhere.read_text() == "mine\n"


def test_a_file_and_a_directory_can_swap_places(postern, work):
    script = """cd .vscode; rm -r old settings.json; mkdir settings.json
                echo 1 | tee old settings.json/x"""
    sh(postern, script)
    postern.output("changes", "discard")
    assert listed(postern) == {}
    sh(postern, script)
    postern.output("changes", "apply")
    assert (work / ".vscode/old").read_text() == (work / ".vscode/settings.json/x").read_text()
    assert listed(postern) == {}


def test_what_the_sandbox_wrote_is_shown_as_text(postern, work):
    secret = write(postern.root / "outside", "not for the diff\n")
    sh(postern, f"""cd .vscode
                    printf 'a\\033[2Jb\\rc\\342\\200\\256\\n' > "$(printf 'x\\033]0;\\ny')"
                    ln -s {secret} link; mkfifo pipe; printf 'run\\0me\\n' > settings.json
                    echo closed > closed; chmod 0 closed; head -c 9000000 /dev/zero > large""")
    shown = postern.output("changes", "diff") + postern.output("changes", "list")
    assert all(" " <= c <= "~" or c in "\n\t" for c in shown)
    for part in (r"+a\x1b[2Jb\x0dc\xe2\x80\xae", r"x\x1b]0;\x0ay", f"link to {secret}", "+closed",
                 r"+run\x00me", "large file of 9000000 bytes"):
        assert part in shown
    assert "not for the diff" not in shown
    postern.output("changes", "apply")
    assert (work / ".vscode/large").stat().st_size == 9000000


def test_apply_and_discard_work_while_a_run_is_live(postern, work):
    program(work / ".envrc", "true")
    script = """
        echo E=5 >> .env; echo more >> .envrc; echo new > .vscode/new; rm -r .vscode/old; echo ready
        read go; echo $(cat .env .envrc) $(ls .vscode); echo again >> .envrc"""
    with running(postern, script) as process:
        postern.output("changes", "apply", ".env", ".vscode/old")
        postern.output("changes", "discard")
        seen = ask(process)
        assert seen.endswith("E=5 #!/bin/sh true settings.json") and KEY not in seen
        assert process.stdout.readline() == "ready\n"
    assert process.returncode == 0 and "frozen" not in process.notes
    assert (work / ".env").read_text() == DOTENV + "E=5\n"
    assert listed(postern) == {".envrc": "modified"}
