"""`session publish`, `host-port` and `reload`, and the hint about a port of the host."""

import contextlib
import re
import resource
import socket
import subprocess
from pathlib import Path

from support import PATIENCE, PYTHON, need, wait_for
from support.credentials import SECRET, config_with
from support.live import live_run
from support.services.origin import echo_bytes
from support.shell import program, write
from support.terminal import Terminal

from .test_run_ports import SERVERS, exchange, is_closed

PING = """
import socket, sys
try:
    client = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
except ConnectionRefusedError:
    sys.exit("refused")
client.sendall(b"\\0ping")
print(client.recv(5)[1:].decode(), flush=True)
if sys.argv[2:]:
    client.recv(1)
"""


def host_with(postern, origins, *ports):
    write(postern.work / "ping.py", PING)
    host = origins("host.test", address="127.0.0.1", via=None, private=False)
    for port in ports:
        host.listen(port, echo_bytes)
    return host


def ping(run, port):
    return run.first(f"{PYTHON} ping.py {port}").strip()


def started(postern, first_line, *command):
    process = postern.start("session", "exec", "dev", *command, stdin=subprocess.PIPE,
                            stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == first_line
    return process


def test_publish(postern):
    with live_run(postern, "--host-port", "5432") as run:
        started(postern, "ready\n", PYTHON, "-c", SERVERS)
        run.must("publish", "3000")
        chosen = int(re.search(r"127.0.0.1:(\d+)", run.must("publish", "0:3001"))[1])
        assert exchange(3000, b"abc") == exchange(chosen, b"xyz") == b"3"
        assert run.details()["published"] == f"3000:3000 {chosen}:3001"
        with socket.create_server(("127.0.0.1", 3903)):
            for port, cause in (("3903", "cannot listen"), ("5432", "both name port"),
                                ("3000:1", "leads to port 3000"), ("53", "Postern has port")):
                assert cause in run.change("publish", port).stderr
        run.must("publish", "3001", "--remove")
        assert is_closed(chosen) and not is_closed(3000)
        assert "not published" in run.change("publish", "3001", "--remove").stderr
    assert [(record["action"], record.get("published")) for record in postern.audit("change")] == [
        ("exec", None), ("publish", "3000:3000"), ("publish", f"{chosen}:3001"),
        ("unpublish", f"{chosen}:3001")]


def test_host_port(postern, origins):
    host = host_with(postern, origins, 5432, 5433)
    with live_run(postern) as run:
        assert ping(run, 5432) == "refused"
        run.must("host-port", "5432")
        assert (ping(run, 5432), ping(run, 5433)) == ("ping", "refused")
        assert run.details()["host_ports"] == "5432"
        change = postern.record("change", action="open_host_port", port=5432)
        assert change["seq"] < postern.record("policy", policy=2)["seq"]

        held = started(postern, "ping\n", PYTHON, "ping.py", "5432", "hold")
        run.must("host-port", "5432", "--remove")
        held.wait(PATIENCE)
        assert ping(run, 5432) == "refused" and "host_ports" not in run.details()
        assert postern.json("session", "show", "dev")["policy"]["allow"] == []
        run.must("host-port", "5432")
        assert ping(run, 5432) == "ping"
    assert [connection.port for connection in host.connections] == [5432] * 3


def test_a_deny_beats_a_host_port(postern, origins):
    host = host_with(postern, origins, 5432)
    with live_run(postern, "--deny", "127.0.0.1:5432") as run:
        assert "a deny rule covers 127.0.0.1:5432" in run.change("host-port", "5432").stderr
        assert run.change("host-port", "5433").stderr == ""
        assert ping(run, 5432) != "ping"
    assert host.connections == []


def test_a_run_with_host_ports_can_be_exported(postern):
    with live_run(postern, "--host-port", "5432") as run:
        run.must("host-port", "5433")
        exported = write(postern.root / "dev.json", run.must("export"))
    postern.serve()
    postern.output("session", "create", "copy", "--from", exported, "--listen", "127.0.0.1:0")
    # The daemon's `network.grantable` does not have its loopback.
    assert postern.json("session", "show", "copy")["policy"]["allow"] == []


def test_nothing_is_given_while_the_log_cannot_be_written(postern, origins):
    host = host_with(postern, origins, 5432)
    data = write(postern.root / "data/file", "text\n").parent
    with live_run(postern, "--publish", "3908") as run:
        pid = run.process.pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            if "proxy" in Path(f"/proc/{child}/comm").read_text():
                resource.prlimit(int(child), resource.RLIMIT_FSIZE, (1, 1))
        postern.configure(sandbox={"publish": [3910]})
        for change in (["exec", "touch", "made"], ["mount", data], ["publish", "3909"],
                       ["host-port", "5432"], ["reload"]):
            result = run.change(*change)
            assert result.returncode != 0 and "audit log can't be written" in result.stderr, change
        assert not (postern.work / "made").exists() and is_closed(3909) and is_closed(3910)
        assert "No such file" in run.first(f"cat {data}/file") and ping(run, 5432) == "refused"
        run.must("publish", "3908", "--remove")
        assert is_closed(3908)
    assert host.connections == []


def test_a_port_that_only_the_host_has_gets_a_hint(postern, origins):
    host = host_with(postern, origins, 5432, 3000)
    with live_run(postern) as run:
        started(postern, "ready\n", PYTHON, "-c", SERVERS)
        run.first(f"{PYTHON} -c 'import socket; socket.create_connection((\"127.0.0.1\", 3000))'")
        assert ping(run, 5499) == ping(run, 5432) == "refused"
        wait_for(lambda: run.details().get("refused_host_ports") == "5432")
    # Nothing was said while the sandbox could have read it.
    assert run.closing.count("\n") == 1 and "--host-port 5432" in run.closing
    assert host.connections == []


def test_a_refusal_at_the_ipv6_loopback_gets_it_too(postern, origins):
    host = host_with(postern, origins, 5432)
    with live_run(postern) as run:
        assert "refused" in run.first(
            f"{PYTHON} -c 'import socket; socket.create_connection((\"::1\", 5432))'")
        wait_for(lambda: run.details().get("refused_host_ports") == "5432")
    assert host.connections == []


def test_the_hint_on_a_terminal(postern, origins):
    host_with(postern, origins, 5432, 5433)
    with contextlib.closing(Terminal()) as terminal:
        terminal.start(postern, "run", "--name", "dev", "sh", "-c", f"""{PYTHON} ping.py 5432
            read a; stty -icanon; {PYTHON} ping.py 5433; read a; echo over""")
        terminal.expect("`postern session host-port dev 5432`")
        terminal.type("\n")
        wait_for(lambda: "5433" in postern.json("session", "show", "dev")["details"][
            "refused_host_ports"])
        terminal.type("\n")
        assert "5433" not in terminal.expect("over")
        terminal.expect("--host-port 5433")


def test_reload(postern, origins):
    sites = {name: origins(f"{name}.test") for name in ("old", "new", "flag", "added")}
    host_with(postern, origins, 5432, 5433, 5434)
    data = write(postern.root / "data/file", "text\n").parent

    def reached():
        return [name for name in sites if run.first(
            f"{need('curl')} -so /dev/null -w '%{{http_code}}' https://{name}.test/") == "200"]

    with live_run(postern, "--allow", "flag.test", allow=["old.test"],
                  sandbox={"host_ports": [5432], "publish": [3905]}) as run:
        run.must("allow", "added.test")
        run.must("host-port", "5434")
        held = started(postern, "ping\n", PYTHON, "ping.py", "5432", "hold")

        postern.config_file.write_text("policy:\n  alow: [new.test]\n")
        result = run.change("reload")
        assert result.returncode == 1 and "nothing has changed" in result.stderr
        assert "postern.yaml:2" in result.stderr
        postern.configure(allow=["new.test"], credentials={"api": {
            "hosts": ["new.test"], "env": "KEY",
            "source": {"type": "file", "path": write(postern.work / "key", "made-up-key")}}})
        assert "which the sandbox can read" in run.change("reload").stderr
        assert reached() == ["old", "flag", "added"] and held.poll() is None

        postern.configure(allow=["new.test"], sandbox={
            "host_ports": [5433], "publish": [3906], "read": [data], "write": [postern.home],
            "env": ["A=1"]})
        result = run.change("reload")
        assert result.returncode == 0 and "needs a restart: `sandbox.env`" in result.stderr
        assert "contains the home directory" in result.stderr
        held.wait(PATIENCE)
        assert reached() == ["new", "flag", "added"] and len(sites["old"].requests) == 1
        assert [ping(run, port) for port in (5432, 5433, 5434)] == ["refused", "ping", "ping"]
        assert run.details()["published"] == "3906:3906" and is_closed(3905)
        assert run.first(f"cat {data}/file") == "text\n"
        assert len(postern.audit("change", action="reload")) == 1


def test_a_gateway_that_comes_with_a_reload_offers_only_the_api(postern, origins):
    server = origins("host.test", address="127.0.0.1", via=None, private=False)
    server.listen(4000)
    postern.env |= {"ANTHROPIC_API_KEY": SECRET, "ANTHROPIC_BASE_URL": "http://localhost:4000"}

    def reached_with(**sandbox):
        postern.configure(policy={"presets": ["claude"]}, sandbox=sandbox)
        run.must("reload")
        before = len(server.requests)
        run.first("curl -s 127.0.0.1:4000/v1/models 127.0.0.1:4000/admin")
        return [request.path for request in server.requests[before:]]

    def has_tunnel_rule():
        return "tcp" in str(postern.json("session", "show", "dev")["policy"]["allow"])

    with live_run(postern) as run:
        assert reached_with() == ["/v1/models"] and not has_tunnel_rule()
        reached_with(host_ports=[4000])
        assert has_tunnel_rule()
        assert reached_with() == ["/v1/models"] and not has_tunnel_rule()


def test_reload_closes_a_port_before_it_drops_the_rule_that_guards_it(postern):
    with live_run(postern, policy={"deny": ["127.0.0.1:5432"]},
                  sandbox={"host_ports": [5432]}) as run:
        postern.configure()
        run.must("reload")
    closed = postern.record("change", action="close_host_port")
    before, *after = [record for record in postern.audit("policy") if record["policy"] > 1]
    assert after and before["seq"] < closed["seq"] < after[-1]["seq"]


def test_reload_keeps_a_credential_and_can_take_it_away(postern, origin):
    def sent():
        run.first('curl -s -H "Authorization: Bearer $KEY" https://api.test/')
        return [request.header("Authorization") for request in origin.requests]

    with live_run(postern, **config_with(postern)) as run:
        assert run.change("reload").stderr == ""
        assert sent() == [f"Bearer {SECRET}"]
        postern.configure(allow=["api.test"])
        run.must("reload")
        assert sent().count(f"Bearer {SECRET}") == 1


def test_an_agents_run_keeps_its_implied_preset(postern):
    postern.env["ANTHROPIC_API_KEY"] = SECRET
    write(postern.home / ".claude/CLAUDE.md", "Be brief.\n")
    notes = write(postern.home / "notes", "text\n")
    with live_run(postern, shell=program(postern.work / "claude", "exec sh")) as run:
        before = postern.json("session", "show", "dev")["policy"]
        assert before["credentials"] and run.change("reload").stderr == ""
        assert postern.json("session", "show", "dev")["policy"] == before | {"number": 2}
        run.must("mount", notes)
        assert run.first("cat ~/notes ~/.claude/CLAUDE.md") == "text\nBe brief.\n"
    assert list(postern.state.glob("homes/*/*/notes")) == []


def test_reload_takes_the_projects_file_once_it_is_trusted(postern):
    write(postern.work / ".postern.yaml", "version: 1\n")
    with live_run(postern) as run:
        write(postern.work / ".postern.yaml", "sandbox:\n  publish: [3907]\n")
        assert "postern trust" in run.change("reload").stderr and is_closed(3907)
        postern.output("trust", "--yes")
        assert "port 3907 is published" in run.must("reload")
