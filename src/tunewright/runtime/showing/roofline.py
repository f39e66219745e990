"""Plots the CPU kernels of a plan against the machine's ceilings."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tunewright.runtime.showing.outline import Stage
from tunewright.runtime.showing.work import Work, work_of
from tunewright.support import markup
from tunewright.support.markup import Content, Markup, counted, tag

if TYPE_CHECKING:
    from tunewright.backends.cpu.ceiling import Ceiling

_WIDTH, _HEIGHT = 420, 280
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 406, 12, 240
_MOST_NAMED = 6


class Point(NamedTuple):
    number: int
    stage: Stage
    work: Work
    nanoseconds: float

    @property
    def intensity(self) -> float:
        return self.work.operations / self.work.traffic

    @property
    def rate(self) -> float:
        return self.work.operations / self.nanoseconds

    @property
    def total_ns(self) -> float:
        return self.nanoseconds * self.stage.launches


def points_of(stages: Sequence[Stage]) -> tuple[list[Point], Counter[str]]:
    """Those that take most time come first. The others are counted by the reason."""
    points, left_out = [], Counter[str]()
    for number, stage in enumerate(stages):
        if stage.call is None:
            continue
        if stage.label.device != "cpu":
            left_out["only the CPU's ceilings are measured"] += 1
        elif not stage.median_ns:
            left_out["not timed"] += 1
        elif not stage.was_timed_at_this_size:
            left_out["timed at another size"] += 1
        elif (work := work_of(stage.call)) is None:
            left_out["the work depends on the arguments' values"] += 1
        elif not (work.operations and work.traffic):
            left_out["no arithmetic"] += 1
        else:
            points.append(Point(number, stage, work, stage.median_ns))
    return sorted(points, key=lambda each: -each.total_ns), left_out


def roofline(stages: Sequence[Stage], measure: Callable[[], Ceiling], anchor: str) -> Content:
    points, left_out = points_of(stages)
    notes = [
        tag("p.note", f"{counted(n, 'kernel')} left out: {why}.") for why, n in left_out.items()
    ]
    if not points:
        return notes
    ceiling = measure()
    rows = [_row(each, ceiling, anchor) for each in points]
    headings = "kernel", "op/byte", "Gop/s", "GB/s", "of roof"
    first, rest = (
        markup.table(headings, part, range(1, 5))
        for part in (rows[:_MOST_NAMED], rows[_MOST_NAMED:])
    )
    if any(each.rate > each.intensity * ceiling.read_gb_per_s for each in points):
        notes.append(tag("p.note", "A kernel above the slope found its data in the caches."))
    more = markup.folded(f"{len(rows) - _MOST_NAMED} more", rest) if rows[_MOST_NAMED:] else None
    return tag("div.roofline", _Plot(points, ceiling).svg(anchor), tag("div", first, more, notes))


def _peak(ceiling: Ceiling, is_double: bool) -> float:
    return ceiling.float32_gflops / (2 if is_double else 1)


def _row(point: Point, ceiling: Ceiling, anchor: str) -> list[Content]:
    roof = min(_peak(ceiling, point.work.is_double), point.intensity * ceiling.read_gb_per_s)
    name = tag("a", tag("code", point.stage.label.name), href=f"#{anchor}-{point.number}")
    figures = point.intensity, point.rate, point.work.traffic / point.nanoseconds
    return [name, *map(_figure, figures), f"{point.rate / roof:.0%}"]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


class _Plot:
    """Both axes are logarithmic, and span whole decades."""

    def __init__(self, points: Sequence[Point], ceiling: Ceiling) -> None:
        self._points, self._ceiling, self._slope = points, ceiling, ceiling.read_gb_per_s
        ridge = ceiling.float32_gflops / self._slope
        self._xs = _decades([ridge / 8, ridge * 4, *(each.intensity for each in points)])
        foot = self._slope * 10.0 ** self._xs[0]
        self._ys = _decades([foot * 1.3, ceiling.float32_gflops * 1.2, *(p.rate for p in points)])

    def _x(self, value: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (math.log10(value) - self._xs[0]) / (len(self._xs) - 1)

    def _y(self, value: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (math.log10(value) - self._ys[0]) / (len(self._ys) - 1)

    def svg(self, anchor: str) -> Markup:
        shapes = self._axes(), self._roofs(), self._dots(anchor)
        box = f"0 0 {_WIDTH} {_HEIGHT}"
        return tag("svg.plot", shapes, viewBox=box, role="img", aria_label="Roofline")

    def _axes(self) -> Iterator[Markup]:
        for value in (10.0**power for power in self._xs):
            x = self._x(value)
            yield tag("line.grid", x1=x, x2=x, y1=_TOP, y2=_BOTTOM)
            yield tag("text", f"{value:g}", x=x, y=_BOTTOM + 15, text_anchor="middle")
        for value in (10.0**power for power in self._ys):
            y = self._y(value)
            yield tag("line.grid", x1=_LEFT, x2=_RIGHT, y1=y, y2=y)
            yield tag("text", f"{value:g}", x=_LEFT - 6, y=y + 4, text_anchor="end")
        middle = (_LEFT + _RIGHT) / 2
        yield tag("text", "operations per byte", x=middle, y=_HEIGHT - 6, text_anchor="middle")
        turned = f"translate(11 {(_TOP + _BOTTOM) / 2}) rotate(-90)"
        yield tag("text", "Gop/s", transform=turned, text_anchor="middle")

    def _roofs(self) -> Iterator[Markup]:
        peak, least = self._ceiling.float32_gflops, 10.0 ** self._xs[0]
        x, y = self._x(peak / self._slope), self._y(peak)
        foot = self._y(least * self._slope)
        roof = f"M{_LEFT} {foot:.1f}L{x:.1f} {y:.1f}H{_RIGHT}"
        yield tag("path.under", d=f"{roof}V{_BOTTOM}H{_LEFT}Z")
        yield tag("path.roof", d=roof)
        yield tag("text", f"float32 {peak:,.0f}", x=_RIGHT - 4, y=y - 5, text_anchor="end")
        angle = math.degrees(math.atan2(y - foot, x - _LEFT))
        along = f"translate({_LEFT} {foot:.1f}) rotate({angle:.1f})"
        yield tag("text", f"memory {_figure(self._slope)} GB/s", x=16, y=-6, transform=along)
        if any(each.work.is_double for each in self._points):
            half = _peak(self._ceiling, True)
            x, y = self._x(half / self._slope), self._y(half)
            yield tag("path.roof.double", d=f"M{x:.1f} {y:.1f}H{_RIGHT}")
            yield tag("text", f"float64 {half:,.0f}", x=_RIGHT - 4, y=y + 14, text_anchor="end")

    def _dots(self, anchor: str) -> Iterator[Markup]:
        """A dot's area grows with its time. The dearest are named, where there is room."""
        named: list[tuple[float, float]] = []
        for point in self._points:
            x, y, name = self._x(point.intensity), self._y(point.rate), point.stage.label.name
            radius = 2.5 + 3.5 * math.sqrt(point.total_ns / self._points[0].total_ns)
            title = f"{name}: {_figure(point.rate)} Gop/s at {_figure(point.intensity)} op/byte"
            dot = tag("circle", tag("title", title), cx=x, cy=y, r=radius)
            yield tag("a", dot, href=f"#{anchor}-{point.number}")
            is_clear = all(abs(x - a) > 90 or abs(y - b) > 14 for a, b in named)
            if is_clear and len(named) < _MOST_NAMED:
                named.append((x, y))
                short = name if len(name) <= 18 else f"…{name[-17:]}"
                side = "end" if x > _RIGHT - 60 else "start" if x < _LEFT + 60 else "middle"
                yield tag("text.name", short, x=x, y=y + radius + 13, text_anchor=side)


def _decades(values: Sequence[float]) -> range:
    low, high = math.log10(min(values) / 1.2), math.log10(max(values) * 1.2)
    return range(math.floor(low), math.ceil(high) + 1)
