"""The rows that compare CPU time or latency under the load generator."""

import contextlib
import functools
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from common import GIB, cpu_seconds, process_tree
from contenders import PEERS, Contender, Starter, Work, no_proxy, postern
from figures import Figure, interleaved
from generator import Load, generating
from stage import BULK_BYTES, OPEN_HOST, TUNNEL_HOST, Stage, find

WARM_UP_SECONDS = 0.2
SETTLING_SECONDS = 0.6  # Postern syncs its audit file half a second after a write
BASELINE = "baseline"
BOTH = ("HAProxy", "nginx")


@dataclass(frozen=True)
class Comparison:
    title: str
    work: Work
    starters: dict[str, Starter]  # the first is judged
    targets: dict[tuple[str, ...], float]  # each against the best of these
    beside: tuple[str, ...] = ()  # peers that are shown and not judged against

    @contextlib.contextmanager
    def warmed(self, stage: Stage, name: str) -> Iterator[tuple[Contender, Load]]:
        with (PEERS | self.starters)[name](stage, self.work) as contender:
            with generating(stage, name, contender, self.work) as generator:
                generator.run(requests=self.work.connections * self.work.streams)
                generator.run(WARM_UP_SECONDS)
                yield contender, generator

    def against_build(self, binary: Path) -> "Comparison":
        """With another build of Postern in place of the peers."""
        subject = next(iter(self.starters.values()))
        starters = self.starters | {BASELINE: functools.partial(subject, binary=binary)}
        return replace(self, starters=starters, targets={(BASELINE,): 1.0}, beside=())

    def names(self, stage: Stage) -> list[str]:
        shown = [name for name in self.beside if stage.options.all_peers
                 and (name != "mitmproxy" or find("mitmdump"))]
        judged_against = [name for names in self.targets for name in names]
        return list(dict.fromkeys([*self.starters, *judged_against, *shown]))

    def units(self, requests: int) -> float:
        return requests * BULK_BYTES / GIB if self.work.bulk else requests / 1e6

    @property
    def unit(self) -> str:
        return "CPU s/GiB" if self.work.bulk else "CPU µs"

    def __call__(self, stage: Stage) -> list[Figure]:
        names = self.names(stage)
        clocks: dict[str, list[float]] = {name: [] for name in names}
        done: dict[str, list[float]] = {name: [] for name in names}
        with contextlib.ExitStack() as stack:
            running = {name: stack.enter_context(self.warmed(stage, name)) for name in names}
            # A sample lasts until the contender's next, so work that it puts off is counted.
            for name in interleaved(names, stage.options.pairs):
                contender, generator = running[name]
                clocks[name].append(cpu_seconds(process_tree(contender.pid)))
                done[name].append(self.units(generator.run(stage.options.seconds).requests))
            time.sleep(SETTLING_SECONDS)
            for name, (contender, _) in running.items():
                clocks[name].append(cpu_seconds(process_tree(contender.pid)))
        samples = {name: [(after - before) / units for before, after, units
                          in zip(clocks[name], clocks[name][1:], done[name])] for name in names}
        return [Figure(self.title, self.unit, samples, list(against), target)
                for against, target in self.targets.items()]

    def hold(self, stage: Stage, seconds: float) -> None:
        """Keeps Postern alone under this load, for a profiler."""
        with self.warmed(stage, next(iter(self.starters))) as (contender, generator):
            pids = process_tree(contender.pid)
            commands = {pid: Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")
                        for pid in pids}
            spent = {pid: cpu_seconds([pid]) for pid in pids}
            generator.run(WARM_UP_SECONDS)
            busiest = max(pids, key=lambda pid: cpu_seconds([pid]) - spent[pid])
            print(f"proxy pid: {busiest}\nall pids: {','.join(map(str, pids))}", flush=True)
            spent = {pid: cpu_seconds([pid]) for pid in pids}
            run = generator.run(seconds)
            print(f"{run.requests:,} requests in {run.seconds:.1f} s")
            for pid in pids:
                cost = (cpu_seconds([pid]) - spent[pid]) / self.units(run.requests)
                print(f"{cost:10.2f} {self.unit}  {pid}  {commands[pid]}")


class Latency(Comparison):
    def __call__(self, stage: Stage) -> list[Figure]:
        names = self.names(stage)
        with contextlib.ExitStack() as stack:
            running = {name: stack.enter_context(self.warmed(stage, name))[1] for name in names}
            runs = [(name, running[name].run(stage.options.seconds))
                    for name in interleaved(names, stage.options.pairs)]

        def added(statistic: str) -> dict[str, list[float]]:
            times = {name: [getattr(run, statistic) * 1e6 for who, run in runs if who == name]
                     for name in names}
            direct = times.pop("no proxy")
            return {name: [time - base for time, base in zip(values, direct)]
                    for name, values in times.items()}

        (against, target), = self.targets.items()
        return [Figure(f"{self.title}, median", "µs", added("median"), list(against), target),
                Figure(f"{self.title}, p99", "µs", added("p99"), list(against))]


def comparisons(rules: int, sessions: int) -> dict[str, Comparison]:
    ours: dict[str, Starter] = {"Postern": postern}
    bulk = Work(payload="bulk", connections=4, in_flight=4)
    others = ("Squid", "mitmproxy")
    untuned = ("untuned HAProxy",)

    def scaling(title: str, work: Work, large: tuple[str, dict[str, int]],
                small: tuple[str, dict[str, int]]) -> Comparison:
        starters: dict[str, Starter] = {
            name: functools.partial(postern, **settings) for name, settings in (large, small)}
        return Comparison(title, work, starters, {(small[0],): 1.1})

    many = f"{sessions:,} sessions"
    return {
        "h1": Comparison("Keep-alive request, HTTP/1.1", Work(), ours, {BOTH: 1.0}, others),
        "h2": Comparison("Keep-alive request, HTTP/2", Work(http2=True, connections=4, streams=8),
                         ours, {BOTH: 1.0}),
        "connect": Comparison("New inspected connection", Work(fresh=True), ours,
                              {BOTH: 1.15, ("Squid",): 0.1}, others),
        "down": Comparison("Bulk down", replace(bulk, host=OPEN_HOST), ours, {BOTH: 0.8},
                           untuned + others),
        "up": Comparison("Bulk up", replace(bulk, host=OPEN_HOST, upload=True), ours, {BOTH: 0.8},
                         untuned),
        "down-masked": Comparison("Bulk down, with masking", bulk, ours, {BOTH: 1.0}),
        "up-masked": Comparison("Bulk up, with masking", replace(bulk, upload=True), ours,
                                {BOTH: 1.0}),
        "tunnel-bulk": Comparison("Tunnel, bulk down", replace(bulk, host=TUNNEL_HOST), ours,
                                  {("HAProxy",): 1.0}, ("Squid",)),
        "tunnel-connect": Comparison("New tunnel", Work(TUNNEL_HOST, fresh=True), ours,
                                     {("HAProxy",): 1.0}, ("Squid",)),
        "latency": Latency("Added latency", Work(connections=1, in_flight=1),
                           ours | {"no proxy": no_proxy}, {("HAProxy",): 1.0}, ("nginx",)),
        "many-rules": scaling(f"Request with {rules:,} rules", Work(),
                              ("many rules", {"rules": rules}), ("10 rules", {"rules": 10})),
        "idle-sessions": scaling(f"Request with {many}, one in use", Work(),
                                 ("many sessions", {"sessions": sessions, "used_sessions": 1}),
                                 ("1 session", {})),
        "busy-sessions": scaling(f"Request with {many}, all in use",
                                 Work(connections=max(sessions, 32)),
                                 ("many sessions", {"sessions": sessions}), ("1 session", {})),
    }
