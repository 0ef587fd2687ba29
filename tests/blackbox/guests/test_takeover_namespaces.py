"""Exits in other namespaces, and vsock's, pass to a successor with what ends them."""

import os
from pathlib import Path

from support import missing, need, wait_for
from support.guests.namespaces import SECRET, Container, keep_privileges, serve_with_credential
from support.proxy import Proxy
from daemon.test_takeover import assert_leaves, take_over
from guests.test_containers import FETCH, SET_UP, with_own_resolver


def test_a_container_goes_on_and_its_end_is_noticed(postern, origin):
    need("curl")
    keep_privileges(postern)
    old = serve_with_credential(postern)
    container = Container(postern)
    try:
        postern.output("session", "create", "a", "--pid", container.pid)
        variables = postern.json("session", "env", "a")
        serve_with_credential(postern, flags=["--takeover"])
        assert_leaves(old)
        assert postern.json("session", "env", "a") == variables
        assert container.output(with_own_resolver(postern, f"{SET_UP}; {FETCH}")) == origin.greeting
        assert origin.requests.pop().header("Authorization") == f"Bearer {SECRET}"
    finally:
        container.stop()
    assert postern.record("session", session="a", state="ended")["cause"] == "sandbox_gone"


def test_the_successor_removes_a_namespace_that_its_predecessor_made(postern):
    if os.geteuid() != 0:
        missing("mounting a network namespace needs root")
    keep_privileges(postern)
    old = postern.serve(wrapper=[need("unshare"), "--mount"])
    path = postern.root / "netns" / "a"
    postern.output("session", "create", "a", "--netns", path, "--tap", "tap0")
    same_mounts = [need("nsenter"), f"--mount=/proc/{old.process.pid}/ns/mnt"]
    postern.serve(flags=["--takeover"], wrapper=same_mounts)
    assert_leaves(old)
    assert path.exists()
    postern.output("session", "end", "a")
    wait_for(lambda: not path.exists(), "the namespace to go")


def test_a_vsock_exit_goes_on(postern, origin):
    old = postern.serve(allow=["api.test"])
    postern.output("session", "create", "a", "--vsock", postern.root / "v.sock")
    path = Path(postern.json("session", "show", "a")["details"]["listen"])
    take_over(postern, allow=["api.test"])
    assert_leaves(old)
    assert Proxy(postern, path, session="a").get(origin.url).status == 200
    postern.output("session", "end", "a")
    assert not path.exists()
