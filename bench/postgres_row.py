"""pgbench's select-only load through Postern and through PgBouncer, on all cores."""

import contextlib
import json
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from common import Failure
from contenders import PORTS
from daemon import SECRET, environment
from figures import Figure, interleaved
from stage import API_HOST, ORIGIN_ADDRESS, PATH, Stage, need, output_of

CLIENTS = 8


def postgres_program(name: str) -> str:
    return need(str(max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=name)))


@contextlib.contextmanager
def unpinned(stage: Stage, command: list[str | Path], directory: Path,
             address: tuple[str, int]) -> Iterator[None]:
    with stage.server(command, directory, stage.load_core, address) as pid:
        os.sched_setaffinity(pid, os.sched_getaffinity(0))
        yield


@contextlib.contextmanager
def database(stage: Stage) -> Iterator[None]:
    with stage.directory() as root:
        (root / "password").write_text(SECRET)
        output_of(postgres_program("initdb"), "-N", "-U", "bench", "-A", "scram-sha-256",
                  "--pwfile=password", "data", cwd=root, env={"PATH": PATH})
        (stage.root / "leaf.pem.key").chmod(0o600)
        with unpinned(stage, [postgres_program("postgres"), "-D", "data", "-F", "-k", "", "-h",
                              ORIGIN_ADDRESS, "-l", f"--ssl_cert_file={stage.root}/leaf.pem",
                              f"--ssl_key_file={stage.root}/leaf.pem.key"],
                      root, (ORIGIN_ADDRESS, 5432)):
            try:
                output_of(need("timeout"), "30", "sh", "-c", 'until "$0" -qh "$1"; do :; done',
                          postgres_program("pg_isready"), ORIGIN_ADDRESS)
                yield
            finally:
                output_of(postgres_program("pg_ctl"), "stop", "-m", "fast", "-D", root / "data")


@contextlib.contextmanager
def pgbouncer(stage: Stage) -> Iterator[int]:
    port = next(PORTS)
    with stage.directory() as root:
        (root / "users").write_text(f'"bench" "{SECRET}"\n')
        config = stage.write_config("pgbouncer.ini", root, port=port)
        with unpinned(stage, [need("pgbouncer"), config], root, ("127.0.0.1", port)):
            yield port


def postern_command(stage: Stage, root: Path) -> list[str]:
    server = f"{API_HOST}:5432"
    (root / "config.json").write_text(json.dumps({
        "version": 1,
        "policy": {"allow": [{"host": server, "databases": ["postgres"]}], "credentials": ["db"]},
        "credentials": {"db": {"hosts": [server], "user": "bench", "env": "PGPASSWORD",
                               "source": {"type": "env", "name": "REAL_KEY"}}},
        "network": {"hosts": {API_HOST: ORIGIN_ADDRESS}, "private": [ORIGIN_ADDRESS],
                    "ca_file": str(stage.ca_file)}}))
    return [str(stage.options.binary), "run", "-c", str(root / "config.json"), "--"]


def pgbench(stage: Stage) -> list[Figure]:
    program, login = postgres_program("pgbench"), "user=bench dbname=postgres sslmode=require"
    load = [program, "--select-only", "--no-vacuum", f"--client={CLIENTS}",
            f"--time={math.ceil(4 * stage.options.seconds)}"]
    with stage.directory() as root, database(stage), pgbouncer(stage) as port:
        for name in ("home", "work"):
            (root / name).mkdir()
        direct = f"host={ORIGIN_ADDRESS} {login}"
        known = {"PATH": PATH, "PGPASSWORD": SECRET}
        output_of(program, "--initialize", direct, env=known)
        commands = {
            "Postern": ([*postern_command(stage, root), *load, f"host={API_HOST} {login}"],
                        environment(root / "home") | {"PATH": PATH}),
            "PgBouncer": ([*load, f"host=127.0.0.1 port={port} {login}"], known),
            "direct": ([*load, direct], known)}
        samples: dict[str, list[float]] = {name: [] for name in commands}
        for name in interleaved(list(commands), stage.options.pairs):
            arguments, env = commands[name]
            rate = re.search(rb"^tps = ([\d.]+)",
                             output_of(*arguments, cwd=root / "work", env=env), re.MULTILINE)
            if not rate:
                raise Failure(f"{name}: pgbench gave no rate")
            samples[name].append(1e6 / float(rate[1]))
    return [Figure("pgbench, select-only, a transaction", "µs", samples, ["PgBouncer"], 1.0)]
