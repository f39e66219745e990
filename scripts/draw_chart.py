"""Draws the README's chart from the tuned scores in `docs/performance.md`.

Run `python scripts/draw_chart.py` after changing those tables.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
CHART = DOCS / "speed.svg"
SECTIONS = ("NumPy functions", "Whole programs")

_PANEL, _LABELS, _ROW, _TOP = 430, 170, 21, 62
_DOUBLING = 40
"""Pixels from one ratio to twice that."""
_TIMES = "\N{MULTIPLICATION SIGN}"
_TICKS = (1, 2, 4, 8, 16, 32)


def scores(section: str) -> dict[str, float]:
    """From the first table under the heading, by the words that tell its rows apart."""
    text = (DOCS / "performance.md").read_text().partition(f"\n## {section}\n")[2]
    table = next(part for part in text.split("\n\n") if part.startswith("|"))
    head, _, *rows = ([c.strip() for c in line.split("|")[1:-1]] for line in table.splitlines())
    column = head.index("tuned score")
    found = {row[0].replace("`", ""): row[column] for row in rows if not row[0].startswith("**")}
    names = [title.partition(", ")[0] for title in found]
    return {
        name if names.count(name) == 1 else title.partition(" by ")[0]: float(score.rstrip(_TIMES))
        for name, (title, score) in zip(names, found.items(), strict=True)
    }


def _text(x: float, y: float, words: str, anchor: str = "start", more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{more}>{escape(words)}</text>'


def _panel(left: int, section: str, bottom: int) -> Iterator[str]:
    origin = left + _LABELS
    yield _text(origin, _TOP - 12, section, more=' font-weight="bold"')
    for tick in _TICKS:
        x = origin + _DOUBLING * math.log2(tick)
        colour = "#444" if tick == 1 else "#ddd"
        yield f'<path d="M{x:.0f} {_TOP - 4}V{bottom}" stroke="{colour}"/>'
        yield _text(x, bottom + 15, f"{tick}{_TIMES}", "middle", ' fill="#666"')
    ranked = sorted(scores(section).items(), key=lambda pair: -pair[1])
    for row, (name, score) in enumerate(ranked):
        y, end = _TOP + row * _ROW, origin + _DOUBLING * math.log2(score)
        bar = f'x="{min(origin, end):.1f}" y="{y}" width="{abs(end - origin):.1f}" height="14"'
        yield f'<rect {bar} fill="#2a6fb0"/>'
        yield _text(min(origin, end) - 8, y + 11, name, "end")
        yield _text(max(origin, end) + 5, y + 11, f"{score:.1f}{_TIMES}")


def chart() -> str:
    bottom = _TOP + _ROW * max(len(scores(section)) for section in SECTIONS)
    width, height = _PANEL * len(SECTIONS), bottom + 26
    title = "Speed over the fastest of NumPy, PyTorch, torch.compile and JAX, on a log scale"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        _text(width / 2, 22, title, "middle", ' font-size="14"'),
        *(line for n, name in enumerate(SECTIONS) for line in _panel(n * _PANEL, name, bottom)),
        "</svg>\n",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    CHART.write_text(chart())
