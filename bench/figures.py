"""A row's samples, and how they are judged."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field


def interleaved(names: Sequence[str], pairs: int) -> Iterator[str]:
    """Each name once a round. The order turns round, so that a drift favours nobody."""
    for number in range(pairs):
        yield from reversed(names) if number % 2 else names


@dataclass
class Figure:
    title: str
    unit: str
    samples: dict[str, list[float]]  # one a round for each contender; the first is judged
    against: list[str] = field(default_factory=list)  # the best of these is the yardstick
    target: float | None = None  # for the ratio, or with no yardstick for the value
    noise: float = 0  # by how much the result may exceed the target, where the run has measured it

    @property
    def subject(self) -> str:
        return next(iter(self.samples))

    @property
    def yardstick(self) -> str | None:
        return min(self.against, key=self.median) if self.against else None

    def median(self, name: str) -> float:
        return statistics.median(self.samples[name])

    @property
    def judged(self) -> list[float]:
        """Each round's ratio, or with no yardstick its value."""
        ours = self.samples[self.subject]
        if not self.yardstick:
            return ours
        # Noise can leave a peer's added latency at or below zero, and that round counts as lost.
        return [value / theirs if theirs > 0 else float("inf")
                for value, theirs in zip(ours, self.samples[self.yardstick], strict=True)]

    @property
    def result(self) -> float:
        return statistics.median(self.judged)

    @property
    def missed(self) -> bool:
        return self.target is not None and self.result > self.target + self.noise

    @property
    def suffix(self) -> str:
        return "×" if self.yardstick else f" {self.unit}"

    @property
    def result_text(self) -> str:
        yardstick = f" vs {self.yardstick}" if self.yardstick else ""
        return rounded(self.result) + self.suffix + yardstick


def rounded(value: float) -> str:
    """To three digits, or to a whole number."""
    size = abs(value)
    digits = 0 if size >= 100 or size == 0 else 1 if size >= 10 else 2 if size >= 0.2 else 3
    return f"{value:,.{digits}f}"
