"""`postern run` without a terminal: streams, statuses, signals, confinement and refusals."""

import os
import platform
import shlex
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from support import PATIENCE, PYTHON, need

WAIT = "echo ready; while :; do sleep 0.05; done"


def started(postern, script, flags=(), **options):
    process = postern.start("run", "-c", postern.configure(), *flags, "--", "sh", "-c", script,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)
    assert process.stdout.readline() == "ready\n"
    return process


def test_streams_and_arguments_pass_unchanged(postern):
    data = bytes(range(256)) * 4096
    result = postern.run("sh", "-c", 'cat; printf "<%s>" "$@" >&2', "-", "", "--allow", "[a,b]",
                         input=data)
    assert (result.returncode, result.stdout, result.stderr) == (0, data, b"<><--allow><[a,b]>")


def test_a_file_as_stdin_keeps_its_position_and_cannot_be_changed(postern):
    task = postern.home / "task"
    task.write_text("one\ntwo\nthree\n")
    script = "read -r line; echo $line; chmod 777 /dev/stdin; echo changed >/dev/stdin"
    result = postern.cli("run", "--", "sh", "-c", script,
                         wrapper=["sh", "-c", f'exec <{task}; read -r line; "$@"; cat', "-"])
    assert result.stdout == "two\nthree\n"
    assert result.stderr.count("Read-only file system") == 2
    assert task.read_text() == "one\ntwo\nthree\n"


@pytest.mark.parametrize("command, status, message", [
    (["sh", "-c", "exit 42"], 42, ""),
    (["sh", "-c", "kill -TERM $$"], 128 + signal.SIGTERM, ""),
    (["no-such-program"], 127, "cannot run no-such-program"),
    (["/etc/passwd"], 126, "Permission denied")])
def test_exit_status(postern, command, status, message):
    result = postern.run(*command)
    assert result.returncode == status
    assert message in result.stderr


@pytest.mark.parametrize("flags, message", [
    (["--bogus"], "--bogus"), (["--unlisted", "maybe"], "maybe"), (["--name", "a/b"], "--name"),
    (["--credential", "missing"], "missing"), (["--read", "/no/such/path"], "/no/such/path")])
def test_bad_flags_start_nothing(postern, flags, message):
    result = postern.run("touch", "ran", flags=flags)
    assert result.returncode == 125
    assert message in result.stderr
    assert not (postern.work / "ran").exists()


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_signals_reach_the_command(postern, name):
    process = started(postern, f"trap 'exit 9' {name}; {WAIT}",
                      wrapper=["env", "--default-signal"])
    process.send_signal(signal.Signals[f"SIG{name}"])
    assert process.wait(PATIENCE) == 9


def test_nohup_keeps_a_hang_up_away(postern):
    process = started(postern, f"trap 'exit 9' TERM; {WAIT}", wrapper=["nohup"])
    process.send_signal(signal.SIGHUP)
    process.terminate()
    assert process.wait(PATIENCE) == 9


# In these three, stdout ends only when every process that has it is gone.
def test_nothing_outlives_the_command(postern):
    assert postern.run("sh", "-c", "setsid sleep 600 & echo done").stdout == "done\n"


def test_the_sandbox_dies_with_postern(postern):
    process = started(postern, f"trap '' TERM HUP; setsid sleep 600 & {WAIT}")
    process.kill()
    assert process.communicate(timeout=PATIENCE)[0] == ""


@pytest.mark.parametrize("part", ["proxy", "broker"])
def test_the_sandbox_dies_with_a_part_of_postern(postern, part):
    process = started(postern, WAIT)
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    victim, = (pid for pid in children if part in Path(f"/proc/{pid}/comm").read_text())
    os.kill(int(victim), signal.SIGKILL)
    assert "the sandbox was ended" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 125


def test_the_session_is_named_and_recorded(postern):
    started(postern, WAIT, flags=["--name", "build-7"])
    assert "build-7" in postern.output("session", "list")
    record = str(postern.record("session", session="build-7"))
    assert str(postern.work) in record and "'sh'" in record


def test_the_closing_list_gives_flags_that_work(postern, origins):
    first, second, denied = origins("one.test"), origins("two.test"), origins("bad.test")
    second.listen(8080)
    command = [need("curl"), "-s", first.url, first.url, "http://two.test:8080", denied.url]
    lines = postern.run(*command, flags=["--deny", "bad.test"]).stderr.splitlines()
    assert lines[:3] == ["postern: blocked 4 requests:", "  one.test:443  no_approver (2 times)",
                         "  two.test:8080  no_approver"]
    assert lines[3].startswith("  bad.test:443  denied_by_rule")
    first.assert_untouched()
    flags = shlex.split(lines[4].removeprefix("postern: to allow, add: "))
    assert flags == ["--allow", "{host: one.test, methods: [GET, HEAD]}",
                     "--allow", "{host: two.test:8080, methods: [GET, HEAD]}"]
    again = postern.run(*command[:-1], flags=flags)
    assert (again.stdout, again.stderr) == (first.greeting * 2 + second.greeting, "")
    denied.assert_untouched()


def test_the_closing_list_stays_short(postern):
    result = postern.run(need("curl"), "-s", "host[1-40].test", flags=["--unlisted", "deny"])
    assert len(result.stderr.splitlines()) == 13
    assert "and 30 more" in result.stderr


def test_the_command_has_no_privileges_and_no_stray_descriptors(postern):
    with open(postern.root / "private", "w") as private:
        result = postern.cli(
            "run", "--", "sh", "-c", "ls /proc/$$/fd; cat /proc/self/status; ls /proc/1/fd/3",
            pass_fds=[private.fileno()])
    assert result.stdout.startswith("0\n1\n2\nName:")
    for line in ["CapPrm:\t" + "0" * 16, "CapBnd:\t" + "0" * 16, "NoNewPrivs:\t1", "Seccomp:\t2",
                 "SigBlk:\t" + "0" * 16]:
        assert line in result.stdout
    assert "Permission denied" in result.stderr


def test_kernel_settings_are_not_writable_even_for_root(postern):
    result = postern.run("find", "/proc/sys/kernel/core_pattern", "/proc/sys/vm", "-writable")
    assert (result.returncode, result.stdout) == (0, "")


def test_the_commands_environment_does_not_reach_bubblewrap(postern):
    result = postern.run("true", flags=["--env", "LD_PRELOAD=/missing.so"])
    assert (result.returncode, result.stderr.count("missing.so")) == (0, 1)


def test_seccomp_refuses_the_ways_around_a_namespace(postern):
    script = """
import ctypes, errno, socket
libc = ctypes.CDLL(None, use_errno=True)
number = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name
for name, *arguments in [
        ("socket", socket.AF_VSOCK, 1, 0), ("socket", socket.AF_VSOCK | 1 << 32, 1, 0),
        ("io_uring_setup", 0, 0), ("keyctl", -1)]:
    result = libc.syscall(number(name.encode()), *map(ctypes.c_long, arguments))
    print(result, errno.errorcode[ctypes.get_errno()])
"""
    assert postern.run(PYTHON, "-c", script).stdout == "-1 EPERM\n" * 4


@pytest.mark.skipif(platform.machine() != "x86_64", reason="x32 is a part of x86-64")
def test_the_entry_point_of_x32_is_fatal(postern):
    x32_getpid = "import ctypes; ctypes.CDLL(None).syscall(0x40000000 | 39)"
    assert postern.run(PYTHON, "-c", x32_getpid).returncode == 128 + signal.SIGSYS


def test_bubblewrap_works_inside(postern):
    postern.unprivileged()
    result = postern.run(need("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc",
                         "--dev", "/dev", "echo", "nested")
    assert result.stdout == "nested\n"


def test_a_stream_that_leads_out_is_refused(postern):
    directory = os.open(postern.home, os.O_RDONLY)
    with socket.socket() as connection:
        for stream in (directory, connection):
            process = postern.start("run", "--", "true", stdin=stream, stderr=subprocess.PIPE)
            assert b"lead out of the sandbox" in process.communicate(timeout=PATIENCE)[1]
            assert process.returncode == 125
    os.close(directory)


@pytest.mark.parametrize("damage, cure", [
    ("echo 0 >/proc/sys/user/max_user_namespaces", "sysctl user.max_user_namespaces="),
    ("echo 0 >/proc/sys/user/max_net_namespaces", "sysctl user.max_net_namespaces="),
    ("for f in $(which -a bwrap); do mount --bind /dev/null $f; done", "install bubblewrap"),
    ("mount --bind /dev/null /proc/uptime", "systempaths=unconfined"),
    # A stand-in for Ubuntu's limit: its setting, on a machine that refuses the next namespace.
    ("echo 1 >/proc/sys/user/max_user_namespaces; mount -t tmpfs none /proc/sys/kernel;"
     "echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns;"
     'set -- unshare --map-current-user "$@"', "apparmor_parser")],
    ids=["no user namespaces", "no network namespaces", "no bwrap", "masked proc", "AppArmor"])
def test_where_no_sandbox_can_be_made_the_cure_is_named(postern, damage, cure):
    postern.unprivileged()
    wrapper = [need("unshare"), "--map-root-user", "--mount", "sh", "-ec",
               f'{damage}; exec "$@"', "-"]
    result = postern.cli("run", "--", "touch", "ran", wrapper=wrapper)
    assert result.returncode == 125
    assert cure in result.stderr
    assert not (postern.work / "ran").exists()
    examined = postern.cli("doctor", wrapper=wrapper)
    assert examined.returncode == 1
    assert cure in examined.stdout


def test_doctor(postern):
    statuses = {found["check"]: found["status"] for found in postern.json("doctor")}
    del statuses["landlock"]  # test_confinement.py has it
    assert statuses == dict.fromkeys(
        ["bubblewrap", "namespaces", "capture", "git", "sandbox", "roots", "state", "config"], "ok")
    postern.config_file.write_text("version: 1\npolcy: {}\n")
    result = postern.cli("doctor", "-c", postern.config_file)
    assert result.returncode == 1
    assert "polcy" in result.stdout
