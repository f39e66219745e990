"""Operands for pointwise ops, and bit-for-bit comparison with NumPy."""

import numpy as np

from tunewright.ir.dtypes import BOOL
from tunewright.ir.ops import POINTWISE

DIVISIONS = ("floor_divide", "remainder", "fmod")


def is_approximate(op, dtype):
    """Those of test_accuracy.py."""
    return dtype.kind == "f" and POINTWISE[op].cost >= 18 and op not in DIVISIONS


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        small = [0, info.smallest_subnormal, info.smallest_normal, 0.1, 0.5, 1, 1.5, 2.5, 3, 7]
        bounds = [2.0**bits for bits in (7, 8, 15, 16, 24, 31, 32, 53, 63, 64)]
        positive = np.array([*small, *bounds, info.max, np.inf, np.nan], dtype)
        return np.concatenate([positive, -positive])
    info = np.iinfo(dtype)
    modest = [0, 1, 2, 3, 7, info.bits - 1, info.bits, info.bits + 1, 100]
    numbers = [*modest, *(-n for n in modest), info.max, info.max - 1, info.min + 1, info.min]
    return np.array([n % 2**64 for n in numbers], np.uint64).astype(dtype)


def random_values(rng, dtype, count=1500):
    if dtype.kind == "b":
        return rng.random(3 * count) < 0.5
    any_bits = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    any_size = rng.normal(size=count) * 2 ** rng.uniform(-4, 60, count)
    if dtype.kind != "f":
        any_size = any_bits >> rng.integers(0, 8 * dtype.itemsize, count).astype(dtype)
    modest = rng.integers(-200, 200, count).astype(dtype)
    return rng.permutation(np.concatenate([any_bits, any_size.astype(dtype), modest]))


def operands_for(op, dtype):
    rng, arity = np.random.default_rng(7), POINTWISE[op].arity
    dtypes = [BOOL, dtype, dtype] if op == "where" else [dtype] * arity
    grid = np.meshgrid(*map(edges, dtypes))
    operands = [np.concatenate([axis.ravel(), random_values(rng, axis.dtype)]) for axis in grid]
    if op == "power" and dtype.kind == "i":
        operands[1] &= np.iinfo(dtype).max
    if op == "ldexp":
        operands[1] = np.rint(np.nan_to_num(operands[1]))
    return operands


def assert_same(found, expected, operands, *, zeros_have_signs=True):
    assert found.dtype == expected.dtype
    right = found == expected
    if found.dtype.kind == "f":
        if zeros_have_signs:
            right &= np.signbit(found) == np.signbit(expected)
        right |= np.isnan(found) & np.isnan(expected)
    first = right.argmin()
    at = [x[first] if x.ndim else x for x in operands]
    assert right.all(), f"{at} gave {found[first]}, not {expected[first]}"


def numpy_result(op, *operands):
    result = POINTWISE[op].meaning(*operands)
    if op in ("fmax", "fmin"):
        # NumPy's own answer to a signalling NaN depends on its place in the array.
        result = POINTWISE[op].meaning(*(x * 1 for x in operands))
    return result
