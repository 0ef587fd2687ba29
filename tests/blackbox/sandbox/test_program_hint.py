"""Questions and records of a `run` name the program that made the connection."""

import json
import os
import signal
import subprocess

import pytest
from credentials.test_workspace_secrets import made_up, project
from support import PATIENCE, PYTHON, need
from support.control import HOLD, Control
from support.credentials import config_with
from support.shell import program, sh, write

GET = "import urllib.request as u; u.urlopen('https://api.test/%s').read()"


def programs(postern):
    return {record["path"]: record.get("program") for record in postern.audit("request")}


@pytest.mark.parametrize("flags", [[], ["--no-capture"]])
def test_records_name_the_program_and_none_of_its_arguments(postern, origin, flags):
    need("curl")
    write(postern.work / "tool.py", GET % "script")
    write(postern.work / "fetcher/__main__.py", GET % "module")
    write(postern.work / "closed.py", "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\n"
          + GET % "undumpable")
    postern.unprivileged()
    sh(postern, f"""
        curl -sS -u me:hush-hush https://api.test/tls http://api.test/plain
        {PYTHON} -u tool.py hush-hush
        {PYTHON} -m fetcher hush-hush
        {PYTHON} -c "{GET % "code"}" hush-hush
        {PYTHON} closed.py
        bash -c 'exec -a "titled --key a/hush-hush" curl -sS https://api.test/title'
        curl -sS https://denied.test/ || true
        """, flags=flags, allow=["api.test"], policy={"deny": ["denied.test"]})
    assert {path: name for path, name in programs(postern).items() if path != "/"} == {
        "/tls": "curl", "/plain": "curl", "/script": "tool.py", "/module": "fetcher",
        "/code": "python3", "/undumpable": "closed.py", "/title": "titled"}
    assert postern.record(host="denied.test", decision="deny")["program"] == "curl"
    assert postern.record("session", state="started")["program"] == "sh"
    assert "hush" not in json.dumps(postern.audit())


def test_no_part_of_a_secret_that_is_longer_than_a_name_is_logged(postern, origin):
    need("curl")
    value = made_up() + made_up()
    project(postern, {".env": f"JWT_SECRET={value}\n", "notes.txt": value})
    sh(postern, """as() { bash -c "exec -a $1 curl -sS https://api.test/$2"; }
        as "$(cat notes.txt)" secret; as "$KEY" placeholder; as "$(printf x%.0s $(seq 99))" long
        """, **config_with(postern))
    assert programs(postern) == {"/secret": None, "/placeholder": None, "/long": "x" * 48}


def test_a_tunnel_and_a_nested_namespace(postern, origin):
    sh(postern, f"{need('unshare')} -Urpf {need('curl')} -sS http://api.test/",
       allow=[{"host": "api.test:80", "protocol": "tcp"}])
    assert postern.record("tunnel")["program"] == "curl"


def test_node_is_named_for_its_package(postern, origin):
    need("node"), need("npm")
    write(postern.work / "node_modules/@team/tool/bin/cli.js",
          "require('https').get('https://api.test/package', reply => reply.resume())")
    sh(postern, """node --no-warnings node_modules/@team/tool/bin/cli.js
                   npm ping --registry https://api.test/ --no-update-notifier || true""",
       allow=["api.test"])
    assert programs(postern) == {"/package": "tool", "/-/ping": "npm"}


def test_parallel_programs_are_told_apart_among_many_processes(postern, origin):
    need("curl")
    sh(postern, """
        for n in $(seq 300); do sleep 60 & done
        for n in 1 2 3 4 5 6; do
            bash -c "exec -a client$n curl -sS https://api.test/$n" & clients="$clients $!"
        done
        wait $clients""", allow=["api.test"])
    assert programs(postern) == {f"/{n}": f"client{n}" for n in range(1, 7)}


def test_a_program_with_thousands_of_descriptors_gets_through(postern, origin):
    write(postern.work / "many.py", """if True:
        import os, resource
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        held = [os.dup(0) for _ in range(min(9000, most - 50))]\n""" + GET % "many")
    sh(postern, f"{PYTHON} many.py", allow=["api.test"])
    kernel_counts_them = os.stat("/proc/self/fd").st_size > 0
    assert programs(postern)["/many"] in ["many.py"] + [None] * (not kernel_counts_them)


def test_a_question_names_it_to_every_approver(postern, origin):
    run = postern.start("run", "-c", postern.configure(policy=HOLD), "--", need("curl"), origin.url)
    question = Control(postern).question()
    assert question["program"] == postern.json("prompts")[0]["program"] == "curl"
    assert "curl" in postern.output("prompts")
    postern.output("answer", question["id"], "deny")
    run.wait(PATIENCE)
    assert postern.record("prompt", outcome="asked")["program"] == "curl"
    origin.assert_untouched()


def test_a_hook_is_told(postern, origin):
    hook = program(postern.root / "hook", f"cat >{postern.root}/told; echo once")
    sh(postern, f"{need('curl')} -sSf {origin.url}", hooks={"approver": {"command": [hook]}})
    assert json.loads((postern.root / "told").read_text())["program"] == "curl"


def test_a_stuck_look_up_loses_only_the_hint(postern, origin):
    script = 'echo; while read -r path; do curl -sS "https://api.test/$path"; done'
    need("curl")
    run = postern.start("run", "-c", postern.configure(["api.test"]), "--", "sh", "-c", script,
                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
    run.stdout.readline()
    os.kill(run.pid, signal.SIGSTOP)
    try:
        for path in ("first", "second"):
            print(path, file=run.stdin)
            assert run.stdout.readline() == origin.greeting
    finally:
        os.kill(run.pid, signal.SIGCONT)
    run.communicate("", PATIENCE)
    assert programs(postern) == {"/first": None, "/second": None}
