#!/usr/bin/python3
"""Measures Postern beside HAProxy, nginx and Squid, on loopback in a network namespace of its own.

With no ROW it runs them all. It exits 1 if a target is missed, and 2 if a reply was wrong or a row
could not run. docs/reference/performance.md gives the method.

`./dev bench --publish JSON` puts a run's table and chart into docs/reference/performance.md.
`./dev bench audit`, `sessions`, `console`, `flood`, `soak` and `upgrade` have their own --help.
"""

import argparse
import shlex
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

import command_rows
import memory_rows
from common import CHECKOUT, Failure, exit_with, make_parser, positive, program, scratch_directory
from figures import Figure
from isolation import isolate
from leak_rows import leak_search
from model_rows import model_comparisons
from postgres_row import pgbench
from report import Results, describe_setting, summary
from ssh_rows import ssh_clone
from stage import Stage
from traffic_rows import Comparison, comparisons
from workspace_rows import large_workspace

RULES, SESSIONS = 100_000, 1000
Row = Callable[[Stage], list[Figure]]


def all_rows(rules: int, sessions: int) -> dict[str, Row]:
    return {
        **comparisons(rules, sessions),
        **model_comparisons(),
        "idle-inspected": memory_rows.idle_inspected,
        "idle-tunnel": memory_rows.idle_tunnel,
        "idle-origin": memory_rows.idle_origin,
        "slow-reader": memory_rows.slow_reader,
        "run-true": command_rows.run_true,
        "run-https": command_rows.run_https,
        "leak-search": leak_search,
        "git-clone": command_rows.git_clone,
        "ssh-clone": ssh_clone,
        "npm-install": command_rows.npm_install,
        "pgbench": pgbench,
        "workspace": large_workspace,
    }


def amount(text: str) -> float:
    if not 0 < float(text) < 86_400:
        raise argparse.ArgumentTypeError(f"{text} is not above 0 and below 86,400")
    return float(text)


def read_options() -> argparse.Namespace:
    names = list(all_rows(RULES, SESSIONS))
    parser = make_parser("bench", __doc__)
    parser.epilog = textwrap.fill(f"rows: {' '.join(names)}", break_on_hyphens=False)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW")
    add("--load", type=program, default=str(CHECKOUT / "build/release/postern-load"),
        metavar="PATH", help="the load generator (default: the release build)")
    add("--pairs", type=positive, default=9, metavar="N", help="rounds of samples (default: 9)")
    add("--seconds", type=amount, default=0.5, metavar="S", help="of a sample (default: 0.5)")
    add("--all-peers", action="store_true",
        help="also measure the peers that no target names, as a run of all rows does")
    add("--baseline", type=program, metavar="PATH",
        help="judge the rows of traffic against this build of Postern, in place of the peers")
    add("--hold", type=amount, metavar="S",
        help="only keep Postern under one row's load for S seconds, and print its pids")
    add("--idle", type=positive, default=8000, metavar="N", help="connections (default: 8000)")
    add("--rules", type=positive, default=RULES, metavar="N", help=f"(default: {RULES})")
    add("--sessions", type=positive, default=SESSIONS, metavar="N", help=f"(default: {SESSIONS})")
    add("--gib", type=amount, default=10, metavar="N", help="for slow-reader (default: 10)")
    add("--files", type=positive, default=200_000, metavar="N",
        help="for workspace (default: 200000)")
    add("--out", type=Path, default=CHECKOUT / "build/bench", metavar="DIR",
        help="for results.json, .md and .svg (default: build/bench)")
    options = parser.parse_intermixed_args()
    for row in options.rows:
        if row not in names:
            parser.error(f"there is no row '{row}'; choose from: {' '.join(names)}")
    loads = [name for name, row in all_rows(1, 1).items() if isinstance(row, Comparison)]
    if options.hold and (len(options.rows) != 1 or options.rows[0] not in loads):
        parser.error(f"--hold takes one of these rows: {' '.join(loads)}")
    options.all_peers |= not options.rows
    options.rows = options.rows or names
    return options


def command_without_paths() -> str:
    """For the record, where this machine's paths would mean nothing."""
    paths = argparse.ArgumentParser(allow_abbrev=False)
    for flag in ("--binary", "--baseline", "--load", "--out", "--scratch"):
        paths.add_argument(flag)
    return shlex.join(["./dev", "bench", *paths.parse_known_args()[1]])


def measure(stage: Stage, rows: dict[str, Row]) -> int:
    options, status = stage.options, 0
    results = Results(describe_setting(command_without_paths(), options.pairs, options.seconds), {})
    for name in options.rows:
        try:
            row = rows[name]
            if options.baseline and isinstance(row, Comparison):
                row = row.against_build(options.baseline)
            results.rows[name] = row(stage)
        except Failure as failure:
            print(f"{name}: FAILED: {failure}", file=sys.stderr, flush=True)
            status = 2
            continue
        for figure in results.rows[name]:
            print(f"{name}: {summary(figure)}", flush=True)
        results.save(options.out)
    if results.rows:
        print(f"The results are in {options.out}.")
    return status or int(any(figure.missed for figure in results.figures()))


def main() -> int:
    if sys.argv[1:2] == ["--publish"]:
        if len(sys.argv) != 3:
            raise Failure("write ./dev bench --publish JSON")
        Results.load(Path(sys.argv[2])).publish()
        return 0
    options = read_options()
    isolate()
    rows = all_rows(options.rules, options.sessions)
    with scratch_directory(options) as root:
        stage = Stage(options, root)
        if stage.load_core == stage.proxy_core:
            print("With one core, the proxy has to share it with the load.", file=sys.stderr)
        with stage.origin():
            first = rows[options.rows[0]]
            if options.hold and isinstance(first, Comparison):
                first.hold(stage, options.hold)
                return 0
            return measure(stage, rows)


if __name__ == "__main__":
    exit_with(main)
