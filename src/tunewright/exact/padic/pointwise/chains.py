"""Elements that may still wait to be computed, and how the waiting operations become one launch."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tunewright.exact.padic.pointwise import limbs, word_kernel
from tunewright.exact.padic.pointwise.formulas import (
    BY_ZERO,
    NOT_INTEGRAL,
    Chain,
    Step,
)
from tunewright.exact.padic.storage import Counts, Modulus, Stored

_LONGEST_CHAIN = 48
"""It bounds the time to compile, and the inputs that a loop of updates keeps alive."""
_LEAST_TO_COMPILE = 4096
"""Fewer elements go through the limb kernel, which needs no code of the chain's own."""
_MOST_PRODUCTS_TO_COMPILE = 64


class _Waiting(NamedTuple):
    op: str
    operands: tuple[Elements, ...]
    length: int


class Elements:
    """An array's values, which never change, so it does not matter when they are computed."""

    __slots__ = ("__weakref__", "_state", "_valuations", "modulus", "shape")

    def __init__(self, modulus: Modulus, shape: tuple[int, ...], state: Stored | _Waiting) -> None:
        self.modulus, self.shape, self._state = modulus, shape, state
        self._valuations: Counts | None = None

    @classmethod
    def of(cls, modulus: Modulus, stored: Stored) -> Elements:
        return cls(modulus, stored.residues.shape, stored)

    def combined(self, op: str, other: Elements) -> Elements:
        """A division runs at once, with all that waits before it, since it may fail."""
        shape = np.broadcast_shapes(self.shape, other.shape)
        operands = sorted(dict.fromkeys([self, other]), key=Elements._length, reverse=True)
        for operand in operands:
            is_repeated = math.prod(operand.shape) < math.prod(shape) >= _LEAST_TO_COMPILE
            if is_repeated or sum(map(Elements._length, operands)) >= _LONGEST_CHAIN:
                operand.stored()
        length = 1 + sum(map(Elements._length, operands))
        result = Elements(self.modulus, shape, _Waiting(op, (self, other), length))
        if op == "divide":
            result.stored()
        return result

    def stored(self) -> Stored:
        if isinstance(state := self._state, _Waiting):
            residues, known = _launch(*self._chain(state), self.shape)
            state = self._state = Stored(residues, checked_precision(known, self.modulus))
        return state

    def valuations(self) -> Counts:
        """Each is at most the element's precision."""
        if self._valuations is None:
            chain, arrays = self._chain(self._state)
            self._valuations = _launch(chain._replace(gives_valuation=True), arrays, self.shape)[1]
        return self._valuations

    def _length(self) -> int:
        return state.length if isinstance(state := self._state, _Waiting) else 0

    def _visit(self, own: Stored | _Waiting, states: dict[Elements, Stored | _Waiting]) -> None:
        """Each state is read once, since another thread may be computing an operand."""
        for operand in own.operands if isinstance(own, _Waiting) else ():
            if operand not in states:
                operand._visit(operand._state, states)
        states[self] = own

    def _chain(self, own: Stored | _Waiting) -> tuple[Chain, list[Any]]:
        states: dict[Elements, Stored | _Waiting] = {}
        self._visit(own, states)
        inputs = {each: state for each, state in states.items() if isinstance(state, Stored)}
        waiting = {each: state for each, state in states.items() if isinstance(state, _Waiting)}
        places = {each: place for place, each in enumerate([*inputs, *waiting])}
        steps = (Step(s.op, tuple(places[each] for each in s.operands)) for s in waiting.values())
        has_precision = tuple(stored.known is not None for stored in inputs.values())
        arrays = [array for stored in inputs.values() for array in stored if array is not None]
        return Chain(self.modulus, has_precision, tuple(steps)), arrays


def truncated(modulus: Modulus, stored: Stored) -> Stored:
    """With zeros for the digits that are not known."""
    if (known := checked_precision(stored.known, modulus)) is None:
        return Stored(stored.residues)
    chain = Chain(modulus, (True,), ())
    return Stored(_launch(chain, [stored.residues, known], known.shape)[0], known)


def checked_precision(known: Counts | None, modulus: Modulus) -> Counts | None:
    """None if no digit is lost. Raises for the first quotient that does not exist."""
    if known is None or not known.size:
        return None
    p, precision = modulus
    if known.max() <= precision:
        return known if known.min() < precision else None
    index = tuple(map(int, np.unravel_index(np.argmax(known > precision), known.shape)))
    fault, place = known[index] - precision, f" at index {index}" if index else ""
    if fault == BY_ZERO:
        raise ZeroDivisionError(f"the divisor{place} is zero at the working precision")
    if fault == NOT_INTEGRAL:
        raise ValueError(
            f"the quotient{place} is not a {p}-adic integer: the divisor has a higher valuation "
            "than the dividend"
        )
    raise ValueError(
        f"the quotient{place} may not be a {p}-adic integer: fewer digits of the dividend are "
        "known than the divisor's valuation"
    )


def _launch(chain: Chain, arrays: list[Any], shape: tuple[int, ...]) -> tuple[Any, Any]:
    if math.prod(shape) >= _LEAST_TO_COMPILE and _suits_registers(chain):
        return word_kernel.run(chain, arrays, shape)
    return limbs.run(chain, arrays, shape)


def _suits_registers(chain: Chain) -> bool:
    """Inverses modulo a large prime take too many products to write them all out."""
    divides = any(step.op == "divide" for step in chain.steps)
    products = len(chain.steps) + divides * 2 * chain.modulus.p.bit_length()
    return not chain.modulus.is_wide and products <= _MOST_PRODUCTS_TO_COMPILE
