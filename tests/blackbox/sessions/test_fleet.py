"""What one session or one fault must not cost the daemon's other sessions."""

import contextlib
import fcntl
import os
import signal
from concurrent.futures import ThreadPoolExecutor

from support import PATIENCE, need, wait_for
from support.control import Control
from support.proxy import Proxy
from support.sessions import create, names
from sessions.test_tenants import register, value


def unix_session(postern, name, socket="shared.sock"):
    return {"name": name, "exit": {"type": "unix", "path": str(postern.root / socket)}}


def test_what_is_too_large_is_refused_and_the_daemon_goes_on(postern, origin):
    daemon = postern.serve(allow=["api.test"])
    control = Control(postern)
    # Each rule repeats its source, so this is small as text and large when written out.
    many_rules = {"policy": {"allow": ["a.test"] * 4500}, "policy_source": "s" * 1000}
    many_hosts = {"hosts": ["a.test"] * 1000, "env": "KEY", "source": value("made-up-key")}
    for reply, cause in [
        (control.call("PUT", "/v1/sessions/default/policy", {"policy": "#" * (2 << 20)}), "1 MiB"),
        (control.call("POST", "/v1/sessions", unix_session(postern, "a") | many_rules), "4 MiB"),
        (register(postern, "red", value("x" * 70_000)), "64 KiB"),
        (control.call("PUT", "/v1/tenants/red/credentials/api", many_hosts), "64 KiB"),
    ]:
        assert reply.status == 400 and cause in reply.json()["message"]
    assert names(postern) == ["default"] and not list(postern.state.glob("tenants/*/*"))
    assert daemon.get(origin.url).status == 200


def test_a_helper_that_dies_during_a_restart_costs_no_session(postern):
    daemon = postern.serve()
    for name in "ab":
        create(postern, name)
    first, last = sorted(postern.json("session", "show", name)["id"] for name in "ab")
    daemon.stop()
    # Sessions come back in the order of their ids, and each waits for its ledger.
    with (postern.state / "sessions" / f"{last}.ledger").open() as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        process = postern.start("serve", "-c", postern.config_file, "--listen", "0")
        postern.record("session", session_id=first, resumed=True)
        for pid in Proxy(postern, daemon.address, process).pids()[1:]:
            os.kill(pid, signal.SIGKILL)
    assert process.wait(PATIENCE) != 0
    postern.serve()
    assert names(postern) == ["a", "b", "default"]


def test_the_daemon_outgrows_a_low_soft_limit_of_descriptors(postern):
    postern.serve(wrapper=[need("prlimit", "util-linux"), "--nofile=64:"])
    control = Control(postern)
    with contextlib.ExitStack() as clients:
        for _ in range(100):
            assert clients.enter_context(control.dial()).request("GET", "/v1/health").status == 200


def test_an_ending_session_leaves_its_successors_socket_alone(postern):
    postern.serve()
    control = Control(postern)

    def made(number):
        return control.call("POST", "/v1/sessions", unix_session(postern, f"s{number}")).status

    assert made(0) == 200
    with ThreadPoolExecutor(1) as pool:
        for number in range(20):
            ending = pool.submit(control.call, "DELETE", f"/v1/sessions/s{number}")
            wait_for(lambda: made(number + 1) == 200, "the path to be free")
            assert ending.result().status == 200 and (postern.root / "shared.sock").is_socket()
