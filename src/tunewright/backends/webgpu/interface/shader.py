"""What a phase's shader sees of its arguments, its group and the host."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tunewright.backends.gpu.mailbox import FAILURE_AT
from tunewright.backends.gpu.regions import Phase
from tunewright.backends.records import AddressType
from tunewright.backends.webgpu.adapter import Capabilities
from tunewright.backends.webgpu.interface import bindings, mail
from tunewright.backends.webgpu.interface.collisions import may_collide
from tunewright.backends.webgpu.interface.elements import Elements
from tunewright.backends.webgpu.interface.layout import Layout, Slot, Word
from tunewright.backends.webgpu.scalars import Scalars
from tunewright.ir.dtypes import INT32, DType
from tunewright.ir.nodes import Array, Store, Value, walk

LARGEST_INDEX = int(np.iinfo(np.int32).max)


class Interface:
    """Makes WGSL text, and remembers what it must declare for that text.

    Indices and offsets are i32 under either address type: they wrap, and no shader can bind more
    than 2³² elements of an array.
    """

    def __init__(
        self, phase: Phase, capabilities: Capabilities, scalars: Scalars, address_type: AddressType
    ) -> None:
        self._capabilities, self._scalars = capabilities, scalars
        self._positions = {each: n for n, each in enumerate(phase.definition.parameters)}
        self._has_mail = bool(phase.messages)
        self._stores = [each for each in walk(phase.definition.body) if isinstance(each, Store)]
        self._colliding = {
            store.array
            for store in self._stores
            if store.array.dtype.itemsize < 4 and may_collide(store, phase.loop)
        }
        self._arrays: dict[Array, Elements] = {}
        self._sources: list[tuple[Any, ...]] = []
        self._words = {kind: Word(kind, kind) for kind in ("first", "end", "row")}
        if self._has_mail:
            self._word("mail_start", "start", 0)

    def entry(self, name: str, invocations: int, builtins: Sequence[str] = ()) -> str:
        """The start of the entry function, up to where surplus groups have left."""
        parameters = ", ".join(["@builtin(workgroup_id) group_id: vec3<u32>", *builtins])
        return (
            f"@compute @workgroup_size({invocations})\n"
            f"fn {name}({parameters}) {{\n"
            "    let group_number = launch.first + group_id.y * launch.row + group_id.x;\n"
            "    if group_number >= launch.end { return; }\n"
            "    group = i32(group_number);"
        )

    def epilogue(self) -> str:
        """The entry function's last statement."""
        return "overrun_check();"

    def group(self) -> str:
        """Its flat number. Only for the entry function, where WGSL can tell that it is uniform."""
        return "i32(group_number)"

    def tiles(self, span_number: int) -> str:
        return f"i32({self._word(f'tiles{span_number}', 'tiles', span_number)})"

    def scalar(self, value: Value) -> str:
        count = 2 if value.dtype.itemsize == 8 else 1
        return self._scalars.from_words([self._bits(value, n) for n in range(count)], value.dtype)

    def index(self, value: Value, bound: int | None = LARGEST_INDEX) -> str:
        """An integer scalar as i32. A launch refuses one past the bound; with none, it wraps."""
        position = self._positions[value]
        if bound is None:
            return f"i32({self._word(f'arg{position}_wrapped', 'index', position, 1 << 64)})"
        name = f"arg{position}_index"
        if name in self._words:
            bound = min(bound, self._words[name].part)
        return f"i32({self._word(name, 'index', position, bound)})"

    def offset(self, array: Array, indices: Sequence[str]) -> str:
        name = self._elements(array).name
        slot = self._has_mail + list(self._arrays).index(array)
        terms = [f"i32({self._word(f'{name}_start', 'start', slot)})"]
        if array not in self._positions:
            length = self._word(f"{name}_length", "stride", slot, 0)
            terms.append(f"(group - i32(launch.first)) * i32({length})")
        for dimension, (index, stride) in enumerate(zip(indices, array.strides, strict=True)):
            if stride is None:
                step = self._word(f"{name}_stride{dimension}", "stride", slot, dimension)
                terms.append(f"({index}) * i32({step})")
            elif stride:
                terms.append(f"({index})" if stride == 1 else f"({index}) * ({stride})")
        return f"({' + '.join(terms)})"

    def load(self, array: Array, offset: str) -> str:
        return self._elements(array).load(offset)

    def store(self, array: Array, offset: str, value: str) -> str:
        """A statement."""
        return self._elements(array).store(offset, value, array in self._colliding)

    def atomic(
        self, kind: str, array: Array, offset: str, value: str, expected: str | None = None
    ) -> str:
        """An expression for what the element held."""
        return self._elements(array).atomic(kind, offset, value, expected)

    def scratch(self, dtype: DType, lengths: Sequence[int | Value]) -> Array:
        """A one-dimensional array of each group's own, as long as the product of the lengths.

        Each is a number, a constant or a scalar parameter.
        """
        fixed = [each if isinstance(each, int) else each.known for each in lengths]
        given = [
            self._positions[each]
            for each in lengths
            if isinstance(each, Value) and each.known is None
        ]
        constant = math.prod(each for each in fixed if each is not None)
        array = Array(f"scratch{len(self._arrays)}", dtype, (1,), constant * dtype.itemsize)
        self._add(array, array.name, ("scratch", constant, *given), True, ())
        return array

    def fail(self, number: int, operands: Sequence[tuple[str, DType]]) -> str:
        """A statement. It only reports: the caller must keep away from memory out of range."""
        puts = [
            self.print_item(str(FAILURE_AT + 2 * position), text, dtype)
            for position, (text, dtype) in enumerate(operands)
        ]
        return f"if mail_claim({number}u) {{ {' '.join(puts)} }}"

    def reserve_print(self, number: int, words: str) -> str:
        """An expression, for one invocation: where a print's first item goes."""
        return f"mail_reserve({number}u, {words})"

    def print_item(self, position: str, text: str, dtype: DType) -> str:
        """A statement that fills two words. An int32 is widened, so it may stand for an int64."""
        if dtype == INT32:
            return f"mail_put({position}, bitcast<u32>(i32({text})), u32(i32({text}) >> 31u));"
        low, high, *_ = *self._scalars.to_words(text, dtype), "0u"
        return f"mail_put({position}, {low}, {high});"

    def declarations(self) -> str:
        """For all the text that was made so far."""
        slots = self._slots()
        parts = [
            "struct Launch {",
            *(f"    {name}: u32," for name in self._words),
            "}",
            f"@group(0) @binding({bindings.LAUNCH_BINDING}) var<uniform> launch: Launch;",
            "var<private> group: i32;",
            bindings.declare(slots, bindings.usual(slots, self._capabilities.storage_bindings)),
            *([mail.FUNCTIONS] if self._has_mail else []),
            *(text for elements in self._arrays.values() for text in elements.functions()),
        ]
        return "\n".join([*parts, ""])

    def layout(self) -> dict[str, Any]:
        """JSON data for the launcher."""
        return Layout(self._slots(), tuple(self._words.values())).to_json()

    def _slots(self) -> tuple[Slot, ...]:
        arrays = zip(self._arrays.values(), self._sources, strict=True)
        slots = tuple(elements.slot(source) for elements, source in arrays)
        return (mail.SLOT, *slots) if self._has_mail else slots

    def _elements(self, array: Array) -> Elements:
        if array not in self._arrays:
            position = self._positions[array]
            kinds = {store.atomic for store in self._stores if store.array is array}
            atomics = {kind for kind in kinds if kind}
            self._add(array, f"arg{position}", ("argument", position), bool(kinds), atomics)
        return self._arrays[array]

    def _add(
        self,
        array: Array,
        name: str,
        source: tuple[Any, ...],
        written: bool,
        atomics: Collection[str],
    ) -> None:
        self._arrays[array] = Elements(
            name, array.dtype, written, atomics, self._capabilities, self._scalars
        )
        self._sources.append(source)

    def _bits(self, value: Value, part: int) -> str:
        position = self._positions[value]
        return self._word(f"arg{position}_word{part}", "bits", position, part)

    def _word(self, name: str, kind: str, subject: int, part: int = 0) -> str:
        self._words[name] = Word(name, kind, subject, part)
        return f"launch.{name}"
