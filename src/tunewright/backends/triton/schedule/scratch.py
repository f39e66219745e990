"""Places in a group's own global memory, for tiles that no block holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tunewright.backends.triton.schedule.blocks import accesses
from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import DType
from tunewright.ir.nodes import Array, Axis, Block, Value
from tunewright.support.errors import CompileError


class Scratch(NamedTuple):
    """A tile in C order, in an array of one dimension."""

    array: Array
    extents: tuple[Value, ...]
    """Constants, parameters, or lengths that some array's extent is no less than."""

    def position(self, build: Builder, coordinates: Sequence[Value]) -> Value:
        total = build.constant(0)
        for extent, coordinate in zip(self.extents, coordinates, strict=True):
            total = build.pointwise("add", build.pointwise("multiply", total, extent), coordinate)
        return total


def make_scratch(build: Builder, dtype: DType, axes: Sequence[Axis]) -> Scratch:
    bounds = (axis.limit if axis.static is None else axis.static for axis in axes)
    extents = tuple(
        axis.length if bound is None else build.constant(bound)
        for axis, bound in zip(axes, bounds, strict=True)
    )
    return Scratch(Array("scratch", dtype, (1,), 0, (build.constant(0),)), extents)


def check_bounded(axes: Sequence[Axis], body: Block, kernel: str) -> None:
    """Scratch is allocated before the launch, so the host must know a bound on each length."""
    indices = [index for access in accesses(body) if not access.mask for index in access.indices]
    sliced = {axis.length for index in indices for axis, step in index.slopes.items() if step}
    for axis in axes:
        is_known = axis.limit is not None or axis.length.op in ("constant", "scalar", "extent")
        if not is_known and axis.length not in sliced:
            raise CompileError(
                f"kernel {kernel} keeps a tile whose length along {axis.name} is known only "
                "while it runs, and is that of no slice; a GPU cannot set memory aside for it"
            )
