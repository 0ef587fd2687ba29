"""A run's results as JSON and as a Markdown table, and their place in the manual."""

import json
import os
import platform
import re
import statistics
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path

from chart import draw
from common import CHECKOUT, Failure
from figures import Figure, rounded
from stage import find

VERSION = 1
MANUAL = CHECKOUT / "docs/reference/performance.md"
VERSION_FLAGS = {"haproxy": "-v", "nginx": "-v", "squid": "-v", "mitmdump": "--version",
                 "openssl": "version", "bwrap": "--version", "git": "--version", "npm": "-v"}


@dataclass
class Results:
    setting: str  # the command, the hardware and the software
    rows: dict[str, list[Figure]]

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "results.json").write_text(json.dumps({"version": VERSION, **asdict(self)}))
        (directory / "results.md").write_text(self.markdown())
        (directory / "results.svg").write_text(draw(self.figures()))

    @staticmethod
    def load(path: Path) -> "Results":
        try:
            stored = json.loads(path.read_text())
            if stored["version"] != VERSION:
                raise Failure(f"{path} has version {stored['version']}, and not {VERSION}")
            return Results(stored["setting"], {row: [Figure(**figure) for figure in figures]
                                               for row, figures in stored["rows"].items()})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise Failure(f"{path} holds no results: {error}") from error

    def figures(self) -> list[Figure]:
        return [figure for figures in self.rows.values() for figure in figures]

    def markdown(self) -> str:
        lines = ["| Work | Postern | Others | Result (lowest–highest) | Target | Holds |",
                 "|---|---|---|---|---|---|"]
        for figure in self.figures():
            lines.append(f"| {' | '.join(cells(figure))} |")
        return "\n".join([*lines, "", self.setting, ""])

    def publish(self) -> None:
        start, end = "<!-- results -->\n", "<!-- end of results -->\n"
        before, _, rest = MANUAL.read_text().partition(start)
        if end not in rest:
            raise Failure(f"{MANUAL} lacks the comments that mark the table's place")
        MANUAL.write_text(f"{before}{start}\n{self.markdown()}\n{end}{rest.partition(end)[2]}")
        MANUAL.with_suffix(".svg").write_text(draw(self.figures()))


def cells(figure: Figure) -> list[str]:
    others = ", ".join(f"{name} {rounded(figure.median(name))}"
                       for name in figure.samples if name != figure.subject)
    result = figure.result_text
    if len(figure.judged) > 1:
        result += f" ({rounded(min(figure.judged))}–{rounded(max(figure.judged))})"
    noise = f" + {rounded(figure.noise)} of noise" if figure.noise else ""
    verdict = ["", ""] if figure.target is None else [
        f"{figure.target:g}{figure.suffix}{noise}", "**No**" if figure.missed else "Yes"]
    return [figure.title, f"{rounded(figure.median(figure.subject))} {figure.unit}", others, result,
            *verdict]


def summary(figure: Figure) -> str:
    title, ours, others, result, target, _ = cells(figure)
    text = f"{title}: {ours}" + (f"; {others}" if others else "") + f"\n    {result}"
    if figure.yardstick:
        # A cost that comes seldom, such as compressing a rotated log, shows only in the means.
        means = [statistics.mean(figure.samples[name])
                 for name in (figure.subject, figure.yardstick)]
        text += f", by the means {rounded(means[0] / means[1])}×"
    return text + (f"; target {target}: {'MISSED' if figure.missed else 'holds'}" if target else "")


def describe_setting(command: str, pairs: int, seconds: float) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    versions = []
    for name, flag in VERSION_FLAGS.items():
        if path := find(name):
            said = subprocess.run([path, flag], capture_output=True, text=True)
            if number := re.search(r"\d+(\.\d+)+", said.stdout + said.stderr):
                versions.append(f"{name} {number[0]}")
    return (f"Measured by `{command}`, with {pairs} pairs of {seconds:g} s.\n"
            f"Hardware: {len(os.sched_getaffinity(0))} cores of "
            f"{model[1] if model else platform.machine()}, {memory:.0f} GiB.\n"
            f"Software: Linux {platform.release().partition('-')[0]}, "
            f"{platform.freedesktop_os_release()['PRETTY_NAME']}, {', '.join(versions)}.")
