"""What the config's rules cost each session, beside a daemon that has none."""

import argparse
import contextlib
import statistics
import time
from dataclasses import dataclass, field
from pathlib import Path

from common import KIB, Failure, process_tree, resident_kib, scratch_directory
from daemon import Daemon, serving, unix_socket

LISTED, INLINE, TENANTS = 100_000, 10_000, 1000
OWN_POLICY = {"allow": [f"host-{n}.example.org" for n in range(10)], "unlisted": "deny"}
WARM_UP = 8  # so that both workers have started, and have the rules


def denied_name(number: int) -> str:
    return f"tracker-{number}.ads-{number % 997}.example"


@dataclass
class Row:
    what: str
    daemon: Daemon
    reason: str
    seconds: list[float] = field(default_factory=list)

    def create(self, number: int) -> None:
        """Every other session has a policy of its own."""
        fields = {"policy": OWN_POLICY} if number % 2 else {}
        began = time.perf_counter()
        self.daemon.create(f"s{number}", tenant=f"t{number % TENANTS}", **fields)
        self.seconds.append(time.perf_counter() - began)

    def kib(self) -> int:
        return resident_kib(process_tree(self.daemon.pid), "Anon|Shmem")

    def refuses_as_it_should(self, number: int) -> bool:
        with unix_socket(self.daemon.root / f"s{number}.sock") as client:
            target = f"{denied_name(INLINE - 1)}:443"
            client.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
            return self.reason.encode() in client.recv(4096)


def configs(root: Path) -> list[tuple[str, str, dict[str, object]]]:
    """What each has, the reason for which it refuses a denied name, and its keys."""
    hosts = root / "hosts"
    hosts.write_text("".join(f"0.0.0.0 {denied_name(n)}\n" for n in range(LISTED)))
    closed = {"unlisted": "deny"}
    bounds = [f"host-{n}.example.org" for n in range(INLINE)]
    return [
        ("no rules", "not_allowed", {"policy": closed}),
        (f"a deny list of {LISTED:,} names", "denied_by_rule",
         {"policy": closed | {"deny_lists": [str(hosts)]}}),
        (f"{INLINE:,} deny rules", "denied_by_rule",
         {"policy": closed | {"deny": [denied_name(n) for n in range(INLINE)]}}),
        (f"a ceiling of {INLINE:,} rules", "above_ceiling", {"policy": closed, "ceiling": bounds}),
        (f"{TENANTS:,} tenants' ceilings of 10 rules", "above_tenant_ceiling",
         {"policy": closed,
          "tenants": {f"t{n}": {"ceiling": [*bounds[:9], f"t{n}.example.org"]}
                      for n in range(TENANTS)}})]


def measure_shared_rules(options: argparse.Namespace) -> bool:
    with scratch_directory(options) as root, contextlib.ExitStack() as daemons:
        rows = []
        for number, (what, reason, config) in enumerate(configs(root)):
            (root / str(number)).mkdir()
            config["daemon"] = {"workers": 2}
            daemon = serving(options.binary, root / str(number), config)
            rows.append(Row(what, daemons.enter_context(daemon), reason))
        for row in rows:
            for number in range(WARM_UP):
                row.create(number)
            row.seconds.clear()
        before = [row.kib() for row in rows]
        # In turns, so that the machine's moods reach all alike.
        for number in range(WARM_UP, WARM_UP + options.sessions):
            for row in rows:
                row.create(number)
        after = [row.kib() for row in rows]
        if not all(row.refuses_as_it_should(number) for row in rows for number in (0, 1)):
            raise Failure("a session does not follow the config's rules")

    each = [(late - early) / options.sessions for early, late in zip(before, after)]
    medians = [statistics.median(row.seconds) * 1000 for row in rows]
    print(f"with no rules: {each[0]:.1f} KiB a session, created in {medians[0]:.2f} ms")
    met = True
    for at, row in list(enumerate(rows))[1:]:
        # Early sessions reuse what reading the rules has freed, so all of the growth is given too.
        in_all = after[at] - after[0]
        print(f"with {row.what}: {each[at]:.1f} KiB a session ({each[at] / max(each[0], 1):.2f}x; "
              f"target: under 100 KiB), created in {medians[at] / medians[0]:.2f}x the time "
              f"(target: under 1.2x); {in_all / KIB:.1f} MiB more in all")
        met &= each[at] < 100 and medians[at] < 1.2 * medians[0]
    return met
