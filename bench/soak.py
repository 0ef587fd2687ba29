#!/usr/bin/python3
"""Runs mixed traffic through a daemon while sessions come and go, and checks that its memory and
descriptors end as they were once warm, and that its log verifies.

All traffic stays in a network namespace of its own. Exits 1 if either has grown.
"""

import contextlib
import http.client
import itertools
import os
import signal
import statistics
import time
from collections.abc import Iterator

from common import KIB, Failure, cpu_seconds, exit_with, make_parser, positive, process_tree
from common import resident_kib, scratch_directory
from daemon import Daemon, environment
from isolation import isolate
from sandbox_side import ECHO_PORT, POLICY, Sandbox, descriptors, http2_requests, read_until, reset
from sandbox_side import staged_daemon
from stage import API_HOST, OPEN_HOST, SLOW_HOST, TUNNEL_HOST, Stage, output_of

SAMPLES = 20
MOST_GROWTH = 1.05
WARMING_NAMES = 1100  # enough to fill a worker's cache of certificates


def expect(what: str, got: object, *wanted: object) -> None:
    if got not in wanted:
        raise Failure(f"{what} gave {got!r}")


def good_traffic(sandbox: Sandbox) -> None:
    for host in (API_HOST, OPEN_HOST, TUNNEL_HOST):
        expect(host, sandbox.fetch(sandbox.secure(host), host, "/small"), 200)
    upload = sandbox.fetch(sandbox.secure(API_HOST), API_HOST, "/uploads/a", bytes(200 * KIB))
    expect("an upload", upload, 201, 204)
    with sandbox.secure(OPEN_HOST, "h2") as connection:
        connection.sendall(http2_requests(OPEN_HOST, "/small", 5))
        read_until(connection, b"\x00\x01\x00\x00\x00\x09")  # DATA that ends the last stream
    socks = b"\x05\x01\x00\x05\x01\x00\x03%c%s%s" % (
        len(SLOW_HOST), SLOW_HOST.encode(), ECHO_PORT.to_bytes(2))
    with sandbox.dial(socks + bytes(60 * KIB) + b"end") as connection:
        read_until(connection, b"end")
    with sandbox.dial(
            f"GET http://{SLOW_HOST}/socket HTTP/1.1\r\nHost: {SLOW_HOST}\r\n"
            "Connection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
            f"Sec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode()) as connection:
        expect("a WebSocket", read_until(connection, b"\r\n\r\n")[9:12], b"101")
        connection.sendall(b"\x81\x03end")
        read_until(connection, b"end")


def bad_traffic(sandbox: Sandbox, number: int) -> None:
    expect("a denial", sandbox.fetch(sandbox.dial(), "no.test", f"http://no{number}.test/"), 403)
    expect("fronting", sandbox.fetch(sandbox.secure(OPEN_HOST), "no.test", "/"), 403)
    name = f"n{number}.names.test"
    expect("a new name", sandbox.fetch(sandbox.secure(name), name, "/"), 502)
    with contextlib.suppress(OSError, http.client.IncompleteRead):
        expect("a broken reply", sandbox.fetch(sandbox.tunnel(SLOW_HOST, 80), SLOW_HOST, "/broken"),
               502)
    sandbox.dial(b"GET / HTTP/1.1\r\nHalf").close()
    sandbox.dial(os.urandom(200)).close()
    for protocol, request in (
            ("h2", http2_requests(OPEN_HOST, "/bulk", 2)),
            ("http/1.1", f"GET /bulk HTTP/1.1\r\nHost: {OPEN_HOST}\r\n\r\n".encode())):
        connection = sandbox.secure(OPEN_HOST, protocol)
        connection.sendall(request)
        read_until(connection, b"\x00" if protocol == "h2" else b"\r\n\r\n")
        reset(connection)


def visit(daemon: Daemon, number: int) -> None:
    """A session that is asked about, changed, and ended in mid-flow."""
    visitor = Sandbox(daemon, f"visitor-{number}",
                      policy=POLICY | {"unlisted": "ask", "no_approver": "hold"})
    good_traffic(visitor)
    with visitor.dial(b"GET http://asked.test/ HTTP/1.1\r\nHost: asked.test\r\n\r\n") as held:
        while not (questions := daemon.call("GET", "questions")):
            time.sleep(0.005)
        daemon.call("POST", f"questions/{questions[0]['id']}/answer", {"answer": "deny"})
        expect("a question", read_until(held, b"\r\n\r\n")[9:12], b"403")
    daemon.call("PUT", f"sessions/{visitor.name}/policy", {"policy": POLICY})
    with visitor.tunnel(SLOW_HOST, 80) as connection:
        connection.sendall(f"GET /endless HTTP/1.1\r\nHost: {SLOW_HOST}\r\n\r\n".encode())
        read_until(connection, b"\r\n\r\n")
        daemon.call("DELETE", f"sessions/{visitor.name}")


def rounds(daemon: Daemon) -> Iterator[int]:
    residents = [Sandbox(daemon, f"resident-{number}") for number in range(2)]
    for resident, number in itertools.product(residents, range(WARMING_NAMES)):
        resident.secure(f"warm{number}.names.test").close()
    for number in itertools.count(1):
        good_traffic(residents[number % 2])
        bad_traffic(residents[number % 2], number)
        visit(daemon, number)
        yield number


def soak(daemon: Daemon, seconds: int, share: float) -> list[tuple[int, int]]:
    """Gives the daemon's KiB and descriptors at even intervals."""
    own, everyone, samples = process_tree(daemon.pid), process_tree(os.getpid()), []
    work = rounds(daemon)
    done = next(work)
    begun, cpu_at_start = time.monotonic(), cpu_seconds(everyone)
    print("| Minute | Rounds | Anonymous KiB | Descriptors |\n|---|---|---|---|")
    for sample in range(1, SAMPLES + 1):
        while time.monotonic() < begun + seconds * sample / SAMPLES:
            done = next(work)
            time.sleep(max(0, begun + (cpu_seconds(everyone) - cpu_at_start) / share
                           - time.monotonic()))
        os.kill(daemon.pid, signal.SIGHUP)  # a reload also closes the idle connections to origins
        time.sleep(1)
        samples.append((resident_kib(own, "Anon"), sum(map(descriptors, own))))
        print(f"| {(time.monotonic() - begun) / 60:.1f} | {done:,} | {samples[-1][0]:,} | "
              f"{samples[-1][1]} |", flush=True)
    return samples


def medians(samples: list[tuple[int, int]]) -> tuple[float, float]:
    return (statistics.median(kib for kib, _ in samples),
            statistics.median(count for _, count in samples))


def main() -> int:
    parser = make_parser("bench soak", __doc__)
    parser.add_argument("--minutes", type=positive, default=20, help="(default: 20)")
    parser.add_argument("--percent", type=positive, default=10,
                        help="of one core, for Postern, clients and origins together (default: 10)")
    options = parser.parse_args()
    isolate()
    with scratch_directory(options) as root:
        with staged_daemon(Stage(options, root), daemon={"workers": 2},
                           audit={"rotate_size": "1MiB"}) as daemon:
            samples = soak(daemon, 60 * options.minutes, options.percent / 100)
            output_of(options.binary, "audit", "verify", env=environment(daemon.root))
    quarter = SAMPLES // 4
    warm_kib, warm_open = medians(samples[quarter:2 * quarter])
    last_kib, last_open = medians(samples[-quarter:])
    print(f"\nFrom the second quarter to the last: memory {last_kib / warm_kib - 1:+.1%}, "
          f"descriptors {last_open - warm_open:+.0f}. The log verifies.")
    return 0 if last_kib <= MOST_GROWTH * warm_kib and last_open <= warm_open else 1


if __name__ == "__main__":
    exit_with(main)
