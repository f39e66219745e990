"""Refuses parallel loops whose iterations plainly get in one another's way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from tunewright.ir.analysis import ancestors
from tunewright.ir.nodes import Block, Loop, Span, Store, Value, defined_in
from tunewright.language.frontend.errors import Mistake, Place
from tunewright.language.frontend.values import ArrayView

_NEIGHBOURS = 2
"""A longer shift may be meant to pass the end of a loop whose length is not known."""


class Access(NamedTuple):
    view: ArrayView
    indices: tuple[Value, ...]
    writes: bool
    place: Place

    @property
    def name(self) -> str:
        return self.view.alias or self.view.array.name


def _same_indices(ours: Sequence[Value], theirs: Sequence[Value]) -> bool:
    @cache
    def same(a: Value, b: Value) -> bool:
        # The builder does not share equal values between the sides of a branch.
        if a is b or a.op == "bound":
            return a is b
        forms = [(v.op, v.dtype, v.axes, v.over, v.attribute, len(v.operands)) for v in (a, b)]
        return forms[0] == forms[1] and all(map(same, a.operands, b.operands))

    return all(map(same, ours, theirs))


def refuse_crossed_aliases(accesses: Sequence[Access]) -> None:
    """An array that is passed twice must be used at the same indices under both names."""
    repeated = {each.view.array for each in accesses if each.view.alias}
    for write in (each for each in accesses if each.writes and each.view.array in repeated):
        for other in accesses:
            is_alias = other.view.array is write.view.array and other.name != write.name
            if is_alias and not _same_indices(write.indices, other.indices):
                raise Mistake(
                    f"`{write.name}` and `{other.name}` are the same array, and this parallel "
                    f"loop writes `{write.name}` at other indices than it uses `{other.name}`",
                    "pass a copy for one of them",
                    other.place,
                )


def refuse_shared_updates(accesses: Sequence[Access], spans: Sequence[Span], body: Block) -> None:
    """Finds an update, as in `out[0] += x[i]`, that all steps of a dimension make to one place."""
    inner = {value for value in defined_in(Loop((), "parallel", body=body)) if value.op == "bound"}
    for span in filter(_may_repeat, spans):
        for store in _repeated_stores(body, inner | {span.start, span.axis.length}):
            is_own = span.start in ancestors([store.value], lambda _: True)
            if is_own or _reads_itself(store):
                raise Mistake(
                    f"the iterations over `{span.axis.name}` run in parallel, and would all "
                    f"update the same element of `{store.array.name}`",
                    "use tw.atomic_add (or tw.atomic_min, tw.atomic_max), or make that "
                    "dimension an inner loop",
                    _place_of(store, accesses),
                )


def refuse_recurrences(accesses: Sequence[Access], spans: Sequence[Span], body: Block) -> None:
    """Finds a step that always reads what a neighbour writes, as in `x[i] += x[i - 1]`."""
    loads = [each for each in body if isinstance(each, Value) and each.op == "load"]
    for store in (each for each in body if isinstance(each, Store) and not each.atomic):
        for load in (each for each in loads if each.attribute is store.array):
            if span := _shifted_along(store.indices, load.indices, spans):
                raise Mistake(
                    f"the iterations over `{span.axis.name}` run in parallel, and each would read "
                    f"an element of `{store.array.name}` that another writes",
                    "write to a second array, or use `range` for a loop that must run in order",
                    _place_of(store, accesses),
                )


def _place_of(store: Store, accesses: Sequence[Access]) -> Place:
    return next(each.place for each in accesses if each.writes and each.indices == store.indices)


def _shifted_along(
    ours: Sequence[Value], theirs: Sequence[Value], spans: Sequence[Span]
) -> Span | None:
    """A span along which the two differ by a few steps, if they differ in no other way."""
    found = None
    for index, other in zip(ours, theirs, strict=True):
        (terms, shift), (other_terms, other_shift) = _summed(index), _summed(other)
        if len(terms) != len(other_terms) or not _same_indices(terms, other_terms):
            return None
        if distance := abs(shift - other_shift):
            found = next((span for span in spans if span.start in terms), None)
            if not found or not _has_steps_apart(found, distance):
                return None
            addends = (term for each in ours for term in _summed(each)[0])
            if sum(found.start in ancestors([term], lambda _: True) for term in addends) > 1:
                return None
    return found


def _summed(index: Value) -> tuple[list[Value], int]:
    """The terms that are not constant, and the sum of the others."""
    if index.op == "constant":
        return [], int(index.known)
    if index.op == "add" or (index.op == "subtract" and index.operands[1].op == "constant"):
        (left, first), (right, second) = map(_summed, index.operands)
        return left + right, first + second if index.op == "add" else first - second
    return [index], 0


def _has_steps_apart(span: Span, distance: int) -> bool:
    begin, end = span.begin.known, span.end.known
    reach = _NEIGHBOURS if begin is None or end is None else end - begin - 1
    return _may_repeat(span) and distance <= reach


def _may_repeat(span: Span) -> bool:
    begin, end = span.begin.known, span.end.known
    return begin is None or end is None or end - begin > (span.size or 1)


def _repeated_stores(block: Block, varying: set[Value]) -> Iterator[Store]:
    """The plain stores of which neither the place nor whether they happen can vary."""

    def varies(values: Sequence[Value]) -> bool:
        parts = ancestors(values, lambda _: True)
        return any(part in varying and part.op != "constant" for part in parts)

    for each in block:
        if isinstance(each, Store) and not each.atomic and not varies(each.indices):
            yield each
        elif isinstance(each, Loop) and each.kind == "tiles":
            bounds = [bound for span in each.spans for bound in (span.begin, span.end)]
            if not varies(bounds):
                yield from _repeated_stores(each.body, varying - {s.start for s in each.spans})


def _reads_itself(store: Store) -> bool:
    loads = (part for part in ancestors([store.value], lambda _: True) if part.op == "load")
    return any(
        load.attribute is store.array and _same_indices(load.indices, store.indices)
        for load in loads
    )
