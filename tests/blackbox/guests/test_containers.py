"""Sessions that capture a network namespace which Postern did not start."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from support import missing, need, wait_for
from support.guests.namespaces import (
    SECRET, Container, keep_privileges, origin_off_loopback, serve_with_credential)

SET_UP = 'eval "$(curl -fsS http://postern.internal/setup.sh)"'
FETCH = 'curl -sS -H "Authorization: Bearer $API_KEY" https://api.test/'


@pytest.fixture
def containers(postern):
    made = []
    need("curl")
    yield lambda: made.append(Container(postern)) or made[-1]
    for container in made:
        container.stop()


def with_own_resolver(postern, script):
    """This machine may name a stub on its loopback as the resolver. A container never does."""
    resolver = postern.root / "resolv.conf"
    resolver.write_text("nameserver 127.0.0.1\n")
    inner = f"mount --bind {resolver} /etc/resolv.conf && {script}"
    return f"unshare --mount sh -c {shlex.quote(inner)}"


def refusal(postern, *flags):
    result = postern.cli("session", "create", "refused", *flags)
    assert result.returncode != 0
    return result.stderr


def test_rootless_containers(postern, containers, origin, origins):
    other = origin_off_loopback(origins, "other.test")
    postern.unprivileged()
    daemon = serve_with_credential(postern)
    first, second = containers(), containers()
    postern.output("session", "create", "first", "--pid", first.pid)
    postern.output("session", "create", "second", "--netns", second.netns)

    for container in (first, second):
        assert container.output(with_own_resolver(postern, f"{SET_UP}; {FETCH}")) == origin.greeting
        assert origin.requests.pop().header("Authorization") == f"Bearer {SECRET}"
    assert postern.record("request", session="first", host="api.test")["intake"] == "capture"
    assert "not_allowed" in first.output(f"curl -sS http://{other.address}/")
    stolen = postern.json("session", "env", "first")["API_KEY"]
    assert "foreign_credential" in second.output(
        with_own_resolver(postern, f"{SET_UP}; API_KEY={stolen}; {FETCH}"))
    assert "another session" in refusal(postern, "--netns", first.netns)

    # Its root can take the rules away, and then has nothing.
    second.output(f"{need('nft')} flush ruleset")
    assert second.run(f"curl -sS -m 0.5 http://{other.address}/").returncode != 0
    other.assert_untouched()
    assert not origin.requests

    first.stop()
    postern.record("session", session="first", state="ended")

    wired = containers()
    wired.output(f"{need('ip')} link add eth0 type veth peer name eth1")
    for flags in (("--pid", wired.pid), ("--netns", wired.netns, "--tap", "tap0")):
        assert "another way out: eth" in refusal(postern, *flags)
    assert "not a tap" in refusal(postern, "--netns", wired.netns, "--tap", "eth1")
    assert wired.output("nft list ruleset; ip route; ip -o link show up") == ""
    assert "daemon's own" in refusal(postern, "--netns", "/proc/self/ns/net")
    assert "not a network namespace" in refusal(postern, "--netns", postern.config_file)
    assert "not a network namespace" in refusal(postern, "--netns", f"/proc/{wired.pid}/ns/user")
    assert "cannot find the process" in refusal(postern, "--pid", first.pid)
    assert "takes root" in refusal(postern, "--netns", postern.work / "new", "--tap", "tap0")
    assert not (postern.work / "new").exists()
    assert "--tap needs --netns" in refusal(postern, "--tap", "tap0")
    assert "a tap's name" in refusal(postern, "--netns", wired.netns, "--tap", "../all")
    assert daemon.process.poll() is None


def test_a_restart_takes_the_same_namespace_and_no_other(postern, containers, origin):
    keep_privileges(postern)
    daemon = serve_with_credential(postern)
    kept, replaced, wired = containers(), containers(), containers()
    link = postern.root / "netns"
    link.symlink_to(replaced.netns)
    postern.output("session", "create", "kept", "--pid", kept.pid)
    postern.output("session", "create", "replaced", "--netns", link)
    postern.output("session", "create", "wired", "--pid", wired.pid)

    daemon.kill_all()
    link.unlink()
    link.symlink_to(containers().netns)
    wired.output(f"{need('ip')} link add eth0 type veth peer name eth1")
    log = serve_with_credential(postern).log.read_text()
    assert "another has taken its place" in log and "another way out" in log
    assert {each["name"]: each["state"] for each in postern.json("session", "list")} == {
        "default": "active", "kept": "active", "replaced": "failed", "wired": "failed"}
    assert kept.output(with_own_resolver(postern, f"{SET_UP}; {FETCH}")) == origin.greeting
    kept.stop()
    postern.record("session", session="kept", state="ended")


def test_postern_makes_and_removes_a_guests_namespace(postern):
    if os.geteuid() != 0:
        missing("mounting a network namespace needs root")
    keep_privileges(postern)
    daemon = postern.serve(wrapper=[need("unshare"), "--mount"])
    paths = [postern.root / "netns" / name for name in ("a", "b")]

    def tap_of(path):
        return subprocess.check_output(
            [need("nsenter"), f"--net=/proc/{daemon.process.pid}/root{path}",
             need("ip"), "address", "show", "tap0"], text=True)

    postern.output("session", "create", "a", "--netns", paths[0], "--tap", "tap0")
    postern.output("session", "create", "b", "--netns", paths[1], "--tap", "tap0",
                   "--tap-address", "10.9.0.1/24")
    assert "172.16.0.1/30" in tap_of(paths[0]) and "10.9.0.1/24" in tap_of(paths[1])
    assert all("06:00:ac:10:00:01" in tap_of(path) for path in paths)
    assert "another way out: tap0" in refusal(postern, "--netns", paths[0])
    assert "another session" in refusal(postern, "--netns", paths[0], "--tap", "tap0")
    for name in "ab":
        postern.output("session", "end", name)
    wait_for(lambda: not any(map(Path.exists, paths)), "the namespaces to go")


def test_gvisor(postern, containers, origin, origins):
    runsc, socat = need("runsc"), need("socat")
    other = origin_off_loopback(origins, "other.test")
    keep_privileges(postern)
    serve_with_credential(postern)
    container, socket_path = containers(), postern.root / "proxy.sock"
    postern.output("session", "create", "captured", "--pid", container.pid)
    postern.output("session", "create", "mounted", "--unix", socket_path)

    def under_gvisor(flags, script):
        script = f"dmesg | grep -c 'Starting gVisor'; {script}; curl -sS http://{other.address}/"
        text = container.output(with_own_resolver(
            postern, f"{runsc} --rootless --root={postern.root}/runsc {flags} "
                     f"do sh -c {shlex.quote(script)}"))
        assert text.startswith(f"1\n{origin.greeting}") and "not_allowed" in text
        assert origin.requests.pop().header("Authorization") == f"Bearer {SECRET}"

    under_gvisor("--network=host", f"{SET_UP}; {FETCH}")
    assert postern.record("request", session="captured", host="api.test")["intake"] == "capture"
    under_gvisor("--network=none --host-uds=open", (
        f"{socat} TCP-LISTEN:1022,fork UNIX-CONNECT:{socket_path} >/dev/null 2>&1 & "
        "export http_proxy=127.0.0.1:1022 https_proxy=127.0.0.1:1022; "
        "curl -s -o /dev/null --retry 20 --retry-delay 1 --retry-connrefused postern.internal; "
        f"{SET_UP}; {FETCH}"))
    assert postern.record("request", session="mounted", host="api.test")
    other.assert_untouched()
