"""Every op, cast, reduction and atomic as a Triton expression, with NumPy's results.

Operands are expressions for scalars or tiles of exactly the dtype named. No value traps, so lanes
that are masked off may hold anything.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from tunewright.backends.triton.scalars import library, pointwise
from tunewright.backends.triton.scalars.text import atom, type_name, typed_number
from tunewright.ir.dtypes import BOOL, FLOAT32, FLOAT64, DType, is_half

__all__ = ["RESERVED", "Scalars", "atom", "compile_options"]

RESERVED = re.compile(rf"libdevice$|float$|{library.PREFIX}")
"""Matches the start of each name that these expressions need, besides `tl` and `triton`."""

_NATIVE_ATOMICS = {"add": "add", "maximum": "max", "minimum": "min"}
_BESIDE_OPERATOR = re.compile(r"(?<=[^,] )\{\d\}|(?<=[~-])\{\d\}|\{\d\}(?=[ .])")


def compile_options(platform: str) -> dict[str, bool]:
    """What Triton's compiler must be told for the expressions to keep their meaning."""
    # The IR says which multiply-adds may fuse, and integers are meant to wrap.
    options = {"enable_fp_fusion": False, "sanitize_overflow": False}
    keeps_subnormals = "enable_reflect_ftz" if platform == "cuda" else "allow_flush_denorm"
    return {**options, keeps_subnormals: False}


class Scalars:
    """Spells the expressions of one module, and gathers the functions that they call."""

    atom = staticmethod(atom)

    def __init__(self, platform: str) -> None:
        self.platform = platform
        self._numbers: dict[str, np.generic] = {}
        self._called: set[str] = set()
        self._uses_libdevice = False

    def type(self, dtype: DType) -> str:
        return type_name(dtype)

    def literal(self, number: np.generic) -> str:
        text = typed_number(number)
        self._numbers[text] = number
        return text

    def pointwise(self, op: str, dtype: DType, operands: Sequence[str]) -> str:
        """`dtype` is the one that the operands share."""
        template = pointwise.template(op, dtype)
        texts = list(operands)
        numbers = [self._numbers.get(operand) for operand in operands]
        if len(operands) == 2 and (numbers[0] is None) != (numbers[1] is None):
            if numbers[1] is not None:
                template = pointwise.template_with_constant(op, numbers[1]) or template
            for place, number in enumerate(numbers):
                if number is not None and (plain := pointwise.beside_operator(op, number)):
                    template = template.replace(f"{{{place}}}", plain)
        # Placeholders from 3 on stand for the same operands in brackets.
        template = _BESIDE_OPERATOR.sub(lambda found: f"{{{int(found[0][1]) + 3}}}", template)
        padding = [""] * (3 - len(texts))
        return self._spell(template, *texts, *padding, *map(atom, texts))

    def cast(self, text: str, source: DType, target: DType) -> str:
        if source == target:
            return text
        if is_half(source):
            return self.cast(f"{atom(text)}.to(tl.float32)", FLOAT32, target)
        if target == BOOL:
            return f"{atom(text)} != 0"
        if is_half(target):
            wide = FLOAT64 if source.itemsize >= 4 and source != FLOAT32 else FLOAT32
            text = self.cast(text, source, wide)
            if wide == FLOAT64:
                text = self._spell("tw_round_to_odd({})", text)
        elif source.kind == "f" and target.kind != "f":
            bits = max(32, 8 * target.itemsize)
            unsigned = "_unsigned" if target.kind == "u" and target.itemsize >= 4 else ""
            text = self._spell(f"tw_truncate{unsigned}({{}}, tl.int{bits})", text)
            if target.name == f"int{bits}":
                return text
        return f"{atom(text)}.to({type_name(target)})"

    def reduce(self, name: str, dtype: DType, text: str, dimension: int) -> str:
        """The dimension goes. For argmax and argmin, see `locate`."""
        if name == "add" and dtype.itemsize >= 4:
            return f"tl.sum({text}, {dimension})"
        return self._spell(f"tl.reduce({{}}, {dimension}, tw_{name})", text)

    def scan(self, name: str, dtype: DType, text: str, dimension: int) -> str:
        return self._spell(f"tl.associative_scan({{}}, {dimension}, tw_{name})", text)

    def locate(self, name: str, values: str, positions: str, dimension: int) -> str:
        """The pair of the first winner along a dimension and its position."""
        template = f"tl.reduce(tl.broadcast({{}}, {{}}), {dimension}, tw_{name})"
        return self._spell(template, values, positions)

    def atomic(
        self,
        kind: str,
        dtype: DType,
        pointer: str,
        value: str,
        mask: str | None = None,
        expected: str | None = None,
    ) -> str:
        """Gives what each element held. The other operands broadcast to the pointer's shape."""
        in_turn = ", in_turn=True" if self.platform == "hip" else ""
        if dtype.itemsize < 4:
            template = f'tw_atomic_narrow({{0}}, {{1}}, {{2}}, {{3}}, "{kind}"{in_turn})'
        elif kind == "cas":
            template = f"tw_atomic_cas({{0}}, {{1}}, {{2}}, {{3}}{in_turn})"
        elif kind == "exchange":
            template = "tw_atomic_exchange({0}, {1}, {2})"
        elif dtype.kind != "f" or kind == "add":
            masked = f", {mask}" if mask else ""
            return f'tl.atomic_{_NATIVE_ATOMICS[kind]}({pointer}, {value}{masked}, sem="relaxed")'
        else:
            template = f"tw_atomic_extreme({{0}}, {{1}}, {{2}}, largest={kind == 'maximum'})"
        return self._spell(template, pointer, value, mask or self.literal(np.True_), expected)

    def functions(self) -> str:
        """What must stand before the kernels, after the imports of `triton` and `tl`."""
        parts = library.definitions(self._called)
        if self._uses_libdevice or any("libdevice." in part for part in parts):
            parts.insert(0, "from triton.language.extra import libdevice")
        return "\n\n\n".join(parts)

    def _spell(self, template: str, *operands: str | None) -> str:
        self._called.update(library.names_in(template))
        self._uses_libdevice |= "libdevice." in template
        return template.format(*operands)
