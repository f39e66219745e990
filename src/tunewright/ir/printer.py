"""The text form of the IR. It holds everything that decides the code, so ids are made from it."""

from __future__ import annotations

from collections.abc import Iterable

from tunewright.ir.nodes import (
    Array,
    Axis,
    Block,
    Definition,
    Fail,
    Loop,
    Print,
    Store,
    Value,
    walk,
)


def print_definition(definition: Definition, *, names: bool = True) -> str:
    """Without names, kernels that differ only in what things are called print alike."""
    return _Printer(definition, names).text()


class _Printer:
    def __init__(self, definition: Definition, names: bool) -> None:
        self._definition = definition
        self._keep_names = names
        self._names: dict[Value | Axis | Array, str] = {}
        self._taken: set[str] = set()
        self._lines: list[str] = []
        self._tiled = {
            s.axis for x in walk(definition.body) if isinstance(x, Loop) for s in x.spans
        }

    def text(self) -> str:
        name = self._definition.name if self._keep_names else ""
        self._lines.append(f"kernel {name}(")
        self._lines.extend(f"    {self._parameter(p)}," for p in self._definition.parameters)
        self._lines.append("):")
        self._block(self._definition.body, 1)
        return "\n".join(self._lines)

    def _name(self, thing: Value | Axis | Array, wanted: str) -> str:
        if thing not in self._names:
            name = wanted if self._keep_names else ""
            if not name or name in self._taken:
                name = f"{name}%{len(self._names)}"
            self._taken.add(name)
            self._names[thing] = name
        return self._names[thing]

    def _value(self, value: Value) -> str:
        if value.op == "constant":
            number = value.attribute
            exact = number if number == number else f"nan:{number.tobytes().hex()}"
            return f"{exact}" if value.dtype == "int64" else f"{value.dtype}({exact})"
        if value.op == "extent":
            array, dimension = value.attribute
            return f"{self._name(array, array.name)}.shape[{dimension}]"
        return self._name(value, value.attribute if value.op == "scalar" else "")

    def _values(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self._value, values))

    def _axes(self, axes: Iterable[Axis]) -> str:
        return ", ".join(self._name(axis, axis.name) for axis in axes)

    def _typed(self, value: Value) -> str:
        axes = f"[{self._axes(value.axes)}]" if value.axes else ""
        return f"{self._value(value)}: {value.dtype}{axes}"

    def _parameter(self, parameter: Array | Value) -> str:
        if isinstance(parameter, Value):
            return self._typed(parameter)
        name = self._name(parameter, parameter.name)
        strides = ", ".join("?" if stride is None else str(stride) for stride in parameter.strides)
        shape = self._values(parameter.shape)
        return f"{name}: {parameter.dtype}[{shape}] strides({strides}) hint {parameter.hint}"

    def _element(self, array: Array, indices: Iterable[Value]) -> str:
        return f"{self._name(array, array.name)}[{self._values(indices)}]"

    def _expression(self, value: Value) -> str:
        if value.op == "load":
            return self._element(value.attribute, value.indices) + self._guard(value)
        if value.op == "scan":
            name, along = value.attribute
            return f"scan.{name}({self._values(value.operands)}) along {self._axes([along])}"
        op = value.op if value.attribute is None else f"{value.op}.{value.attribute}"
        over = f" over {self._axes(value.over)}" if value.over else ""
        return f"{op}({self._values(value.operands)}){over}"

    def _guard(self, access: Value | Store) -> str:
        mask = f" where {self._value(access.mask)}" if access.mask else ""
        return mask + (f"  # {access.site!r}" if access.site else "")

    def _store(self, store: Store) -> str:
        element, value = self._element(store.array, store.indices), self._value(store.value)
        if not store.atomic:
            return f"{element} = {value}{self._guard(store)}"
        result = f"{self._typed(store.previous)} = " if store.previous else ""
        expected = f", expected {self._value(store.expected)}" if store.expected else ""
        op = store.atomic + ("" if store.ordering == "relaxed" else f".{store.ordering}")
        op += "" if store.scope == "device" else f".{store.scope}"
        return f"{result}atomic.{op}({element}, {value}{expected}){self._guard(store)}"

    def _line(self, depth: int, text: str) -> None:
        self._lines.append("    " * depth + text)

    def _declare_axes(self, value: Value, depth: int) -> None:
        for axis in value.axes:
            if axis not in self._names and axis not in self._tiled:
                sizes = f"length {self._value(axis.length)}, hint {axis.hint}, limit {axis.limit}"
                self._line(depth, f"axis {self._axes([axis])}: {sizes}")

    def _block(self, block: Block, depth: int) -> None:
        for statement in block:
            match statement:
                case Value():
                    self._declare_axes(statement, depth)
                    self._line(depth, f"{self._typed(statement)} = {self._expression(statement)}")
                case Store():
                    self._line(depth, self._store(statement))
                case Fail(error, texts, operands):
                    self._line(depth, f"fail.{error}({texts!r}, {self._values(operands)})")
                case Print(texts, operands, names):
                    verb = "print" if names is None else f"breakpoint{names!r}"
                    self._line(depth, f"{verb}({texts!r}, {self._values(operands)})")
                case Loop():
                    self._loop(statement, depth)

    def _loop(self, loop: Loop, depth: int) -> None:
        for carry in loop.carries:
            verb = "carry.in_order" if carry.in_order else "carry"
            self._line(depth, f"{verb} {self._typed(carry.current)} = {self._value(carry.initial)}")
        spans = "; ".join(
            f"{self._axes([span.axis])}({self._values([span.start, span.axis.length])}) in "
            f"tiles({self._values([span.begin, span.end])}, size {span.size}, hint {span.hint})"
            for span in loop.spans
        )
        subject = self._value(loop.condition) if loop.condition else spans or "once"
        self._line(depth, f"{'for' if loop.kind == 'tiles' else loop.kind} {subject}:")
        self._block(loop.body, depth + 1)
        for carry in loop.carries:
            self._line(
                depth + 1, f"next {self._value(carry.current)} = {self._value(carry.following)}"
            )
        for carry in loop.carries:
            self._line(depth, f"{self._typed(carry.final)} = final {self._value(carry.current)}")
