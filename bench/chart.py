"""Draws each result against its target, as SVG."""

import math
from xml.sax.saxutils import escape

from figures import Figure

WIDTH, LEFT, RIGHT, TOP, ROW = 900, 345, 700, 62, 25
LOWEST, HIGHEST = 1 / 4, 4
TICKS = {1 / 4: "≤ ¼", 1 / 2: "½", 1: "target", 2: "2×", 4: "≥ 4×"}
# The chart has a background of its own, since a page's theme need not be the system's.
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --grid: #dfe3e8; --holds: #0969da;
      --misses: #bc4c00; font: 13px system-ui, sans-serif }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9198a1; --grid: #2a313c; --holds: #58a6ff;
        --misses: #f0883e } }
rect { fill: #fff; fill: var(--paper) }
text { fill: var(--ink) } .faint { fill: var(--faint) }
.grid { stroke: #dfe3e8; stroke: var(--grid) } .target { stroke: #59636e; stroke: var(--faint) }
.holds { color: #0969da; color: var(--holds) } .misses { color: #bc4c00; color: var(--misses) }
"""


def position(share: float) -> float:
    """Of a result that is this share of its target. Those off the scale stand at its ends."""
    bounded = min(max(share, LOWEST), HIGHEST)
    return round(LEFT + (RIGHT - LEFT) * math.log(bounded / LOWEST, HIGHEST / LOWEST), 1)


def text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    return (f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}" class="{style}">'
            f"{escape(words)}</text>")


def mark(low: float, middle: float, high: float, y: float, missed: bool) -> str:
    """The shape tells a miss as well as the colour does."""
    point = (f'<path d="M{middle} {y - 6}l6 6-6 6-6-6z"/>' if missed
             else f'<circle cx="{middle}" cy="{y}" r="4.5"/>')
    return (f'<g class="{"misses" if missed else "holds"}" fill="currentColor">'
            f'<path d="M{low} {y}H{high}" stroke="currentColor" stroke-width="2"/>{point}</g>')


def draw(figures: list[Figure]) -> str:
    shown = [(figure, figure.target) for figure in figures if figure.target]
    bottom = TOP + ROW * len(shown)
    parts = [text(12, 18, "Each result over its target: the median, and the lowest to the highest"),
             mark(RIGHT + 25, RIGHT + 25, RIGHT + 25, 18, False), text(RIGHT + 36, 18, "holds"),
             mark(RIGHT + 100, RIGHT + 100, RIGHT + 100, 18, True), text(RIGHT + 111, 18, "misses")]
    for share, label in TICKS.items():
        parts += [f'<path d="M{position(share)} {TOP - 4}V{bottom}" '
                  f'class="{"target" if share == 1 else "grid"}"/>',
                  text(position(share), TOP - 15, label, "middle", "faint")]
    for number, (figure, target) in enumerate(shown):
        y = TOP + ROW * number + ROW // 2
        low, middle, high = (position(value / target)
                             for value in (min(figure.judged), figure.result, max(figure.judged)))
        parts += [text(LEFT - 14, y, figure.title, "end"),
                  mark(low, middle, high, y, figure.missed),
                  text(RIGHT + 20, y, figure.result_text, style="faint")]
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 12}" '
        f'viewBox="0 0 {WIDTH} {bottom + 12}" role="img">',
        "<title>Postern's benchmark results against their targets</title>",
        f'<style>{STYLE}</style><rect width="100%" height="100%" rx="6"/>', *parts, "</svg>\n"])
