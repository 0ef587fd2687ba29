"""Sessions on several worker threads. CI also runs these under ThreadSanitizer."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PATIENCE, need, wait_for
from support.control import HOLD, Control, send
from support.credentials import SECRET, config_with, lent
from support.sessions import create
from policy.test_revocation import download

WORKERS = 3


def fleet(postern, sessions=WORKERS, **config):
    daemon = postern.serve(daemon={"workers": WORKERS}, **config)
    return [daemon] + [create(postern, f"s{n}", "--listen", "0") for n in range(1, sessions)]


def streams(postern):
    """Each worker has an audit stream of its own, so that names a session's worker."""
    return {record["session"]: record["stream"]
            for record in postern.audit("session", state="started")}


def test_sessions_are_spread_evenly_and_a_freed_worker_is_used_again(postern):
    fleet(postern, 2 * WORKERS)
    placed = wait_for(lambda: len(streams(postern)) == 2 * WORKERS and streams(postern))
    assert sorted(list(placed.values()).count(s) for s in set(placed.values())) == [2] * WORKERS
    postern.output("session", "end", "s1")
    create(postern, "next")
    assert postern.record("session", session="next")["stream"] == placed["s1"]


def test_all_work_at_once_through_reloads_and_leave_a_sealed_log(postern, origins):
    origin, _ = origins("api.test", via="dns"), origins("other.test", via="dns")
    proxies = fleet(postern, **config_with(
        postern, allow=["api.test", {"host": "other.test", "protocol": "tls"}]))

    def work(proxy):
        for _ in range(15):
            assert lent(proxy, origin) == SECRET
            with proxy.tunnel("other.test", 443):
                assert proxy.get("http://unlisted.test/").status == 403

    with ThreadPoolExecutor(WORKERS) as pool:
        working = [pool.submit(work, proxy) for proxy in proxies]
        for _ in range(3):
            proxies[0].process.send_signal(signal.SIGHUP)
            assert Control(postern).call("GET", "/v1/metrics").status == 200
        for each in working:
            each.result()
    proxies[0].stop()
    allowed = postern.audit("request", decision="allow")
    assert len(allowed) == len(origin.requests) == 15 * WORKERS
    assert len({record["stream"] for record in allowed}) == WORKERS
    verdict = postern.cli("audit", "verify")
    assert verdict.returncode == 0 and "seal" not in verdict.stderr, verdict


def test_each_worker_asks_and_hears_its_answer(postern, origin):
    for proxy in fleet(postern, policy=HOLD):
        with send(proxy) as held:
            postern.output("answer", Control(postern).question()["id"], "once")
            assert held.read_reply().status == 200


def test_no_worker_dials_a_listener_that_another_serves(postern):
    # The last listener opens after the first two workers have their settings.
    ports = [20001, 20002, 20003]
    allow = [{"host": f"127.0.0.1:{port}", "protocol": "tcp"} for port in ports]
    proxies = [postern.serve(listen=str(ports[0]), daemon={"workers": WORKERS}, allow=allow)]
    proxies += [create(postern, f"s{port}", "--listen", str(port)) for port in ports[1:]]
    for proxy in proxies:
        for port in ports:
            assert proxy.connect("127.0.0.1", port)[1].reason == "private_address"


def test_a_stop_waits_for_the_flows_of_every_worker(postern, origin):
    proxies = fleet(postern, allow=["api.test"])
    downloads = [download(proxy, origin, f"/{n}") for n, proxy in enumerate(proxies)]
    proxies[0].process.terminate()
    for each in downloads:
        each.assert_whole()
    assert proxies[0].process.wait(PATIENCE) == 0


def test_a_revoked_credential_is_gone_from_every_worker(postern, origin):
    proxies = fleet(postern, **config_with(postern))
    for proxy in proxies:
        assert lent(proxy, origin) == SECRET
    postern.output("credential", "revoke", "api")
    for proxy in proxies:
        reply = proxy.get(origin.url, {"Authorization": f"Bearer {proxy.env['KEY']}"})
        assert reply.reason == "credential_unavailable"
    assert len(origin.requests) == WORKERS


@pytest.mark.parametrize("files", range(37, 46))
def test_a_worker_that_has_no_room_to_start_ends_no_session(postern, files):
    # A worker and its session take nine descriptors, so each step of a start fails in one of these.
    daemon = postern.serve(daemon={"workers": 16}, wrapper=[need("prlimit"), f"--nofile={files}"])
    for number in range(4):
        postern.cli("session", "create", f"s{number}", "--listen", "0")
    assert Control(postern).call("GET", "/v1/metrics").status == 200
    daemon.process.terminate()
    assert daemon.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("workers", [0, 257, "many"])
def test_a_bad_number_of_workers_is_refused(postern, workers):
    result = postern.cli("check", "-c", postern.configure(daemon={"workers": workers}))
    assert result.returncode == 2 and "from 1 to 256" in result.stderr
