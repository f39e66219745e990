"""Translates functions in the Python subset, and all that they refer to, into LLVM text."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

from tunewright.backends.cpu.llvm.builder import Module, Variable
from tunewright.backends.cpu.llvm.types import I32, I64, PTR, VOID, Reg, constant
from tunewright.backends.cpu.native import subset
from tunewright.support import syntax
from tunewright.support.errors import InternalError

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "sdiv",
    ast.Mod: "srem",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.LShift: "shl",
    ast.RShift: "ashr",
}
_PREDICATES = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}


def translate(exports: Sequence[Callable[..., Any]], architecture: str) -> tuple[str, list[str]]:
    """The text, and the names of the words that the loader must write to its `imports` table."""
    unit = _Unit(exports, architecture)
    for function in exports:
        unit.include(function)
    unit.module.define("imports", f"dso_local global [{len(unit.imports)} x i64] zeroinitializer")
    return unit.module.text(), list(unit.imports)


class _Unit:
    def __init__(self, exports: Sequence[Callable[..., Any]], architecture: str) -> None:
        self.module = Module()
        self.exports = exports
        self.architecture = architecture
        self.imports: dict[str, int] = {}
        self._symbols: dict[object, str] = {}
        self._files: dict[str, dict[str, ast.FunctionDef]] = {}

    def include(self, function: Callable[..., Any]) -> Reg:
        if function not in self._symbols:
            suffix = "" if function in self.exports else f".{len(self._symbols)}"
            self._symbols[function] = function.__name__ + suffix
            _Routine(self, function, self._symbols[function]).translate()
        return Reg(f"@{self._symbols[function]}", PTR)

    def definition(self, function: Callable[..., Any]) -> ast.FunctionDef:
        file = function.__code__.co_filename
        if file not in self._files:
            body = syntax.parse(Path(file).read_bytes()).body
            self._files[file] = {n.name: n for n in body if isinstance(n, ast.FunctionDef)}
        return self._files[file][function.__name__]


class _Routine:
    def __init__(self, unit: _Unit, function: Callable[..., Any], symbol: str) -> None:
        self.unit = unit
        self.source = function
        self.definition = unit.definition(function)
        parameters = [I64] * function.__code__.co_argcount
        self.out = unit.module.function(symbol, I64, parameters, exported=function in unit.exports)
        self.locals = {name: Variable(self.out, I64) for name in function.__code__.co_varnames}

    def translate(self) -> None:
        for variable, value in zip(self.locals.values(), self.out.parameters, strict=False):
            variable.set(value)
        self.block(self.definition.body)
        self.out.ret(0)

    def unsupported(self, node: ast.stmt | ast.expr) -> InternalError:
        place = f"{self.source.__code__.co_filename}:{node.lineno}"
        return InternalError(f"{place}: not in the native subset: {ast.unparse(node)}")

    def lookup(self, node: ast.expr) -> object:
        """What a global name stands for; None for any other expression."""
        if isinstance(node, ast.Name) and node.id not in self.locals:
            return self.source.__globals__.get(node.id)
        return None

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        out = self.out
        match node:
            case ast.Pass() | ast.Expr(ast.Constant(str())):
                pass
            case ast.Expr(value):
                self.value(value)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.value(value))
            case ast.AugAssign(target, operator, value):
                combined = ast.copy_location(ast.BinOp(target, operator, value), node)
                self.assign(target, self.value(combined))
            case ast.Return(result):
                out.ret(self.value(result) if result else 0)
                out.begin(out.label("unreached"))
            case ast.If(test, body, otherwise):
                then, other, done = out.label("then"), out.label("else"), out.label("done")
                self.branch(test, then, other)
                for label, statements in ((then, body), (other, otherwise)):
                    out.begin(label)
                    self.block(statements)
                    out.jump(done)
                out.begin(done)
            case ast.While(test, body, []):
                with out.repeat() as done:
                    onward = out.label("body")
                    self.branch(test, onward, done)
                    out.begin(onward)
                    self.block(body)
            case ast.For(target, ast.Call() as items, body, []):
                with out.loop(*self.bounds(items)) as item:
                    self.assign(target, item)
                    self.block(body)
            case _:
                raise self.unsupported(node)

    def bounds(self, items: ast.Call) -> tuple[Reg | int, Reg, int]:
        match items.func, items.args:
            case ast.Name("range"), [stop]:
                return 0, self.value(stop), 1
            case ast.Name("range"), [start, stop]:
                return self.value(start), self.value(stop), 1
            case function, [record, table] if self.lookup(function) is subset.each:
                size, head = subset.size_of(self.lookup(record)), self.value(table)
                count = self.out.load(I64, self.pointer(head), subset.WORD)
                first = self.out.add(head, subset.WORD)
                return first, self.out.add(first, self.out.mul(count, size)), size
        raise self.unsupported(items)

    def branch(self, test: ast.expr, taken: str, otherwise: str) -> None:
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self.branch(operand, otherwise, taken)
            case ast.BoolOp(operator, [*operands, last]):
                for operand in operands:
                    onward = self.out.label("test")
                    is_and = isinstance(operator, ast.And)
                    self.branch(operand, *((onward, otherwise) if is_and else (taken, onward)))
                    self.out.begin(onward)
                self.branch(last, taken, otherwise)
            case _:
                self.out.branch(self.out.compare("ne", self.value(test), 0), taken, otherwise)

    def assign(self, target: ast.expr, value: Reg) -> None:
        if isinstance(target, ast.Name):
            self.locals[target.id].set(value)
        else:
            self.out.store(value, self.location(target), subset.WORD)

    def pointer(self, word: Reg) -> Reg:
        return self.out.cast("inttoptr", word, PTR)

    def word(self, pointer: Reg) -> Reg:
        return self.out.cast("ptrtoint", pointer, I64)

    def location(self, node: ast.expr) -> Reg:
        match node:
            case ast.Attribute(base, name) if self.lookup(base) is subset.c:
                position = self.unit.imports.setdefault(name, len(self.unit.imports))
                return self.out.offset(Reg("@imports", PTR), position * subset.WORD)
            case ast.Attribute(base, name) if name in subset.FIELDS:
                offset = subset.FIELDS[name] * subset.WORD
                return self.out.offset(self.pointer(self.value(base)), offset)
            case ast.Subscript(base, index):
                start = self.pointer(self.value(base))
                return self.out.offset(start, self.out.mul(self.value(index), subset.WORD))
        raise self.unsupported(node)

    def value(self, node: ast.expr) -> Reg:
        out = self.out
        match node, self.lookup(node):
            case (ast.Constant(int(number)), _) | (_, int(number)):
                return constant(number, I64)
            case ast.Name(name), _ if name in self.locals:
                return self.locals[name].get()
            case _, FunctionType() as function:
                return self.word(self.unit.include(function))
            case ast.Name(name), subset.Static(size):
                definition = f"internal global [{size} x i8] zeroinitializer, align 128"
                return self.word(out.module.define(f"{self.source.__module__}.{name}", definition))
            case ast.Attribute() | ast.Subscript(), _:
                return out.load(I64, self.location(node), subset.WORD)
            case ast.UnaryOp(ast.USub(), operand), _:
                return out.negate(self.value(operand))
            case ast.BinOp(left, operator, right), _ if type(operator) in _OPERATORS:
                return out.binary(_OPERATORS[type(operator)], self.value(left), self.value(right))
            case ast.Compare(left, [relation], [right]), _ if type(relation) in _PREDICATES:
                truth = out.compare(_PREDICATES[type(relation)], *map(self.value, (left, right)))
                return out.cast("zext", truth, I64)
            case ast.Call(callee, arguments, []), _:
                return self.call(callee, arguments)
        raise self.unsupported(node)

    def call(self, callee: ast.expr, arguments: list[ast.expr]) -> Reg:
        out, known = self.out, self.lookup(callee)
        if known is subset.address:
            return self.word(self.location(arguments[0]))
        if known is subset.size_of:
            return constant(subset.size_of(self.lookup(arguments[0])), I64)
        values = [self.value(argument) for argument in arguments]
        if known is subset.stack:
            return self.word(out.emit(PTR, f"alloca i8, {values[0]}, align 64"))
        if known is subset.relax:
            if self.unit.architecture == "x86_64":
                return out.call("llvm.x86.sse2.pause", VOID)
            return out.call("llvm.aarch64.isb", VOID, constant(15, I32))
        if known is subset.prefetch:
            hints = (constant(hint, I32) for hint in (1, 3, 1))  # To write, to keep, and data.
            return out.call("llvm.prefetch.p0", VOID, self.pointer(values[0]), *hints)
        if isinstance(known, subset.Primitive):
            prefix, operands = f"%{out.label('t')}.", [value.text for value in values]
            *steps, last = (i.replace("%t", prefix).format(*operands) for i in known.instructions)
            for step in steps:
                out.do(step)
            return out.emit(I64, last)
        if isinstance(callee, ast.Name) and callee.id in ("min", "max"):
            return out.intrinsic(f"s{callee.id}", *values)
        if isinstance(known, FunctionType):
            return out.call_pointer(self.unit.include(known), I64, *values)
        return out.call_pointer(self.pointer(self.value(callee)), I64, *values)
