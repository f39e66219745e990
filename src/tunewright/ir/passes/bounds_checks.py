"""Makes every access that has a site fail cleanly if it is out of range.

A check is left out where the index is in range by construction, and otherwise stands before the
outermost loop for which it is exact. Under a branch it stays where it is, but is skipped if the
index is in range whichever way the branches go.

Needs a kernel without masks, so it runs before points become lanes.
"""

from __future__ import annotations

from collections import defaultdict
from functools import reduce
from typing import NamedTuple

from tunewright.ir.dtypes import UINT64
from tunewright.ir.nodes import (
    Array,
    Block,
    Definition,
    Fail,
    Loop,
    Statement,
    Store,
    Value,
    defined_in,
    spans_of,
)
from tunewright.ir.passes.index_ranges import (
    Form,
    IndexRange,
    form_of,
    range_in_tile,
    range_over,
    weighted,
)
from tunewright.ir.rewriter import Rewriter


class _Check(NamedTuple):
    site: str
    array: Array
    dimension: int
    subject: Value
    exact: IndexRange | None
    """None if each element of the index must be looked at."""
    widest: IndexRange | None
    """If it is wider than `exact`: the range if all branches were taken."""


def insert_bounds_checks(definition: Definition) -> Definition:
    return _Checker(definition).run()


def _never_negative(form: Form) -> bool:
    return all(weight > 0 and (not term or term.op == "extent") for term, weight in form.items())


def _always_inside(found: IndexRange, extent: Value) -> bool:
    room = weighted((form_of(extent), 1), (found.greatest, -1), ({None: 1}, -1))
    return _never_negative(found.least) and _never_negative(room)


class _Checker(Rewriter):
    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self._tiled = {span.axis for span in spans_of(definition)}
        self._before: dict[Statement, list[_Check]] = defaultdict(list)
        self._done: list[set[Value]] = []
        self._find(definition.body, [])

    def _find(self, block: Block, loops: list[tuple[Loop, set[Value]]]) -> None:
        for statement in block:
            if isinstance(statement, Loop):
                self._find(statement.body, [(statement, defined_in(statement)), *loops])
            elif isinstance(statement, Value | Store) and statement.site:
                for dimension in range(len(statement.indices)):
                    self._place(statement, dimension, loops)

    def _place(
        self, access: Value | Store, dimension: int, loops: list[tuple[Loop, set[Value]]]
    ) -> None:
        array = access.array if isinstance(access, Store) else access.attribute
        index = access.indices[dimension]
        where: Statement = access
        exact = widest = range_in_tile(index, access.axes, self._tiled)
        for loop, inside in loops:
            if not widest or not (wider := range_over(loop, widest, inside)):
                break
            if exact is widest and not loop.condition:
                exact, where = wider, loop
            widest = wider
        if not (widest and _always_inside(widest, array.shape[dimension])):
            beyond = widest if widest and exact and widest[:2] != exact[:2] else None
            self._before[where].append(_Check(access.site, array, dimension, index, exact, beyond))

    def block(self, block: Block) -> None:
        self._done.append(set())
        for statement in block:
            for check in self._before.get(statement, ()):
                self._check(check)
            super().block([statement])
        self._done.pop()

    def _check(self, check: _Check) -> None:
        extent = check.array.shape[check.dimension]
        if not check.widest:
            return self._check_exactly(check, extent)
        may_fail, _ = self._escapes(check.widest, extent)
        with self.builder.loop(kind="if", condition=may_fail):
            self._done.append(set())
            self._check_exactly(check, extent)
            self._done.pop()

    def _check_exactly(self, check: _Check, extent: Value) -> None:
        build = self.builder
        if check.exact:
            fails, culprit = self._escapes(check.exact, extent)
            outside = fails
        else:
            culprit = self.new(check.subject)
            outside = self._outside(culprit, extent)
            fails = build.reduce("bitwise_or", outside, outside.axes)
        if fails.known is False or any(fails in done for done in self._done):
            return
        self._done[-1].add(fails)
        with build.loop(kind="if", condition=fails):
            if culprit.axes:
                culprits = build.pointwise("where", outside, culprit, -(2**63))
                culprit = build.reduce("maximum", culprits, culprits.axes)
            middle = f" is out of range for dimension {check.dimension}, whose extent is "
            build.effect(Fail("bounds", (f"{check.site}: index ", middle, ""), (culprit, extent)))

    def _outside(self, index: Value, extent: Value) -> Value:
        """As an unsigned number, a negative index is larger than any extent."""
        build = self.builder
        return build.pointwise(
            "greater_equal", build.cast(index, UINT64), build.cast(extent, UINT64)
        )

    def _sum(self, form: Form) -> Value:
        build, total = self.builder, self.builder.constant(form.get(None, 0) % 2**64)
        for term, weight in form.items():
            if term:
                total = build.pointwise(
                    "add", total, build.pointwise("multiply", self.new(term), weight)
                )
        return total

    def _escapes(self, found: IndexRange, extent: Value) -> tuple[Value, Value]:
        """Whether the range leaves the array, and an index that does."""
        build = self.builder
        least, greatest = self._sum(found.least), self._sum(found.greatest)
        low = self._outside(least, extent)
        steps = (self._sum(weighted((count, 1), ({None: 1}, -1))) for count in found.counts)
        faults = [low, *(self._outside(value, extent) for value in (greatest, *steps))]
        fails = reduce(lambda a, b: build.pointwise("bitwise_or", a, b), dict.fromkeys(faults))
        for begin, end in found.nonempty:
            runs = build.pointwise("less", self.new(begin) if begin else 0, self.new(end))
            fails = build.pointwise("bitwise_and", fails, runs)
        return fails, least if least is greatest else build.pointwise("where", low, least, greatest)
