"""`network.synthetic`."""

import ipaddress
import json

import pytest
from support import PYTHON
from support.guests.vsock import create_guest
from limits.test_name_table import get, look_up
from sessions.test_restart import restart

OTHER = {"synthetic": "28.0.0.0/16"}


def test_a_tool_that_wants_a_public_address_gets_one(postern, origin):
    result = postern.run(PYTHON, "-c", """if True:
        import ipaddress, socket, urllib.request
        print(ipaddress.ip_address(socket.gethostbyname("api.test")).is_global)
        for url in ("https://api.test/", "http://postern.internal/synthetic"):
            print(urllib.request.urlopen(url).read().decode(), end="")
        """, allow=["api.test"], network=OTHER)
    assert result.stdout == f"True\n{origin.greeting}28.0.0.0/16\n"
    address = postern.record("dns", host="api.test")["synthetic_address"]
    assert ipaddress.ip_address(address) in ipaddress.ip_network("28.0.0.0/16")


@pytest.mark.parametrize("before, after", [({}, OTHER), (OTHER, {})])
def test_a_session_and_its_clones_keep_their_range(postern, origin, before, after):
    daemon = postern.serve(allow=["api.test"], network=before)
    vsock = create_guest(postern)
    address, = look_up(vsock, "api.test")
    restart(postern, daemon, allow=["api.test"], network=after)
    assert origin.greeting in get(vsock, address, "api.test")
    assert look_up(vsock, "api.test") == [address]
    for name, flags in (("clone", ["--from", "vm"]), ("new", [])):
        postern.output("session", "create", name, "--unix", postern.root / f"{name}.sock", *flags)
    kept, cloned, new = (json.loads(postern.output("session", "export", name))["synthetic"]
                         for name in ("vm", "clone", "new"))
    assert kept == cloned != new


@pytest.mark.parametrize("text, cause", [
    ("28.0.0.0/24", "from /8 to /16"), ("28.0.0.1", "from /8 to /16"), ("0.0.0.0/0", "from /8"),
    ("fd00::/16", "not an IPv4 range"), ("28.0.0.1/16", "bits set"), ("public", "not an IP"),
    ("127.1.0.0/16", "overlaps 127.0.0.0/8"), ("192.0.0.0/8", "overlaps 192.0.0.0/24"),
    ("169.254.0.0/16", "overlaps"), ("239.0.0.0/8", "overlaps")])
def test_a_range_that_cannot_work_is_refused_with_its_line(postern, text, cause):
    postern.config_file.write_text(f"version: 1\nnetwork:\n  synthetic: '{text}'\n")
    result = postern.cli("check", "-c", postern.config_file)
    assert result.returncode != 0 and "postern.yaml:3" in result.stderr and cause in result.stderr
