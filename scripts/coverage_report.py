"""Reports what the programs of a coverage build have run: coverage_report.py BUILD_DIRECTORY

Prints a table of layers, and writes files.txt and uncovered.txt into the build directory.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYER = re.compile(r"proxy/[^/]+|broker|sandbox-glue|app")


@dataclass
class Reached:
    """Of one file. A template's branch is reached if any instance of it has been."""

    lines: dict[int, bool] = field(default_factory=lambda: defaultdict(bool))
    # By line, column, the condition's end, and its outcome.
    branches: dict[tuple[int, int, int, int, bool], bool] = field(
        default_factory=lambda: defaultdict(bool))


def export(build: Path, *options: str) -> str:
    # `postern` links every layer whole, so its map also places what the test programs counted.
    command = ["llvm-cov-19", "export", str(build / "postern"), "-skip-functions",
               f"-instr-profile={build / 'merged.profdata'}", *options]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def source_name(path: str) -> str:
    """A header is included through a link, and must count with the file itself."""
    resolved = Path(path).resolve()
    return str(resolved.relative_to(ROOT)) if resolved.is_relative_to(ROOT) else path


def measure(build: Path) -> dict[str, Reached]:
    profiles = sorted(build.glob("profiles/*.profraw"))
    if not profiles:
        sys.exit(f"coverage: {build}/profiles has no profile; run ./dev coverage")
    subprocess.run(["llvm-profdata-19", "merge", "-o", build / "merged.profdata", *profiles],
                   check=True)
    files: dict[str, Reached] = defaultdict(Reached)
    for entry in json.loads(export(build, "-skip-expansions"))["data"][0]["files"]:
        branches = files[source_name(entry["filename"])].branches
        for line, column, end_line, end_column, if_true, if_false, *_ in entry["branches"]:
            branches[line, column, end_line, end_column, True] |= was_run(if_true)
            branches[line, column, end_line, end_column, False] |= was_run(if_false)
    for section in export(build, "-format=lcov", "-skip-branches").split("SF:")[1:]:
        lines = files[source_name(section.partition("\n")[0])].lines
        for line, count in re.findall(r"^DA:(\d+),(\d+)", section, re.MULTILINE):
            lines[int(line)] |= was_run(int(count))
    return {name: only_code(name, files[name]) for name in sorted(files) if LAYER.match(name)}


def lines_of(name: str) -> list[str]:
    """Numbered from 1."""
    return ["", *(ROOT / name).read_text().split("\n")]


def only_code(name: str, reached: Reached) -> Reached:
    """Drops `while (true)`, a `switch` meeting none of its cases, which the compiler's warning
    rules out, and the declarations that Clang takes for a BOOST_DESCRIBE's body."""
    text = lines_of(name)
    for line in [line for line in reached.lines if text[line].startswith("BOOST_DESCRIBE_")]:
        while reached.lines.get(line) is False:
            del reached.lines[line]
            line += 1
    for branch in list(reached.branches):
        if text[branch[0]][:branch[3]].endswith("while (true)") or (
                text[branch[0]][:branch[1] - 1].endswith("switch (")):
            del reached.branches[branch]
    return reached


def was_run(count: int) -> bool:
    """Some counts are differences, and wrap below zero when a task is cancelled between the two."""
    return 0 < count < 1 << 62


def share(outcomes: Iterable[bool]) -> str:
    listed = list(outcomes)
    percent = f"{100 * sum(listed) / len(listed):.1f}%" if listed else "-"
    return f"{sum(listed):>7}/{len(listed):<6}{percent:>7}"


def table(groups: dict[str, list[Reached]]) -> Iterator[str]:
    width = max(map(len, groups))
    yield f"{'':{width}}{'Branches':>21}{'Lines':>21}"
    for name, files in groups.items():
        branches = share(taken for file in files for taken in file.branches.values())
        lines = share(run for file in files for run in file.lines.values())
        yield f"{name:{width}}{branches}{lines}"


def gaps(name: str, reached: Reached) -> Iterator[str]:
    """The lines that never ran, and the missing outcomes of conditions on those that did."""
    text = lines_of(name)
    found = [(line, 0, f"{name}:{line}: never run: {text[line].strip()}")
             for line, run in reached.lines.items() if not run]
    for (line, column, end_line, end_column, outcome), taken in reached.branches.items():
        if taken or not reached.lines.get(line):
            continue
        condition = text[line][column - 1:end_column - 1 if end_line == line else None]
        found.append(
            (line, column, f"{name}:{line}:{column}: never {str(outcome).lower()}: {condition}"))
    return (message for _, _, message in sorted(found))


def write(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines))


def main(build: Path) -> None:
    files = measure(build)
    layers: dict[str, list[Reached]] = defaultdict(list)
    for name, reached in files.items():
        layers[LAYER.findall(name)[0]].append(reached)
    write(build / "files.txt", table({name: [reached] for name, reached in files.items()}))
    write(build / "uncovered.txt", (gap for item in files.items() for gap in gaps(*item)))
    print(*table(layers | {"all": list(files.values())}), sep="\n")
    print(f"Each file is in {build}/files.txt, and each gap in {build}/uncovered.txt.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
