"""What the parts of the emitter share while they write one function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tunewright.backends.triton.emit.dimensions import Dimensions
from tunewright.backends.triton.emit.signature import Signature
from tunewright.backends.triton.emit.writer import Writer
from tunewright.backends.triton.knobs import Plan
from tunewright.backends.triton.scalars import Scalars, atom
from tunewright.backends.triton.schedule.blocks import block_size
from tunewright.ir.analysis import use_counts
from tunewright.ir.dtypes import DType
from tunewright.ir.nodes import Array, Axis, Definition, Value

INT32_REACH = 2**31


class Frame:
    """In a `narrow` function an index is also kept as its low 32 bits.

    Sums and products of those are the low bits of the true results, so they give any offset that
    fits 32 bits. They can stand for the index itself only where its `reach` is known to be small.
    """

    def __init__(self, definition: Definition, plan: Plan, scalars: Scalars, narrow: bool) -> None:
        self.plan, self.scalars, self.narrow = plan, scalars, narrow
        self.writer = Writer()
        self.signature = Signature(definition, self.writer.names, "i32" if narrow else "i64")
        self.dimensions = Dimensions(definition.body)
        self.uses = use_counts(definition.body)
        self.texts: dict[Value, str] = {}
        self.lows: dict[Value, str] = {}
        self.reaches: dict[Value, int] = {}
        self.pointers: dict[Array, str] = {}
        self.group = "0"
        self.alive: str | None = None
        """Once a failure can have happened, the flag without which memory is not touched."""
        self.masks: dict[Axis, str | None] = {}
        self._steps: dict[Axis, str] = {}

    @contextmanager
    def scope(self, header: str) -> Iterator[None]:
        before = dict(self.masks), dict(self._steps)
        with self.writer.indented(header):
            yield
        self.masks, self._steps = before

    # Values

    def text(self, value: Value) -> str:
        if value.op == "constant":
            return self.scalars.literal(value.attribute)
        if value.op == "scalar" and value not in self.texts:
            return self.signature.scalar(value)
        return self.texts[value]

    def along(self, value: Value, axes: Sequence[Axis]) -> str:
        return self.dimensions.lined_up(self.text(value), value.axes, axes)

    def full(self, axes: Sequence[Axis], number: float, dtype: DType) -> str:
        with np.errstate(all="ignore"):
            scalar: Any = np.asarray(number).astype(dtype)[()]
        literal = self.scalars.literal(scalar)
        shape = self.dimensions.shape(axes)
        if literal.startswith("tl.full((), ") and shape:
            return literal.replace("()", str(shape), 1)
        return self.dimensions.spread(literal, (), axes)

    # Indices

    def reach(self, value: Value) -> int:
        """A bound on the magnitude."""
        if value.op == "constant" and self.narrow:
            return int(abs(value.known))
        return self.reaches.get(value, INT32_REACH)

    def is_small(self, *values: Value) -> bool:
        return all(self.reach(value) < INT32_REACH for value in values)

    def low(self, value: Value) -> str:
        """The index in the type of this function's offsets. It may be a plain number."""
        if value.op == "constant" and self.narrow:
            return str(value.attribute.astype(np.int32))
        if value.op == "constant" and abs(value.known) < 2**15:
            return str(value.known)
        if value in self.lows:
            return self.lows[value]
        return f"{atom(self.text(value))}.to(tl.int32)" if self.narrow else self.text(value)

    def set_small(self, value: Value, low: str, reach: int) -> None:
        self.lows[value], self.reaches[value] = low, reach
        self.texts[value] = f"tl.cast({low}, tl.int64)"

    def exact(self, *values: Value) -> list[str]:
        """Indices in one type, which is the narrowest that holds them all."""
        if self.is_small(*values):
            return [self.low(value) for value in values]
        return [self.text(value) for value in values]

    # Blocks

    def steps(self, axis: Axis) -> str:
        """The int32 positions along the axis's block."""
        if axis not in self._steps:
            arange = f"tl.arange(0, {block_size(axis)})"
            self._steps[axis] = self.writer.define(f"{axis.name}_step", arange)
        return self._steps[axis]

    def inside(self, axis: Axis) -> str | None:
        """Which positions of the block are not padding, unless all are."""
        if axis.static == block_size(axis):
            return None
        if axis not in self.masks:
            test = f"{self.steps(axis)} < {self.exact(axis.length)[0]}"
            self.masks[axis] = self.writer.define(f"{axis.name}_inside", test)
        return self.masks[axis]

    def masks_of(self, axes: Sequence[Axis], among: Sequence[Axis]) -> list[str]:
        found = ((axis, self.inside(axis)) for axis in self.dimensions.of(axes))
        return [self.dimensions.lined_up(mask, [axis], among) for axis, mask in found if mask]

    def padded(self, text: str, among: Sequence[Axis], axes: Sequence[Axis], filler: str) -> str:
        """With the filler in the padding along the axes."""
        masks = self.masks_of(axes, among)
        return f"tl.where({' & '.join(masks)}, {text}, {filler})" if masks else text
