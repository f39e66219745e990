"""Matrix products of limbs: one modulo each of several small primes, joined by remaindering.

Both conversions are sums of 16-bit halves of limbs times 22-bit numbers, and so exact in float64.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.integers import is_prime
from tunewright.exact.modular import product
from tunewright.exact.padic.routines import Routine
from tunewright.exact.padic.storage import Modulus, Residues, fresh
from tunewright.language.intrinsics import tiles, zeros
from tunewright.support.obligations import Obligation

PRIME_BITS = 22
_HALF = 2**16
_PRIMES_AT_ONCE = 16
"""It bounds the memory for the operands' remainders."""

Floats = NDArray[np.float64]


class _Basis(NamedTuple):
    primes: Floats
    left: Floats
    right: Floats
    """For each prime, what each half of an operand counts for."""
    weights: Floats
    """For each half of the result: what each remainder adds, then a wrap, then the modulus."""
    shares: Floats
    """Each remainder's part of a wrap, and the weights as parts of the modulus."""


def wide_product(a: Residues, b: Residues, modulus: Modulus, floors: tuple[int, int]) -> Residues:
    """`floors` are valuations that all of `a` and of `b` reach. Higher ones need fewer primes."""
    (rows, inner), columns = a.shape, b.shape[1]
    basis = _basis(modulus, inner.bit_length(), *floors)
    remainders = fresh((len(basis.primes), rows * columns), np.float32)
    for start in range(0, len(basis.primes), _PRIMES_AT_ONCE):
        some = slice(start, start + _PRIMES_AT_ONCE)
        primes = basis.primes[some]
        left, right = _planes(a, basis.left[some], primes), _planes(b, basis.right[some], primes)
        for n, prime in enumerate(primes):
            remainders[start + n] = product(left[n], right[n], int(prime)).reshape(-1)
    result = fresh((rows, columns), modulus.dtype)
    _join(remainders, basis.weights, basis.shares, _halves(result))
    return result


def obligations(modulus: Modulus, inner: int, source: str) -> tuple[Obligation, ...]:
    """Each is decided in Python's integers."""
    basis = _basis(modulus, inner.bit_length(), 0, 0)
    primes, halves = [int(each) for each in basis.primes], len(basis.weights)
    claims = {
        f"the product of {len(primes)} primes is over twice any sum of {inner} terms": (
            math.prod(primes) > 2 * inner * (modulus.value - 1) ** 2
        ),
        "the sums that convert limbs to remainders and back are below 2**53": (
            max(halves, 2 * len(primes) + 4) * _HALF * primes[0] < 2**53
        ),
    }
    return tuple(
        Obligation(claim, source, "required", "proved" if holds else None)
        for claim, holds in claims.items()
    )


def _halves(array: Residues) -> NDArray[np.uint16]:
    return np.ascontiguousarray(array).reshape(-1, 1).view(np.uint16)


def _planes(matrix: Residues, places: Floats, primes: Floats) -> NDArray[np.int64]:
    planes = fresh((len(primes), matrix.size), np.int64)
    _split(_halves(matrix), places, primes, planes)
    return planes.reshape(len(primes), *matrix.shape)


@lru_cache(maxsize=256)
def _basis(modulus: Modulus, inner_bits: int, left_floor: int, right_floor: int) -> _Basis:
    """The operands are divided by their powers of p when split, and the result multiplied."""
    value, count = modulus.value, modulus.dtype.itemsize // 2
    left, right = modulus.p**left_floor, modulus.p**right_floor
    bound = 2 * (value // left) * (value // right) << inner_bits
    primes: list[int] = []
    wrap, candidate = 1, 2**PRIME_BITS - 1
    while wrap <= bound:
        if candidate != modulus.p and is_prime(candidate):
            primes.append(candidate)
            wrap *= candidate
        candidate -= 2

    def places(divisor: int, prime: int) -> list[int]:
        inverse = pow(divisor, -1, prime)
        return [inverse * pow(_HALF, n, prime) % prime for n in range(count)]

    weights = [each * left * right % value for each in (*(wrap // q for q in primes), -wrap)]
    written = b"".join(each.to_bytes(2 * count, "little") for each in (*weights, value))
    return _Basis(
        np.array(primes, float),
        np.array([places(left * (wrap // q), q) for q in primes], float),
        np.array([places(right, q) for q in primes], float),
        np.frombuffer(written, "<u2").reshape(-1, count).T.astype(float, order="C"),
        np.array([[*(1 / q for q in primes), 0], [each / value for each in weights]]),
    )


@Routine
def _split(halves: Any, places: Any, primes: Any, planes: Any) -> None:
    for i in tiles(halves.shape[0], size=256):
        for n in tiles(primes.size, size=4):
            total, prime = places[n, :] @ halves[i, :].astype(np.float64).T, primes[n][:, None]
            planes[n, i] = (total - prime * np.rint(total * (1.0 / prime))).astype(np.int32)


@Routine
def _join(remainders: Any, weights: Any, shares: Any, halves: Any) -> None:
    count = remainders.shape[0]
    for i in tiles(halves.shape[0], size=32):
        wraps, multiple = zeros(i) + 0.25, zeros(i)
        for n in range(count):
            wraps += remainders[n, i] * shares[0, n]
            multiple += remainders[n, i] * shares[1, n]
        # The true sum is under half a wrap, so rounding cannot change the count of wraps.
        wraps = np.floor(wraps)
        # Taking off the nearest multiple of the modulus leaves less than one, of either sign.
        multiple, carry = np.rint(multiple + wraps * shares[1, count]), zeros(i)
        for half in range(halves.shape[1]):
            total = carry + wraps * weights[half, count] - multiple * weights[half, count + 1]
            for n in range(count):
                total += remainders[n, i] * weights[half, n]
            carry = np.floor(total * (1.0 / _HALF))
            halves[i, half] = (total - carry * _HALF).astype(np.int32)
        is_negative, spill = (-carry).astype(np.int32), zeros(i, np.int32)
        for half in range(halves.shape[1]):
            spill += halves[i, half] + is_negative * np.int32(weights[half, count + 1])
            halves[i, half] = spill
            spill >>= 16
