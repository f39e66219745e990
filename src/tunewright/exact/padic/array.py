"""`PadicArray`: what a user sees of an array of p-adic integers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from numbers import Number
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from tunewright.exact.integers import whole_number
from tunewright.exact.padic.pointwise.chains import Elements, checked_precision
from tunewright.exact.padic.ring import Padic
from tunewright.exact.padic.storage import Stored, decode, digits_of, limbs_of, read_only

if TYPE_CHECKING:
    from tunewright.exact.padic.skip.certificate import SkipCertificate

_OPERANDS = (Number, np.ndarray, np.generic, list, tuple, range)
_LONGEST_DECIMAL = 2048


def _operators(method: Callable[[PadicArray, PadicArray], Any]) -> tuple[Any, Any]:
    """The operator and its reflection. The other operand is taken into the ring."""

    def forward(self: PadicArray, other: Any) -> Any:
        if not isinstance(other, (PadicArray, *_OPERANDS)):
            return NotImplemented
        return method(self, self.ring.array(other))

    def reflected(self: PadicArray, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return method(self.ring.array(other), self)

    return forward, reflected


def _pointwise(op: str) -> Callable[[PadicArray, PadicArray], PadicArray]:
    return lambda a, b: PadicArray(a.ring, a._elements.combined(op, b._elements))


def _matmul(a: PadicArray, b: PadicArray) -> PadicArray:
    from tunewright.exact.padic.products import matmul

    return matmul(a, b)


def _differs(a: PadicArray, b: PadicArray) -> Any:
    return limbs_of((a - b)._elements.stored().residues).any(axis=-1)


class PadicArray:
    """An array that never changes. `Padic.array` makes one."""

    __slots__ = ("_certificate", "_elements", "_ring")
    __array_ufunc__ = None  # NumPy's operators then leave the work to the reflected ones here.
    __hash__ = None  # type: ignore[assignment]

    def __init__(
        self, ring: Padic, elements: Elements, certificate: SkipCertificate | None = None
    ) -> None:
        self._ring, self._elements, self._certificate = ring, elements, certificate

    @property
    def ring(self) -> Padic:
        return self._ring

    @property
    def certificate(self) -> SkipCertificate | None:
        """If the valuation skip computed this product, what it left out and why."""
        return self._certificate

    @property
    def shape(self) -> tuple[int, ...]:
        return self._elements.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    # Values

    @property
    def residues(self) -> NDArray[Any]:
        """From 0 to below `p**precision`, read-only. Beyond 2**63 they are Python's integers."""
        return read_only(decode(self._elements.stored().residues))

    @property
    def precision(self) -> NDArray[np.int64]:
        """The number of digits that are known of each element."""
        known = self._elements.stored().known
        return np.full(self.shape, self.ring.precision if known is None else known, np.int64)

    def valuation(self) -> NDArray[np.int64]:
        """The number of zeros among the lowest digits. For a zero, that is its precision."""
        return self._elements.valuations().astype(np.int64)

    def norm(self) -> NDArray[np.float64]:
        """`p**-valuation`, and 0 where all known digits are zero."""
        known, valuation = self.precision, self.valuation()
        powers = np.array([1 / self.ring.p**n for n in range(valuation.max(initial=0) + 1)])
        # Only a zero has the norm 0, even where the power is too small for a float.
        return np.where(valuation < known, np.maximum(powers[valuation], math.ulp(0)), 0.0)

    def digits(self) -> NDArray[Any]:
        """Along a new last axis, lowest first. Those that are not known are 0."""
        return digits_of(self.residues, self._elements.modulus)

    # Arithmetic

    __add__, __radd__ = _operators(_pointwise("add"))
    __sub__, __rsub__ = _operators(_pointwise("subtract"))
    __mul__, __rmul__ = _operators(_pointwise("multiply"))
    __matmul__, __rmatmul__ = _operators(_matmul)
    _divide, __rtruediv__ = _operators(_pointwise("divide"))
    __eq__ = _operators(lambda a, b: ~_differs(a, b))[0]
    __ne__ = _operators(_differs)[0]

    def __truediv__(self, other: Any) -> Any:
        if isinstance(other, int | np.integer) and int(other) % self.ring.p:
            return self * Fraction(1, int(other))  # It cannot fail, so the chain may go on.
        return self._divide(other)

    def __neg__(self) -> Any:
        return 0 - self

    def __pos__(self) -> PadicArray:
        return self

    def __pow__(self, exponent: int) -> Any:
        exponent = whole_number(exponent, "the exponent")
        if exponent == 0:
            return self.ring.array(np.ones(self.shape, np.int64))
        power = base = self if exponent > 0 else 1 / self
        for bit in f"{abs(exponent):b}"[1:]:
            power = power * power * base if bit == "1" else power * power
        return power

    def dot(self, other: Any) -> Any:
        """As `np.dot`, for up to two dimensions."""
        other = self.ring.array(other)
        if max(self.ndim, other.ndim) > 2 and self.ndim and other.ndim:
            raise ValueError("dot takes vectors and matrices; use @ for stacks of them")
        return self @ other if self.ndim and other.ndim else self * other

    def sum(self, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> PadicArray:
        from tunewright.exact.padic.products import DENSE, matmul

        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        kept = [n for n in range(self.ndim) if n not in axes]
        sizes = [math.prod(self.shape[n] for n in part) for part in (kept, axes)]
        rows = self.transpose([*kept, *axes]).reshape(sizes)
        sums = matmul(rows, np.ones(sizes[1], np.int64), strategy=DENSE)
        ones = [1 if n in axes else extent for n, extent in enumerate(self.shape)]
        return sums.reshape(ones if keepdims else [self.shape[n] for n in kept])

    # Shape

    def __getitem__(self, index: Any) -> PadicArray:
        return self._rearranged(lambda array: array[index])

    def reshape(self, *shape: Any) -> PadicArray:
        return self._rearranged(lambda array: array.reshape(*shape))

    def transpose(self, *axes: Any) -> PadicArray:
        return self._rearranged(lambda array: array.transpose(*axes))

    @property
    def T(self) -> PadicArray:
        return self.transpose()

    def _rearranged(self, move: Callable[[NDArray[Any]], Any]) -> PadicArray:
        modulus, (residues, known) = self._elements.modulus, self._elements.stored()
        known = checked_precision(None if known is None else np.asarray(move(known)), modulus)
        return PadicArray(
            self.ring, Elements.of(modulus, Stored(np.asarray(move(residues)), known))
        )

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single p-adic number has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[PadicArray]:
        return (self[n] for n in range(len(self)))

    # Conversions

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __int__(self) -> int:
        if self.shape:
            raise TypeError("only a single p-adic number converts to an integer")
        return int(self.residues[()])

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a p-adic array is no NumPy array; use its .residues")

    def __reduce__(self) -> tuple[Any, ...]:
        return self.ring.array, (self.residues, self._elements.stored().known)

    def __repr__(self) -> str:
        known = self._elements.stored().known
        parts = (x for x in (self.residues, known) if x is not None)
        shown = [np.array2string(x, separator=", ", formatter={"object": _literal}) for x in parts]
        return f"{self.ring}.array({', precision='.join(shown)})"


def _literal(number: Any) -> str:
    """Python limits the length of decimal integers, but not of hexadecimal ones."""
    return str(number) if number.bit_length() <= _LONGEST_DECIMAL else hex(number)
