"""Starts Postern and its peers, each alone on the proxy's core."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from common import KIB
from daemon import SECRET, credential, environment, serving
from stage import (API_HOST, HOSTS, OPEN_HOST, ORIGIN_ADDRESS, SLOW_HOST, TUNNEL_HOST, Stage, need,
                   output_of)

RULES = 100
PLACEHOLDER = "placeholder-".ljust(len(SECRET), "x")
PORTS = itertools.count(4000)


@dataclass(frozen=True)
class Work:
    """What the load generator does. load/plan.hpp explains the members."""

    host: str = API_HOST
    payload: str = "small"
    path: str | None = None  # by default, the payload's
    repeats: int = 1
    upload: bool = False
    connections: int = 32
    streams: int = 1
    in_flight: int = 32
    read_rate: int = 0
    http2: bool = False
    fresh: bool = False

    @property
    def bulk(self) -> bool:
        return self.payload == "bulk"

    @property
    def tunnelled(self) -> bool:
        return self.host == TUNNEL_HOST


@dataclass(frozen=True)
class Contender:
    pid: int
    routes: list[tuple[str, str]]  # ADDRESS:PORT, and the key that a client holds there
    ca_file: Path
    connect: bool  # whether a client starts with CONNECT


Running = contextlib.AbstractContextManager[Contender]
Starter = Callable[..., Running]  # takes the stage and the work


def other_rule(number: int) -> object:
    host = f"host-{number}.example-{number % 997}.com"
    return [host, host, f"*.{host}",
            {"host": host, "methods": ["GET", "HEAD"], "paths": ["/v1/**"]}][number % 4]


def postern_config(stage: Stage, rules: int = RULES, key: object = None,
                   more_rules: Sequence[object] = ()) -> dict[str, object]:
    used = [{"host": API_HOST, "methods": ["GET", "PUT"]}, OPEN_HOST, SLOW_HOST,
            {"host": TUNNEL_HOST, "protocol": "tls"}, *more_rules]
    return {
        "version": 1,
        "policy": {"unlisted": "deny", "credentials": ["api"],
                   "allow": [*map(other_rule, range(rules - len(used))), *used]},
        "credentials": {"api": key or credential(API_HOST)},
        "network": {"hosts": HOSTS, "private": sorted(set(HOSTS.values())),
                    "ca_file": str(stage.ca_file)},
        "audit": {"session_quota": "none"},
    }


@contextlib.contextmanager
def postern(stage: Stage, _: Work, rules: int = RULES, sessions: int = 1,
            used_sessions: int | None = None, binary: Path | None = None,
            more_rules: Sequence[object] = ()) -> Iterator[Contender]:
    binary = binary or stage.options.binary
    config = postern_config(stage, rules, more_rules=more_rules)
    with stage.directory() as root, serving(
            binary, root, config, stage.pinned(stage.proxy_core)) as daemon:
        routes = []
        for number in range(sessions):
            session = daemon.create(f"s{number}", exit={"type": "listen", "address": "127.0.0.1:0"})
            routes.append((session["exit"]["address"],
                           daemon.call("GET", f"sessions/{session['id']}/env")["KEY"]))
        (root / "roots.pem").write_bytes(
            output_of(binary, "ca", env=environment(root)) + stage.ca_file.read_bytes())
        yield Contender(daemon.pid, routes[:used_sessions], root / "roots.pem", connect=True)


@contextlib.contextmanager
def no_proxy(stage: Stage, _: Work) -> Iterator[Contender]:
    yield Contender(0, [(f"{ORIGIN_ADDRESS}:443", SECRET)], stage.ca_file, connect=False)


def peer(pid: int, port: int, ca_file: Path, connect: bool) -> Contender:
    return Contender(pid, [(f"127.0.0.1:{port}", PLACEHOLDER)], ca_file, connect)


@contextlib.contextmanager
def haproxy(stage: Stage, work: Work, bulk_kib: int = 128) -> Iterator[Contender]:
    port = next(PORTS)
    with stage.directory() as directory:
        config = stage.write_config(
            "haproxy-tunnel.cfg" if work.tunnelled else "haproxy-inspect.cfg", directory, port=port,
            buffer=(bulk_kib if work.bulk else 16) * KIB, pipe=(256 if work.bulk else 64) * KIB,
            alpn="h2" if work.http2 else "http/1.1")
        with stage.server([need("haproxy"), "-db", "-f", config], directory, stage.proxy_core,
                          ("127.0.0.1", port)) as pid:
            yield peer(pid, port, stage.ca_file, connect=False)


@contextlib.contextmanager
def nginx(stage: Stage, work: Work) -> Iterator[Contender]:
    port = next(PORTS)
    with stage.nginx("nginx-proxy.conf", stage.proxy_core, ("127.0.0.1", port), port=port,
                     buffer=(128 if work.bulk else 4) * KIB) as pid:
        yield peer(pid, port, stage.ca_file, connect=False)


@contextlib.contextmanager
def squid(stage: Stage, _: Work) -> Iterator[Contender]:
    port = next(PORTS)
    with stage.directory() as directory:
        (directory / "hosts").write_text(
            "".join(f"{address} {host}\n" for host, address in HOSTS.items()))
        config = stage.write_config("squid.conf", directory, port=port,
                                    certgen=need("/usr/lib/squid/security_file_certgen"))
        name = "bench" + directory.name.replace("_", "")
        try:
            with stage.server([need("squid"), "-N", "-d1", "-n", name, "-f", config], directory,
                              stage.proxy_core, ("127.0.0.1", port)) as pid:
                yield peer(pid, port, stage.ca_file, connect=True)
        finally:
            for segment in Path("/dev/shm").glob(f"{name}-*.shm"):  # a killed Squid leaves them
                segment.unlink()


@contextlib.contextmanager
def mitmproxy(stage: Stage, _: Work) -> Iterator[Contender]:
    port = next(PORTS)
    with stage.directory() as directory:
        addon = stage.write_config("mitmproxy-addon.txt", directory).rename(directory / "addon.py")
        (directory / "mitmproxy-ca.pem").write_bytes(
            (stage.root / "ca.key").read_bytes() + stage.ca_file.read_bytes())
        settings = {"confdir": directory, "listen_host": "127.0.0.1", "listen_port": port,
                    "ssl_verify_upstream_trusted_ca": stage.ca_file, "stream_large_bodies": "64k"}
        command = [need("mitmdump"), "-s", str(addon),
                   *(f"--set={name}={value}" for name, value in settings.items())]
        with stage.server(command, directory, stage.proxy_core, ("127.0.0.1", port)) as pid:
            yield peer(pid, port, stage.ca_file, connect=True)


PEERS: dict[str, Starter] = {
    "HAProxy": haproxy, "nginx": nginx, "Squid": squid, "mitmproxy": mitmproxy,
    "untuned HAProxy": functools.partial(haproxy, bulk_kib=16)}
