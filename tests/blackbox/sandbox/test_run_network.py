"""The network of `postern run`. Every address here lies in a namespace that has only `lo`."""

import json
import socket

import pytest
from support import PYTHON, need
from support.services.origin import echo_bytes

ATTEMPT = """
import errno, socket
def attempt(action):
    try:
        action()
        print("done")
    except socket.gaierror:
        print("no name")
    except OSError as error:
        print(errno.errorcode[error.errno])
"""

# Runs its arguments on what looks like a kernel without nftables.
WITHOUT_NFTABLES = """
import ctypes, errno, os, socket, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x7fff0000))
class Compare(ctypes.Structure):
    _fields_ = [("argument", ctypes.c_uint), ("operator", ctypes.c_int),
                ("value", ctypes.c_uint64), ("unused", ctypes.c_uint64)]
EQUAL, NETLINK_NETFILTER = 4, 12
when = (Compare * 2)((0, EQUAL, socket.AF_NETLINK), (2, EQUAL, NETLINK_NETFILTER))
assert not seccomp.seccomp_rule_add_array(rules, 0x50000 | errno.EPROTONOSUPPORT,
                                          seccomp.seccomp_syscall_resolve_name(b"socket"), 2, when)
assert not seccomp.seccomp_load(rules)
os.execv(sys.argv[1], sys.argv[1:])
"""


def attempts(postern, *actions, **options):
    script = ATTEMPT + "".join(f"attempt(lambda: {action})\n" for action in actions)
    result = postern.run(PYTHON, "-c", script, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_there_is_only_lo(postern):
    links = json.loads(postern.run(need("ip"), "-j", "link").stdout)
    # A kernel with tunnel drivers puts their idle fallback devices into every namespace.
    assert [link["ifname"] for link in links if "UP" in link["flags"]] == ["lo"]


@pytest.mark.parametrize("user", ["the test's", "nobody"])
def test_capture_needs_no_proxy_variables(postern, origin, user):
    if user == "nobody":
        postern.unprivileged()
    need("curl")
    result = postern.run("sh", "-c", "env | grep -i _proxy; curl -sS https://api.test api.test",
                         flags=["--allow", "api.test"])
    assert (result.stdout, result.stderr) == (origin.greeting * 2, "")


def test_a_captured_connection_of_any_protocol_has_a_name(postern, origin):
    origin.listen(5432, echo_bytes)
    script = """
import socket
connection = socket.create_connection(("api.test", 5432))
connection.sendall(b"ping")
print(connection.recv(4).decode())
"""
    result = postern.run(PYTHON, "-c", script, allow=[{"host": "api.test:5432", "protocol": "tcp"}])
    assert result.stdout == "ping\n"
    assert postern.record("tunnel")["host"] == "api.test"


def test_every_resolver_is_the_synthetic_one(postern, dns):
    script = r"""
import socket
query = b"\0\1\1\0\0\1\0\0\0\0\0\0\4data\6denied\4test\0\0\1\0\1"
print(socket.getaddrinfo("data.denied.test", 80, flags=socket.AI_ADDRCONFIG)[0][4][0])
for resolver in "127.0.0.1", "192.0.2.53":
    for kind, prefix in (socket.SOCK_DGRAM, b""), (socket.SOCK_STREAM, bytes([0, len(query)])):
        with socket.socket(type=kind) as client:
            client.connect((resolver, 53))
            client.send(prefix + query)
            print(socket.inet_ntoa(client.recv(512)[-4:]))
"""
    addresses = postern.run(PYTHON, "-c", script).stdout.split()
    assert len(addresses) == 5 and len(set(addresses)) == 1
    assert addresses[0].startswith(("198.18.", "198.19."))
    assert not dns.queries


def test_other_udp_and_ipv6_fail_at_once(postern):
    udp, ipv6 = attempts(
        postern, "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('api.test', 443))",
        "socket.create_connection(('2001:db8::1', 443))", allow=["api.test"])
    assert udp == "EPERM"
    assert ipv6 in ("ENETUNREACH", "EADDRNOTAVAIL", "EAFNOSUPPORT")


def test_the_sandboxs_loopback_is_its_own(postern, origin):
    with socket.create_server(("127.0.0.1", 0)) as outside:
        assert attempts(
            postern, f"socket.create_connection({outside.getsockname()})",
            f"socket.create_connection(('{origin.address}', 80))",
            "(server := socket.create_server(('', 80)), socket.create_connection(('localhost', 80))"
            ", socket.create_connection(('192.0.0.8', 80)), server.accept(), server.accept())",
        ) == ["ECONNREFUSED", "ECONNREFUSED", "done"]
    origin.assert_untouched()


def test_the_hosts_abstract_sockets_are_out_of_reach(postern):
    with socket.socket(socket.AF_UNIX) as outside:
        outside.bind("\0postern-test")
        outside.listen()
        connect = r"socket.socket(socket.AF_UNIX).connect('\0postern-test')"
        assert attempts(postern, connect) == ["ECONNREFUSED"]


@pytest.mark.parametrize("port", [1021, 1022])
def test_the_exits_do_not_lead_to_the_hosts_loopback(postern, origin, port):
    result = postern.run(need("curl"), "-sS", "-x", f"127.0.0.1:{port}", origin.address)
    assert "blocked 1 request" in result.stderr
    origin.assert_untouched()


@pytest.mark.parametrize("prefix", [[], ["unshare", "--user", "--keep-caps", "--map-current-user"]])
def test_the_sandbox_has_no_power_over_its_network(postern, prefix):
    ip, nft = need("ip"), need("nft")
    result = postern.run(*prefix, "sh", "-c", f"{nft} flush ruleset; {ip} route del default; "
                                              f"{ip} link set lo down; {ip} route")
    assert result.stderr.count("Operation not permitted") >= 3
    assert result.stdout.startswith("default dev lo")


def test_no_capture_uses_proxy_variables_and_leaves_no_other_way(postern, origin):
    result = postern.run(need("curl"), "-sS", origin.url,
                         flags=["--no-capture"], allow=["api.test"])
    assert (result.stdout, result.stderr) == (origin.greeting, "")
    assert attempts(postern, "socket.create_connection(('api.test', 443))",
                    "socket.create_connection(('192.0.2.1', 443))",
                    flags=["--no-capture"], allow=["api.test"]) == ["no name", "ENETUNREACH"]


def test_without_nftables_it_says_so_and_uses_proxy_variables(postern, origin):
    wrapper = [PYTHON, "-c", WITHOUT_NFTABLES]
    result = postern.cli("run", "-c", postern.configure(allow=["api.test"]), "--",
                         need("curl"), "-sS", origin.url, wrapper=wrapper)
    assert result.stdout == origin.greeting
    assert "nftables is unavailable" in result.stderr
    findings = json.loads(postern.output("doctor", "--json", wrapper=wrapper))
    assert [found["check"] for found in findings if found["status"] != "ok"] == ["capture"]
