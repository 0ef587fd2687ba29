"""What a run leaves on the terminal: its modes as they were, and how to resume an agent."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from support import need, wait_for
from support.shell import program
from support.terminal import Terminal
from support.tmux import Tmux

WILD = (r"\033[>1u\033[?1049h\033[>5u\033[?1002;1006;1004;2004;1h\033[?25l\033[>4;2m\033=\033[3;9r"
        r"\033[?7l\033[4h\033[31m")
FLAGS = ("#{alternate_on} #{mouse_any_flag} #{mouse_sgr_flag} #{cursor_flag} #{keypad_flag} "
         "#{keypad_cursor_flag} #{wrap_flag} #{insert_flag} #{scroll_region_upper} "
         "#{scroll_region_lower}")
ID = "0f8fad5b-d9cb-469f-a165-70867728950e"


def children(pid):
    with open(f"/proc/{pid}/task/{pid}/children") as listed:
        return [int(child) for child in listed.read().split()]


def proxy_of(pid):
    [proxy] = [child for child in children(pid)
               if b"internal-proxy" in Path(f"/proc/{child}/cmdline").read_bytes()]
    return proxy


ENDINGS = {
    "the command crashes": lambda tmux, pid: tmux.keys("x"),
    "SIGTERM": lambda tmux, pid: os.kill(pid, signal.SIGTERM),
    "SIGHUP": lambda tmux, pid: os.kill(pid, signal.SIGHUP),
    "SIGKILL": lambda tmux, pid: os.kill(pid, signal.SIGKILL),
    "the proxy dies": lambda tmux, pid: os.kill(proxy_of(pid), signal.SIGKILL)}


def outer_shell(postern, script):
    """Unlike bash, this one mends nothing after a command."""
    run = [*postern.launcher(), postern.binary, "run", "-c", postern.configure(), "--", "sh", "-c",
           script]
    return Tmux(postern, need("dash"), "-c",
                f"stty -g >../before; {shlex.join(map(str, run))}; echo ended; exec sleep 60")


def is_sane(postern, tmux):
    tty = tmux.control("display", "-p", "#{pane_tty}").strip()
    modes = subprocess.check_output(["stty", "-g", "-F", tty], text=True)
    return (tmux.control("display", "-p", FLAGS) == "0 0 0 1 0 0 1 0 0 23\n"
            and modes == (postern.root / "before").read_text())


def postern_in(tmux):
    return children(int(tmux.control("display", "-p", "#{pane_pid}")))[0]


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_terminal_is_left_sane(postern, ending):
    script = f"stty raw; printf '{WILD}ready'; head -c 1; kill -SEGV $$"
    with outer_shell(postern, script) as tmux:
        tmux.shows("ready")
        assert tmux.control("display", "-p", FLAGS) == "1 1 1 0 1 1 0 1 2 8\n"
        ENDINGS[ending](tmux, postern_in(tmux))
        wait_for(lambda: is_sane(postern, tmux), "the modes of before")


def test_even_if_postern_is_killed_during_a_question(postern, origin):
    with outer_shell(postern, f"stty raw; {need('curl')} {origin.url}") as tmux:
        tmux.shows("[d]eny?")
        assert not is_sane(postern, tmux)
        os.kill(postern_in(tmux), signal.SIGKILL)
        wait_for(lambda: is_sane(postern, tmux), "the modes of before")
    origin.assert_untouched()


def on_terminal(postern, *arguments):
    terminal = Terminal().start(postern, "run", *arguments)
    terminal.wait()
    terminal.close()
    return terminal.text


def test_modes_that_tmux_does_not_show(postern):
    text = on_terminal(postern, "printf", WILD + r"\033[?2026hlast\033]0;unfinished")
    undone = text.partition("unfinished")[2]
    assert undone.startswith("\x18\x1b\\\x1b[<1u\x1b[?1049l\x1b[<1u\x1b[>4m")
    assert all(f"\x1b[?{mode}l" in undone for mode in (1004, 2004, 2026))


def test_a_tidy_command_is_followed_by_nothing(postern):
    tidy = "\x1b[?1049h\x1b[>1u\x1b[?2004h\x1b[?25lx\x1b[?25h\x1b[?2004l\x1b[<u\x1b[?1049l"
    assert on_terminal(postern, "printf", tidy) == tidy


def agent(postern, name, parting):
    """It prints its arguments, and the text as it leaves."""
    program(postern.work / name, f'echo "got $* $MODE"; printf {shlex.quote(parting)}')
    return f"./{name}"


@pytest.mark.parametrize("name, verb", [("claude", "--resume"), ("codex", "resume")])
def test_the_hint_to_resume_is_repeated_with_the_runs_flags(postern, name, verb):
    command = agent(postern, name, rf"Resume with:\n\033[2m{name} {verb} {ID}\033[0m; id\n")
    flags = ["--allow", "{host: api.test, methods: [GET]}", "--env", "MODE=hush", "--env=B=hush"]
    closing = on_terminal(postern, *flags, command, "first").partition("postern: to resume")[2]
    lead, hint = closing.splitlines()
    assert "export MODE, B" in lead and "hush" not in closing
    assert shlex.split(hint) == ["postern", "run", *flags[:3], "MODE", "--env", "B", "--", command,
                                 verb, ID]
    again = postern.output(*shlex.split(hint)[1:], env={"MODE": "set", "B": "set"})
    assert f"got {verb} {ID} set" in again


@pytest.mark.parametrize("name, flags, parting", [
    ("claude", ["--fresh"], ID), ("other", [], ID), ("claude", [], ID + "0"),
    ("claude", [], "$(id)"), ("claude", [], "--dangerously-skip-permissions")])
def test_no_hint_that_could_not_work(postern, name, flags, parting):
    text = on_terminal(postern, *flags, agent(postern, name, f"claude --resume {parting}\n"))
    assert "got" in text and "postern run" not in text
