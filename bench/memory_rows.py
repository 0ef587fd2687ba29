"""The rows about memory. Each takes one run, in a new process."""

import functools
import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from common import GIB, MIB, Failure, process_tree, resident_kib
from contenders import PEERS, Starter, Work, postern
from figures import Figure
from generator import generating
from stage import BULK_BYTES, TUNNEL_HOST, Stage

QUIET_SECONDS = 1
ORIGIN_IN_PROC = "0200007F:01BB"  # as /proc/net/tcp spells the origin's address and port


def allocated_kib(pids: list[int]) -> int:
    return resident_kib(pids, "Anon|Shmem")


def settled_kib(pid: int) -> int:
    time.sleep(QUIET_SECONDS)
    return allocated_kib(process_tree(pid))


def origin_connections() -> int:
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    return sum(fields[2:4] == [ORIGIN_IN_PROC, "01"] for fields in sockets)


def idle_cost(stage: Stage, name: str, start: Starter, work: Work) -> float:
    count = stage.options.idle
    many = replace(work, connections=count, in_flight=min(work.in_flight, count))
    with start(stage, work) as contender, generating(stage, name, contender, work) as first:
        # These fill the caches and the pool of origin connections, and stay open.
        first.run(requests=1000)
        before = settled_kib(contender.pid)
        with generating(stage, name, contender, many) as idle:
            idle.run(requests=count)
            after = settled_kib(contender.pid)
            idle.run(requests=count)  # fails if any connection was closed meanwhile
    return float((after - before) / count)


def idle_figure(stage: Stage, kind: str, work: Work, peers: list[str], target: int) -> list[Figure]:
    # One session may have only three quarters of the descriptors.
    starters: dict[str, Starter] = {"Postern": functools.partial(postern, sessions=2)}
    starters |= {name: PEERS[name] for name in peers if stage.options.all_peers}
    return [Figure(f"Idle {kind}, at {stage.options.idle:,}", "KiB",
                   {name: [idle_cost(stage, name, start, work)]
                    for name, start in starters.items()}, target=target)]


def idle_inspected(stage: Stage) -> list[Figure]:
    return idle_figure(stage, "inspected connection", Work(), ["HAProxy", "nginx"], 16)


def idle_tunnel(stage: Stage) -> list[Figure]:
    return idle_figure(stage, "tunnel", Work(TUNNEL_HOST), ["HAProxy"], 4)


def idle_origin(stage: Stage) -> list[Figure]:
    """Each session makes a request whose connection the origin closes, then one that it keeps."""
    count = stage.options.sessions
    work = Work(connections=count, in_flight=1, fresh=True)
    with postern(stage, work, sessions=count) as contender:
        readings = []
        for path in ("/closing", "/small"):
            with generating(stage, "Postern", contender, replace(work, path=path)) as generator:
                generator.run(requests=count)
            readings.append((settled_kib(contender.pid), origin_connections()))
    (before, none), (after, pooled) = readings
    if (none, pooled) != (0, count):
        raise Failure(f"the pools held {none} and then {pooled} connections, not 0 and {count}")
    return [Figure("Pooled origin connection", "KiB", {"Postern": [(after - before) / count]})]


def slow_reader(stage: Stage) -> list[Figure]:
    """The growth is from the peak of the transfer's first tenth to the peak of the rest."""
    repeats = math.ceil(stage.options.gib * GIB / BULK_BYTES)
    (stage.files / "long").write_text('<!--# include virtual="/bulk" wait="yes" -->' * repeats)
    work = Work(payload="bulk", connections=1, in_flight=1)
    with postern(stage, work) as contender:
        with generating(stage, "Postern", contender, work) as generator:
            fast = generator.run(1)
        rate = round(fast.requests * BULK_BYTES / fast.seconds / 2)
        slow = replace(work, path="/long", repeats=repeats, read_rate=rate)
        pids, readings = process_tree(contender.pid), []
        with ThreadPoolExecutor(1) as pool, generating(stage, "Postern", contender, slow) as reader:
            transfer = pool.submit(reader.run, requests=1)
            while not transfer.done():
                time.sleep(0.02)
                readings.append(allocated_kib(pids))
            transfer.result()
    tenth = math.ceil(len(readings) / 10)
    return [Figure(f"Growth over {stage.options.gib:g} GiB, read at {rate / MIB:.0f} MiB/s", "KiB",
                   {"Postern": [max(readings) - max(readings[:tenth])]}, target=0)]
