"""`postern run` on a terminal: the command's pty, job control, and questions."""

import shlex
import signal
import subprocess
import termios
import time

import pytest
from support import PYTHON, need, wait_for
from support.control import Control
from support.terminal import Terminal

OFFER = "[d]eny?"
FETCH = "curl -sS https://api.test/page"
# Longer than the stillness that Postern wants around an answer, so that keys stay apart.
PAUSE = 1.0


@pytest.fixture
def terminal(postern):
    made = Terminal()
    yield made
    made.close()


@pytest.fixture
def run(postern, terminal):
    """Runs a shell script in a sandbox on the terminal. `outside` wraps Postern, as "$@"."""
    need("curl")

    def start(script, outside=None, options=None, **config):
        return terminal.start(
            postern, "run", "-c", postern.configure(**config), "--", "bash", "-c", script,
            wrapper=["bash", "-c", outside, "-"] if outside else [], **(options or {}))

    return start


@pytest.fixture
def shell(postern, terminal):
    """An interactive shell outside the sandbox, in which `$RUN` is `postern run … --`."""
    script = 'RUN="$*" PS1="outer> " exec bash --norc -i'
    terminal.start(postern, "run", "-c", postern.configure(), "--",
                   wrapper=["bash", "-c", script, "-"]).expect("outer> ")
    yield terminal
    terminal.close()
    terminal.process.wait()


def python(code):
    return f"exec {PYTHON} -c {shlex.quote(code)}"


def test_the_command_has_a_pty_of_its_own(run, terminal):
    before = terminal.modes()
    run("tty; ls /dev/console; stty size; read -r line </dev/tty; echo got $line; exit 7")
    terminal.expect("/dev/pts/0\r\n")
    terminal.expect("No such file")
    terminal.expect("24 80\r\n")
    terminal.type("hello\r")
    terminal.expect("hello\r\ngot hello\r\n")
    assert terminal.wait() == 7
    assert terminal.modes() == before


def test_all_output_arrives(run, terminal):
    assert run("seq 50000").wait() == 0
    assert terminal.text == "".join(f"{n}\r\n" for n in range(1, 50001))


@pytest.mark.parametrize("outside", [None, '"$@" | cat'])
def test_a_resize_reaches_the_command(run, terminal, outside):
    run("trap 'stty size; exit' WINCH; echo ready; while :; do sleep 0.05; done", outside=outside)
    terminal.expect("ready")
    terminal.resize(50, 132)
    terminal.expect("50 132")


def test_ctrl_c_is_the_commands_to_handle(run, terminal):
    run("trap 'echo caught; trap - INT' INT; echo ready; while :; do sleep 0.05; done")
    terminal.expect("ready")
    terminal.type("\x03")
    terminal.expect("caught")
    assert terminal.process.poll() is None
    wait_for(lambda: terminal.type("\x03") or terminal.process.poll() is not None)
    assert terminal.wait() == 128 + signal.SIGINT


def test_a_hang_up_reaches_the_command(run, terminal, postern):
    run("trap 'touch hung-up; exit 3' HUP; echo ready; while :; do sleep 0.05; done")
    terminal.expect("ready")
    terminal.close()
    assert terminal.process.wait(30) == 3
    assert (postern.work / "hung-up").exists()


def test_a_shell_inside_has_job_control(run, terminal):
    run("PS1='inner> ' exec bash --norc -i").expect("inner> ")
    terminal.type("sh -c 'echo $((6*7)); exec cat'\r")
    terminal.expect("42")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.type("kill -9 %1; exec sh -c 'exit 4'\r")
    assert terminal.wait() == 4
    assert "no job control" not in terminal.text


def test_ctrl_z_suspends_the_run(shell):
    shell.type("$RUN sh -c 'echo $((6*7)); read x; echo got-$x; exit 5'\r")
    shell.expect("42")
    shell.type("\x1a")
    shell.expect("Stopped")
    shell.expect("outer> ")
    shell.type("fg; echo status $?\r")
    shell.expect("exit 5'")
    wait_for(lambda: not shell.modes()[3] & termios.ISIG)
    shell.type("more\r")
    shell.expect("got-more")
    shell.expect("status 5")


def test_a_background_run_leaves_the_terminal_alone(origin, shell):
    shell.type(f"$RUN {FETCH} & wait; echo status $?\r")
    assert "no_approver" in shell.expect("status 0")
    assert OFFER not in shell.text
    origin.assert_untouched()


def test_mixed_redirections(run, terminal, postern):
    run("cat; echo aside >&2; test -t 0 || test -t 1 || test -t 2 && echo last",
        outside='echo piped | "$@" >out')
    assert terminal.wait() == 0
    assert terminal.text.strip() == "aside"
    assert (postern.work / "out").read_text() == "piped\nlast\n"


def test_a_closed_pipe_ends_the_command(run, terminal):
    run("exec yes", outside='"$@" | head -n 1; echo status ${PIPESTATUS[0]}')
    terminal.expect(f"status {128 + signal.SIGPIPE}")


def test_in_a_pipeline_the_command_gets_the_keyboard_when_it_reads(run, terminal):
    run("echo ready; read -rs secret; echo got $secret", outside='"$@" | tr a-z A-Z')
    wait_for(lambda: not terminal.modes()[3] & termios.ECHO)
    terminal.type("word\r")
    assert terminal.wait() == 0
    assert "GOT WORD" in terminal.text


def test_in_a_pipeline_a_pager_keeps_the_keyboard(run, terminal):
    run("echo ready; until test -e done; do sleep 0.05; done",
        outside='"$@" | { read -r; read -rn1 -p more: key </dev/tty; echo " key $key"; >done; }')
    terminal.expect("more:")
    terminal.type("q")
    terminal.expect("key q")
    assert terminal.wait() == 0


@pytest.mark.parametrize("user", ["the test's", "nobody"])
def test_a_question_is_answered_on_the_terminal(origin, run, terminal, postern, user):
    if user == "nobody":
        postern.unprivileged()
    question = run(f"{FETCH}; {FETCH}").expect(OFFER)
    assert "program:    curl" in question and "GET /page" in question
    assert "api.test, port 443" in question
    origin.assert_untouched()
    terminal.type("s")
    assert terminal.wait() == 0
    assert terminal.text.count("hello from api.test") == 2
    assert terminal.text.count(OFFER) == 1


def test_once_and_deny(origin, run, terminal):
    run(f"{FETCH}; {FETCH}; {FETCH}").expect(OFFER)
    terminal.type("o\r")
    terminal.expect(OFFER)
    terminal.type("d")
    assert terminal.wait() == 0
    assert len(origin.requests) == 1
    assert terminal.text.count(OFFER) == 2
    terminal.expect("api.test:443  prompt_denied")


def test_read_only_asks_again_about_a_write(origin, run, terminal):
    run(f"{FETCH}; {FETCH}; {FETCH} -d x").expect(OFFER)
    terminal.type("r")
    assert "POST /page" in terminal.expect(OFFER)
    terminal.type("d")
    terminal.wait()
    assert [request.method for request in origin.requests] == ["GET", "GET"]


def test_always_holds_for_this_directory(origin, run, terminal, postern):
    run(FETCH).expect(OFFER)
    terminal.type("a")
    terminal.expect("Save api.test:443")
    terminal.type("y")
    terminal.wait()
    assert postern.run(*FETCH.split()).stdout == origin.greeting
    (postern.root / "other").mkdir()
    assert "no_approver" in postern.run(*FETCH.split(), cwd=postern.root / "other").stderr


def test_prose_saves_nothing(origin, run, terminal, postern):
    run(FETCH).expect(OFFER)
    terminal.type("a")
    terminal.expect("Save api.test:443")
    terminal.type(" yellow one")
    terminal.expect(OFFER)
    for key in "may":
        terminal.type(key)
        time.sleep(PAUSE)
    terminal.type("d")
    terminal.expect("answer:     deny")
    assert postern.json("approvals", "list") == []
    origin.assert_untouched()


def test_one_answer_for_siblings(origins, run, terminal, postern):
    cdn = origins("a.example.test", aliases=["b.example.test", "c.example.test"])
    run("curl -sSZ --parallel-immediate --no-progress-meter https://{a,b,c}.example.test/")
    shown = terminal.expect(OFFER)
    assert "2 more questions" in shown and "[*].example.test" in shown
    for key, reply in (("*", "for the [s]ession"), ("a", "Save *.example.test:443"),
                       ("y", "always, for *.example.test:443")):
        cdn.assert_untouched()
        terminal.type(key)
        terminal.expect(reply)
    assert terminal.wait() == 0
    assert len(cdn.requests) == 3 and terminal.text.count("asks to go out") == 1
    assert [saved["rule"] for saved in postern.json("approvals", "list")] == ["*.example.test:443"]


def test_a_late_key_reaches_neither_the_command_nor_the_next_question(
        origins, run, terminal, postern):
    first, second = origins("api.test"), origins("other.test")
    run(f"""stty -icanon -echo; {FETCH} & until test -e go; do sleep 0.05; done
            curl -sS https://other.test/; echo then $(head -c 1)""").expect(OFFER)
    (postern.work / "go").touch()
    postern.output("answer", Control(postern).questions(2)[0]["id"], "deny")
    terminal.expect("no longer open")
    terminal.type("s")
    assert "other.test" in terminal.expect(OFFER)
    terminal.type("d")
    terminal.expect("prompt_denied: the question about other.test")
    terminal.type("z")
    terminal.expect("then z")
    first.assert_untouched()
    second.assert_untouched()


def test_ctrl_c_denies_and_interrupts(origin, run, terminal):
    run(f"{FETCH}; sleep 60").expect(OFFER)
    terminal.type("\x03")
    assert terminal.wait() == 128 + signal.SIGINT
    origin.assert_untouched()


def test_a_question_is_put_when_stdin_is_a_pipe(origin, run, terminal):
    run(f"{FETCH}; cat", outside='echo a | "$@" | cat').expect(OFFER)
    origin.assert_untouched()
    terminal.type("o")
    assert terminal.wait() == 0
    terminal.expect("hello from api.test\r\na\r\n")


def test_a_question_answered_elsewhere_leaves_the_screen(origin, run, terminal, postern):
    run(FETCH).expect(OFFER)
    postern.output("answer", postern.json("prompts")[0]["id"], "once")
    terminal.expect("no longer open")
    terminal.expect("hello from api.test")


def test_typing_and_replies_are_no_answer(origin, run, terminal):
    run(f"stty -icanon -echo; {FETCH} >/dev/null; echo then $(head -c 1)").expect("asks to go out")
    terminal.type("s")  # meant for the command: the keys are not on offer yet
    terminal.expect(OFFER)
    # A title report, whole and in slow pieces; a setting report; a paste; a word; Alt-a.
    for burst in ["\x1b]la\x1b\\", "\x1b]l", "a", "\x1b\\", "\x1bP1$rs\x1b\\\x1b[?1;2s",
                  "\x1b[200~a\x1b[201~", "so\r", "\x1ba"]:
        terminal.type(burst)
        time.sleep(PAUSE)
    origin.assert_untouched()
    terminal.type("d")
    terminal.expect("answer:     deny")
    terminal.expect("then s")
    origin.assert_untouched()


@pytest.mark.parametrize("outside", [None, '"$@" 2>&1 | cat'])
def test_the_sandbox_cannot_hide_a_question(origin, run, terminal, postern, outside):
    run(rf"""printf '\e[8m\e]0;unfinished'; {FETCH} >/dev/null &
             until test -e asked; do sleep 0.05; done
             printf '\e[2JERASED'; touch erased; wait""", outside=outside)
    terminal.expect("unfinished")
    before = terminal.expect("asks to go out")
    assert before.startswith("\x18\x1b\\") and "\x1b[0m" in before
    terminal.expect(OFFER)
    (postern.work / "asked").touch()
    wait_for((postern.work / "erased").exists)
    terminal.type("d")
    assert "ERASED" not in terminal.expect("answer:     deny")
    terminal.expect("ERASED")


def test_the_sandbox_cannot_push_keys(run, terminal):
    run(python("""
import ctypes, errno, termios
libc = ctypes.CDLL(None, use_errno=True)
for request in termios.TIOCSTI, termios.TIOCSTI | 1 << 32, termios.TIOCLINUX:
    print(libc.ioctl(0, ctypes.c_ulong(request), b"a"), errno.errorcode[ctypes.get_errno()])
""")).wait()
    assert terminal.text == "-1 EPERM\r\n" * 3


def test_a_full_screen_program_comes_back_after_a_question(origin, postern):
    """tmux is the terminal here, so this looks at the screen that a person would see."""
    (postern.work / "notes").write_text("first line\nsecond line\n")
    tmux = [need("tmux"), "-S", postern.root / "tmux", "-f", "/dev/null"]
    command = [*postern.launcher(), postern.binary, "run", "-c", postern.configure(), "--",
               need("vim"), "-u", "NONE", "-n", "notes"]

    def control(*words):
        return subprocess.run([*tmux, *words], env=postern.env, cwd=postern.work, text=True,
                              capture_output=True, check=True).stdout

    def shows(text):
        return wait_for(lambda: text in control("capture-pane", "-p"), text)

    control("new-session", "-d", "-x", "80", "-y", "24", shlex.join(map(str, command)))
    try:
        shows("second line")
        control("send-keys", f":call append(2, systemlist('{FETCH}'))", "Enter")
        shows(OFFER)
        control("send-keys", "o")
        shows("first line\nsecond line\nhello from api.test\n")
        assert "postern" not in control("capture-pane", "-p")
    finally:
        control("kill-server")


def test_a_question_shows_the_reason_that_the_sandbox_gave(run, terminal, origin):
    run("curl -sS http://postern.internal/ask -d host=api.test -d 'reason=for the docs'")
    terminal.expect('it claims:  "for the docs"')
    terminal.expect(OFFER)
    time.sleep(PAUSE)
    terminal.type("s")
    terminal.expect("approved: api.test:443")
    origin.assert_untouched()
