"""`Padic`: a ring, and how numbers become its elements."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.integers import as_integers, in_short, is_prime, whole_number
from tunewright.exact.padic.pointwise.chains import Elements, truncated
from tunewright.exact.padic.storage import Counts, Modulus, Stored, encode

if TYPE_CHECKING:
    from tunewright.exact.padic.array import PadicArray

MOST_BITS = 2**16
"""Of a modulus. Up to here, the sums that convert limbs for a product are exact in float64."""


class Padic:
    """The p-adic integers, of which at most `precision` digits are kept."""

    __slots__ = ("_modulus",)

    def __init__(self, p: int, precision: int) -> None:
        p, precision = whole_number(p, "p"), whole_number(precision, "the precision")
        if precision < 1:
            raise ValueError(f"the precision must be at least 1, not {precision}")
        if p > 1 and precision > MOST_BITS / math.log2(p):
            raise ValueError(f"p**precision must have at most {MOST_BITS} bits")
        if not is_prime(p):
            verdict = "composite" if p > 1 else "not"
            raise ValueError(f"p must be prime, and {in_short(p)} is {verdict}")
        self._modulus = Modulus(p, precision)

    @property
    def p(self) -> int:
        return self._modulus.p

    @property
    def precision(self) -> int:
        return self._modulus.precision

    @property
    def modulus(self) -> int:
        return self._modulus.value

    def __repr__(self) -> str:
        return f"Padic({self.p}, precision={self.precision})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Padic) and self._modulus == other._modulus

    def __hash__(self) -> int:
        return hash(self._modulus)

    def array(self, values: Any, precision: Any = None) -> PadicArray:
        """Its own copy of integers, Fractions or a list of p-adic arrays, as elements.

        `precision` is the number of digits that are known, of all or of each.
        """
        from tunewright.exact.padic.array import PadicArray

        known: Counts | None
        if _holds(values, PadicArray):
            values = self._stacked([self.array(each) for each in values])
        if isinstance(values, PadicArray):
            if values.ring != self:
                raise ValueError(
                    f"the rings {self} and {values.ring} cannot be mixed; to move an array, use "
                    "ring.array(x.residues, precision=x.precision) in a ring of the same p"
                )
            if precision is None:
                return values
            residues = values._elements.stored().residues
            known = np.minimum(self._known(precision, values.shape), values.precision)
        else:
            residues = encode(self._integers(values), self._modulus)
            known = None if precision is None else self._known(precision, residues.shape)
        stored = Stored(residues, None if known is None else np.array(known, np.int32))
        return PadicArray(self, Elements.of(self._modulus, truncated(self._modulus, stored)))

    def _stacked(self, parts: list[PadicArray]) -> PadicArray:
        if len(shapes := {each.shape for each in parts}) > 1:
            raise ValueError(f"the parts of an array must have one shape, not {sorted(shapes)}")
        residues = np.stack([each.residues for each in parts])
        return self.array(residues, np.stack([each.precision for each in parts]))

    def _integers(self, values: Any) -> NDArray[Any]:
        if not isinstance(values, np.ma.MaskedArray) and (array := np.asarray(values)).dtype == "O":
            numbers = (self._whole(x) if isinstance(x, Fraction) else x for x in array.flat)
            values = np.fromiter(numbers, object, array.size).reshape(array.shape)
        return as_integers(values, "a p-adic array")

    def _whole(self, fraction: Fraction) -> int:
        numerator, denominator = int(fraction.numerator), int(fraction.denominator)
        if denominator % self.p == 0:
            raise ValueError(
                f"{in_short(fraction)} is not a {self.p}-adic integer: "
                f"{self.p} divides its denominator"
            )
        return numerator * pow(denominator, -1, self.modulus)

    def _known(self, precision: Any, shape: tuple[int, ...]) -> Counts:
        digits = as_integers(precision, "the precision")
        if (digits < 0).any():
            raise ValueError("the precision of an element cannot be negative")
        capped = np.minimum(digits, np.int32(self.precision))
        try:
            return np.broadcast_to(np.asarray(capped, np.int32), shape)
        except ValueError:
            raise ValueError(
                f"a precision of shape {digits.shape} does not fit values of shape {shape}"
            ) from None


def _holds(values: Any, kind: type) -> bool:
    """Whether it is a list, or a list of lists, with an item of this kind."""
    if not isinstance(values, list | tuple):
        return False
    kinds = set(map(type, values))
    is_nested = not kinds.isdisjoint((list, tuple))
    return kind in kinds or (is_nested and any(_holds(each, kind) for each in values))
