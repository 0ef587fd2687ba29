"""Tab completion, in the real shells."""

import re
import subprocess

import pytest

from support import PATH, need
from support.control import Control, send
from support.sessions import create
from support.terminal import Terminal

# Each shell prints its line between brackets at Ctrl-T, and empties it.
SHELLS = {
    "bash": (["--noprofile", "--rcfile", ".start"], """
        source /usr/share/bash-completion/bash_completion
        source <(postern completion bash)
        bind -x '"\\C-t": printf "[[%s]]\\n" "$READLINE_LINE"; READLINE_LINE='
        PS1='ready> '"""),
    "zsh": (["--no-globalrcs"], """
        mkdir functions && postern completion zsh >functions/_postern
        fpath=($PWD/functions $fpath)
        autoload -U compinit && compinit -u -D
        show() { print -r -- "[[$BUFFER]]"; BUFFER= }
        zle -N show && bindkey -e && bindkey '^T' show
        PS1='ready> '"""),
    "fish": (["--no-config", "--init-command", "source .start"], """
        postern completion fish | source
        function show; printf '[[%s]]\\n' (commandline); commandline ''; end
        bind \\ct show
        bind \\t complete
        function fish_prompt; echo 'ready> '; end"""),
}

LINES = {
    "postern sess": "postern session",
    "postern --state-dir x session fre": "postern --state-dir x session freeze",
    "postern run --unl": "postern run --unlisted",
    "postern run --unlisted le": "postern run --unlisted learn",
    "postern run --preset=hugg": "postern run --preset=huggingface",
    "postern session end bui": "postern session end build-7",
    "postern check -c polic": "postern check -c policy.yaml",
    "postern check --config=polic": "postern check --config=policy.yaml",
    "postern home path pro": "postern home path project/",
    "postern run --allow a.test:81 --env=A=b -- sha224s":
        "postern run --allow a.test:81 --env=A=b -- sha224sum",
    "postern run -- postern doc": "postern run -- postern doctor",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_in_a_real_shell(postern, shell):
    if shell == "bash":
        need("/usr/share/bash-completion/bash_completion", "bash-completion")
    flags, start = SHELLS[shell]
    postern.serve()
    create(postern, "build-7")
    for name in ("policy.yaml", "program", ".start", ".zshrc"):
        (postern.work / name).write_text(start + "\n")
    (postern.work / "project").mkdir()
    terminal = Terminal(columns=200)
    process = subprocess.Popen(
        [*postern.launcher(), need("setsid", "util-linux"), "--ctty", need(shell), *flags, "-i"],
        stdin=terminal.slave, stdout=terminal.slave, stderr=terminal.slave, cwd=postern.work,
        env=postern.env | {"PATH": f"{postern.binary.parent}:{PATH}", "TERM": "dumb",
                           "ZDOTDIR": str(postern.work)})
    try:
        terminal.expect("ready>")
        for typed, completed in LINES.items():
            terminal.type(f"{typed}\t\x14")
            terminal.expect("[[")
            assert terminal.expect("]]").strip() == completed
    finally:
        process.kill()
        process.wait()
        terminal.close()


def offered(postern, *words):
    kind, *lines = postern.output("internal-complete", *words).splitlines()
    assert kind == "words"
    return dict(line.split("\t") for line in lines)


@pytest.mark.parametrize("command, before", [
    ("run", "--unlisted"), ("audit query", "--decision"), ("answer", "1"), ("completion", ""),
    ("audit export", "--format"), ("audit replay", "--fail-on"), ("import", "")])
def test_fixed_choices_are_those_of_the_help(postern, command, before):
    *most, last = offered(postern, *command.split(), *before.split(), "")
    text = postern.output(*command.split(), "--help").replace(" (default)", "")
    assert re.search(rf"[^,] {', '.join(most)} or {last}$", text, re.MULTILINE)


def test_questions_profiles_and_credentials_are_offered(postern, origin):
    postern.env["KEY"] = "made-up"
    proxy = postern.serve(policy={"no_approver": "hold"}, credentials={"llm": {
        "hosts": ["other.test"], "env": "KEY", "source": {"type": "env", "name": "KEY"}}})
    send(proxy, "api.test", "GET", "/held")
    question = Control(postern).question()
    assert offered(postern, "answer", "") == {question["id"]: "GET api.test:443/held"}
    assert list(offered(postern, "run", f"--config={postern.config_file}", "--credential", "")) == [
        "llm"]
    (postern.config_home / "postern").mkdir()
    (postern.config_home / "postern/strict.yaml").touch()
    assert list(offered(postern, "--profile", "")) == ["strict"]
    assert offered(postern, "session", "create", "") == {}


def test_completing_makes_no_state_directory(postern):
    assert offered(postern, "session", "end", "") == {}
    assert not postern.state.exists()


def test_an_unknown_shell(postern):
    result = postern.cli("completion", "csh")
    assert result.returncode == 2 and "bash, zsh or fish" in result.stderr
