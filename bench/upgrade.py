#!/usr/bin/python3
"""Replaces a daemon again and again with `serve --takeover`, while clients that do not retry send
POSTs with a credential: on new and kept connections, in HTTP/1 and HTTP/2, and as long streams.

All traffic stays in a network namespace of its own. Exits 1 if a request fails, if the log lacks
one or does not verify, or if a session's usage does not add up.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import os
import socketserver
import ssl
import statistics
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from common import PATIENCE, Failure, exit_with, make_parser, positive, scratch_directory
from daemon import Daemon, credential, environment, serving
from isolation import isolate
from sandbox_side import UnrulyServer, read_until
from stage import API_HOST, HOSTS, ORIGIN_ADDRESS, SLOW_ADDRESS, Stage, output_of
from strict_clients import Client, Exit, Http1Client, Http2Client

POLICY = {"allow": [API_HOST], "credentials": ["api"], "budget": {"upload": "1GiB"}}
PROTOCOLS = (Http1Client, Http2Client)
KEPT_CONNECTIONS = 25  # for each client that keeps them, so most are idle at any time
STREAM_LIFE = 3  # in upgrades
TICKER = (SLOW_ADDRESS, 80)
COUNTERS = ("upload_bytes",)


class Ticker(socketserver.BaseRequestHandler):
    """Streams numbered lines, and the line `end` once the event for its path is set."""

    ends: dict[str, threading.Event] = {}

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            path = read_until(self.request, b"go").split()[1].decode()
            self.request.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
            for number in itertools.count():
                self.request.sendall(b"%d\n" % number)
                if self.ends[path].wait(0.05):
                    break
            self.request.sendall(b"end\n")


@dataclass
class Load:
    tls: dict[str, ssl.SSLContext]
    seconds: list[float] = field(default_factory=list)
    answered: list[tuple[Client, str]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    numbers: Iterator[int] = field(default_factory=itertools.count)

    @contextlib.contextmanager
    def request(self, client: Client, kind: str) -> Iterator[str]:
        """Gives a new path. All of a kind are equally long, and so cost the same."""
        path = f"/{kind}/{next(self.numbers):09}"
        try:
            yield path
            self.answered.append((client, path))
        except (OSError, http.client.HTTPException, Failure) as error:
            self.failures.append(f"{client.protocol} {path} of {client.exit.session}: {error!r}")
            client.close()

    def echo(self, client: Client) -> None:
        began = time.perf_counter()
        with self.request(client, "echo") as path:
            body = path.encode() * 16
            if (reply := b"".join(client.post(path, body))) != body:
                raise Failure(f"wrong reply {reply[:200]!r}")
            self.seconds.append(time.perf_counter() - began)

    def stream(self, client: Client, end: threading.Event, begun: threading.Event) -> None:
        with self.request(client, "stream") as path, contextlib.closing(client):
            Ticker.ends[path], text = end, b""
            for piece in client.post(path, b"go"):
                text += piece
                begun.set()
            lines = text.splitlines()
            if lines != [*(b"%d" % number for number in range(len(lines) - 1)), b"end"]:
                raise Failure(f"wrong stream, which ends in {text[-200:]!r}")
        begun.set()

    def keep_sending(self, clients: list[Client], keep: bool, pause: float,
                     stop: threading.Event) -> None:
        for client in itertools.cycle(clients):
            self.echo(client)
            if not keep:
                client.close()
            if stop.wait(pause):
                break
        for client in clients:
            client.close()

    @contextlib.contextmanager
    def running(self, exits: list[Exit], options: argparse.Namespace) -> Iterator[list[float]]:
        """Gives the list that gets the time of each request."""
        self.seconds, stop, threads = [], threading.Event(), []
        for number, protocol, keep in itertools.product(
                range(options.clients), PROTOCOLS, (False, True)):
            own = exits[number % len(exits)::options.clients]
            own = own[:KEPT_CONNECTIONS] if keep else own
            clients = [protocol(each, self.tls) for each in own]
            threads.append(threading.Thread(target=self.keep_sending, daemon=True,
                                            args=(clients, keep, options.pause / 1000, stop)))
            threads[-1].start()
        try:
            yield self.seconds
        finally:
            stop.set()
        for thread in threads:
            thread.join()


class Streams:
    """One of each protocol, which have begun."""

    def __init__(self, load: Load, way_out: Exit) -> None:
        self._end, self._threads = threading.Event(), []
        for protocol in PROTOCOLS:
            begun = threading.Event()
            self._threads.append(threading.Thread(
                target=load.stream, args=(protocol(way_out, load.tls), self._end, begun),
                daemon=True))
            self._threads[-1].start()
            begun.wait()

    def finish(self) -> None:
        self._end.set()
        for thread in self._threads:
            thread.join()


class Successors(contextlib.AbstractContextManager["Successors"]):
    def __init__(self, binary: Path, root: Path) -> None:
        self._binary, self._root = binary, root
        self._processes: list[subprocess.Popen[bytes]] = []

    def take_over(self) -> float:
        """Gives the time from its start until it says that it is ready."""
        log, began = self._root / f"errors-{len(self._processes)}", time.perf_counter()
        with log.open("w") as errors:
            self._processes.append(subprocess.Popen(
                [self._binary, "serve", "--takeover", "-c", self._root / "config.json"],
                env=environment(self._root), stdin=subprocess.DEVNULL, stderr=errors))
        while "postern: ready" not in log.read_text():
            if self._processes[-1].poll() is not None or time.perf_counter() > began + PATIENCE:
                raise Failure(f"a successor did not take over:\n{log.read_text()[-2000:]}")
            time.sleep(0.005)
        return time.perf_counter() - began

    def await_predecessors(self, first: int) -> None:
        deadline = time.monotonic() + PATIENCE
        for pid in (first, *(process.pid for process in self._processes[:-1])):
            while not (ending := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
                if time.monotonic() > deadline:
                    raise Failure("a predecessor with no open flow did not leave")
                time.sleep(0.01)
            if ending.si_status != 0:
                raise Failure(f"a predecessor did not leave in order: {ending.si_status}")

    def __exit__(self, *_: object) -> None:
        for process in reversed(self._processes):
            process.terminate()
            process.wait(PATIENCE)


def open_session(daemon: Daemon, name: str, on_tcp: bool = False) -> Exit:
    address: Path | tuple[str, int] = daemon.root / f"{name}.sock"
    if on_tcp:
        session = daemon.create(name, exit={"type": "listen", "address": "127.0.0.1:0"})
        address = ("127.0.0.1", int(session["details"]["listen"].rpartition(":")[2]))
    else:
        daemon.create(name)
    return Exit(name, address, daemon.call("GET", f"sessions/{name}/env")["KEY"])


def usage_of(daemon: Daemon, session: str) -> Counter[str]:
    usage = daemon.call("GET", f"sessions/{session}/usage")
    return Counter({name: usage[name] for name in COUNTERS})


def cost_of_one(daemon: Daemon, load: Load, protocol: type[Client]) -> Counter[str]:
    client = protocol(open_session(daemon, f"sample-{protocol.__name__.lower()}"), load.tls)
    with contextlib.closing(client):
        load.echo(client)
    if load.failures:
        raise Failure(load.failures[0])
    return usage_of(daemon, client.exit.session)


def describe(seconds: list[float]) -> str:
    ordered = sorted(time * 1000 for time in seconds) or [float("nan")]
    return (f"median {statistics.median(ordered):.1f} ms, p99 "
            f"{ordered[len(ordered) * 99 // 100]:.1f} ms, worst {ordered[-1]:.1f} ms "
            f"of {len(seconds)}")


def upgrade_under_load(daemon: Daemon, load: Load, successors: Successors,
                       options: argparse.Namespace) -> int:
    """Gives the number of sessions whose usage does not add up."""
    costs = {protocol.protocol: cost_of_one(daemon, load, protocol) for protocol in PROTOCOLS}
    exits = [open_session(daemon, f"s-{number}", number % 10 == 1)
             for number in range(options.sessions)]
    streaming, streams, takeovers = open_session(daemon, "streams"), [], []
    with load.running(exits, options) as quiet:
        time.sleep(options.upgrades * options.interval)
    with load.running(exits, options) as upgraded:
        for _ in range(options.upgrades):
            streams.append(Streams(load, streaming))
            takeovers.append(successors.take_over())
            time.sleep(options.interval)
            if len(streams) == STREAM_LIFE:
                streams.pop(0).finish()
        for each in streams:
            each.finish()
    successors.await_predecessors(daemon.pid)
    print(f"{options.sessions} sessions, {options.upgrades} takeovers, each until ready: "
          + ", ".join(f"{seconds:.2f}" for seconds in takeovers) + " s")
    print(f"requests without upgrades: {describe(quiet)}")
    print(f"requests with upgrades: {describe(upgraded)}")
    expected = {each.session: Counter[str]() for each in exits}
    for client, _ in load.answered:
        expected.get(client.exit.session, Counter()).update(costs[client.protocol])
    return sum(usage_of(daemon, session) != usage for session, usage in expected.items())


def judge(stage: Stage, load: Load, miscounted: int) -> bool:
    binary, env = stage.options.binary, environment(stage.root)
    records = map(json.loads, output_of(binary, "audit", "export", env=env).splitlines())
    logged = Counter(record.get("path") for record in records if record.get("decision") == "allow")
    seen = Counter((stage.root / "seen").read_text().split())
    verified = subprocess.run([binary, "audit", "verify", "--strict"], env=env, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    faults = {
        f"failed requests, of {len(load.answered) + len(load.failures)}": len(load.failures),
        "requests that the origin saw twice": seen.total() - len(seen),
        f"requests that the origin saw and the log lacks, of {len(seen)}": (seen - logged).total(),
        "sessions whose usage does not add up": miscounted}
    for what, count in faults.items():
        print(f"{what}: {count}")
    print(*load.failures[:10], f"audit verify --strict: {verified.stdout.strip()}", sep="\n")
    return not any(faults.values()) and verified.returncode == 0


def main() -> int:
    parser = make_parser("bench upgrade", __doc__)
    add = parser.add_argument
    add("--sessions", type=positive, default=1000)
    add("--upgrades", type=positive, default=10)
    add("--interval", type=float, default=2, metavar="SECONDS", help="after each (default: 2)")
    add("--clients", type=positive, default=4, help="of each of the four kinds (default: 4)")
    add("--pause", type=positive, default=20, metavar="MS", help="after a request (default: 20)")
    options = parser.parse_args()
    isolate()
    with scratch_directory(options) as root, UnrulyServer(TICKER, Ticker) as ticker:
        threading.Thread(target=ticker.serve_forever, daemon=True).start()
        stage = Stage(options, root)
        config = {"policy": POLICY, "credentials": {"api": credential(API_HOST)}, "network": {
            "hosts": HOSTS, "private": [ORIGIN_ADDRESS], "ca_file": str(stage.ca_file)}}
        with (stage.nginx("nginx-upgrade.conf", stage.load_core, (ORIGIN_ADDRESS, 443),
                          seen=root / "seen", ticker=SLOW_ADDRESS),
              serving(options.binary, root, config) as daemon,
              Successors(options.binary, root) as successors):
            authority = daemon.call("GET", "ca")["certificate"]
            load = Load({each.protocol: ssl.create_default_context(cadata=authority)
                         for each in PROTOCOLS})
            for protocol, context in load.tls.items():
                context.set_alpn_protocols([protocol])
            miscounted = upgrade_under_load(daemon, load, successors, options)
        ticker.shutdown()
        return 0 if judge(stage, load, miscounted) else 1


if __name__ == "__main__":
    exit_with(main)
