"""Scalar IR written with Python's operators, and variables in place of carries."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import INT64, DType
from tunewright.ir.nodes import Array, LoopKind, Ordering, Scope, Store, Value

Operand: TypeAlias = "Word | int"


def _operator(op: str) -> Callable[[Word, Operand], Word]:
    def apply(left: Word, right: Operand) -> Word:
        return Word(left.builder, left.builder.pointwise(op, left.value, left.like(right)))

    return apply


class Word:
    """A scalar. One that is `set` inside a branch or a loop must be listed when that is opened."""

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder, self.value = builder, value

    __add__, __sub__, __mul__ = map(_operator, ("add", "subtract", "multiply"))
    __and__, __or__ = map(_operator, ("bitwise_and", "bitwise_or"))
    __lt__, __ge__, equals, differs = map(
        _operator, ("less", "greater_equal", "equal", "not_equal")
    )

    def __invert__(self) -> Word:
        return Word(self.builder, self.builder.pointwise("invert", self.value))

    def like(self, other: Operand) -> Value:
        return as_value(self.builder, other, self.value.dtype)

    def cast(self, dtype: DType) -> Word:
        return Word(self.builder, self.builder.cast(self.value, dtype))

    def where(self, condition: Word, otherwise: Operand) -> Word:
        chosen = self.builder.pointwise("where", condition.value, self.value, self.like(otherwise))
        return Word(self.builder, chosen)

    def set(self, other: Operand) -> None:
        self.value = self.like(other)


def as_value(builder: Builder, operand: Operand, dtype: DType) -> Value:
    if isinstance(operand, Word):
        return builder.cast(operand.value, dtype)
    return builder.constant(int(operand), dtype)


def variable(builder: Builder, initial: Operand, dtype: DType) -> Word:
    return Word(builder, as_value(builder, initial, dtype))


@contextmanager
def when(condition: Word, *changed: Word) -> Iterator[None]:
    with _block("if", condition, changed):
        yield


@contextmanager
def repeat(going: Word, *changed: Word) -> Iterator[None]:
    """Loops until the body sets `going` to false."""
    with _block("while", going, (going, *changed)):
        yield


@contextmanager
def _block(kind: LoopKind, condition: Word, changed: tuple[Word, ...]) -> Iterator[None]:
    builder = condition.builder
    carries = {word: builder.carry(word.value) for word in changed}
    test = carries[condition].current if kind == "while" else condition.value
    with builder.loop(carries=list(carries.values()), kind=kind, condition=test):
        for word, carry in carries.items():
            word.value = carry.current
        yield
        for word, carry in carries.items():
            carry.following, word.value = word.value, carry.final


class Cell:
    """One element of an array."""

    scope: Scope = "device"

    def __init__(self, builder: Builder, array: Array, *indices: Operand) -> None:
        self._builder, self._array = builder, array
        self._indices = tuple(as_value(builder, index, INT64) for index in indices)

    def read(self) -> Word:
        """Others may be writing it."""
        return self.atomic("load", 0)

    def acquire(self) -> Word:
        return self.atomic("load", 0, "acquire")

    def write(self, value: Operand) -> None:
        self.atomic("store", value)

    def release(self, value: Operand) -> None:
        self.atomic("store", value, "release")

    def atomic(
        self,
        op: str,
        value: Operand,
        ordering: Ordering = "relaxed",
        expected: Operand | None = None,
    ) -> Word:
        builder, dtype = self._builder, self._array.dtype
        store = Store(self._array, self._indices, as_value(builder, value, dtype), atomic=op)
        store.ordering, store.scope = ordering, self.scope
        store.expected = None if expected is None else as_value(builder, expected, dtype)
        return Word(builder, builder.atomic(store))
