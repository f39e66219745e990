"""The least and greatest value of an index over the loops around it, as linear forms."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from tunewright.ir.analysis import ancestors
from tunewright.ir.nodes import Axis, Loop, Span, Value, linear_weights

Form: TypeAlias = dict[Value | None, int]
"""A weight for each value that is not linear itself, and under None a constant."""

_LARGEST_WEIGHT = 1 << 14
"""With weights this small, a range no longer than an array cannot wrap around in 64 bits."""


def weighted(*parts: tuple[Form, int]) -> Form:
    total: Counter[Value | None] = Counter()
    for form, scale in parts:
        total.update({term: weight * scale for term, weight in form.items()})
    return {term: weight for term, weight in total.items() if weight}


def form_of(value: Value) -> Form:
    forms: dict[Value, Form] = {}
    for part in ancestors([value], lambda part: bool(linear_weights(part))):
        form: Form = {part: 1}
        if part.op == "constant":
            form = weighted(({None: 1}, part.known))
        elif weights := linear_weights(part):
            whole = weighted(*zip((forms[o] for o in part.operands), weights, strict=True))
            if all(abs(weight) <= _LARGEST_WEIGHT for term, weight in whole.items() if term):
                form = whole
        forms[part] = form
    return forms[value]


class IndexRange(NamedTuple):
    least: Form
    greatest: Form
    nonempty: tuple[tuple[Value | None, Value], ...]
    """The access happens only if each pair is in ascending order. None stands for zero."""
    counts: tuple[Form, ...]
    """The lengths of the loops that the index runs with, which no array may be shorter than."""

    def values(self) -> Iterator[Value]:
        forms = (self.least, self.greatest, *self.counts)
        yield from (term for form in forms for term in form if term)
        yield from (value for pair in self.nonempty for value in pair if value)


def range_in_tile(index: Value, axes: tuple[Axis, ...], tiled: set[Axis]) -> IndexRange | None:
    """None if the index is not evenly spaced along its axes."""
    form = form_of(index)
    least = greatest = {term: weight for term, weight in form.items() if not (term and term.axes)}
    counts = []
    for term, weight in form.items():
        if term and term.axes:
            if term.op != "iota":
                return None
            length = form_of(term.axes[0].length)
            last = weighted((length, weight), ({None: -1}, weight))
            least = weighted((least, 1), (last, weight < 0))
            greatest = weighted((greatest, 1), (last, weight > 0))
            counts += [] if term.axes[0] in tiled else [length]
    nonempty = tuple((None, axis.length) for axis in axes if axis not in tiled)
    return IndexRange(least, greatest, nonempty, tuple(counts))


def range_over(loop: Loop, inner: IndexRange, defined_inside: set[Value]) -> IndexRange | None:
    """The range over all of a loop's iterations, if it can be told before the loop."""
    least, greatest, nonempty, counts = inner
    for span in loop.spans:
        points = loop.kind == "points"
        lowest, highest = _peak(weighted((least, -1)), span, points), _peak(greatest, span, points)
        if lowest is None or highest is None:
            return None
        if span.start in least:
            counts += (weighted((form_of(span.end), 1), (form_of(span.begin), -1)),)
        least, greatest = weighted((lowest, -1)), highest
        nonempty += ((span.begin, span.end),)
    outer = IndexRange(least, greatest, nonempty, counts)
    return outer if defined_inside.isdisjoint(outer.values()) else None


def _peak(form: Form, span: Span, points: bool) -> Form | None:
    """The form's greatest value over the span's tiles."""
    static = 1 if points else span.axis.static
    rest = dict(form)
    with_start, with_length = rest.pop(span.start, 0), rest.pop(span.axis.length, 0)
    if with_start <= 0 and not with_length:
        return weighted((rest, 1), (form_of(span.begin), with_start))
    if static:
        return weighted((rest, 1), (form_of(span.end), with_start), ({None: -static}, with_start))
    if with_start == with_length > 0:
        return weighted((rest, 1), (form_of(span.end), with_start))
    return None
