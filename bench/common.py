"""What the benchmarks share: their options, scratch directories, and the cost of a process tree."""

import argparse
import contextlib
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PATIENCE = 120
KIB, MIB, GIB = 2**10, 2**20, 2**30


class Failure(Exception):
    """No figure can be given. The message says why."""


def exit_with(main: Callable[[], int]) -> None:
    """On SIGTERM as on Ctrl-C, what `main` has started is stopped first."""
    def interrupt(number: int, _: object) -> None:
        signal.signal(number, lambda *_: None)  # a second signal would cut the cleaning short
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    try:
        sys.exit(main())
    except Failure as failure:
        print(f"bench: {failure}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def program(text: str) -> Path:
    if not os.path.isfile(text) or not os.access(text, os.X_OK):
        raise argparse.ArgumentTypeError(f"{text} is not a program; ./dev bench builds the default")
    return Path(text).resolve()


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def make_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"./dev {command}", description=description, allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=program, default=str(CHECKOUT / "build/release/postern"),
                        metavar="PATH", help="the postern to measure (default: the release build)")
    parser.add_argument("--scratch", default="/var/tmp", metavar="DIR",
                        help="where to make the temporary directory (default: /var/tmp)")
    return parser


@contextlib.contextmanager
def scratch_directory(options: argparse.Namespace) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="postern-bench-", dir=options.scratch) as name:
        yield Path(name).resolve()


def process_tree(root: int) -> list[int]:
    parents = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            parents[int(name)] = int(
                Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1])
    tree = [root]
    for pid in tree:
        tree += [child for child, parent in parents.items() if parent == pid]
    return tree


def cpu_seconds(pids: list[int]) -> float:
    """User and kernel time of every thread, from the clock that clock_getcpuclockid(3) names."""
    return sum(time.clock_gettime((~pid << 3) | 2) for pid in pids)


def resident_kib(pids: list[int], kinds: str = "Anon|Shmem|File") -> int:
    """Pages that the processes share count in each."""
    status = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(map(int, re.findall(rf"^Rss(?:{kinds}):\s*(\d+)", status, re.MULTILINE)))
