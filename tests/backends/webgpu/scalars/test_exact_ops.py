"""Ops whose results must equal NumPy's bit for bit."""

import numpy as np
import pytest

from tests.harnesses.op_samples import (
    DIVISIONS,
    assert_same,
    edges,
    is_approximate,
    numpy_result,
    operands_for,
)
from tests.harnesses.wgsl_shaders import flush, roughen, run, run_ops
from tunewright.ir.dtypes import DTYPES, FLOATS
from tunewright.ir.ops import POINTWISE

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

HARDWARE = {"exact": [], "rough": [roughen]}


def exact_ops(dtype, arity):
    return [
        name
        for name, op in POINTWISE.items()
        if dtype.kind in op.kinds and op.arity == arity and not is_approximate(name, dtype)
    ]


def in_domain(op, *operands):
    if op == "power" and operands[1].dtype.kind == "i":
        return op, operands[0], operands[1] & np.iinfo(operands[1].dtype).max
    if op == "ldexp":
        return op, operands[0], np.rint(np.nan_to_num(operands[1]))
    return op, *operands


def check(cases, liberties=()):
    cases = [in_domain(*case) for case in cases]
    for found, (op, *operands) in zip(run_ops(cases, liberties), cases, strict=True):
        expected = np.broadcast_to(numpy_result(op, *operands), found.shape)
        # Which of two zeros these two pick depends on the place in NumPy's array.
        signs = op not in ("fmax", "fmin")
        assert_same(found, expected, [np.str_(op), *operands], zeros_have_signs=signs)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_results_are_numpys(dtype):
    a, b = operands_for("equal", dtype)
    mask = np.random.default_rng(0).random(len(a)) < 0.5
    unary, binary = exact_ops(dtype, 1), exact_ops(dtype, 2)
    check([("where", mask, a, b), *((op, a) for op in unary), *((op, a, b) for op in binary)])


def telling_constants(dtype):
    if dtype.kind == "f":
        return np.array([0, -0.0, 0.25, -3, np.inf, -np.inf, np.nan], dtype)
    return np.array([0, 1, 7, 16, -1, 1 << 8 * dtype.itemsize - 1], object) % 2**64


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int64", "float32"])
def test_literal_operands(dtype):
    """WGSL would reject many of these as constant expressions, or fold them without care."""
    x = operands_for("invert", np.dtype(dtype))[0]
    numbers = telling_constants(x.dtype)
    numbers = numbers if dtype == "float32" else numbers.astype(np.uint64).astype(dtype)
    for y in np.unique(numbers) if dtype == "bool" else numbers:
        sides = [(x, y), (y, x), (y, y)]
        cases = [(op, *side) for op in exact_ops(x.dtype, 2) for side in sides]
        check([*cases, *((op, y) for op in exact_ops(x.dtype, 1))], [roughen])


@pytest.mark.parametrize("op", ["power", "hypot", "arctan2", "logaddexp", "logaddexp2"])
def test_elementary_functions_treat_literals_as_loaded_numbers(op):
    x = edges(np.dtype(np.float32))
    for y in np.array([0, -0.0, 1, np.inf, -np.inf, np.nan], x.dtype):
        loaded = np.full_like(x, y)
        found = run_ops([(op, y, x), (op, x, y), (op, loaded, x), (op, x, loaded)])
        np.testing.assert_allclose(found[:2], found[2:], rtol=4e-7, err_msg=str(y))
        zeros = np.equal(found[2:], 0)
        assert (np.signbit(found[:2]) == np.signbit(found[2:]))[zeros].all(), y


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_choice_between_literals_keeps_the_sign_of_zero(dtype):
    mask, numbers = np.array([False, True]), np.array([0, -0.0, 1, -1], dtype)
    check([("where", mask, a, b) for a in numbers for b in numbers])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_mask_used_as_a_factor(dtype):
    x = np.repeat(edges(dtype), 2)
    mask = np.resize([False, True], len(x))

    def compute(scalars, mask, x):
        factor = scalars.cast(mask, np.dtype(bool), dtype)
        return {
            op: (scalars.pointwise(op, dtype, [x, factor]), dtype) for op in ("multiply", "add")
        }

    for op, found in run(compute, mask, x).items():
        assert_same(found, numpy_result(op, x, mask.astype(dtype)), [np.str_(op), x, mask])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_literals_keep_their_bits(dtype):
    numbers = edges(dtype)

    def compute(scalars, _):
        return {n: (scalars.literal(number), dtype) for n, number in enumerate(numbers)}

    assert np.concatenate([*run(compute, numbers[:1]).values()]).tobytes() == numbers.tobytes()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_arithmetic_is_not_regrouped(dtype):
    a, b = operands_for("add", dtype)
    large = dtype.type(2.0**60)

    def formulas(op, a, b, large):
        return {
            "cancelled": op("subtract", op("add", a, b), b),
            "itself": op("subtract", a, a),
            "sum less itself": op("subtract", op("add", a, b), op("add", a, b)),
            "ratio": op("divide", a, a),
            "rounded": op("subtract", op("add", a, large), large),
            "rescaled": op("divide", op("multiply", a, large), large),
            "factored": op("add", op("multiply", a, a), op("multiply", a, b)),
        }

    def compute(scalars, a, b):
        texts = formulas(
            lambda op, *x: scalars.pointwise(op, dtype, x), a, b, scalars.literal(large)
        )
        return {name: (text, dtype) for name, text in texts.items()}

    expected = formulas(numpy_result, a, b, large)
    for name, found in run(compute, a, b).items():
        assert_same(found, expected[name], [np.str_(name), a, b])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_fma(dtype):
    a, b, c = np.random.default_rng(0).integers(-999, 999, (3, 100)).astype(dtype)
    check([("fma", a, b, c), ("fma", a, b, dtype.type(0))])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_quotients_and_roots_are_exact_on_rough_hardware(dtype):
    rng, info = np.random.default_rng(1), np.finfo(dtype)
    a, b = np.frombuffer(rng.bytes(200_000 * dtype.itemsize), dtype).reshape(2, -1)
    # Small whole numbers of the least subnormal give ties, and squares give whole roots.
    few = rng.integers(0, 99, (2, 9000)).astype(dtype)
    more = [operands_for("divide", dtype), few, [few[0] * info.smallest_subnormal, few[1]]]
    a, b = np.concatenate([[a, b], *more], axis=1)
    check([("divide", a, b), ("sqrt", a)], [roughen])


def near_multiples(dtype):
    rng, info = np.random.default_rng(8), np.finfo(dtype)
    y = (2 ** rng.uniform(info.minexp - info.nmant, info.maxexp, 20_000)).astype(dtype)
    return y * np.rint(2 ** rng.uniform(0, info.nmant + 4, len(y))).astype(dtype), y


@pytest.mark.parametrize("hardware", HARDWARE)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_quotients_next_to_a_whole_number(dtype, hardware):
    x, y = near_multiples(dtype)
    check([(op, x, y) for op in DIVISIONS], HARDWARE[hardware])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_normal_remainder_survives_the_flushing_of_subnormals(dtype):
    x, y = np.concatenate([near_multiples(dtype), operands_for("fmod", dtype)], axis=1)
    normal = np.minimum(abs(y), abs(np.fmod(x, y))) >= np.finfo(dtype).smallest_normal
    check([("fmod", x[normal], y[normal])], [roughen, flush])
