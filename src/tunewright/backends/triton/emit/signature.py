"""A function's parameters. Each is made when the code first asks for it."""

from __future__ import annotations

import math
from collections.abc import Container
from typing import Any

from tunewright.backends.triton.emit.writer import Names
from tunewright.backends.triton.launch_record import Parameter
from tunewright.backends.triton.schedule.scratch import Scratch
from tunewright.ir.dtypes import DType
from tunewright.ir.nodes import Array, Definition, Value

_ORDER = ("pointer", "mailbox", "scratch", "stride", "index", "scalar")
_KINDS = {"f": "fp", "i": "i", "u": "u"}


def type_in_signature(dtype: DType) -> str:
    special = {"bool": "i1", "bfloat16": "bf16"}
    return special.get(dtype.name) or f"{_KINDS[dtype.kind]}{8 * dtype.itemsize}"


class Signature:
    def __init__(self, definition: Definition, names: Names, index_type: str) -> None:
        self._names = names
        self._index_type = index_type
        self._made: dict[Parameter, str] = {}
        self.places = {parameter: n for n, parameter in enumerate(definition.parameters)}

    def parameters(self, used: Container[str]) -> tuple[Parameter, ...]:
        def rank(parameter: Parameter) -> tuple[int, int, int]:
            kind = _ORDER.index(parameter.kind) if parameter.kind in _ORDER else len(_ORDER)
            return kind, parameter.argument, parameter.number

        named = (p._replace(name=name) for p, name in self._made.items() if name in used)
        return tuple(sorted(named, key=rank))

    def pointer(self, array: Array) -> str:
        pointee = type_in_signature(array.dtype)
        return self._get(f"{array.name}_ptr", "pointer", f"*{pointee}", self.places[array])

    def stride(self, array: Array, dimension: int) -> str:
        hint = f"{array.name}_stride{dimension}"
        return self._get(hint, "stride", self._index_type, self.places[array], dimension)

    def index(self, value: Value) -> str:
        return self._get(value.attribute, "index", self._index_type, self.places[value])

    def scalar(self, value: Value) -> str:
        name = type_in_signature(value.dtype)
        return self._get(value.attribute, "scalar", name, self.places[value])

    def tiles(self, hint: str, span_number: int) -> str:
        return self._get(f"{hint}_tiles", "tiles", self._index_type, 0, span_number)

    def divides(self, hint: str, value: Value, divisor: int) -> str:
        return self._get(
            f"{hint}_even".upper(), "divides", "constexpr", self.places[value], divisor
        )

    def mailbox(self) -> str:
        return self._get("mailbox_ptr", "mailbox", "*i32")

    def scratch(self, scratch: Scratch, number: int) -> tuple[str, str]:
        """The pointer, and the elements from one group's part to the next."""
        fixed = math.prod(extent.known for extent in scratch.extents if extent.op == "constant")
        factors = tuple(self.places.get(e) for e in scratch.extents if e.op != "constant")
        pointer_type = f"*{type_in_signature(scratch.array.dtype)}"
        pointer = self._get(f"scratch{number}_ptr", "scratch", pointer_type, 0, fixed, factors)
        return pointer, self._get(f"scratch{number}_size", "scratch_size", "i64", 0, fixed, factors)

    def _get(self, hint: str, *fields: Any) -> str:
        key = Parameter(hint, *fields)
        if key not in self._made:
            self._made[key] = self._names.fresh(hint)
        return self._made[key]
