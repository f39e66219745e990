"""Redoes the bounds checks that run on the device in 32 bits, where that finds the same faults.

It leaves dead values behind.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from tunewright.backends.records import AddressType
from tunewright.backends.webgpu.adapter import Capabilities
from tunewright.backends.webgpu.assumptions import MODEST, kernel_ranges
from tunewright.backends.webgpu.ranges import NARROW, Range, Ranges
from tunewright.ir.analysis import is_fixed, use_counts
from tunewright.ir.dtypes import FLOAT32, INT32, INT64, UINT64
from tunewright.ir.nodes import Definition, Fail, Print, Store, Value, walk
from tunewright.ir.passes.index_ranges import form_of
from tunewright.ir.rewriter import Rewriter

_UINT32 = np.dtype(np.uint32)
_ESTIMABLE = 2**47
"""A float32 sum of a few terms up to this size is off by much less than `MODEST`."""


def narrow_checks(
    definition: Definition, address_type: AddressType, capabilities: Capabilities
) -> Definition:
    ranges = kernel_ranges(definition, address_type, capabilities)
    return _Narrower(definition, ranges, capabilities.int64).run()


class _Narrower(Rewriter):
    def __init__(self, definition: Definition, ranges: Ranges, has_int64: bool) -> None:
        super().__init__(definition)
        self._ranges, self._has_int64 = ranges, has_int64
        uses = use_counts(definition.body)
        failures = (each for each in walk(definition.body) if isinstance(each, Fail))
        culprits = (each.operands[0] for each in failures if each.error == "bounds")
        greatest = (each.operands[0] for each in culprits if each.op == "reduce")
        self._culprit_tiles = {each for each in greatest if each.op == "where" and uses[each] == 1}
        self._other_uses = uses - _index_uses(definition)

    def value(self, value: Value) -> Value:
        build = self.builder
        if self._is_clamped(value):
            # An index that is beyond these is out of range either way.
            above = build.pointwise("fmax", self.new(value.operands[0]), -(2**30))
            return build.cast(build.cast(build.pointwise("fmin", above, 2**30), INT32), INT64)
        if value in self._culprit_tiles and value.operands[2].known == -(2**63):
            outside, culprit, _ = value.operands
            if self._ranges.fits(culprit) or not self._has_int64:
                operands = self.new(outside), self._reported(culprit), NARROW.least
                return self.builder.pointwise("where", *operands)
        if _is_check(value) and not is_fixed(value):
            index, extent = map(_signed_source, value.operands)
            if index and extent and self._ranges.of(extent).within(Range(0, MODEST)):
                return self._outside(index, extent) or super().value(value)
        return super().value(value)

    def message(self, message: Fail | Print) -> None:
        if isinstance(message, Fail) and message.error == "bounds":
            culprit, *others = message.operands
            operands = self._reported(culprit), *map(self.new, others)
            return self.builder.effect(replace(message, operands=operands))
        super().message(message)

    def _is_clamped(self, value: Value) -> bool:
        """Whether it is a float made an int64 only to serve as an index, and cannot be held so."""
        is_cast = value.op == "cast" and (value.operands[0].dtype, value.dtype) == (FLOAT32, INT64)
        return is_cast and value not in self._other_uses and not self._has_int64

    def _reported(self, index: Value) -> Value:
        """Without 64-bit integers, an error names only the low bits of a huge index."""
        if self._has_int64 or is_fixed(index):
            return self.new(index)
        return self.builder.cast(self.builder.cast(self.new(index), INT32), INT64)

    def _outside(self, index: Value, extent: Value) -> Value | None:
        """The low bits tell, unless the index is so far off that a float32 estimate shows it."""
        build, ranges = self.builder, self._ranges
        low_bits = (build.cast(self.new(each), _UINT32) for each in (index, extent))
        outside = build.pointwise("greater_equal", *low_bits)
        if ranges.fits(index) or self._is_clamped(index):
            return outside
        form = form_of(index)
        sizes = [abs(w) * (ranges.of(term).magnitude if term else 1) for term, w in form.items()]
        if self._has_int64 or sum(sizes) > _ESTIMABLE:
            return None
        estimate = build.constant(form.get(None, 0), FLOAT32)
        for term, weight in form.items():
            if term:
                factors = build.cast(self.new(term), FLOAT32), build.constant(weight, FLOAT32)
                estimate = build.pointwise("fma", *factors, estimate)
        is_far = build.pointwise("greater", build.pointwise("absolute", estimate), 2**31)
        return build.pointwise("bitwise_or", outside, is_far)


def _signed_source(value: Value) -> Value | None:
    """What an unsigned operand was made from."""
    if value.op == "cast" and value.operands[0].dtype == INT64:
        return value.operands[0]
    return value if value.op == "constant" else None


def _index_uses(definition: Definition) -> Counter[Value]:
    """As an index, in the check of one, or in the error of that check."""
    counts, uses = Counter[Value](), use_counts(definition.body)
    for each in walk(definition.body):
        if isinstance(each, Store) or (isinstance(each, Value) and each.op == "load"):
            counts.update(each.indices)
        elif isinstance(each, Fail) and each.error == "bounds":
            counts.update(each.operands)
        elif isinstance(each, Value) and _is_check(each) and uses[each.operands[0]] == 1:
            counts.update(each.operands[0].operands)
    return counts


def _is_check(value: Value) -> bool:
    """Whether it compares an index and an extent as unsigned numbers."""
    if value.op != "greater_equal" or value.operands[0].dtype != UINT64:
        return False
    return all(map(_signed_source, value.operands))
