"""DHCP on a tap, with busybox's client in a namespace that is wired to it as a guest would be."""

import os
import socket
import subprocess
import time

import pytest

from support import PYTHON, missing, need, wait_for
from support.guests.namespaces import Container, keep_privileges
from daemon.test_takeover import assert_leaves, take_over

USUAL_LEASE = "172.16.0.2 30 172.16.0.1 172.16.0.1\n"
# Sends a DISCOVER and something malformed, many times over, and counts the replies.
FLOOD = r"""
import contextlib, socket
guest = socket.socket(type=socket.SOCK_DGRAM)
guest.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
guest.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
guest.bind(("", 68))
guest.setblocking(False)
discover = b"\1\1\6".ljust(236, b"\0") + b"\x63\x82\x53\x63\x35\1\1\xff"
replies = 0
for number in range(20_000):
    with contextlib.suppress(BlockingIOError):
        guest.sendto(discover[:number % 244] if number % 4 == 3 else discover, ("<broadcast>", 67))
    with contextlib.suppress(BlockingIOError):
        replies += bool(guest.recv(1500))
guest.settimeout(30)
print(replies or len([guest.recv(1500)]))
"""
# Sends each argument to the gateway, and prints the first reply.
ASK = """
import socket, sys
guest = socket.socket(type=socket.SOCK_DGRAM)
guest.bind(("", 68))
guest.settimeout(30)
for request in sys.argv[1:]:
    guest.sendto(bytes.fromhex(request), ("172.16.0.1", 67))
print(guest.recv(1500).hex())
"""
# Connects to the session's proxy until it is turned away. Prints how many it holds, and the reply.
FILL = """
import select, socket
held = []
while not select.select(held, [], [], 0.01)[0]:
    held.append(socket.create_connection(("127.0.0.1", 1022)))
first = select.select(held, [], [], 0)[0][0]
print(held.index(first), first.recv(4096).decode())
"""


class WiredGuest:
    """Its eth0 is a tap too, and socat carries the frames between the two."""

    def __init__(self, postern):
        self._postern, self._relays = postern, []
        self.host, self.inside = Container(postern), Container(postern)
        self._script = postern.root / "on-lease"
        self._script.write_text(
            '#!/bin/sh\n[ "$1" != bound ] || echo "$ip" "$mask" "$router" "$dns"\n')
        self._script.chmod(0o755)

    def create_session(self, *flags):
        self._postern.output(
            "session", "create", "vm", "--netns", self.host.netns, "--tap", "tap0", *flags)
        ends = socket.socketpair(type=socket.SOCK_DGRAM)
        for end, side, tap in zip(ends, (self.host, self.inside), ("tap0", "eth0")):
            with end:
                self._relays.append(subprocess.Popen(
                    [*side.enter(), need("socat"), "FD:0",
                     f"TUN,tun-type=tap,tun-name={tap},iff-no-pi,iff-up"], stdin=end))
        for side in (self.host, self.inside):
            wait_for(lambda: "LOWER_UP" in side.output("ip link | grep -v lo: || :"), "the link")

    def lease(self, flags=""):
        """The address, the prefix, the router and the resolver."""
        return self.inside.output(
            f"{need('busybox', 'busybox-static')} udhcpc -fqn -t 25 -T 1 -s {self._script} {flags}")

    def close(self):
        for relay in self._relays:
            relay.kill()
            relay.wait()
        self.host.stop()
        self.inside.stop()


@pytest.fixture
def guest(postern):
    need("ip")
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        missing("this user may not open /dev/net/tun")
    keep_privileges(postern)
    made = WiredGuest(postern)
    yield made
    made.close()


def test_the_same_lease_after_a_kill_and_a_takeover(postern, guest):
    daemon = postern.serve()
    guest.create_session()
    assert postern.json("session", "show", "vm")["details"]["guest_address"] == "172.16.0.2"
    assert guest.lease() == USUAL_LEASE
    assert guest.lease("-r 10.1.2.3") == USUAL_LEASE
    guest.inside.output("ip link set eth0 address 06:00:00:00:00:77")
    assert guest.lease() == USUAL_LEASE

    daemon.kill_all()
    daemon = postern.serve()
    assert guest.lease() == USUAL_LEASE
    for _ in range(2):
        successor = take_over(postern)
        assert_leaves(daemon)
        assert guest.lease() == USUAL_LEASE
        daemon = successor

    postern.output("session", "end", "vm")
    wait_for(lambda: ":67" not in guest.host.output("ss -uan"), "the port to close")


@pytest.mark.parametrize("gateway, lease", [
    ("10.9.0.1/24", "10.9.0.2 24 10.9.0.1 10.9.0.1\n"),
    ("10.9.0.254/24", "10.9.0.253 24 10.9.0.254 10.9.0.254\n")])
def test_the_lease_follows_the_taps_address(postern, guest, gateway, lease):
    postern.serve()
    guest.create_session("--tap-address", gateway)
    assert guest.lease() == lease


def test_a_guest_that_has_an_address(postern, guest):
    postern.serve()
    guest.create_session()
    guest.inside.output("ip address add 172.16.0.2/30 dev eth0")

    def message(options, own="ac100002", relay="00000000"):
        return f"010106{'0' * 18}{own}{'0' * 16}{relay}".ljust(472, "0") + f"63825363{options}ff"

    def answer(*requests):
        """The type of the first reply, and the address that it lends."""
        reply = bytes.fromhex(guest.inside.output(f"{PYTHON} -c '{ASK}' {' '.join(requests)}"))
        return {2: "offer", 5: "ack", 6: "nak"}[reply[242]], socket.inet_ntoa(reply[16:20])

    request, inform, release = "350103", "350108", "350107"
    assert answer(message(request)) == ("ack", "172.16.0.2")
    assert answer(message(request + "32040a010203", own="00000000")) == ("nak", "0.0.0.0")
    unanswered = [message(release), message(request + "36040a000001"), message(request + "32ff"),
                  message(request, relay="ac100002"), message(""), message(request)[:100]]
    assert answer(*unanswered, message(inform)) == ("ack", "0.0.0.0")


def test_the_socket_is_no_part_of_the_sessions_share(postern, guest):
    postern.serve(daemon={"workers": 1}, wrapper=[need("prlimit"), "--nofile=96"])
    guest.create_session()
    held, refusal = guest.host.output(f"{PYTHON} -c '{FILL}'").split(" ", 1)
    assert f"this session has {held} sockets open" in refusal


def test_a_flood_is_dropped_and_leaves_nothing_behind(postern, guest, origin):
    daemon = postern.serve(allow=["api.test"])
    guest.create_session()
    (postern.root / "flood.py").write_text(FLOOD)
    began = time.monotonic()
    replies = int(guest.inside.output(f"{PYTHON} {postern.root}/flood.py"))
    assert 1 <= replies <= 1 + 100 * (time.monotonic() - began)
    assert guest.lease() == USUAL_LEASE
    assert {record["event"] for record in postern.audit(session="vm")} <= {"session", "policy"}
    assert daemon.get(origin.url).status == 200
