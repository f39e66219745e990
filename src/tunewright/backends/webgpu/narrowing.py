"""What a kernel may assume of its integer arguments, and checks that need no 64-bit integers."""

from __future__ import annotations

import numpy as np

from tunewright.backends.gpu.phases import Phase
from tunewright.backends.gpu.regions import values_used
from tunewright.backends.records import AddressType
from tunewright.backends.webgpu.adapter import Capabilities
from tunewright.backends.webgpu.ranges import NARROW, Range, Ranges
from tunewright.ir.analysis import is_fixed, use_counts
from tunewright.ir.dtypes import INT64, UINT64
from tunewright.ir.nodes import Array, Definition, Fail, Value, spans_of, walk
from tunewright.ir.rewriter import Rewriter

_MODEST = 2**30 - 1
"""The sum of two such numbers still fits an i32."""
_UINT32 = np.dtype(np.uint32)


def kernel_ranges(
    definition: Definition, address_type: AddressType, capabilities: Capabilities
) -> Ranges:
    """Extents are taken to be modest unless the kernel is made for large ones. Other arguments are
    only if the adapter could not hold them otherwise."""
    values = [each for each in walk(definition.body) if isinstance(each, Value)]
    hints = [axis.hint for value in values for axis in value.axes]
    hints += [span.hint for span in spans_of(definition)]
    hints += [each.hint for each in definition.parameters if isinstance(each, Array)]
    given = {}
    if not capabilities.int64:
        scalars = (each for each in definition.parameters if isinstance(each, Value))
        given = {each: Range(-_MODEST, _MODEST) for each in scalars if each.dtype == INT64}
    if not capabilities.int64 or (address_type == "int32" and max(hints, default=0) < _MODEST):
        arrays = [each for each in definition.parameters if isinstance(each, Array)]
        extents = [extent for array in arrays for extent in array.shape]
        extents += [value for value in values_used(definition.body) if value.op == "extent"]
        given |= dict.fromkeys(extents, Range(0, _MODEST))
    return Ranges(definition.body, given)


def assumed_ranges(phase: Phase, ranges: Ranges, capabilities: Capabilities) -> dict[Value, Range]:
    """For the scalar parameters to hold in an i32. A launch checks their magnitudes."""
    assumed = {}
    for parameter, origin in zip(phase.definition.parameters, phase.origins, strict=True):
        if isinstance(parameter, Value) and isinstance(origin, Value) and origin.dtype == INT64:
            found = ranges.of(origin)
            if found.magnitude <= NARROW.greatest:
                is_given = origin.op in ("scalar", "extent")
                assumed[parameter] = found if is_given else Range(-found.magnitude, found.magnitude)
            elif not capabilities.int64:
                assumed[parameter] = Range(-_MODEST, _MODEST)
    return assumed


def narrow_checks(
    definition: Definition, address_type: AddressType, capabilities: Capabilities
) -> Definition:
    """Redoes the bounds checks of small indices in 32 bits. It leaves dead values behind."""
    return _Narrower(definition, kernel_ranges(definition, address_type, capabilities)).run()


class _Narrower(Rewriter):
    def __init__(self, definition: Definition, ranges: Ranges) -> None:
        super().__init__(definition)
        self._fits = ranges.fits
        uses = use_counts(definition.body)
        failures = (each for each in walk(definition.body) if isinstance(each, Fail))
        culprits = (each.operands[0] for each in failures if each.error == "bounds")
        greatest = (each.operands[0] for each in culprits if each.op == "reduce")
        self._culprit_tiles = {each for each in greatest if each.op == "where" and uses[each] == 1}

    def value(self, value: Value) -> Value:
        build = self.builder
        if value in self._culprit_tiles and value.operands[2].known == -(2**63):
            outside, index, _ = value.operands
            if self._fits(index):
                return build.pointwise("where", self.new(outside), self.new(index), NARROW.least)
        if value.op == "greater_equal" and not is_fixed(value):
            sources = [self._small_source(operand) for operand in value.operands]
            # Extending the sign keeps the order of unsigned numbers.
            narrow = [build.cast(source, _UINT32) for source in sources if source]
            if len(narrow) == 2:
                return build.pointwise("greater_equal", *narrow)
        return super().value(value)

    def _small_source(self, value: Value) -> Value | None:
        """What an unsigned operand was made from, if that fits an i32."""
        if value.dtype == UINT64 and value.op == "constant":
            return self.new(value) if value.known <= NARROW.greatest else None
        is_cast = value.dtype == UINT64 and value.op == "cast"
        return self.new(value.operands[0]) if is_cast and self._fits(value.operands[0]) else None
