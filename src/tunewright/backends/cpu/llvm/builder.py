"""Writes LLVM IR as text, which is several times quicker than `llvmlite.ir`.

Operands may be Python numbers, and a scalar that meets a vector is spread over its lanes. Values
that cross branches live in `variable()` slots, which LLVM promotes to registers.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest

from tunewright.backends.cpu.llvm.types import (
    I1,
    I32,
    PTR,
    VOID,
    Reg,
    Type,
    constant,
    constant_vector,
)

Operand = Reg | float


def _is_integer(operand: Reg) -> bool:
    return operand.text.lstrip("-").isdigit()


class Module:
    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self._declarations: dict[str, str] = {}

    def function(
        self,
        name: str,
        result: Type,
        parameters: Sequence[Type],
        *,
        exported: bool = False,
        attributes: str = "",
    ) -> Function:
        function = Function(self, name, result, parameters, exported, attributes)
        self.functions[name] = function
        return function

    def declare(self, name: str, result: Type, parameters: Sequence[Type]) -> None:
        if name not in self.functions and name not in self._declarations:
            listed = ", ".join(map(str, parameters))
            self._declarations[name] = f"declare {result} @{name}({listed})"

    def define(self, name: str, definition: str) -> Reg:
        """A global such as a table, written once however often it is asked for."""
        self._declarations.setdefault(name, f"@{name} = {definition}")
        return Reg(f"@{name}", PTR)

    def text(self) -> str:
        declared = [line for name, line in self._declarations.items() if name not in self.functions]
        bodies = [function.text() for function in self.functions.values()]
        return "\n".join([*declared, *bodies, ""])


class Variable:
    """A stack slot."""

    def __init__(self, function: Function, type: Type) -> None:
        self._function = function
        self.type = type
        self.pointer = function.allocate(str(type))

    def get(self) -> Reg:
        return self._function.emit(self.type, f"load {self.type}, {self.pointer}")

    def set(self, value: Operand) -> None:
        self._function.do(f"store {self._function.coerce(value, self.type)}, {self.pointer}")


class Function:
    def __init__(
        self,
        module: Module,
        name: str,
        result: Type,
        parameters: Sequence[Type],
        exported: bool,
        attributes: str,
    ) -> None:
        self.module = module
        self.name = name
        self.result = result
        self.parameters = [Reg(f"%arg{n}", type) for n, type in enumerate(parameters)]
        listed = ", ".join(map(str, self.parameters))
        linkage = "" if exported else "internal "
        self._header = f"define {linkage}{result} @{name}({listed}) nounwind {attributes} {{"
        self._prologue: list[str] = []
        self._lines: list[str] = []
        self._count = 0

    def text(self) -> str:
        return "\n".join([self._header, "entry:", *self._prologue, *self._lines, "}"])

    # Instructions of any kind

    def emit(self, type: Type, instruction: str) -> Reg:
        self._count += 1
        name = f"%v{self._count}"
        self._lines.append(f"  {name} = {instruction}")
        return Reg(name, type)

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    @contextmanager
    def in_prologue(self) -> Iterator[None]:
        """Emit straight-line code at the function's start, where it dominates every use."""
        lines, self._lines = self._lines, self._prologue
        try:
            yield
        finally:
            self._lines = lines

    # Operands

    def coerce(self, value: Operand, type: Type) -> Reg:
        if not isinstance(value, Reg):
            return constant(value, type)
        return self.splat(value, type.lanes)

    def splat(self, value: Reg, lanes: int) -> Reg:
        if value.type.lanes == lanes:
            return value
        type = value.type.times(lanes)
        if value.text[0] not in "%@":
            return Reg(f"splat ({value})", type)
        first = self.emit(type, f"insertelement {type} poison, {value}, i64 0")
        mask = f"<{lanes} x i32> zeroinitializer"
        return self.emit(type, f"shufflevector {first}, {type} poison, {mask}")

    def unify(self, *values: Operand) -> list[Reg]:
        type = max((v.type for v in values if isinstance(v, Reg)), key=lambda type: type.lanes)
        return [self.coerce(value, type) for value in values]

    # Arithmetic

    def binary(self, opcode: str, left: Operand, right: Operand) -> Reg:
        a, b = self.unify(left, right)
        return self.emit(a.type, f"{opcode} {a}, {b.text}")

    def _arithmetic(self, opcode: str, left: Operand, right: Operand) -> Reg:
        a, b = self.unify(left, right)
        if _is_integer(a) and _is_integer(b):
            # A stack slot moves to registers only if its offsets are constants from the start.
            return constant(getattr(operator, opcode)(int(a.text), int(b.text)), a.type)
        return self.binary(f"f{opcode}" if a.type.is_float else opcode, a, b)

    def add(self, left: Operand, right: Operand) -> Reg:
        return self._arithmetic("add", left, right)

    def sub(self, left: Operand, right: Operand) -> Reg:
        return self._arithmetic("sub", left, right)

    def mul(self, left: Operand, right: Operand) -> Reg:
        return self._arithmetic("mul", left, right)

    def negate(self, value: Reg) -> Reg:
        return self.emit(value.type, f"fneg {value}") if value.type.is_float else self.sub(0, value)

    def invert(self, value: Reg) -> Reg:
        return self.binary("xor", value, -1)

    def compare(self, predicate: str, left: Operand, right: Operand) -> Reg:
        a, b = self.unify(left, right)
        opcode = "fcmp" if a.type.is_float else "icmp"
        return self.emit(a.type.of(I1), f"{opcode} {predicate} {a}, {b.text}")

    def select(self, condition: Reg, chosen: Operand, otherwise: Operand) -> Reg:
        a, b = self.unify(chosen, otherwise)
        lanes = max(a.type.lanes, condition.type.lanes)
        a, b = self.splat(a, lanes), self.splat(b, lanes)
        return self.emit(a.type, f"select {condition}, {a}, {b}")

    def cast(self, opcode: str, value: Reg, element: Type) -> Reg:
        """Convert lane by lane."""
        type = value.type.of(element)
        return value if type == value.type else self.emit(type, f"{opcode} {value} to {type}")

    def bitcast(self, value: Reg, type: Type) -> Reg:
        return value if type == value.type else self.emit(type, f"bitcast {value} to {type}")

    def intrinsic(self, name: str, *operands: Operand) -> Reg:
        """A lane-wise intrinsic whose operands and result share a type: `sqrt`, `fmuladd`..."""
        unified = self.unify(*operands)
        type = unified[0].type
        return self.call(f"llvm.{name}.{type.mangled}", type, *unified)

    def call(self, name: str, result: Type, *arguments: Reg) -> Reg:
        self.module.declare(name, result, [argument.type for argument in arguments])
        return self.call_pointer(Reg(f"@{name}", PTR), result, *arguments)

    def call_pointer(self, callee: Reg, result: Type, *arguments: Reg) -> Reg:
        instruction = f"call {result} {callee.text}({', '.join(map(str, arguments))})"
        if result == VOID:
            self.do(instruction)
            return Reg("", VOID)
        return self.emit(result, instruction)

    # Lanes

    def shuffle(self, first: Reg, second: Reg | None, lanes: Sequence[int]) -> Reg:
        other = str(second) if second else f"{first.type} poison"
        mask = constant_vector(list(lanes), I32)
        return self.emit(first.type.times(len(lanes)), f"shufflevector {first}, {other}, {mask}")

    def pieces(self, vector: Reg, lanes: int) -> list[Reg]:
        starts = range(0, vector.type.lanes, lanes)
        return [self.shuffle(vector, None, range(start, start + lanes)) for start in starts]

    def joined(self, pieces: Sequence[Reg]) -> Reg:
        """Equally long vectors end to end, padded to a power of two of them."""
        if len(pieces) == 1:
            return pieces[0]
        pairs = zip_longest(pieces[::2], pieces[1::2])
        return self.joined([self.shuffle(a, b, range(2 * a.type.lanes)) for a, b in pairs])

    def extract(self, vector: Reg, lane: Reg | int) -> Reg:
        if vector.type.lanes == 1:
            return vector
        return self.emit(vector.type.times(1), f"extractelement {vector}, {self.coerce(lane, I32)}")

    def insert(self, vector: Reg, value: Reg, lane: Reg | int) -> Reg:
        return self.emit(vector.type, f"insertelement {vector}, {value}, {self.coerce(lane, I32)}")

    def any(self, mask: Reg) -> Reg:
        if mask.type.lanes == 1:
            return mask
        return self.compare("ne", self.bitcast(mask, Type(f"i{mask.type.lanes}")), 0)

    # Memory

    def allocate(self, type: str, align: int | None = None) -> Reg:
        with self.in_prologue():
            return self.emit(PTR, f"alloca {type}" + (f", align {align}" if align else ""))

    def variable(self, initial: Reg) -> Variable:
        slot = Variable(self, initial.type)
        slot.set(initial)
        return slot

    def offset(self, pointer: Reg, size: Reg | int) -> Reg:
        """The pointer moved by bytes; a vector of sizes gives a vector of pointers."""
        if not isinstance(size, Reg):
            return self.emit(PTR, f"getelementptr i8, {pointer}, i64 {size}") if size else pointer
        return self.emit(size.type.of(PTR), f"getelementptr i8, {pointer}, {size}")

    def load(self, type: Type, pointer: Reg, align: int = 1) -> Reg:
        return self.emit(type, f"load {type}, {pointer}, align {align}")

    def store(self, value: Reg, pointer: Reg, align: int = 1) -> None:
        self.do(f"store {value}, {pointer}, align {align}")

    # Control flow

    def label(self, name: str) -> str:
        self._count += 1
        return f"{name}{self._count}"

    def begin(self, label: str) -> None:
        self._lines.append(f"{label}:")

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: Reg, taken: str, otherwise: str) -> None:
        self.do(f"br {condition}, label %{taken}, label %{otherwise}")

    def ret(self, value: Operand | None = None) -> None:
        self.do("ret void" if value is None else f"ret {self.coerce(value, self.result)}")

    @contextmanager
    def when(self, condition: Reg, *, rare: bool = False) -> Iterator[None]:
        then, done = self.label("then"), self.label("done")
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rare else ""
        self.do(f"br {condition}, label %{then}, label %{done}{weights}")
        self.begin(then)
        yield
        self.jump(done)
        self.begin(done)

    @contextmanager
    def repeat(self) -> Iterator[str]:
        """An endless loop. It yields the label that `leave_unless` and `jump` leave it by."""
        head, done = self.label("loop"), self.label("done")
        self.jump(head)
        self.begin(head)
        yield done
        self.jump(head)
        self.begin(done)

    def leave_unless(self, condition: Reg, done: str) -> None:
        onward = self.label("body")
        self.branch(condition, onward, done)
        self.begin(onward)

    @contextmanager
    def loop(self, start: Operand, stop: Reg, step: Operand = 1) -> Iterator[Reg]:
        """Count upward from start to just below stop. The test is at the bottom."""
        first = self.coerce(start, stop.type)
        counter = self.variable(first)
        head, done = self.label("loop"), self.label("done")
        self.branch(self.compare("slt", first, stop), head, done)
        self.begin(head)
        index = counter.get()
        yield index
        following = self.binary("add nsw", index, step)
        counter.set(following)
        self.branch(self.compare("slt", following, stop), head, done)
        self.begin(done)
