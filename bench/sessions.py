#!/usr/bin/python3
"""Measures the daemon: making and listing sessions, the memory of idle ones, how soon a flow is
cut, and what the config's rules cost a session.

All traffic stays on loopback. Exits 1 if a figure misses its target.
"""

import contextlib
import json
import os
import signal
import socket
import statistics
import threading
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from common import (KIB, PATIENCE, exit_with, make_parser, positive, process_tree, resident_kib,
                    scratch_directory)
from daemon import Daemon, credential, serving, unix_socket
from shared_rules import measure_shared_rules

CONFIG = {"credentials": {"api": credential("api.example.com", header="Authorization")},
          "network": {"grantable": ["127.0.0.1"]}}


def resident_mib(daemon: Daemon) -> float:
    return resident_kib(process_tree(daemon.pid)) / KIB


def report_times(what: str, seconds: list[float], target_ms: int, percentile: int) -> bool:
    ordered = sorted(time * 1000 for time in seconds)
    judged = ordered[min(len(ordered) * percentile // 100, len(ordered) - 1)]
    print(f"{what}: median {statistics.median(ordered):.2f} ms, p{percentile} {judged:.2f} ms "
          f"of {len(ordered)} (target: under {target_ms} ms)")
    return judged < target_ms


def measure_fleet(daemon: Daemon, count: int) -> bool:
    policy = {"allow": ["api.example.com", *(f"host-{n}.example.org" for n in range(9))],
              "credentials": ["api"], "budget": {"upload": "50MiB"}}
    before, seconds = resident_mib(daemon), []
    for number in range(count):
        began = time.perf_counter()
        daemon.create(f"idle-{number}", policy=policy, ttl="1h", labels={"job": str(number)})
        seconds.append(time.perf_counter() - began)
    quick = report_times("create a session", seconds, 5, 99)
    after = resident_mib(daemon)
    print(f"{count} idle sessions: {after:.1f} MiB in all, from {before:.1f} MiB with none "
          "(target: under 100 MiB for 1000)")
    return quick and after < 100


def measure_listing(daemon: Daemon) -> None:
    """Until the reply has been read, and before it is parsed."""
    for query in ("", "?limit=100", "?label=job=0"):
        seconds = []
        for _ in range(20):
            began = time.perf_counter()
            daemon.api.request("GET", "/v1/sessions" + query)
            body = daemon.api.getresponse().read()
            seconds.append(time.perf_counter() - began)
        print(f"GET /v1/sessions{query}: {len(json.loads(body))} sessions, "
              f"median {statistics.median(seconds) * 1000:.2f} ms of {len(seconds)}")


def time_of_close(connection: socket.socket, closed: list[float]) -> None:
    with connection, contextlib.suppress(ConnectionError):
        connection.recv(1)
    closed.append(time.time())


def measure_cut(daemon: Daemon, cause: Callable[[Any], float], **fields: object) -> float:
    """From the time that `cause` gives, until both ends of an open tunnel have seen it close."""
    with socket.create_server(("127.0.0.1", 0)) as origin:
        origin.settimeout(PATIENCE)
        target = f"127.0.0.1:{origin.getsockname()[1]}"
        name = f"cut-{time.monotonic_ns()}"
        session = daemon.create(
            name, policy={"allow": [{"host": target, "protocol": "tcp"}]}, **fields)
        client = unix_socket(daemon.root / f"{name}.sock")
        client.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
        assert client.recv(4096).startswith(b"HTTP/1.1 200")
        server = origin.accept()[0]
    server.settimeout(PATIENCE)
    closed: list[float] = []
    ends = [threading.Thread(target=time_of_close, args=(end, closed)) for end in (client, server)]
    for end in ends:
        end.start()
    began = cause(session)
    for end in ends:
        end.join()
    assert len(closed) == 2, "the tunnel stayed open"
    return max(closed) - began


def measure_stuck_cut(daemon: Daemon, cause: Callable[[Any], float], ttl: str) -> float:
    """The same while the broker is stopped, and a reload waits for it."""
    broker, = (pid for pid in process_tree(daemon.pid)
               if Path(f"/proc/{pid}/comm").read_text() == "postern-broker\n")

    def stuck_cause(session: Any) -> float:
        os.kill(broker, signal.SIGSTOP)
        os.kill(daemon.pid, signal.SIGHUP)
        time.sleep(0.03)
        return cause(session)

    try:
        return measure_cut(daemon, stuck_cause, ttl=ttl)
    finally:
        os.kill(broker, signal.SIGCONT)


def measure_cuts(daemon: Daemon, count: int) -> bool:
    def by_call(method: str, part: str, document: object = None) -> Callable[[Any], float]:
        def cause(session: Any) -> float:
            began = time.time()
            daemon.call(method, f"sessions/{session['id']}{part}", document)
            return began

        return cause

    def expiry(session: Any) -> float:
        return datetime.fromisoformat(session["expires"].replace("Z", "+00:00")).timestamp()

    met = True
    for what, cause, ttl in [
            ("update", by_call("PUT", "/policy", {"policy": {"unlisted": "deny"}}), "1h"),
            ("deny", by_call("POST", "/rules", {"list": "deny", "rule": "127.0.0.1"}), "1h"),
            ("freeze", by_call("POST", "/freeze"), "1h"),
            ("end", by_call("DELETE", ""), "1h"),
            ("expiry", expiry, "300ms")]:
        seconds = [measure_cut(daemon, cause, ttl=ttl) for _ in range(count)]
        met &= report_times(f"close a flow after {what}", seconds, 100, 100)
        seconds = [measure_stuck_cut(daemon, cause, ttl) for _ in range(1 + count // 10)]
        met &= report_times("  with the broker stopped in a reload", seconds, 100, 100)
    return met


def main() -> int:
    parser = make_parser("bench sessions", __doc__)
    parser.add_argument("--sessions", type=positive, default=1000)
    parser.add_argument("--cuts", type=positive, default=50, help="flows to cut in each way")
    options = parser.parse_args()
    with scratch_directory(options) as root, serving(options.binary, root, CONFIG) as daemon:
        met = [measure_fleet(daemon, options.sessions), measure_cuts(daemon, options.cuts)]
        measure_listing(daemon)
    met.append(measure_shared_rules(options))
    return 0 if all(met) else 1


if __name__ == "__main__":
    exit_with(main)
