"""Loads, stores and atomics on one array, for every dtype.

WGSL has no memory narrower than a word. Narrow elements share one, which is changed only by
atomics, so a store neither races with its neighbours nor disturbs bytes outside the array.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from tunewright.backends.webgpu.adapter import Capabilities
from tunewright.backends.webgpu.interface.bindings import content
from tunewright.backends.webgpu.interface.layout import Slot
from tunewright.backends.webgpu.scalars import Scalars
from tunewright.ir.dtypes import BOOL, FLOAT32, DType
from tunewright.support.errors import DeviceError

_ON_BOOLS = {"add": "bitwise_or", "maximum": "bitwise_or", "minimum": "bitwise_and"}


class Elements:
    """Offsets are i32 text. They are read as unsigned, so they reach 2³² elements."""

    def __init__(
        self,
        name: str,
        dtype: DType,
        written: bool,
        atomics: Collection[str],
        capabilities: Capabilities,
        scalars: Scalars,
    ) -> None:
        self.name, self.dtype = name, dtype
        self._written, self._scalars = written, scalars
        self._type = scalars.type(dtype)
        self._narrow = dtype.itemsize < 4
        self._cell = self._choose_cell(atomics, capabilities)
        self._operations: dict[str, None] = {}
        self._functions: dict[str, str] = {}

    def load(self, offset: str) -> str:
        if not self._narrow:
            return self._from_cell(self._call("read", f"u32({offset})"))
        body = [f"return {self._unpack(self._call('read', self._word))};"]
        return f"{self._define('load', '', self._type, body)}({offset})"

    def store(self, offset: str, value: str, may_collide: bool) -> str:
        if not self._narrow:
            return f"{self._call('write', f'u32({offset})', self._to_cell(value))};"
        if may_collide and self.dtype != BOOL:
            # Clearing and then setting bits would blend two values that are stored at once.
            return f"_ = {self.atomic('exchange', offset, value, None)};"
        body = [
            f"let bits = {self._bits('value')};",
            f"_ = {self._call('and', self._word, f'~((bits ^ {self._mask}) << shift)')};",
            f"_ = {self._call('or', self._word, 'bits << shift')};",
        ]
        return f"{self._define('store', f', value: {self._type}', '', body)}({offset}, {value});"

    def atomic(self, kind: str, offset: str, value: str, expected: str | None) -> str:
        """An expression for what the element held. WGSL's atomics order nothing else."""
        if kind == "load":
            return self.load(offset)
        kind = "exchange" if kind == "store" else kind
        holds_values = content(self._cell) == self._type
        if not self._narrow and kind != "cas" and (holds_values or kind == "exchange"):
            return self._from_cell(self._call(kind, f"u32({offset})", self._to_cell(value)))
        parameters = f", value: {self._type}"
        arguments = [offset, value]
        if expected is not None:
            parameters += f", expected: {self._type}"
            arguments.append(expected)
        function = self._define(f"atomic_{kind}", parameters, self._type, self._retry(kind))
        return f"{function}({', '.join(arguments)})"

    def slot(self, source: tuple[Any, ...]) -> Slot:
        operations = tuple(self._operations)
        return Slot(self.name, self._cell, self.dtype.itemsize, self._written, operations, source)

    def functions(self) -> list[str]:
        return list(self._functions.values())

    def _choose_cell(self, atomics: Collection[str], capabilities: Capabilities) -> str:
        if self._narrow:
            return "atomic<u32>" if self._written else "u32"
        if not atomics:
            return self._type
        if self.dtype.itemsize == 8 and not capabilities.int64_atomics:
            raise DeviceError(f"this WebGPU adapter has no atomics on {self.dtype}")
        native = capabilities.float32_atomics and {*atomics} <= {"add", "exchange"}
        if self.dtype.kind != "f" or (self.dtype == FLOAT32 and native):
            return f"atomic<{self._type}>"
        return f"atomic<u{8 * self.dtype.itemsize}>"

    def _retry(self, kind: str) -> list[str]:
        """An atomic made of compare-and-swap. Comparisons are of bits."""
        at = self._word if self._narrow else "u32(at)"
        old = self._unpack("seen") if self._narrow else self._from_cell("seen")
        new = "value" if kind in ("exchange", "cas") else self._combine(kind, "old", "value")
        if self._narrow:
            wanted = f"(seen & ~({self._mask} << shift)) | ({self._bits(new)} << shift)"
            differs = f"((seen >> shift) & {self._mask}) != {self._bits('expected')}"
        else:
            wanted, differs = self._to_cell(new), f"seen != {self._to_cell('expected')}"
        return [
            f"var seen = {self._call('read', at)};",
            "loop {",
            f"    let old = {old};",
            *([f"    if {differs} {{ break; }}"] if kind == "cas" else []),
            f"    let wanted = {wanted};",
            f"    if wanted == seen || {self._call('try', at, '&seen', 'wanted')} {{ break; }}",
            "}",
            f"return {old};",
        ]

    def _combine(self, kind: str, left: str, right: str) -> str:
        op = _ON_BOOLS[kind] if self.dtype == BOOL else kind
        return self._scalars.pointwise(op, self.dtype, [left, right])

    @property
    def _word(self) -> str:
        return f"u32(at) / {4 // self.dtype.itemsize}u"

    @property
    def _mask(self) -> str:
        return f"{(1 << 8 * self.dtype.itemsize) - 1:#x}u"

    def _unpack(self, word: str) -> str:
        return self._scalars.from_words([f"{word} >> shift"], self.dtype)

    def _bits(self, value: str) -> str:
        (word,) = self._scalars.to_words(value, self.dtype)
        return word

    def _from_cell(self, text: str) -> str:
        return text if content(self._cell) == self._type else f"bitcast<{self._type}>({text})"

    def _to_cell(self, text: str) -> str:
        held = content(self._cell)
        return text if held == self._type else f"bitcast<{held}>({text})"

    def _call(self, operation: str, *arguments: str) -> str:
        self._operations[operation] = None
        return f"{self.name}_{operation}({', '.join(arguments)})"

    def _define(self, job: str, parameters: str, result: str, body: list[str]) -> str:
        name = f"{self.name}_{job}"
        if self._narrow:
            item = self.dtype.itemsize
            body = [f"let shift = u32(at) % {4 // item}u * {8 * item}u;", *body]
        head = f"fn {name}(at: i32{parameters}){f' -> {result}' if result else ''} {{"
        self._functions[name] = "\n".join([head, *(f"    {line}" for line in body), "}"])
        return name
