#!/usr/bin/python3
"""Floods one session's exit in turn with each thing that a sandbox can do, and reports the proxy's
memory and a neighbour's latency beside the quiet figure. Both sessions share one worker thread.

All traffic stays in a network namespace of its own. Exits 1 if a neighbour's request fails, or if
the proxy grows past twice the default memory limit of a session.
"""

import contextlib
import multiprocessing
import socket
import ssl
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

from common import KIB, exit_with, make_parser, positive, process_tree, resident_kib
from common import scratch_directory
from daemon import Daemon
from isolation import isolate
from sandbox_side import Sandbox, http2_requests, read_until, reset, staged_daemon
from stage import API_HOST, OPEN_HOST, SLOW_HOST, Stage

MOST_MIB = 1024
# Each gives a connection to be kept open, or None.
Flood = Callable[[Sandbox, int], socket.socket | None]


def opening_of_tls(sandbox: Sandbox) -> bytes:
    outgoing = ssl.MemoryBIO()
    tls = sandbox.tls["h2"].wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=OPEN_HOST)
    with contextlib.suppress(ssl.SSLWantReadError):
        tls.do_handshake()
    return outgoing.read()


def half_a_handshake(sandbox: Sandbox, _: int) -> socket.socket:
    connection = sandbox.tunnel(OPEN_HOST, 443)
    connection.sendall(opening_of_tls(sandbox))
    connection.recv(1)
    return connection


def unread_download(sandbox: Sandbox, _: int) -> socket.socket:
    connection = sandbox.secure(OPEN_HOST)
    connection.sendall(f"GET /bulk HTTP/1.1\r\nHost: {OPEN_HOST}\r\n\r\n".encode())
    connection.recv(1)
    return connection


def unread_streams(sandbox: Sandbox, _: int) -> socket.socket:
    connection = sandbox.secure(OPEN_HOST, "h2")
    connection.sendall(http2_requests(OPEN_HOST, "/bulk", 100))
    connection.recv(1)
    return connection


def reset_request(sandbox: Sandbox, number: int) -> None:
    reset(unread_download(sandbox, number))


def bomb(sandbox: Sandbox, _: int) -> None:
    sandbox.fetch(sandbox.tunnel(SLOW_HOST, 80), SLOW_HOST, "/bomb")


def slow_head(sandbox: Sandbox, _: int) -> socket.socket:
    return sandbox.dial(f"GET http://{OPEN_HOST}/ HTTP/1.1\r\nX: {'y' * 60_000}".encode())


def new_name(sandbox: Sandbox, number: int) -> None:
    host = f"n{number}.names.test"
    with sandbox.secure(host) as connection:
        connection.sendall(f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        read_until(connection, b"\r\n\r\n")


FLOODS: dict[str, Flood | None] = {
    "Quiet": None,
    "Idle connections": lambda sandbox, _: sandbox.dial(),
    "Slow heads": slow_head,
    "Half handshakes": half_a_handshake,
    "Unread downloads": unread_download,
    "Unread HTTP/2 streams": unread_streams,
    "New names": new_name,
    "Resets": reset_request,
    "Compression bombs": bomb,
}


def keep_flooding(flood: Flood, sandbox: Sandbox, most: int, report: Connection) -> None:
    """Until it is killed, which closes what it holds."""
    kept = []
    for number in range(most):
        with contextlib.suppress(OSError):
            kept.append(flood(sandbox, number))
        report.send(number + 1)
    report.recv()


def measure(name: str, daemon: Daemon, seconds: int, most: int) -> bool:
    neighbour, flooder = Sandbox(daemon, "neighbour"), Sandbox(daemon, "flooder")
    pids, latencies, failed, attempts, peak = process_tree(daemon.pid), [], 0, 0, 0
    neighbour.fetch(neighbour.secure(API_HOST), API_HOST, "/small")
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(
        target=keep_flooding, args=(FLOODS[name], flooder, most if FLOODS[name] else 0, theirs))
    process.start()
    try:
        end = time.monotonic() + seconds
        while (begun := time.monotonic()) < end:
            try:
                failed += neighbour.fetch(neighbour.secure(API_HOST), API_HOST, "/small") != 200
            except OSError:
                failed += 1
            latencies.append(1000 * (time.monotonic() - begun))
            peak = max(peak, resident_kib(pids, "Anon") // KIB)
            while ours.poll():
                attempts = ours.recv()
            time.sleep(0.01)
    finally:
        process.kill()
        process.join()
    refused = daemon.call("GET", "sessions/flooder/usage")["decisions"].get("limit_exceeded", 0)
    print(f"| {name} | {attempts:,} | {refused:,} | {peak} | {statistics.median(latencies):.1f} | "
          f"{statistics.quantiles(latencies * 2, n=100)[98]:.1f} | {failed} of {len(latencies)} |",
          flush=True)
    return failed == 0 and peak <= MOST_MIB


def main() -> int:
    parser = make_parser("bench flood", __doc__)
    parser.add_argument("--seconds", type=positive, default=10, help="for each flood (default: 10)")
    parser.add_argument("--most", type=positive, default=12_000,
                        help="connections in each flood (default: 12000)")
    options = parser.parse_args()
    isolate()
    print("| Flood | Connections | Refusals | Peak MiB | Median ms | p99 ms | Failed |")
    print("|---" * 7 + "|")
    held = []
    with scratch_directory(options) as root:
        stage = Stage(options, root)
        for name in FLOODS:
            with staged_daemon(stage, daemon={"workers": 1}) as daemon:
                held.append(measure(name, daemon, options.seconds, options.most))
    return 0 if all(held) else 1


if __name__ == "__main__":
    exit_with(main)
