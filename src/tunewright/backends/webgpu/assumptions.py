"""What a kernel may assume of its integer arguments, which each launch then checks."""

from __future__ import annotations

from tunewright.backends.gpu.phases import Phase
from tunewright.backends.gpu.regions import values_used
from tunewright.backends.records import AddressType
from tunewright.backends.webgpu.adapter import Capabilities
from tunewright.backends.webgpu.ranges import NARROW, Range, Ranges
from tunewright.ir.dtypes import INT64
from tunewright.ir.nodes import Array, Definition, Value, spans_of, walk

MODEST = 2**30 - 1
"""The sum of two such numbers still fits an i32."""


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
        given = {each: Range(-MODEST, MODEST) for each in scalars if each.dtype == INT64}
    if not capabilities.int64 or (address_type == "int32" and max(hints, default=0) < MODEST):
        arrays = [each for each in definition.parameters if isinstance(each, Array)]
        extents = [extent for array in arrays for extent in array.shape]
        extents += [value for value in values_used(definition.body) if value.op == "extent"]
        given |= dict.fromkeys(extents, Range(0, MODEST))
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
                assumed[parameter] = Range(-MODEST, MODEST)
    return assumed
