#!/usr/bin/python3
"""Floods one session's exit in turn with each thing that a sandbox can do, and reports the proxy's
memory and a neighbour's latency beside the quiet figure. Both sessions share one worker thread.

Then many sessions on two workers flood together, and the memory stands beside `daemon.memory`.

All traffic stays in a network namespace of its own. Exits 1 if a neighbour's request fails, if one
flood takes twice the default memory limit of a session, or if many take more than their bound.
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
# The rest leave nothing behind.
HOARDS = ("Idle connections", "Slow heads", "Half handshakes", "Unread downloads",
          "Unread HTTP/2 streams")


def keep_flooding(flood: Flood, sandboxes: list[Sandbox], most: int, report: Connection) -> None:
    """Each in turn, for its part of `most`. Being killed closes what it holds."""
    kept = []
    for number in range(most):
        with contextlib.suppress(OSError):
            kept.append(flood(sandboxes[number * len(sandboxes) // most], number))
        report.send(number + 1)
    report.recv()


def measure(name: str, daemon: Daemon, seconds: int, most: int, count: int = 1,
            bound_mib: int | None = None) -> bool:
    neighbour = Sandbox(daemon, "neighbour")
    flooders = [Sandbox(daemon, f"flooder-{number}") for number in range(count)]
    pids, latencies, failed, attempts, peak = process_tree(daemon.pid), [], 0, 0, 0
    neighbour.fetch(neighbour.secure(API_HOST), API_HOST, "/small")
    most_mib = resident_kib(pids, "Anon") // KIB + bound_mib if bound_mib else MOST_MIB
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(
        target=keep_flooding, args=(FLOODS[name], flooders, most if FLOODS[name] else 0, theirs))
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
    refused = sum(daemon.call("GET", f"sessions/{flooder.name}/usage")["decisions"]
                  .get("limit_exceeded", 0) for flooder in flooders)
    print(f"| {name} | {attempts:,} | {refused:,} | {peak} | {statistics.median(latencies):.1f} | "
          f"{statistics.quantiles(latencies * 2, n=100)[98]:.1f} | {failed} of {len(latencies)} |",
          flush=True)
    return failed == 0 and peak <= most_mib


def print_heading(title: str) -> None:
    print(f"| {title} | Connections | Refusals | Peak MiB | Median ms | p99 ms | Failed |")
    print("|---" * 7 + "|")


def main() -> int:
    parser = make_parser("bench flood", __doc__)
    parser.add_argument("--seconds", type=positive, default=10, help="for each flood (default: 10)")
    parser.add_argument("--most", type=positive, default=12_000,
                        help="connections in each flood (default: 12000)")
    parser.add_argument("--flooders", type=positive, default=40,
                        help="sessions that flood together (default: 40)")
    parser.add_argument("--memory", type=positive, default=64,
                        help="their daemon.memory, in MiB (default: 64)")
    parser.add_argument("--only-many", action="store_true", help="leave out the single floods")
    options = parser.parse_args()
    isolate()
    held = []
    with scratch_directory(options) as root:
        stage = Stage(options, root)
        if not options.only_many:
            print_heading("Flood")
            for name in FLOODS:
                with staged_daemon(stage, daemon={"workers": 1}) as daemon:
                    held.append(measure(name, daemon, options.seconds, options.most))
            print()
        print_heading(f"{options.flooders} floods in {options.memory} MiB")
        for name in ("Quiet", *HOARDS):
            with staged_daemon(
                    stage, daemon={"workers": 2, "memory": f"{options.memory}MiB"}) as daemon:
                held.append(measure(name, daemon, options.seconds, options.most, options.flooders,
                                    options.memory))
    return 0 if all(held) else 1


if __name__ == "__main__":
    exit_with(main)
