"""One step from an array to a view of it, on the host or on a device."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tunewright.backends.arrays import DeviceArray

Shape = tuple[int, ...]
Strides = tuple[int, ...] | None


class ViewStep(NamedTuple):
    """A view op of the graph, with its result's shape and its attribute.

    A `shift` is a slice whose starts are nodes: it has `(axis, start, step)` for some axes.
    """

    op: str
    shape: Shape
    attribute: Any = None
    writable: bool = False
    """For a `window`, whose elements must then be distinct."""

    @property
    def is_read_only(self) -> bool:
        return self.op == "broadcast" or (self.op == "window" and not self.writable)

    def at(self, starts: Sequence[int]) -> ViewStep:
        """The slice that a shift is, for these values of its nodes."""
        window = [(0, 1)] * len(self.shape)
        for (axis, _, step), start in zip(self.attribute, starts, strict=True):
            window[axis] = (start, step)
        return ViewStep("slice", self.shape, tuple(window))

    def take(self, array: Any) -> Any:
        if type(array) is DeviceArray:
            return self._take_on_device(array)
        if self.op == "transpose":
            return array.transpose(self.attribute)
        if self.op == "reshape":
            return array.reshape(self.shape)
        if self.op == "broadcast":
            return np.broadcast_to(array, self.shape)
        if self.op in ("real", "imag"):
            return getattr(array, self.op)
        if self.op == "window":
            strides = self.strides(array.shape, array.strides)
            return as_strided(array, self.shape, strides, writeable=self.writable)
        window = tuple(slice(start, None, step) for start, step in self.attribute)
        return array[window][tuple(slice(extent) for extent in self.shape)]

    def _take_on_device(self, array: DeviceArray) -> DeviceArray:
        strides, offset = self.strides(array.shape, array.strides), array.offset
        assert strides is not None, "only a reshape that is a view is returned as one"
        if self.op == "slice" and 0 not in self.shape:
            starts = zip(self.attribute, array.strides, strict=True)
            offset += sum(start * stride for (start, _), stride in starts)
        if self.op in ("real", "imag"):
            array = replace(array, dtype=np.finfo(array.dtype).dtype)
            offset += array.dtype.itemsize if self.op == "imag" else 0
        writable = array.writable and not self.is_read_only
        return replace(array, shape=self.shape, strides=strides, offset=offset, writable=writable)

    def strides(self, shape: Shape, strides: Strides) -> Strides:
        """The strides of this view of an array. None also if a reshape has to copy."""
        if strides is None or self.op in ("real", "imag"):
            return strides
        if self.op == "shift":
            return self.at([0] * len(self.attribute)).strides(shape, strides)
        if self.op == "window":
            return tuple(sum(map(operator.mul, steps, strides)) for steps in self.attribute)
        if self.op == "transpose":
            return tuple(strides[axis] for axis in self.attribute)
        if self.op == "slice":
            return tuple(s * step for s, (_, step) in zip(strides, self.attribute, strict=True))
        if self.op == "broadcast":
            kept = (0 if n == 1 else s for n, s in zip(shape, strides, strict=True))
            return (*[0] * (len(self.shape) - len(shape)), *kept)
        return _reshaped_strides(shape, strides, self.shape)


def _reshaped_strides(shape: Shape, strides: tuple[int, ...], new_shape: Shape) -> Strides:
    if 0 in shape:
        return (0,) * len(new_shape)
    runs: list[tuple[int, int]] = []  # Extent and stride of each evenly spaced run of dimensions.
    for extent, stride in zip(shape, strides, strict=True):
        if extent > 1 and runs and runs[-1][1] == extent * stride:
            runs[-1] = (runs[-1][0] * extent, stride)
        elif extent > 1:
            runs.append((extent, stride))
    result: list[int] = []
    left, stride = 1, 0
    for extent in reversed(new_shape):
        if left == 1 and extent > 1:
            left, stride = runs.pop()
        if left % extent:
            return None
        result.append(stride)
        left, stride = left // extent, stride * extent
    return tuple(reversed(result))
