"""What `run` says was blocked, and that its suggestions work when pasted."""

import shlex
import subprocess

import pytest
from support import PATIENCE, need, wait_for
from support.control import HOLD

CURL = "c() { curl -s -o /dev/null -w '%{http_code} ' \"$@\"; }; "
COMMIT = "git -c user.name=Tess -c user.email=tess@example.test commit -q --allow-empty -m a"


def advice(stderr):
    lead = "postern: to allow, add: "
    return [word for line in stderr.splitlines() if line.startswith(lead)
            for word in shlex.split(line.removeprefix(lead))]


def allow(*rules):
    return [word for rule in rules for word in ("--allow", rule)]


def sh(postern, script, flags=(), **config):
    need("curl")
    return postern.run("sh", "-c", CURL + script, flags=flags, **config)


@pytest.mark.parametrize("unlisted", ["ask", "deny"])
def test_reads_get_a_read_only_rule_and_writes_their_method_and_path(postern, origin, unlisted):
    script = """c https://api.test/a; c -I https://api.test/b; c -d x https://api.test/p
        c -d x https://api.test/q; c -X DELETE 'https://api.test/r*?key=1'
        c -X GET -d x https://api.test/search; c -X PUT 'https://api.test/many/[1-12]' """
    mode = ["--unlisted", unlisted]
    flags = advice(sh(postern, script, mode).stderr)
    origin.assert_untouched()
    assert flags == allow(
        "{host: api.test, methods: [GET, HEAD]}",
        "{host: api.test, methods: [POST], paths: [/p, /q]}",
        "{host: api.test, methods: [DELETE], paths: [/r%2a]}",
        "{host: api.test, methods: [GET], paths: [/search], body: true}",
        "{host: api.test, methods: [PUT], paths: [/many/**]}")
    again = sh(postern, script, mode + flags)
    assert "blocked" not in again.stderr and len(origin.requests) == 18
    more = sh(postern, "c -d x https://api.test/a; c -X DELETE https://api.test/p", mode + flags)
    assert more.stdout == "403 403 " and len(origin.requests) == 18
    assert advice(more.stderr) == allow("{host: api.test, methods: [POST], paths: [/a]}",
                                        "{host: api.test, methods: [DELETE], paths: [/p]}")


def test_git_gets_a_rule_for_its_repository(postern, origins, origin):
    widget = origins.git(origin, "acme/widget.git")
    need("git")
    clone = f"git clone -q {widget.url} /tmp/w && cd /tmp/w"
    fetching = advice(sh(postern, clone).stderr)
    assert fetching == allow("{host: api.test, git: {repos: [acme/widget]}}")
    push = f"{clone} && {COMMIT} && git push -q origin @:topic"
    refused = sh(postern, push, fetching)
    pushing = allow("{host: api.test, git: {repos: [acme/widget], push: [refs/heads/**]}}")
    assert advice(refused.stderr) == pushing and "topic" not in widget.git("branch")
    assert sh(postern, push, pushing).returncode == 0

    several = f"{clone} && git push -q origin @:refs/tags/a @:refs/tags/b"
    tagging = advice(sh(postern, several, pushing).stderr)
    assert tagging == allow("{host: api.test, git: {repos: [acme/widget], "
                            "push: [refs/tags/a, refs/tags/b]}}")
    assert sh(postern, several, tagging).returncode == 0 and widget.git("tag") == "a\nb"

    unlisted = f"git init -q /tmp/w; cd /tmp/w; {COMMIT}; git push -q {widget.url} @:refs/heads/b"
    assert advice(sh(postern, unlisted).stderr) == pushing


def test_a_package_index_gets_its_preset(postern, origins):
    index = origins("pypi.org", aliases=["files.pythonhosted.org", "github.com"])
    script = "c -f https://pypi.org/simple/a/ && c https://files.pythonhosted.org/a.whl"
    assert advice(sh(postern, script).stderr) == ["--preset", "pypi"]
    index.assert_untouched()
    assert sh(postern, script, ["--preset", "pypi"]).stdout == "200 200 "
    # The preset would not allow the first, and GitHub's would bring a token.
    assert advice(sh(postern, "c -d x https://pypi.org/a; c https://github.com/").stderr) == allow(
        "{host: pypi.org, methods: [POST], paths: [/a]}",
        "{host: github.com, methods: [GET, HEAD]}")


def test_a_port_of_the_host_gets_host_port(postern, origins):
    host = origins("host.test", address="127.0.0.1", via=None, private=False)
    host.listen(5173)
    script = "c --noproxy '' -x http://127.0.0.1:1022 http://127.0.0.1:5173/"
    flags = advice(sh(postern, script).stderr)
    host.assert_untouched()
    assert flags == ["--host-port", "5173"]
    assert sh(postern, script + "; c http://localhost:5173/", flags).stdout == "200 200 "


def test_a_private_address_and_another_protocol_keep_their_keys(postern, origins):
    inner, other = origins("inner.test", private=False), origins("other.test")
    other.listen(7000)
    script = "c https://inner.test/; printf '\\1\\2\\3\\4' | curl -s -m 1 telnet://other.test:7000"
    flags = advice(sh(postern, script, ["--allow", "inner.test"]).stderr)
    assert flags == allow(
        f"{{host: inner.test, methods: [GET, HEAD], addresses: [{inner.address}/32]}}",
        "{host: other.test:7000, protocol: tcp}")
    again = sh(postern, script, flags)
    assert again.stdout.startswith("200 ") and "blocked" not in again.stderr and other.connections


class Day:
    """A run that gives each line of its stdin to curl."""

    def __init__(self, postern, **policy):
        need("curl")
        self._postern = postern
        script = """echo ready; while read -r line; do
            eval "curl -s -o /dev/null -w '%{http_code}' $line"; echo; done"""
        self._process = postern.start(
            "run", "-c", postern.configure(policy=HOLD | policy), "--name", "day", "--", "sh", "-c",
            script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            text=True, cwd=postern.work)
        assert self._process.stdout.readline() == "ready\n"

    def send(self, line):
        self._process.stdin.write(line + "\n")
        self._process.stdin.flush()

    def status(self):
        return self._process.stdout.readline().strip()

    def question(self):
        return wait_for(lambda: self._postern.json("prompts"), "a question")[0]["id"]

    def answered(self, line, answer):
        self.send(line)
        self._postern.output("answer", self.question(), answer)
        return self.status()

    def give_up(self, line):
        """The client leaves once its question is open."""
        self.send(f"{line} & until test -e leave; do sleep 0.02; done; rm leave; kill $!")
        question = self.question()
        (self._postern.work / "leave").touch()
        self._postern.record("prompt", question=question, outcome="withdrawn")
        self.status()

    def end(self):
        return self._process.communicate(timeout=PATIENCE)[1]


def test_nothing_is_suggested_that_was_denied_or_allowed_since(postern, origins):
    names = ["no.test", "ruled.test", "once.test", "yes.test", "flag.test", "part.test",
             "left.test"]
    many = origins("many.test", aliases=names)
    day = Day(postern)
    for name in names:
        day.give_up(f"https://{name}/a")
    assert day.answered("https://no.test/b", "deny") == "403"
    postern.output("session", "deny", "day", "ruled.test")
    postern.output("session", "deny", "day", "{host: part.test, paths: [/private]}")
    day.send("https://part.test/private")
    assert day.status() == "403"
    many.assert_untouched()
    assert day.answered("https://once.test/a", "once") == "200"
    assert day.answered("https://yes.test/b", "session") == "200"
    postern.output("session", "allow", "day", "flag.test")
    stderr = day.end()
    assert stderr.splitlines()[1:9] == [
        "  no.test:443  prompt_withdrawn, denied later",
        "  ruled.test:443  prompt_withdrawn, denied later",
        "  once.test:443  prompt_withdrawn, allowed later",
        "  yes.test:443  prompt_withdrawn, allowed later",
        "  flag.test:443  prompt_withdrawn, allowed later",
        "  part.test:443  prompt_withdrawn", "  left.test:443  prompt_withdrawn",
        "  no.test:443  prompt_denied"]
    assert advice(stderr) == allow("{host: part.test, methods: [GET, HEAD], paths: [/a]}",
                                   "{host: left.test, methods: [GET, HEAD]}")


def test_a_question_that_the_end_of_a_run_withdraws_is_no_timeout(postern, origin):
    day = Day(postern)
    day.send("https://api.test/a &")
    day.question()
    stderr = day.end()
    assert "api.test:443  prompt_withdrawn\n" in stderr and "timeout" not in stderr
    assert advice(stderr) == allow("{host: api.test, methods: [GET, HEAD]}")
    report = postern.json("audit", "report", "day")
    assert [denial["reason"] for denial in report["denials"]] == ["prompt_withdrawn"]
    assert [question["outcome"] for question in report["questions"]] == ["withdrawn"]
    origin.assert_untouched()
