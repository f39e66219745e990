"""How residues are held: int64 up to 2**63, and beyond that as records of 32-bit limbs.

Either way the array has the shape that its user sees, so NumPy indexes and broadcasts it.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.integers import LARGEST_MODULUS, residues
from tunewright.runtime.execute import allocate
from tunewright.runtime.program import Allocation

LIMB_BITS = 32
LIMB_MASK = 2**LIMB_BITS - 1

Residues = NDArray[Any]
Counts = NDArray[np.int32]


class Modulus(NamedTuple):
    """The prime power `p**precision`."""

    p: int
    precision: int

    @property
    def value(self) -> int:
        return int(self.p**self.precision)

    @property
    def is_wide(self) -> bool:
        return self.value > LARGEST_MODULUS

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"V{4 * limb_count(self.value)}" if self.is_wide else np.int64)


class Stored(NamedTuple):
    """Elements that have been computed. Nothing writes to their arrays."""

    residues: Residues
    known: Counts | None = None
    """The digits that are known of each, unless all are. Those above them are zero."""


def fresh(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """As `np.empty`, from the runtime's pool, whose pages are mapped already."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = allocate(Allocation(np.dtype(np.uint8), (size,), (1,)))
    array: NDArray[Any] = memory.view(dtype).reshape(shape)
    return array


def limb_count(number: int) -> int:
    return max(1, -(-number.bit_length() // LIMB_BITS))


def limbs_of(array: Residues) -> NDArray[np.uint32]:
    """A view with one more dimension, the lowest limb first."""
    return array[..., None].view(np.uint32)


def encode(integers: NDArray[Any], modulus: Modulus) -> Residues:
    """A new array of the residues of any integers."""
    value, dtype = modulus.value, modulus.dtype
    if not modulus.is_wide:
        return residues(integers, value)
    size = dtype.itemsize
    records = ((each % value).to_bytes(size, "little") for each in integers.ravel().tolist())
    return np.frombuffer(bytearray().join(records), dtype).reshape(integers.shape)


def decode(array: Residues) -> NDArray[Any]:
    """As int64 or Python's integers. It may be the array itself."""
    if array.dtype.kind != "V":
        return array
    numbers = (int.from_bytes(record, "little") for record in array.ravel().tolist())
    return np.fromiter(numbers, object, array.size).reshape(array.shape)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view


def digits_of(numbers: NDArray[Any], modulus: Modulus) -> NDArray[Any]:
    """Long numbers are cut into words first, so that most divisions are short."""
    p, precision = modulus
    in_word = max(1, 63 // p.bit_length())
    digits = np.empty((numbers.size, precision), np.int64 if p < LARGEST_MODULUS else object)
    rest = numbers.ravel()
    for start in range(0, precision, in_word):
        word, rest = (rest % p**in_word).astype(digits.dtype), rest // p**in_word
        for place in range(start, min(start + in_word, precision)):
            digits[:, place], word = word % p, word // p
    return digits.reshape(*numbers.shape, precision)
