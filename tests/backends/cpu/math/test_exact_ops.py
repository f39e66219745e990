"""Ops whose results must equal NumPy's bit for bit, and the casts."""

import numpy as np
import pytest

from tests.harnesses.op_samples import (
    DIVISIONS,
    assert_same,
    edges,
    is_approximate,
    numpy_result,
    operands_for,
    random_values,
)
from tunewright.backends.cpu.llvm.builder import Module
from tunewright.backends.cpu.llvm.toolchain import assembly, compile_object
from tunewright.backends.cpu.llvm.types import F32
from tunewright.backends.cpu.math import basic, integers, lower_pointwise
from tunewright.backends.cpu.targets import TARGETS, host_architecture
from tunewright.backends.math import elementary
from tunewright.ir.dtypes import DTYPES, FLOAT32, FLOAT64, FLOATS, INTEGERS
from tunewright.ir.ops import POINTWISE


def cases(keep):
    return [
        pytest.param(op, dtype, id=f"{op}-{dtype}")
        for op, declared in POINTWISE.items()
        for dtype in DTYPES
        if dtype.kind in declared.kinds and keep(op, dtype)
    ]


def test_every_op_has_a_lowering():
    assert {*basic.LOWERINGS, *integers.LOWERINGS, *elementary.LOWERINGS} == POINTWISE.keys()


@pytest.mark.parametrize(
    ("op", "dtype"), cases(lambda op, dtype: op != "fma" and not is_approximate(op, dtype))
)
def test_results_are_numpys(apply, op, dtype):
    operands = operands_for(op, dtype)
    # Which of two zeros these two pick also depends on the place in NumPy's array.
    signs = op not in ("fmax", "fmin")
    assert_same(apply(op, *operands), numpy_result(op, *operands), operands, zeros_have_signs=signs)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_fma(apply, dtype):
    a, b, c = np.random.default_rng(0).integers(-999, 999, (3, 100)).astype(dtype)
    np.testing.assert_array_equal(apply("fma", a, b, c), a * b + c)


@pytest.mark.parametrize(("op", "dtype"), cases(lambda op, _: POINTWISE[op].cost >= 18))
def test_scalars_and_vectors_give_the_same_bits(apply, op, dtype):
    operands = operands_for(op, dtype)
    assert_same(apply(op, *operands, lanes=1), apply(op, *operands), operands)


@pytest.mark.parametrize("op", [*DIVISIONS, "power"])
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "uint64"])
def test_constant_integer_operands(apply, op, dtype):
    x = operands_for("absolute", np.dtype(dtype))[0]
    for number in (0, 1, 7, 16, *([] if op == "power" else [-1, -3])):
        y = np.int64(number).astype(dtype)
        assert_same(apply(op, x, y, lanes=4), numpy_result(op, x, y), [x, y])


@pytest.mark.parametrize("op", ["maximum", "minimum"])
@pytest.mark.parametrize("number", [0.0, -0.0, 1.5, -np.inf, np.nan])
def test_constant_bounds(apply, op, number):
    x, bound = operands_for("absolute", FLOAT32)[0], np.float32(number)
    for operands in ([x, bound], [bound, x]):
        assert_same(apply(op, *operands), numpy_result(op, *operands), operands)


@pytest.mark.parametrize("op", DIVISIONS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_quotients_next_to_a_whole_number(apply, op, dtype):
    rng, info = np.random.default_rng(8), np.finfo(dtype)
    y = (2 ** rng.uniform(info.minexp - info.nmant, info.maxexp, 8000)).astype(dtype)
    # In order, so that whole vectors stay on each side of the switch to long division.
    x = y * np.rint(2 ** np.linspace(0, info.nmant + 4, len(y))).astype(dtype)
    assert_same(apply(op, x, y), numpy_result(op, x, y), [x, y])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_ldexp_rounds_once(apply, dtype):
    rng, info = np.random.default_rng(9), np.finfo(dtype)
    x = np.frombuffer(rng.bytes(8000 * dtype.itemsize), dtype)
    near_subnormal = rng.integers(info.minexp - info.nmant - 2, info.minexp + 2, len(x))
    near_overflow = rng.integers(info.maxexp - 2, info.maxexp + 2, len(x))
    for landing in (near_subnormal, near_overflow):
        y = (landing - np.frexp(x)[1]).astype(dtype)
        assert_same(apply("ldexp", x, y), numpy_result("ldexp", x, y), [x, y])


@pytest.mark.parametrize("result", DTYPES, ids=str)
@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(apply, source, result):
    x = np.concatenate([edges(source), random_values(np.random.default_rng(10), source)])
    if source.kind == "f" and result in INTEGERS:
        # Beyond this range NumPy's answer depends on the compiler that built it.
        info, wide = np.iinfo(result), np.trunc(x.astype(FLOAT64))
        on_x86 = host_architecture() == "x86_64"
        if not on_x86 or (result.kind == "u" and result.itemsize >= 4):
            lowest = -(2.0**31) if on_x86 else info.min
            x = x[(wide >= lowest) & (wide < info.max + 1)]
    assert_same(apply("convert", x, result=result), x.astype(result), [x])


@pytest.mark.parametrize("target", ["avx512", "neon"])
@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64, np.dtype(np.int16)], ids=str)
def test_other_processors_need_no_library(text_of_loop, target, dtype):
    target = TARGETS[target]
    lanes = target.vector_bytes // dtype.itemsize
    for op, declared in POINTWISE.items():
        if dtype.kind in declared.kinds and op != "where":
            operands = [dtype] * declared.arity
            text = text_of_loop(target, op, operands, declared.result_dtype(operands), lanes)
            lines = [line.split() for line in assembly(text, target).splitlines()]
            calls = [words for words in lines if words and words[0] in ("bl", "callq")]
            assert all("tw." in words[1] for words in calls), (op, calls)
    for result in DTYPES:
        assert compile_object(text_of_loop(target, "convert", [dtype], result, lanes), target)


@pytest.mark.parametrize(("op", "instruction"), [("maximum", "vmaxps"), ("fmin", "vminps")])
def test_extremes_keep_their_instruction(text_of_loop, op, instruction):
    target = TARGETS["avx2"]
    assert instruction in assembly(text_of_loop(target, op, [FLOAT32] * 2, FLOAT32, 8), target)


def test_a_module_holds_each_slow_path_once():
    module, target = Module(), TARGETS["avx2"]
    for lanes in (1, 16):
        type = F32.times(lanes)
        fn = module.function(f"lanes{lanes}", type, [type, F32], exported=True)
        x, y = fn.parameters
        for op in ("sin", "cos", "tan"):
            x = lower_pointwise(fn, target, op, FLOAT32, [x])
        for op in DIVISIONS:
            x = lower_pointwise(fn, target, op, FLOAT32, [y, x])
        fn.ret(x)
    assert module.text().count("define internal") == 3  # Angles, and remainders of each type.
    assert compile_object(module.text(), target)
