"""`--host-port` and the two loopback addresses. The host is the tests' own network namespace."""

import pytest
from support import PYTHON
from support.services.origin import echo_bytes

PING = """
import socket, sys
for address in ("127.0.0.1", "::1", "localhost"):
    try:
        client = socket.create_connection((address, int(sys.argv[1])))
        client.sendall(b"\\0ping")
        print(client.recv(5) == b"\\0ping")
    except OSError:
        print(False)
"""


def host_server(origins, address):
    server = origins("host.test", address=address, via=None, private=False)
    server.listen(5173, echo_bytes)
    return server


@pytest.mark.parametrize("flags", [[], ["--no-capture"]])
@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_either_address_inside_reaches_either_outside(postern, origins, address, flags):
    host_server(origins, address)
    others = [word for port in range(6000, 6011) for word in ("--host-port", str(port))]
    result = postern.run(PYTHON, "-c", PING, "5173", flags=[*flags, *others, "--host-port", "5173"])
    assert result.stdout.split() == ["True"] * 3 and not postern.audit(decision="deny")
    assert [record["address"] for record in postern.audit("close")] == [address] * 3


@pytest.mark.parametrize("denied", ["127.0.0.1:5173", "127.0.0.1", "[::1]:5173"])
def test_a_deny_rule_for_the_port_holds(postern, origins, denied):
    server = host_server(origins, "::1")
    result = postern.run(PYTHON, "-c", PING, "5173",
                         flags=["--host-port", "5173", "--deny", denied])
    assert result.stdout.split() == ["False"] * 3
    server.assert_untouched()


def test_a_rule_for_one_address_does_not_open_the_other(postern, origins):
    server = host_server(origins, "::1")
    proxy = postern.serve(allow=[{"host": "127.0.0.1:5173", "protocol": "tcp"}])
    assert proxy.connect("127.0.0.1", 5173)[1].reason == "connect_failed"
    server.assert_untouched()
