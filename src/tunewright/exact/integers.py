"""Reads what a user gives as integers, and tells primes from composites."""

from __future__ import annotations

import math
import operator
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

LARGEST_MODULUS = 2**63
"""Its residues still fit int64."""

_LONGEST_SHOWN = 256
_WITNESSES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41)
_WITNESSES_DECIDE_BELOW = 3_317_044_064_679_887_385_961_981


def whole_number(value: Any, name: str) -> int:
    if not isinstance(value, bool):
        with suppress(TypeError):
            return operator.index(value)
    raise TypeError(f"{name} must be an integer, not {type(value).__name__}")


def checked_modulus(modulus: Any) -> int:
    number = modulus if type(modulus) is int else whole_number(modulus, "the modulus")
    if not 2 <= number <= LARGEST_MODULUS:
        raise ValueError(f"the modulus must be from 2 to 2**63, not {in_short(number)}")
    return number


def in_short(value: int | Fraction) -> str:
    """For messages. Python refuses to print very long integers."""
    bits = max(int(part).bit_length() for part in (value.numerator, value.denominator))
    return str(value) if bits < _LONGEST_SHOWN else f"a number of {bits} bits"


def as_integers(values: Any, name: str) -> NDArray[Any]:
    """An array of a native integer dtype, or of Python ints where some need more than 64 bits.

    It may be `values` itself.
    """
    if isinstance(values, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array; fill it first")
    array = np.asarray(values)
    if array.dtype.kind == "f" and not hasattr(values, "dtype"):
        # NumPy makes floats of an empty list, and of [-1, 2**63].
        array = np.array(values, object)
    if array.dtype.kind in "iu":
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind == "b":
        return array.astype(np.uint8)
    if array.dtype.kind != "O":
        raise _not_integers(name, str(array.dtype))
    numbers = [each if type(each) is int else _element(each, name) for each in array.flat]
    try:
        return np.array(numbers, np.int64).reshape(array.shape)
    except OverflowError:
        return np.array(numbers, object).reshape(array.shape)


def _element(value: Any, name: str) -> int:
    try:
        return int(value) if isinstance(value, np.bool_) else int(operator.index(value))
    except TypeError:
        raise _not_integers(name, type(value).__name__) from None


def _not_integers(name: str, found: str) -> TypeError:
    advice = "; a float may have been rounded, so convert it yourself" * ("float" in found)
    return TypeError(f"{name} must hold integers, not {found}{advice}")


def residues(values: Any, modulus: int, name: str = "the array") -> NDArray[np.int64]:
    """A new array with each value reduced to [0, modulus), for a modulus up to 2**63."""
    array = as_integers(values, name)
    if array.dtype.kind == "O":
        return np.array(array % modulus, np.int64)
    if array.dtype == np.uint64:
        return np.array(array % np.uint64(modulus), np.int64)
    array = array.astype(np.int64, copy=False)
    if modulus & (modulus - 1) == 0:
        return np.asarray(array & (modulus - 1))
    return np.asarray(array % modulus)


@lru_cache(1024)
def is_prime(number: int) -> bool:
    """Certain below 3.3e24. Above, it is the Baillie-PSW test, which no known composite passes."""
    if number < 2 or any(number % witness == 0 for witness in _WITNESSES):
        return number in _WITNESSES
    if not all(_is_strong_probable_prime(number, witness) for witness in _WITNESSES):
        return False
    return number < _WITNESSES_DECIDE_BELOW or _is_lucas_probable_prime(number)


def _split_twos(even: int) -> tuple[int, int]:
    twos = (even & -even).bit_length() - 1
    return even >> twos, twos


def _is_strong_probable_prime(number: int, base: int) -> bool:
    odd, twos = _split_twos(number - 1)
    power = pow(base, odd, number)
    if power == 1:
        return True
    for _ in range(twos):
        if power == number - 1:
            return True
        power = power * power % number
    return False


def _jacobi(top: int, odd: int) -> int:
    sign, top = 1, top % odd
    while top:
        top, twos = _split_twos(top)
        if twos % 2 and odd % 8 in (3, 5):
            sign = -sign
        if top % 4 == odd % 4 == 3:
            sign = -sign
        top, odd = odd % top, top
    return sign if odd == 1 else 0


def _is_lucas_probable_prime(number: int) -> bool:
    """The strong test, with Selfridge's parameters."""
    if math.isqrt(number) ** 2 == number:
        return False
    d = 5
    while (symbol := _jacobi(d, number)) == 1:
        d = -d - 2 if d > 0 else -d + 2
    if symbol == 0:
        return False
    q, half = (1 - d) // 4, (number + 1) // 2
    odd, twos = _split_twos(number + 1)
    u, v, q_power = 0, 2, 1
    for bit in f"{odd:b}":
        u, v, q_power = u * v % number, (v * v - 2 * q_power) % number, q_power**2 % number
        if bit == "1":
            u, v = (u + v) * half % number, (d * u + v) * half % number
            q_power = q_power * q % number
    if u == 0:
        return True
    for _ in range(twos):
        if v == 0:
            return True
        v, q_power = (v * v - 2 * q_power) % number, q_power**2 % number
    return False
