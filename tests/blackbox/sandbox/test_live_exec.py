"""`session exec`."""

import contextlib
import os
import signal
import socket
import subprocess

from support import PATIENCE, need, wait_for
from support.credentials import config_with
from support.live import live_run
from support.shell import write
from support.terminal import Terminal

CONFINEMENT = """readlink /proc/self/ns/*; grep -E '^(Cap|NoNewPrivs|Seccomp|[UG]id|Sig[BI])' \\
    /proc/self/status; cat /proc/self/mountinfo; env | grep -v '^_=' | sort; pwd
    ls /proc/self/fd"""
AS_JOB = ["bash", "-mc", '"$@"; echo stopped; read; fg >/dev/null', "-"]
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


def waiting(postern, script="echo up; exec sleep 777"):
    process = postern.start("session", "exec", "dev", "sh", "-c", script, **PIPES)
    assert process.stdout.readline() == b"up\n"
    return process


def sleepers(run):
    return run.first("cat /proc/[0-9]*/comm").split().count("sleep")


def test_it_has_the_confinement_of_the_first_command(postern, origin):
    write(postern.work / ".env", "DB_PASSWORD=canary7Qw9eRt4yUi0\n")
    postern.unprivileged()
    with live_run(postern, **config_with(postern)) as run:
        assert run.must("exec", "sh", "-c", CONFINEMENT, env={"MINE": "1"}) == run.first(
            CONFINEMENT)
        assert "canary" not in run.must("exec", "cat", ".env")
        assert run.must("exec", "sh", "-c", "sed -i s/DB_/MY_/ .env; cut -c1-3 .env") == "MY_\n"
        assert run.change("exec", "sh", "-c", "ls /proc/$PPID/fd/3").returncode != 0
        record = postern.record("change", action="exec", program="cat")
        assert record["by"].startswith("uid ") and ".env" not in str(record)


def test_streams_arguments_and_status(postern):
    with live_run(postern) as run:
        result = run.change("exec", "--", "sh", "-c", 'cat; printf "[%s]" "$@" >&2; exit 7', "sh",
                            "", "%41", "--help", os.fsdecode(b"\xff"), input=b"piped")
        assert (result.returncode, result.stdout) == (7, b"piped")
        assert result.stderr == b"[][%41][--help][\xff]"
        assert run.change("exec", "sh", "-c", "kill -TERM $$").returncode == 143
        assert run.change("exec", "no-such-program").returncode == 127
        assert run.must("exec", input="echo $0", env={"SHELL": "/bin/bash"}) == "/bin/bash\n"

        outside = write(postern.root / "outside", "one\ntwo\n")
        with open(outside, "rb", buffering=0) as file:
            process = postern.start(
                "session", "exec", "dev", "sh", "-c", "read a; echo $a; echo x >> /proc/self/fd/0",
                **PIPES | {"stdin": file})
            assert process.communicate(timeout=PATIENCE)[0] == b"one\n"
            assert file.read() == b"two\n"

        logged = len(postern.audit("change"))
        directory = os.open(postern.root, os.O_RDONLY)
        with socket.socket() as network:
            for stream in (directory, network.fileno()):
                process = postern.start("session", "exec", "dev", "true",
                                        **PIPES | {"stdin": stream})
                assert b"lead out of the sandbox" in process.communicate(timeout=PATIENCE)[1]
                assert process.returncode == 125
        os.close(directory)
        assert len(postern.audit("change")) == logged


def test_it_ends_with_its_client_and_with_the_run(postern):
    with live_run(postern) as run:
        assert run.must("exec", "sh", "-c", "setsid sleep 777 & echo done") == "done\n"
        assert sleepers(run) == 0
        killed = waiting(postern, "setsid sleep 777 & echo up; exec sleep 777")
        signalled, last = waiting(postern), waiting(postern)
        assert run.details()["commands"] == "sh, sh, sh"
        killed.kill()
        signalled.send_signal(signal.SIGTERM)
        assert signalled.wait(PATIENCE) == 143
        wait_for(lambda: sleepers(run) == 1 and run.details()["commands"] == "sh")
    assert last.wait(PATIENCE) == 137 and b"cut off" in last.stderr.read()
    assert list(postern.state.glob("control/*.exec")) == []


def test_there_is_a_most(postern):
    with live_run(postern) as run:
        commands = [waiting(postern) for _ in range(32)]
        result = run.change("exec", "true")
        assert result.returncode == 125 and "which is the most" in result.stderr
        commands[0].terminate()
        wait_for(lambda: run.change("exec", "true").returncode == 0)


def test_a_daemons_session_refuses(postern):
    postern.serve()
    result = postern.cli("session", "exec", "default", "true")
    assert result.returncode == 125 and "only on a 'postern run'" in result.stderr


def test_on_a_terminal(postern):
    with live_run(postern) as run, contextlib.closing(Terminal(30, 100)) as terminal:
        modes = terminal.modes()
        terminal.start(postern, "session", "exec", "dev", "sh", "-c", """
            echo $TERM $(stty size) $(stat -Lc %d /proc/self/fd/0) .
            trap 'stty size' WINCH; trap 'exit 3' INT; echo up; while :; do sleep 0.05; done""")
        term, rows, columns, device = terminal.expect(" .").split()
        assert (term, rows, columns) == ("xterm", "30", "100")
        assert int(device) != os.fstat(terminal.slave).st_dev
        terminal.expect("up")
        terminal.resize(40, 90)
        terminal.expect("40 90")
        terminal.type("\x03")
        assert terminal.wait() == 3 and terminal.modes() == modes
        assert run.first("echo alive") == "alive\n"


def test_ctrl_z_stops_it_alone(postern):
    with live_run(postern) as run, contextlib.closing(Terminal()) as terminal:
        terminal.start(postern, "session", "exec", "dev", "sh", "-c", "echo up; read a; echo got$a",
                       wrapper=AS_JOB)
        terminal.expect("up")
        terminal.type("\x1a")
        terminal.expect("stopped")
        assert run.first("echo alive") == "alive\n"
        terminal.type("\nit\n")
        terminal.expect("gotit")
        assert terminal.wait() == 0


def test_ctrl_z_on_the_run_stops_it_too(postern):
    with contextlib.closing(Terminal()) as first, contextlib.closing(Terminal()) as second:
        first.start(postern, "run", "--name", "dev", "sh", "-c", "echo up; read a", wrapper=AS_JOB)
        first.expect("up")
        second.start(postern, "session", "exec", "dev", "sh", "-c", "echo up; read a; echo got$a",
                     wrapper=AS_JOB)
        second.expect("up")
        first.type("\x1a")
        first.expect("stopped")
        second.type("it\n")
        while second.read(0.3):
            assert "gotit" not in second.text
        first.type("\n")
        second.expect("gotit")
        first.type("\n")
        assert first.wait() == 0


def test_its_terminal_is_asked(postern, origin):
    with live_run(postern) as run, contextlib.closing(Terminal()) as terminal:
        terminal.start(postern, "session", "exec", "dev", need("curl"), "-so", "/dev/null",
                       "-w", "status %{http_code}", "https://api.test/")
        terminal.expect("api.test, port 443")
        terminal.expect("?")
        assert origin.requests == []

        def answered():
            terminal.read(1)
            if "answer:" not in terminal.text:
                terminal.type("o")
                terminal.read(1)
            return "answer:" in terminal.text

        wait_for(answered)
        terminal.expect("status 200")
        assert terminal.wait() == 0
        assert "no_approver" in run.first("curl -s https://api.test/")
