"""The copies that a call's results need beyond its plan, when they stay on a device."""

from __future__ import annotations

from typing import Any

from tunewright.backends.arrays import DeviceArray, empty
from tunewright.graph.planning.rewriting.wide import pairs_of
from tunewright.graph.tracing.memory import dense_strides, long_strides
from tunewright.language.intrinsics import tiles
from tunewright.language.kernel import kernel


@kernel(mode="unchecked")
def copy_elements(target: Any, source: Any) -> None:
    for at in tiles(target.shape):
        target[at] = source[at]


def assign(target: DeviceArray, source: DeviceArray) -> None:
    if target.dtype.kind == "c":
        copy_elements(pairs_of(target), pairs_of(source))
    elif target.shape:
        copy_elements(target, source)
    else:
        copy_elements(target[None], source[None])


def in_c_order(array: DeviceArray) -> DeviceArray:
    dense = dense_strides(array.shape, array.dtype.itemsize)
    if long_strides(array.shape, array.strides) == long_strides(array.shape, dense):
        return array
    assign(copy := empty(array.memory, array.dtype, array.shape), array)
    return copy
