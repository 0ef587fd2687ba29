"""The supervisor, the broker and the proxy: what each holds, and what follows when one dies."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import PATIENCE, wait_for
from support.control import HOLD, Control, send
from support.host import has_ended, roles
from support.services.origin import echo_bytes


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can read these processes' environments")
def test_the_proxy_has_none_of_the_hosts_environment(postern):
    pids = roles(postern, postern.serve(env={"REAL_KEY": "made-up-secret"}).process)
    assert b"made-up-secret" in Path(f"/proc/{pids['broker']}/environ").read_bytes()
    variables = Path(f"/proc/{pids['proxy']}/environ").read_text().split("\0")[:-1]
    assert [each for each in variables if "SAN_OPTIONS=" not in each] == []


def test_the_same_user_cannot_read_their_memory(postern):
    postern.unprivileged()
    for pid in roles(postern, postern.serve().process).values():
        result = subprocess.run([*postern.launcher(), "cat", f"/proc/{pid}/environ"],
                                capture_output=True, env=postern.env)
        assert b"Permission denied" in result.stderr


@pytest.mark.parametrize("role", ["supervisor", "broker", "proxy"])
def test_when_one_dies_the_daemon_closes(postern, origin, origins, role):
    unlisted = origins("other.test")
    origin.listen(7000, echo_bytes)
    proxy = postern.serve(allow=[{"host": "api.test:7000", "protocol": "tcp"}], policy=HOLD)
    tunnel, held = proxy.tunnel("api.test", 7000), send(proxy, "other.test")
    Control(postern).question()
    pids = roles(postern, proxy.process)
    os.kill(pids[role], signal.SIGKILL)
    assert tunnel.read_to_end() == b"" and b" 200 " not in held.read_to_end()
    status = proxy.process.wait(PATIENCE)
    wait_for(lambda: all(map(has_ended, pids.values())), "all three to end")
    with pytest.raises(ConnectionRefusedError):
        proxy.dial()
    unlisted.assert_untouched()
    if role != "supervisor":
        assert status == 1 and f"the {role} has stopped" in proxy.log.read_text()


@pytest.mark.parametrize("role", ["supervisor", "broker", "proxy"])
def test_when_one_dies_the_sandbox_does_too(postern, role):
    run = postern.start("run", "--", "sh", "-c", "echo started; exec sleep 100",
                        stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert run.stdout.readline() == "started\n"
    os.kill(roles(postern, run)[role], signal.SIGKILL)
    # The pipes close only when everything that holds them has ended.
    _, stderr = run.communicate(timeout=PATIENCE)
    if role != "supervisor":
        assert run.returncode == 125 and f"the {role} has stopped" in stderr


def test_a_killed_daemon_leaves_nothing_in_the_next_ones_way(postern, origin):
    path = postern.root / "exit.sock"
    killed = postern.serve(path).process
    pids = roles(postern, killed)
    killed.kill()
    wait_for(lambda: all(map(has_ended, pids.values())), "all three to end")
    assert postern.json("session", "list") == []
    assert postern.serve(path, allow=["api.test"]).get(origin.url).status == 200
    assert Control(postern).get("/v1/health")["status"] == "ok"


def test_a_service_manager_may_signal_all_three(postern):
    proxy = postern.serve()
    for pid in reversed(roles(postern, proxy.process).values()):
        os.kill(pid, signal.SIGTERM)
    assert proxy.process.wait(PATIENCE) == 0
    assert len(postern.audit("session")) == 2


@pytest.mark.parametrize("command", ["internal-proxy", "internal-broker"])
def test_the_internal_commands_are_not_for_people(postern, command):
    assert postern.cli(command).returncode == 2
