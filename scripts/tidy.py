"""Runs clang-tidy on a build's translation units, but not on those that passed as they are now."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = ["clang-tidy-19", "--quiet"]
# All of this unit's code is Catch2's.
LEFT_OUT = ROOT / "tests/unit/catch_main.cpp"
UNUSED_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Unit:
    file: Path
    directory: Path
    command: str

    def inputs(self) -> list[Path]:
        """Every file that the compiler reads. Empty if it can't tell."""
        words = shlex.split(self.command)
        output = words.index("-o")
        result = subprocess.run([*words[:output], *words[output + 2:], "-M", "-w"],
                                cwd=self.directory, capture_output=True, text=True)
        if result.returncode != 0:
            return []
        names = re.findall(r"(?:\\ |[^\s\\])+", result.stdout)[1:]
        return [self.directory / name.replace("\\ ", " ") for name in names]


def digest(content: bytes) -> bytes:
    """The same wherever the checkout lies, so that a fresh clone finds earlier results."""
    return hashlib.sha256(content.replace(bytes(ROOT), b"")).digest()


@functools.cache
def file_digest(path: Path) -> bytes:
    return digest(bytes(path) + b"\0" + path.read_bytes())


def check(unit: Unit, build: Path, cache: Path, version: bytes) -> bool:
    inputs = unit.inputs()
    config = subprocess.check_output([*TIDY, "--dump-config", str(unit.file), "--"])
    parts = [version, config, unit.command.encode(), *map(file_digest, [Path(__file__), *inputs])]
    passed = cache / digest(b"\0".join(parts)).hex()
    if inputs and passed.exists():
        passed.touch()
        return True

    start = time.monotonic()
    result = subprocess.run([*TIDY, "-p", str(build), str(unit.file)], text=True, errors="replace",
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    findings = result.stdout if result.returncode != 0 else ""
    print(f"{os.path.relpath(unit.file, ROOT)}: {time.monotonic() - start:.0f} s\n{findings}",
          end="", flush=True)
    if inputs and result.returncode == 0:
        passed.touch()
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the directory of compile_commands.json")
    parser.add_argument("cache", type=Path, help="where to remember the units that passed")
    parser.add_argument("pattern", nargs="?", default="", help="only units whose path has this")
    arguments = parser.parse_args()

    entries = json.loads((arguments.build / "compile_commands.json").read_text())
    units = [Unit(Path(entry["file"]), Path(entry["directory"]), entry["command"])
             for entry in entries
             if arguments.pattern in entry["file"] and Path(entry["file"]) != LEFT_OUT]
    if not units:
        parser.error("no translation unit matches")
    arguments.cache.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([TIDY[0], "--version"])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(
            lambda unit: check(unit, arguments.build, arguments.cache, version), units))

    for entry in arguments.cache.iterdir():
        if time.time() - entry.stat().st_mtime > UNUSED_SECONDS:
            entry.unlink()
    print(f"clang-tidy: {results.count(False)} of {len(units)} translation units have findings")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
