"""The row that times work on a large repository, under `postern run` and without it."""

import json
import random
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from command_rows import Command, under_postern
from common import KIB, Failure
from figures import Figure, interleaved
from slow_origin import GIT_ENVIRONMENT
from stage import Stage, made_up_text, need, output_of

LIVE, REVIEW, NATIVE = "Postern", "--review", "native"
FILES_A_DIRECTORY, LOG_REPEATS = 20, 20
CHANGED = "src/1/0/20.txt"
# Prints microseconds for each kind of work, and what shows that it was done.
SCRIPT = f"""
    timed() {{
        began=${{EPOCHREALTIME/./}}; "$@" > /dev/null; echo $((${{EPOCHREALTIME/./}} - began))
    }}
    read_all() {{ test "$(grep -rl needle src)" = src/0/0/0.txt; }}
    log() {{ for ((n = 0; n < {LOG_REPEATS}; ++n)); do git log -1; done; }}
    timed read_all; timed log; timed git status --short
    mkdir unpacked; timed tar -xf part.tar -C unpacked
    unpacked=$(find unpacked -type f | wc -l); rm -r unpacked
    echo $EPOCHREALTIME >> {CHANGED}; timed git add {CHANGED}
    timed git -c user.name=B -c user.email=b@bench.test -c gc.auto=0 commit -qm Change
    echo $unpacked; git status --short
"""


def history(files: int) -> Iterator[bytes]:
    """One commit, for `git fast-import`."""
    text = made_up_text(64 * KIB, random.Random(3))
    yield b"commit refs/heads/main\ncommitter B <b@bench.test> 1700000000 +0000\ndata 0\n"
    for number in range(files):
        directory = number // FILES_A_DIRECTORY
        content = b"%s %d\n%s" % (b"hay" if number else b"needle", number,
                                  text[number % (63 * KIB):][:KIB])
        yield b"M 644 inline src/%d/%d/%d.txt\ndata %d\n%s\n" % (
            directory % 10, directory // 10, number, len(content), content)


def write_workspace(work: Path, files: int) -> int:
    """Gives the number of files in its archive, which has a tenth of them."""
    def git(*arguments: str, stdin: bytes = b"") -> None:
        output_of(need("git"), *arguments, cwd=work, env=GIT_ENVIRONMENT, stdin=stdin)

    work.mkdir()
    git("init", "-q", "-b", "main")
    git("fast-import", "--quiet", stdin=b"".join(history(files)))
    git("reset", "-q", "--hard")
    git("archive", "-o", "part.tar", "HEAD", "src/0")
    (work / ".git/info/exclude").write_text("part.tar\n")
    # Until the index is a second newer than the files, git reads each of them again.
    time.sleep(1.1)
    git("update-index", "--refresh", "--force-write-index")
    return len([*work.glob("src/0/*/*")])


def wall_time(command: Command, directory: Path) -> float:
    began = time.perf_counter()
    output_of(*command[0], cwd=directory, env=command[1])
    return (time.perf_counter() - began) * 1000


def contenders(stage: Stage, root: Path, *command: str) -> dict[str, Command]:
    arguments, env = under_postern(stage, root, None, *command)
    return {LIVE: (arguments, env), REVIEW: ([*arguments[:2], REVIEW, *arguments[2:]], env),
            NATIVE: (list(command), GIT_ENVIRONMENT)}


def large_workspace(stage: Stage) -> list[Figure]:
    kinds = ("read", "log", "status", "unpack", "add", "commit", "start")
    samples: dict[str, dict[str, list[float]]] = {
        kind: {LIVE: [], REVIEW: [], NATIVE: []} for kind in kinds}
    with stage.directory() as root:
        work, tiny = root / "work", root / "tiny"
        tiny.mkdir()
        (root / "home").mkdir()
        archived = write_workspace(work, stage.options.files)
        working = contenders(stage, root, need("bash"), "-ec", SCRIPT)
        idle = contenders(stage, root, "true")
        arguments, env = idle[LIVE]
        said = subprocess.run(arguments, cwd=work, env=env, capture_output=True).stderr
        for name in interleaved(list(working), stage.options.pairs + 1):
            lines = output_of(*working[name][0], cwd=work, env=working[name][1]).decode().split()
            if lines[6:] != [str(archived)]:
                raise Failure(f"{name} gave a wrong result: {json.dumps(lines[6:12])}")
            if name == REVIEW:
                # Or else the next review would go on from its own commit.
                output_of(arguments[0], "changes", "discard", cwd=work, env=env)
            times = [int(line) / 1000 for line in lines[:6]]
            times[1] /= LOG_REPEATS
            start = (times[2] + wall_time(idle[LIVE], tiny) if name == NATIVE
                     else wall_time(idle[name], work))
            for kind, value in zip(kinds, [*times, start]):
                samples[kind][name].append(value)

    where = f"{stage.options.files:,} files"
    live = f"{where}, private git directory" if b"private git" in said else where
    return [*figures_of(samples, LIVE, live), *figures_of(samples, REVIEW, f"{where}, {REVIEW}")]


def figures_of(samples: dict[str, dict[str, list[float]]], name: str, where: str) -> list[Figure]:
    """The first round is not kept, and only a live workspace has targets."""
    def ratio(kind: str, title: str, yardstick: str, target: float) -> Figure:
        return Figure(f"{title}, {where}", "ms",
                      {LIVE: samples[kind][name][1:], yardstick: samples[kind][NATIVE][1:]},
                      [yardstick], target if name == LIVE else None)

    def added(kind: str, title: str) -> Figure:
        pairs = zip(samples[kind][name][1:], samples[kind][NATIVE][1:])
        return Figure(f"Added to {title}, {where}", "ms",
                      {LIVE: [ours - theirs for ours, theirs in pairs]},
                      target=10 if name == LIVE else None)

    return [ratio("read", "grep -r", NATIVE, 1.1), ratio("unpack", "tar -x", NATIVE, 1.1),
            added("log", "git log -1"), added("status", "git status"),
            added("add", "git add"), added("commit", "git commit"),
            ratio("start", "Start and end", "git status and a tiny run", 1)]
