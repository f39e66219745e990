"""An LLVM function that remembers, as formulas, the integers which are computed in it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import z3

from tunewright.backends.cpu.emit.frame import THREADS_WORD, Frame, Job
from tunewright.backends.cpu.llvm.builder import Function, Module, Operand
from tunewright.backends.cpu.llvm.types import I64, PTR, Reg, Type
from tunewright.backends.cpu.math import register_type
from tunewright.ir.nodes import Value
from tunewright.proofs.terms import Formula, OutOfReach, greatest, least


def _power_of_two(number: int) -> int:
    if number <= 0 or number & (number - 1):
        raise OutOfReach(f"the code has a mask of {number}, which is no power of two")
    return number


def _literal(formula: Formula) -> int:
    if not z3.is_int_value(formula):
        raise OutOfReach("the code has a mask or a shift that is no constant")
    return int(formula.as_long())


def _and(a: Formula, b: Formula) -> Formula:
    if z3.is_bool(a):
        return z3.And(a, b)
    mask = _literal(b)
    return a % _power_of_two(mask + 1) if mask >= 0 else a / _power_of_two(-mask) * -mask


def _or(a: Formula, b: Formula) -> Formula:
    bit = _power_of_two(_literal(b))
    return z3.If(a / bit % 2 == 1, a, a + bit)


# Unsigned ops only ever meet lengths and offsets here, which the claims show not to be negative.
_MEANINGS: dict[str, Callable[..., Formula]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "udiv": operator.truediv,
    "urem": operator.mod,
    "lshr": lambda a, b: a / (1 << _literal(b)),
    "and": _and,
    "or": _or,
    "eq": operator.eq,
    "slt": operator.lt,
    "sgt": operator.gt,
    "select": z3.If,
    "llvm.smin.i64": least,
    "llvm.smax.i64": greatest,
    # Sizes saturate only where the allocation fails.
    "llvm.umul.fix.sat.i64": lambda a, b, _: a * b,
    "llvm.umin.i64": lambda size, _: size,
}


class Counter(NamedTuple):
    """A loop's variable is `start + step * trip`."""

    trip: Formula
    start: Reg
    stop: Reg
    step: Reg


class TracedFunction(Function):
    def __init__(self) -> None:
        super().__init__(Module(), "traced", I64, [PTR], exported=False, attributes="")
        self.trip_name = "trip"
        """Loops at one depth share a variable, so that equal accesses give equal formulas."""
        self.counters: tuple[Counter, ...] = ()
        """The loops that are open."""
        self._recipes: dict[Reg, Callable[[], Formula]] = {}
        self._formulas: dict[Reg, Formula] = {}

    def formula(self, register: Reg | int) -> Formula:
        if not isinstance(register, Reg):
            return z3.IntVal(register)
        if register.text.lstrip("-").isdigit():
            return z3.IntVal(int(register.text))
        if register not in self._formulas:
            if register not in self._recipes:
                raise OutOfReach("the code computes an offset in a way that the prover cannot read")
            self._formulas[register] = self._recipes[register]()
        return self._formulas[register]

    def input(self, recipe: Callable[[], Formula], type: Type = I64) -> Reg:
        register = self.emit(type, "input")
        self._recipes[register] = recipe
        return register

    def facts(self, counters: tuple[Counter, ...]) -> list[Formula]:
        return [z3.And(c.trip >= 0, self._index(c) < self.formula(c.stop)) for c in counters]

    def _index(self, counter: Counter) -> Formula:
        return self.formula(counter.start) + self.formula(counter.step) * counter.trip

    def _noted(self, result: Reg, name: str, *operands: Any) -> Reg:
        if name in _MEANINGS and result.type.lanes == 1:
            self._recipes[result] = lambda: _MEANINGS[name](*map(self.formula, operands))
        return result

    def binary(self, opcode: str, left: Operand, right: Operand) -> Reg:
        return self._noted(super().binary(opcode, left, right), opcode.split()[0], left, right)

    def compare(self, predicate: str, left: Operand, right: Operand) -> Reg:
        return self._noted(super().compare(predicate, left, right), predicate, left, right)

    def select(self, condition: Reg, chosen: Operand, otherwise: Operand) -> Reg:
        result = super().select(condition, chosen, otherwise)
        return self._noted(result, "select", condition, chosen, otherwise)

    def call(self, name: str, result: Type, *arguments: Reg) -> Reg:
        return self._noted(super().call(name, result, *arguments), name, *arguments)

    def offset(self, pointer: Reg, size: Reg | int) -> Reg:
        moved = super().offset(pointer, size)
        return moved if moved is pointer else self._noted(moved, "add", pointer, size)

    @contextmanager
    def loop(self, start: Operand, stop: Reg, step: Operand = 1) -> Iterator[Reg]:
        first, stride = (self.coerce(each, stop.type) for each in (start, step))
        counter, outer = (
            Counter(z3.Int(f"{self.trip_name}{len(self.counters)}"), first, stop, stride),
            self.counters,
        )
        self.counters = (*outer, counter)
        yield self.input(lambda: self._index(counter), stop.type)
        self.counters = outer


class TracedFrame(Frame):
    """It takes the kernel's scalars from formulas."""

    fn: TracedFunction

    def __init__(
        self,
        job: Job,
        scalar: Callable[[Value], Formula],
        threads: Formula = None,
    ) -> None:
        super().__init__(job, TracedFunction())
        self._scalar, self._threads = scalar, threads

    def scalar(self, value: Value) -> Reg:
        if value.op == "constant":
            return super().scalar(value)
        if value not in self.scalars:
            type = register_type(value.dtype)
            self.scalars[value] = self.fn.input(lambda: self._scalar(value), type)
        return self.scalars[value]

    def word(self, number: int, type: Type = I64) -> Reg:
        if number == THREADS_WORD:
            return self.fn.input(lambda: self._threads)
        return super().word(number, type)
