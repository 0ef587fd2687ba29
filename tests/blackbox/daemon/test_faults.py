"""Crashes, a full disk, a stuck broker, dead DNS, broken origins and a clock that jumps."""

import contextlib
import itertools
import os
import shutil
import signal
import threading
from pathlib import Path

import pytest
from support import PATIENCE, wait_for
from support.clocks import Clocks
from support.credentials import bearer, config_with, lent, serve_with
from support.host import has_ended, replace, roles, with_mounts
from support.protocols.wire import Closed
from support.services.origin import stream
from support.services.origins import unused_address
from support.sessions import create, names

DAY = 86400


def is_intact(postern, *flags):
    return postern.json("audit", "verify", *flags)["intact"]


@pytest.mark.timeout(600)
def test_fifty_kills_under_load_lose_no_record_and_no_session(postern, origin):
    config = {"allow": ["api.test"], "audit": {"rotate_size": "16KiB", "compress": False,
                                               "checkpoint_interval": "1s"}}
    daemon = postern.serve(**config)
    sessions = [create(postern, name) for name in "ab"]
    ca_file, numbers = daemon.ca_file, itertools.count()

    def load(session, secure, served):
        with contextlib.suppress(OSError):
            connection = session.tunnel("api.test", 443 if secure else 80)
            if secure:
                connection.start_tls("api.test", ca_file)
            for _ in range(10_000):
                served.append(connection.get(f"/{next(numbers)}").status)

    victims = (["proxy"], ["supervisor"], ["broker"], ["proxy", "broker", "supervisor"])
    for killed in itertools.islice(itertools.cycle(victims), 50):
        pids = roles(postern, daemon.process)
        clients = [(session, secure, []) for session in sessions for secure in (False, True)]
        threads = [threading.Thread(target=load, args=client) for client in clients]
        for thread in threads:
            thread.start()
        wait_for(lambda: all(served.count(200) >= 2 for *_, served in clients), "every session")
        for role in killed:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pids[role], signal.SIGKILL)
        for thread in threads:
            thread.join()
        daemon.process.wait(PATIENCE)
        wait_for(lambda: all(map(has_ended, pids.values())), "all three to end")
        daemon = postern.serve(**config)

    assert names(postern) == ["a", "b", "default"]
    records = postern.audit("request", decision="allow")
    assert {request.path for request in origin.requests} <= {each["path"] for each in records}
    assert len({each["id"] for each in records}) == len(records)
    assert is_intact(postern)


def test_traffic_stops_on_a_full_disk_and_resumes_when_there_is_room(postern, origin):
    disk, holder = postern.root / "disk", postern.root / "holder.pid"
    disk.mkdir()
    proxy = postern.serve(allow=["api.test"], audit={"dir": disk}, wrapper=with_mounts(
        f"mount -t tmpfs -o size=1m none {disk}; (tail --pid=$$ -f /dev/null & echo $! >{holder})"))
    handle = os.open(f"/proc/{int(holder.read_text())}/root{disk}", os.O_RDONLY)
    inside = Path(f"/proc/self/fd/{handle}")
    with pytest.raises(OSError, match="No space left"):
        (inside / "filler").write_bytes(bytes(1 << 20))

    connection = proxy.https("api.test")
    replies = (connection.get(f"/before/{number}") for number in range(100))
    assert next(reply for reply in replies if reply.status != 200).reason == "audit_unavailable"
    seen = len(origin.requests)
    assert proxy.get(origin.url + "/during/" + "a" * 900).reason == "audit_unavailable"
    assert len(origin.requests) == seen

    (inside / "filler").unlink()
    assert proxy.get(origin.url + "/after").status == 200
    assert proxy.stop() == 0
    shutil.copytree(inside, postern.state / "audit")
    os.close(handle)
    allowed = postern.audit("request", decision="allow")
    assert [each["path"] for each in allowed] == [request.path for request in origin.requests]
    assert len(postern.audit("close")) == len(allowed) and is_intact(postern, "--strict")
    assert "can be written again" in proxy.log.read_text()


def test_a_stuck_broker_holds_up_only_what_needs_it(postern, origin, origins):
    plain = origins("plain.test")
    proxy = serve_with(postern, allow=["api.test", "plain.test"])
    needy, headers = proxy.https("api.test"), bearer(proxy)
    assert proxy.get(plain.url).status == 200
    broker = roles(postern, proxy.process)["broker"]
    os.kill(broker, signal.SIGSTOP)
    try:
        needy.send_request("GET", "/", headers)
        postern.record("request", host="api.test")
        assert proxy.get(plain.url).status == 200
        origin.assert_untouched()
    finally:
        os.kill(broker, signal.SIGCONT)
    assert needy.read_reply().status == 200


def test_a_dead_resolver_fails_closed_and_the_next_one_is_used(postern, origins, dns):
    origin, dead = origins("api.test", via="dns"), f"{unused_address()}:5353"
    proxy = postern.serve(allow=["api.test"], network={"dns": [dead]})
    assert proxy.get(origin.url).reason == "dns_failed"
    origin.assert_untouched()
    proxy.stop()
    proxy = postern.serve(allow=["api.test"], network={"dns": [dead, dns.address]})
    assert proxy.get(origin.url).status == 200


HEAD = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
# What an origin has sent of its reply when it fails. None: it has not read the request.
STAGES = {"handshake": None, "request": None, "upload": "", "interim": "HTTP/1.1 103 Hints\r\n\r\n",
          "head": HEAD[:25], "body": HEAD, "chunk": HEAD + "5\r\nab",
          "trailers": HEAD + "1\r\na\r\n0\r\nX: "}


def test_an_origin_that_resets_or_stalls_at_any_stage_gives_no_whole_reply(postern, origin):
    reached, released = threading.Semaphore(0), threading.Semaphore(0)

    def fail_at(sent, resets):
        def handle(connection):
            if sent is not None:
                connection.read_until("\r\n\r\n")
                connection.send(sent)
            reached.release()
            if resets:
                connection.reset()
            else:
                connection.read_to_end()
            released.release()
        return handle

    cases = dict(enumerate(itertools.product(STAGES, (True, False)), 8000))
    for port, (stage, resets) in cases.items():
        origin.listen(port, fail_at(STAGES[stage], resets), tls=stage != "handshake")
    proxy = postern.serve(allow=["api.test", *(f"api.test:{port}" for port in cases)])
    for port, (stage, resets) in cases.items():
        client = proxy.https("api.test", port)
        client.send_request("PUT", "/", {"Content-Length": 9 if stage == "upload" else 0})
        assert reached.acquire(timeout=PATIENCE), stage
        if resets:
            with contextlib.suppress(Closed, OSError):
                while (reply := client.read_reply()).status == 103:
                    pass
                assert reply.status == 502, stage
        else:
            assert proxy.get(origin.url).status == 200
            client.reset()
        assert released.acquire(timeout=PATIENCE), f"the origin's connection outlives {stage}"
        close = postern.record("close", id=postern.record("request", port=port)["id"])
        assert not resets or close["reason"] in ("origin_failed", "origin_tls_failed",
                                                 "connect_failed"), stage


@pytest.mark.parametrize("side, reason", [("origin", "origin_failed"), ("client", "bad_request")])
def test_a_tunnel_that_is_reset_says_by_whom(postern, origin, side, reason):
    def answer_and_reset(connection):
        connection.send(connection.read(4))
        connection.read(1)
        connection.reset()

    origin.listen(7000, answer_and_reset)
    proxy = postern.serve(allow=[{"host": "api.test:7000", "protocol": "tcp"}])
    tunnel = proxy.tunnel("api.test", 7000)
    tunnel.send("ping")
    assert tunnel.read(4) == b"ping"
    if side == "client":
        tunnel.reset()
    else:
        tunnel.send("!")
        with pytest.raises(ConnectionResetError):
            tunnel.read_some()
    close = postern.record("close")
    assert close["reason"] == reason and side in close["detail"]


def test_the_wall_clock_may_jump_either_way(postern, origins, pki):
    origin, new = (origins(name, identity=pki.issue(name, days=(-1, 20)))
                   for name in ("api.test", "new.test"))
    clocks = Clocks(postern)
    key, finish = postern.root / "key", threading.Event()
    key.write_text("made-up-first-key")
    origin.route("/stream", stream("first", finish, "last"))
    proxy = postern.serve(wrapper=clocks.wrapper, **config_with(
        postern, allow=["api.test", "new.test"], source={"type": "file", "path": key}))
    create(postern, "brief", "--ttl", "1h")
    streaming = proxy.https("api.test")
    streaming.send_request("GET", "/stream")
    head = streaming.read_head()

    clocks.shift_wall(10 * DAY)
    assert proxy.tunnel("new.test").start_tls("new.test", None).get().status == 200
    assert lent(proxy, origin) == "made-up-first-key"
    assert postern.record("session", session="brief", state="ended")["cause"] == "expired"

    # Neither the leaf nor the lease from the future may stay in use until that time comes.
    clocks.shift_wall(0)
    assert proxy.get(new.url).status == 200
    replace(key, "made-up-second-key")
    wait_for(lambda: lent(proxy, origin) == "made-up-second-key")
    finish.set()
    assert b"".join(streaming.pieces(head)) == b"firstlast"
    assert proxy.stop() == 0 and is_intact(postern, "--strict")
