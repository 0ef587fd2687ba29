"""A real Linux guest, as root, behind a tap and behind vsock. Each test boots once."""

import contextlib
import hashlib
import os
import random
import subprocess
import threading

import pytest

from support import missing, need, wait_for
from support.guests.guest import FirecrackerGuest, QemuGuest
from support.guests.namespaces import (
    SECRET, Container, keep_privileges, origin_off_loopback, serve_with_credential)
from support.services.dnsmasq import Dnsmasq
from support.services.origin import raw, stream

pytestmark = pytest.mark.timeout(300)

CURL = "curl -sS --noproxy '*'"
FETCH = f'{CURL} -H "Authorization: Bearer $API_KEY" https://api.test/'
BULK = random.Random(5).randbytes(1_000_000)
ALLOW = ["api.test", {"host": "db.test:5432", "protocol": "tcp"}]
RECORD_QUERIES = {("api.test", "SRV"), ("api.test", "TXT")}


@pytest.fixture(params=[QemuGuest, FirecrackerGuest], ids=["qemu", "firecracker"])
def guest(request, postern):
    keep_privileges(postern)
    made = request.param(postern)
    yield made
    made.close()


def reply_after_the_end(connection):
    """Needs the client's half-close to arrive, and to leave the other direction open."""
    received = b"".join(iter(connection.read_some, b""))
    connection.send(hashlib.md5(received).hexdigest())


@pytest.fixture
def world(origin, origins):
    origin.route("/bulk", lambda request: request.reply(BULK))
    origins("db.test").listen(5432, reply_after_the_end)
    return origin, origin_off_loopback(origins, "other.test")


@pytest.fixture
def zone(scratch):
    with contextlib.closing(Dnsmasq(
            scratch / "dnsmasq", "srv-host=api.test,db.test,5432",
            *(f"txt-record=api.test,{letter * 200}" for letter in "abc"))) as server:
        server.network = {"dns": [server.address], "synthetic": "198.100.0.0/16"}
        yield server


def check_fetch_with_credential(guest, origin, fetch=FETCH):
    origin.requests.clear()
    assert guest.output(fetch) == origin.greeting
    assert origin.requests[0].header("Authorization") == f"Bearer {SECRET}"


def check_credentials_file(guest):
    assert guest.output("cat ~/.tool/key; stat -c %a ~/.tool/key") == guest.output(
        "echo key=$API_KEY; echo 600")


def check_every_port_is_captured(guest, postern, origin, other):
    check_fetch_with_credential(guest, origin)
    check_credentials_file(guest)
    assert SECRET not in guest.output("env; cat /run/postern/* ~/.tool/key")
    assert guest.output(
        f"{CURL} -o /tmp/bulk http://api.test/bulk && socat -t 30 - TCP:db.test:5432 </tmp/bulk"
    ) == hashlib.md5(BULK).hexdigest()

    refused = guest.output(f"{CURL} https://other.test/ http://{other.address}/")
    assert refused.count("not_allowed") == 2
    assert "fronting_host" in guest.output(f"{CURL} -H 'Host: other.test' http://api.test/")
    # Whichever resolver it names, it gets ours.
    assert "Address: 198.1" in guest.output(f"nslookup -type=a leak.test {other.address}")
    assert postern.record("dns", session="vm", host="leak.test")
    assert "5432 db.test" in guest.output("nslookup -type=srv api.test")
    assert "db.test" not in guest.run("nslookup -type=srv leak.test")[1]
    # Too long for a datagram, so the reply's flags say to ask over TCP.
    assert "00 01 87 80 00 01 00 00" in guest.output(
        r"printf '\0\1\1\0\0\1\0\0\0\0\0\0\003api\004test\0\0\020\0\1' | "
        f"socat -t 30 - UDP:{other.address}:53,readbytes=8 | od -An -tx1")
    assert guest.run(f"echo x | socat -t 30 - UDP:{other.address}:443")[0] != 0
    other.assert_untouched()


def test_a_guest_behind_a_tap(guest, postern, world, zone):
    origin, other = world
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        missing("this user may not open /dev/net/tun")
    daemon = serve_with_credential(postern, ALLOW, network=zone.network)
    holder = Container(postern)
    bystander = subprocess.Popen([*holder.enter(), need("socat"), "TCP-LISTEN:8000", "SYSTEM:yes"])
    try:
        postern.output("session", "create", "vm", "--netns", holder.netns, "--tap", "tap0")
        guest.boot(tap="tap0", enter=holder.enter())
        guest.output("ip link set eth0 up && udhcpc -fqn -t 25 -T 1 -s /bin/on-lease")
        guest.output('eval "$(curl -fsS http://postern.internal/setup.sh)"')
        check_every_port_is_captured(guest, postern, origin, other)

        assert "not_allowed" in guest.output(f"{CURL} http://172.16.0.1:8000/")
        rejections = "awk '/^Icmp: [0-9]/ {print $5}' /proc/net/snmp"  # InDestUnreachs
        before = int(guest.output(rejections))
        assert guest.run(f"ping -c 10 -i 0.02 -W 1 -w 2 {other.address}")[0] != 0
        assert int(guest.output(rejections)) == before + 10
        # The way that is open for DHCP leads to no other address.
        assert guest.run(f"echo x | socat -t 30 - UDP:{other.address}:67")[0] != 0
        assert "inet6" not in holder.output("ip address show tap0")
        assert zone.queries == RECORD_QUERIES

        daemon.kill_all()
        origin.requests.clear()
        assert guest.run(f"{CURL} http://{other.address}/")[0] == 7
        assert guest.run(FETCH)[0] != 0 and not origin.requests
        serve_with_credential(postern, ALLOW, network=zone.network)
        check_fetch_with_credential(guest, origin)
        other.assert_untouched()
        assert bystander.poll() is None
    finally:
        bystander.kill()
        bystander.wait()
        holder.stop()


def check_broken_streams_look_broken(guest, origin):
    def reset_midway(request):
        raw(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n", True)(request)

    origin.route("/broken", reset_midway)
    # To an HTTP/1.0 client, only a reset tells a part from the whole.
    assert guest.run(f"{CURL} --http1.0 http://api.test/broken")[0] == 56
    if not guest.device:
        return
    release = threading.Event()
    origin.route("/slow", stream(b"first", release))
    guest.output(f"{CURL} -N --http1.0 -o /tmp/slow http://api.test/slow & "
                 "until [ -s /tmp/slow ]; do sleep 0.1; done")
    guest.device.reset_connections()
    assert guest.run("wait $!")[0] == 56
    release.set()


def test_a_guest_with_only_vsock(guest, postern, world, zone):
    origin, other = world
    daemon = serve_with_credential(postern, ALLOW, network=zone.network)
    uds_path = postern.root / "v.sock"
    guest.boot(vsock=uds_path)
    status, text = guest.run("postern-guest start")
    assert status == 1 and "no session answers on vsock port 1022" in text
    postern.output("session", "create", "vm", "--vsock", uds_path)

    guest.output("ip link set lo up; socat TCP-LISTEN:3128,fork VSOCK-CONNECT:2:1022 & relay=$!; "
                 "until netstat -ltn | grep -q :3128; do sleep 0.1; done")
    check_fetch_with_credential(guest, origin, (
        '(export http_proxy=127.0.0.1:3128 https_proxy=127.0.0.1:3128; '
        'eval "$(curl -fsS http://postern.internal/setup.sh)"; '
        'curl -sS -H "Authorization: Bearer $API_KEY" https://api.test/)'))

    # QEMU's guest has not loaded nftables yet.
    text = guest.output(f"postern-guest start {'' if guest.device else '--no-nftables'}")
    assert "no nftables" in text or not guest.device
    guest.output(". /run/postern/env")
    check_fetch_with_credential(guest, origin)
    assert guest.output(
        "printf hi | socat -t 30 - PROXY:127.0.0.1:db.test:5432,proxyport=${https_proxy##*:}"
    ) == hashlib.md5(b"hi").hexdigest()
    assert guest.run(f"{CURL} http://{other.address}/")[0] == 7

    guest.output("kill $relay $(pidof postern-guest); load nftables; rm -r ~/.tool; "
                 "while netstat -ltn | grep -q :1022; do sleep 0.1; done")
    assert guest.output("postern-guest start") == ""
    check_every_port_is_captured(guest, postern, origin, other)
    check_broken_streams_look_broken(guest, origin)
    check_fetch_with_credential(guest, origin)

    daemon.kill_all()
    assert guest.run(FETCH)[0] != 0
    serve_with_credential(postern, ALLOW, network=zone.network)
    check_fetch_with_credential(guest, origin)

    # As after a restore under another session.
    postern.output("session", "end", "vm")
    assert guest.run(FETCH)[0] != 0
    postern.output("session", "create", "clone", "--vsock", uds_path)
    assert "foreign_credential" in guest.output(FETCH)
    guest.output('eval "$(postern-guest env)"')
    check_fetch_with_credential(guest, origin)
    check_credentials_file(guest)
    assert "holds no placeholder" in guest.output("echo own >~/.tool/key; postern-guest env")
    assert guest.output("cat ~/.tool/key") == "own\n"

    assert zone.queries == RECORD_QUERIES
    if guest.device:
        wait_for(lambda: not guest.device.links, "every vsock connection to close")
