"""Turns any kind of value into machine numbers that agree just when the values do.

| values | machine numbers |
| --- | --- |
| integers and floats | themselves, in a dtype that holds them all |
| complex numbers | their two parts, along a new last axis |
| long integers and Fractions | a number for each distinct value |
| p-adic numbers | their residues, or their digits if some are not known |
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.padic.array import PadicArray
from tunewright.exact.padic.ring import Padic
from tunewright.sheaf.overlay import UNKNOWN, Agreement, Rule

Values = NDArray[Any] | PadicArray


class Encoded(NamedTuple):
    arrays: list[NDArray[Any]]
    rule: Rule
    decode: Callable[[NDArray[Any]], Values]
    parts: tuple[int, ...] = ()
    """The shape of the machine numbers of one value."""


def read(values: Any) -> Values:
    if isinstance(values, PadicArray):
        return values
    if isinstance(values, np.ma.MaskedArray):
        raise TypeError("a section cannot be a masked array; fill it first")
    array = np.asarray(values)
    if array.dtype in (np.float64, np.complex128) and not hasattr(values, "dtype"):
        objects = np.array(values, object)  # NumPy makes floats of [-1, 2**63].
        integers = [int(each) for each in objects.flat if isinstance(each, numbers.Integral)]
        if len(integers) == objects.size:
            return objects
        _refuse_rounding(integers)
    if array.dtype.kind != "O" and not _is_machine_number(array.dtype):
        raise TypeError(
            f"a section must hold exact numbers or floats to 64 bits, not {array.dtype}"
        )
    return array


def encode(sections: Sequence[Values], rtol: float, atol: float) -> Encoded:
    if not (0 <= rtol < 1 and 0 <= atol < math.inf):
        raise ValueError(f"rtol must be in [0, 1) and atol in [0, inf), not {rtol} and {atol}")
    arrays = [each for each in sections if not isinstance(each, PadicArray)]
    if rings := [each.ring for each in sections if isinstance(each, PadicArray)]:
        encoded = _padics([rings[0].array(each) for each in sections], rings[0])
    elif (dtype := _common_dtype(arrays)).kind in "biuO":
        encoded = _exact(arrays, dtype)
    else:
        return _floats(arrays, dtype, float(rtol), float(atol))
    if rtol or atol:
        raise ValueError("a tolerance is for floats, but these sections are exact")
    return encoded


def _is_machine_number(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu" or dtype.char in "efdFD" or dtype.name == "bfloat16"


def _common_dtype(arrays: list[NDArray[Any]]) -> np.dtype[Any]:
    dtypes = {each.dtype for each in arrays if each.size} or {each.dtype for each in arrays}
    common = np.result_type(*dtypes or [np.float64])
    if common.kind == "f" and dtypes and all(each.kind in "biu" for each in dtypes):
        return np.dtype(object)  # For int64 beside uint64.
    return common


def _exact(arrays: list[NDArray[Any]], dtype: np.dtype[Any]) -> Encoded:
    if dtype.kind != "O":
        return Encoded(arrays, Rule(dtype), lambda array: array)
    codes: dict[Any, int] = {}

    def code(value: Any) -> int:
        if not isinstance(value, numbers.Rational):
            raise TypeError(
                f"exact sections hold integers and Fractions, not {type(value).__name__}"
            )
        return codes.setdefault(value, len(codes))

    coded = [np.array([*map(code, each.ravel().tolist())], np.int64) for each in arrays]
    table = np.array([*codes, 0], object)
    shaped = [each.reshape(array.shape) for each, array in zip(coded, arrays, strict=True)]
    return Encoded(shaped, Rule(np.dtype(np.int64)), lambda x: table[x.ravel()].reshape(x.shape))


def _refuse_rounding(integers: list[int]) -> None:
    if rounded := [each for each in integers if float(each) != each]:
        raise ValueError(f"{rounded[0]} would be rounded, to be glued with floats")


def _floats(arrays: list[NDArray[Any]], dtype: np.dtype[Any], rtol: float, atol: float) -> Encoded:
    for array in arrays:
        if array.dtype.kind in "iu" and array.itemsize == 8:
            _refuse_rounding(array[np.abs(array.astype(np.float64)) >= 2**53].tolist())
    agreement = Agreement.CLOSE if rtol or atol else Agreement.EQUAL
    if dtype.kind != "c":
        rule = Rule(np.promote_types(dtype, np.float32), agreement, rtol, atol)
        return Encoded(arrays, rule, lambda array: array.astype(dtype, copy=False))
    part = np.finfo(dtype).dtype
    pairs = [each.astype(dtype, copy=False)[..., None].view(part) for each in arrays]
    return Encoded(pairs, Rule(part, agreement, rtol, atol), lambda x: x.view(dtype)[..., 0], (2,))


def _padics(sections: list[PadicArray], ring: Padic) -> Encoded:
    if all((each.precision == ring.precision).all() for each in sections):
        residues = _integers([each.residues for each in sections])
        return residues._replace(decode=lambda array: ring.array(residues.decode(array)))
    digits = _integers([each.digits() for each in sections])
    places = np.arange(ring.precision)
    arrays = [
        np.where(places < section.precision[..., None], array, UNKNOWN)
        for section, array in zip(sections, digits.arrays, strict=True)
    ]
    place_values = [ring.p**place for place in range(ring.precision)]
    weights = np.array(place_values, np.int64 if ring.modulus <= 2**63 else object)

    def decode(array: NDArray[Any]) -> PadicArray:
        is_known = array != UNKNOWN
        known: Any = digits.decode(array * is_known)
        return ring.array(np.asarray(known * is_known @ weights), precision=is_known.sum(axis=-1))

    rule = Rule(np.dtype(np.int64), Agreement.EQUAL_IF_KNOWN)
    return Encoded(arrays, rule, decode, (ring.precision,))


def _integers(arrays: list[NDArray[Any]]) -> Encoded:
    arrays = [np.asarray(each) for each in arrays]
    return _exact(arrays, _common_dtype(arrays))
