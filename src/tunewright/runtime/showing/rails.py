"""Draws the flow between a plan's stages beside their rows, as a history of commits is drawn.

Each row has its own picture, whose lines run to its bottom edge. So rows may wrap and unfold.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tunewright.runtime.showing.outline import Stage
from tunewright.support.markup import Markup, tag

_DOT_Y, _MARGIN, _LANE, _WIDEST = 21, 9, 13, 65
_COLOURS = 5


def lanes_of(stages: Sequence[Stage]) -> list[tuple[int, int]]:
    """For each stage, its lane, and the last row to which it holds that."""
    ends = list(range(len(stages)))
    for row, stage in enumerate(stages):
        for source in stage.after:
            ends[source] = row
    held_to: dict[int, int] = {}
    lanes = []
    for row, end in enumerate(ends):
        lane = next(n for n in range(row + 1) if held_to.get(n, row) <= row)
        held_to[lane] = end
        lanes.append((lane, end))
    return lanes


def rails(stages: Sequence[Stage]) -> Iterator[Markup]:
    lanes = lanes_of(stages)
    last_lane = max((lane for lane, _ in lanes), default=0)
    step = min(_LANE, _WIDEST / max(last_lane, 1))
    xs = [_MARGIN + step * lane for lane, _ in lanes]
    colours = [f"lane{lane % _COLOURS}" for lane, _ in lanes]
    alive: list[int] = []
    for row, stage in enumerate(stages):
        alive, x = [n for n in alive if lanes[n][1] > row], xs[row]
        shapes = [tag(f"line.{colours[n]}", x1=xs[n], x2=xs[n], y1=0, y2="100%") for n in alive]
        for n in stage.after:
            curve = f"M{xs[n]:.1f} 0C{xs[n]:.1f} 14 {x:.1f} 6 {x:.1f} {_DOT_Y}"
            shapes.append(tag(f"path.{colours[n]}", d=curve))
        if lanes[row][1] > row:
            alive.append(row)
            shapes.append(tag(f"line.{colours[row]}", x1=x, x2=x, y1=_DOT_Y, y2="100%"))
        kind = "host" if stage.label.device == "numpy" else colours[row]
        shapes.append(tag(f"circle.{kind}", cx=x, cy=_DOT_Y, r=4.5))
        width = 2 * _MARGIN + step * last_lane
        yield tag("svg.rail", shapes, width=width, aria_hidden="true")
