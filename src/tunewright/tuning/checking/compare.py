"""Compares a value with the reference's, in chunks.

A float is right within `tolerance * (|expected| + scale)`. The tolerance follows the dtype and the
length of the reduction. The scale is the output's typical magnitude: an element that cancels to
nearly zero still carries the rounding errors of its terms. All else must be equal.
"""

from __future__ import annotations

import math
import reprlib
from typing import Any, NamedTuple

import numpy as np

from tunewright.tuning.checking.values import CHUNK, Array, Container, blocks

_HALF_EPSILONS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
_SINGLE_EPSILON = 2.0**-23
_LOOSEST = 2.0**-4
_SCALE_SAMPLES = 4099


class Verdict(NamedTuple):
    """`largest_error` is absolute; it is infinite where values cannot be subtracted."""

    ok: bool
    reason: str = ""
    largest_error: float = 0.0
    element: tuple[int, ...] | None = None
    """The index of an array's first wrong element."""


def epsilon(dtype: np.dtype[Any]) -> float:
    """The relative spacing of a dtype's values; zero for exact dtypes."""
    if (name := _name(dtype)) in _HALF_EPSILONS:
        return _HALF_EPSILONS[name]
    return float(np.finfo(dtype).eps) if dtype.kind in "fc" else 0.0


def _name(dtype: np.dtype[Any]) -> str:
    return str(dtype.metadata.get("stands_for", dtype.name) if dtype.metadata else dtype.name)


def tolerance(dtype: np.dtype[Any], reduction_length: int) -> float:
    step = epsilon(dtype)
    working_step = min(step, _SINGLE_EPSILON)  # Half types accumulate in float32.
    return min(4 * step + working_step * (64 + 4 * math.sqrt(reduction_length)), _LOOSEST)


def typical_magnitude(array: Array) -> float:
    """The median of the finite, non-zero magnitudes. Unlike a maximum, it ignores outliers."""
    if array.size <= CHUNK:
        sample = array.ravel()
    else:  # Steps of the golden ratio fall in with no row length.
        spread = np.arange(_SCALE_SAMPLES) * 0.6180339887498949 % 1
        sample = array[np.unravel_index((spread * array.size).astype(np.intp), array.shape)]
    sizes = np.abs(_widen(sample))
    sizes = np.sort(sizes[np.isfinite(sizes) & (sizes > 0)])
    return float(sizes[(sizes.size - 1) // 2]) if sizes.size else 0.0


def identical(got: Any, expected: Any) -> bool:
    verdict = compare(got, expected, "")
    return verdict.ok and verdict.largest_error == 0


def compare(
    got: Any, expected: Any, path: str, reduction_length: int = 1, slack: float = 0.0
) -> Verdict:
    """Compare two leaves. `slack` is a further absolute error to allow in floats."""
    if type(got) is type(expected) is float and got == expected:
        return Verdict(True)
    if _is_numeric(got) and _is_numeric(expected):
        with np.errstate(all="ignore"):
            arrays = np.asarray(got), np.asarray(expected)
            return _compare_arrays(*arrays, path, reduction_length, slack)
    comparable = _is_numeric(got) == _is_numeric(expected)
    comparable &= isinstance(got, Container) == isinstance(expected, Container)
    if comparable and (got is expected or got == expected):
        return Verdict(True)
    return Verdict(False, f"{path} is {reprlib.repr(got)}, not {reprlib.repr(expected)}", math.inf)


def _is_numeric(value: object) -> bool:
    return isinstance(value, int | float | complex) or hasattr(type(value), "__array__")


def _widen(values: Array) -> Array:
    known = values.dtype.kind in "fc"
    return values.astype(np.promote_types(values.dtype, np.float64) if known else np.float64)


def _compare_arrays(
    got: Array, expected: Array, path: str, reduction_length: int, slack: float
) -> Verdict:
    for field in ("shape", "dtype"):
        if getattr(got, field) != getattr(expected, field):
            reason = f"{path} has {field} {getattr(got, field)}, not {getattr(expected, field)}"
            return Verdict(False, reason, math.inf)
    if _name(got.dtype) != _name(expected.dtype):
        reason = f"{path} has dtype {_name(got.dtype)}, not {_name(expected.dtype)}"
        return Verdict(False, reason, math.inf)
    relative, floor = tolerance(expected.dtype, reduction_length), 0.0
    if relative:
        floor = relative * typical_magnitude(expected) + slack + 4 * _least(expected.dtype)
    largest, wrong_count, first_wrong, offset = 0.0, 0, 0, 0
    for at in blocks(expected.shape):
        ours, theirs = got[at].ravel(), expected[at].ravel()
        if ours.tobytes() != theirs.tobytes():
            if relative:
                errors, wrong = _float_errors(ours, theirs, relative, floor)
            else:
                errors, wrong = _exact_errors(ours, theirs)
            largest = max(largest, float(errors.max()))
            if not wrong_count:
                first_wrong = offset + int(wrong.argmax())
            wrong_count += int(np.count_nonzero(wrong))
        offset += ours.size
    if not wrong_count:
        return Verdict(True, "", largest)
    index = tuple(map(int, np.unravel_index(first_wrong, expected.shape)))
    reason = f"{path}{list(index) or ''} is {got[index]!s}, not {expected[index]!s}"
    reason += f" ({wrong_count} of {expected.size} values differ)"
    return Verdict(False, reason, largest, index)


def _least(dtype: np.dtype[Any]) -> float:
    return float(np.finfo(dtype).smallest_subnormal) if dtype.kind in "fc" else 0.0


def _float_errors(
    got: Array, expected: Array, relative: float, floor: float
) -> tuple[Array, Array]:
    if expected.dtype.kind == "f":  # Close values subtract exactly, so most need no widening.
        errors = np.abs(got - expected)
        if float(errors.max()) <= floor:
            return errors, np.zeros(errors.shape, bool)
    got, expected = _widen(got), _widen(expected)
    errors = np.abs(got - expected)
    wrong = errors > relative * np.abs(expected) + floor
    special = ~np.isfinite(errors)
    if special.any():
        got, expected = got[special], expected[special]
        matched = (got == expected) | (np.isnan(got) & np.isnan(expected))
        errors[special], wrong[special] = np.where(matched, 0, math.inf), ~matched
    return errors, wrong


def _exact_errors(got: Array, expected: Array) -> tuple[Array, Array]:
    wrong = (got != expected) & ((got == got) | (expected == expected))  # NaT matches NaT.
    if expected.dtype.kind in "biu":
        return np.maximum(np.abs(_widen(got) - _widen(expected)), wrong), wrong
    return np.where(wrong, math.inf, 0), wrong
