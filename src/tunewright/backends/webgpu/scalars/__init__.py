"""Every pointwise op, cast and literal as a WGSL expression, with NumPy's results."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tunewright.backends.math.lanes import Lanes
from tunewright.backends.webgpu.scalars.casts import convert
from tunewright.backends.webgpu.scalars.lanes import Scalar
from tunewright.backends.webgpu.scalars.literals import register_type, spell
from tunewright.backends.webgpu.scalars.ops import lower_pointwise
from tunewright.backends.webgpu.scalars.routines import Library, Routine
from tunewright.ir.dtypes import BOOL, FLOATS, INT64, UINT64, DType, is_half
from tunewright.ir.ops import POINTWISE
from tunewright.support.errors import DeviceError

if TYPE_CHECKING:
    from tunewright.backends.webgpu.adapter import Capabilities

__all__ = ["Scalars"]

_PARAMETERS = "abc"
_PARAMETER = re.compile(rf"\b[{_PARAMETERS}]\b")


class Scalars:
    """The scalar code of one shader. Each expression that it gives is safe as an operand."""

    def __init__(self, capabilities: Capabilities) -> None:
        self._capabilities = capabilities
        self._library = Library(rounds_exactly=capabilities.software)
        self._literals: dict[str, float] = {}

    def type(self, dtype: DType) -> str:
        """How a value is held: a narrow integer extended to 32 bits, a half as its bits."""
        if dtype.itemsize == 8:
            if dtype.kind == "f" and not self._capabilities.f64:
                raise _lacking(dtype, "shader-f64")
            # The bits of a float64 can only be read as a 64-bit integer.
            if not self._capabilities.int64:
                raise _lacking(dtype, "shader-int64")
        return register_type(dtype)

    def literal(self, value: np.generic) -> str:
        number = (value.view(np.uint16) if is_half(value.dtype) else value).item()
        assert isinstance(number, int | float)
        text = spell(number, self.type(value.dtype), self._library)
        self._literals[text] = number
        return text

    def pointwise(self, op: str, dtype: DType, operands: Sequence[str]) -> str:
        """`dtype` is the one that the operands share, the mask of `where` aside."""
        if dtype in FLOATS and op != "where" and all(x in self._literals for x in operands):
            # A shader compiler would fold this too, but with no care for NaN or a zero's sign.
            numbers = (np.array([self._literals[x]], dtype) for x in operands)
            with np.errstate(all="ignore"):
                return self.literal(POINTWISE[op].meaning(*numbers)[0])
        dtypes = [BOOL, dtype, dtype] if op == "where" else [dtype] * len(operands)
        result = BOOL if POINTWISE[op].gives_bool else dtype
        lowering = partial(lower_pointwise, op, dtype)
        return self._apply(f"{op}_{dtype}", lowering, operands, dtypes, result)

    def cast(self, text: str, source: DType, target: DType) -> str:
        if source == target:
            return text
        if source.kind == "i" and source.itemsize <= 4 and target in (INT64, UINT64):
            # Word by word, since Mesa 22 miscompiles `i64(x) < 0` for an i32 x.
            small = text if text.isidentifier() else f"i32({text})"
            words = [f"bitcast<u32>({small})", f"bitcast<u32>({small} >> 31u)"]
            return self.from_words(words, target)
        lowering = partial(convert, source=source, result=target)
        return self._apply(f"{source}_to_{target}", lowering, [text], [source], target)

    def to_words(self, text: str, dtype: DType) -> list[str]:
        """The bits as u32s, the low word first. Those above a narrow dtype's are zero."""
        type, text = self.type(dtype), _as_operand(text)
        if dtype.kind == "b":
            return [f"u32({text})"]
        if dtype.itemsize == 8:
            bits = text if type == "u64" else f"bitcast<u64>({text})"
            return [f"u32({bits} & 0xfffffffflu)", f"u32({bits} >> 32u)"]
        if type == "u32":
            return [text]
        bits = f"bitcast<u32>({text})"
        return [bits if dtype.itemsize == 4 else f"({bits} & {_mask(dtype)})"]

    def from_words(self, words: Sequence[str], dtype: DType) -> str:
        """The reverse of `to_words`. It ignores the bits above a narrow dtype's."""
        type, bits = self.type(dtype), _as_operand(words[0])
        if dtype.kind == "b":
            return f"(({bits} & {_mask(dtype)}) != 0u)"
        if dtype.itemsize == 8:
            bits = f"(u64({words[0]}) | (u64({words[1]}) << 32u))"
        elif dtype.itemsize < 4:
            if dtype.kind != "i":
                return f"({bits} & {_mask(dtype)})"
            spare = 32 - 8 * dtype.itemsize
            return f"(bitcast<i32>({bits} << {spare}u) >> {spare}u)"
        return bits if type[0] == "u" else f"bitcast<{type}>({bits})"

    def functions(self) -> str:
        """The definitions that the expressions so far call. Their names start with `tw_`."""
        return self._library.text()

    def _apply(
        self,
        name: str,
        lowering: Callable[..., Lanes],
        operands: Sequence[str],
        dtypes: Sequence[DType],
        result: DType,
    ) -> str:
        """The lowering inline if it is one expression, or else a call. Literals are built in."""
        routine, type = Routine(self._library), self.type(result)
        values, parameters, arguments = [], [], {}
        for parameter, text, dtype in zip(_PARAMETERS, operands, dtypes, strict=False):
            known = self._literals.get(text)
            held_as = self.type(dtype)
            values.append(Scalar(routine, held_as, parameter if known is None else text, known))
            if known is None:
                parameters.append(f"{parameter}: {held_as}")
                arguments[parameter] = text
        value = values[0].constant(0, type).like(lowering(*values))
        expression = routine.only_expression(value.text)
        if expression is not None and value.known is None:
            inline = _PARAMETER.sub(lambda found: _as_operand(arguments[found[0]]), expression)
            return _as_operand(inline)
        body = [*routine.lines, f"return {value.text};"]
        callee = self._library.define(name, parameters, type, body)
        return f"{callee}({', '.join(arguments.values())})"


def _as_operand(text: str) -> str:
    """In parentheses, if it has an operator outside its brackets."""
    depth = 0
    for character in text.replace("bitcast<", "").replace(">(", "("):
        depth += (character in "([") - (character in ")]")
        if depth == 0 and character in " +-*/%&|^<>=!~":
            return f"({text})"
    return text


def _mask(dtype: DType) -> str:
    return f"{(1 << 8 * dtype.itemsize) - 1:#x}u"


def _lacking(dtype: DType, feature: str) -> DeviceError:
    narrower = np.dtype(f"{dtype.kind}4")
    return DeviceError(
        f"this WebGPU adapter or target cannot compute with {dtype} without the feature {feature}; "
        f"cast to {narrower}, or use another device"
    )
