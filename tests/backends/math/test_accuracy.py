"""The elementary functions against a higher precision.

`pytest -s` prints each measured error, and ULP_SAMPLES sets the size of each family of inputs.
"""

import os

import numpy as np
import pytest

from tests.harnesses import llvm_loops, wgsl_shaders
from tests.harnesses.accuracy import (
    ANGULAR,
    BINARY,
    LIMIT,
    UNARY,
    edges,
    hardest_angles,
    pairs,
    reference,
    singles,
    spread,
    ulps,
    unit_setter,
)
from tunewright.ir.dtypes import FLOATS

SAMPLES = int(os.environ.get("ULP_SAMPLES", 8000))
WEBGPU = [pytest.param(name, marks=pytest.mark.gpu("webgpu")) for name in ("webgpu", "rough")]

pytestmark = pytest.mark.parametrize("dtype", FLOATS, ids=str)


@pytest.fixture(params=[*llvm_loops.TARGETS, *WEBGPU])
def apply(request, dtype):
    """The rough WebGPU device divides badly, and fuses float32's multiply-adds."""

    def on_cpu(*operands):
        return llvm_loops.run(llvm_loops.TARGETS[request.param], *operands)

    def on_webgpu(*operands):
        liberties = [wgsl_shaders.roughen, *([wgsl_shaders.fuse] if dtype == np.float32 else [])]
        return wgsl_shaders.run_ops([operands], liberties if request.param == "rough" else [])[0]

    with np.errstate(all="ignore"):
        yield on_cpu if request.param in llvm_loops.TARGETS else on_webgpu


def check(errors, found, operands, label):
    worst = errors.argmax()
    print(f" {label}: {errors[worst]:.2f} ULP")
    at = [x[worst] if x.ndim else x for x in operands]
    assert errors[worst] <= LIMIT, f"{errors[worst]:.2f} ULP: {label} of {at} gave {found[worst]}"


@pytest.mark.parametrize("op", UNARY.split())
def test_unary_functions(apply, op, dtype):
    x = singles(np.random.default_rng(1), op, dtype, SAMPLES)
    found = apply(op, x)
    check(ulps(found, reference(op, x)), found, [x], f"{op} {dtype}")


@pytest.mark.parametrize("op", BINARY.split())
def test_binary_functions(apply, op, dtype):
    x, y = pairs(np.random.default_rng(2), op, dtype, SAMPLES)
    found, exact = apply(op, x, y), reference(op, x, y)
    magnitude = unit_setter(op, exact, [x, y])
    check(ulps(found, exact, magnitude), found, [x, y], f"{op} {dtype}")


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 5, -1, -2, 0.5, -0.5, 1.5, -1.5, 2.2])
def test_constant_exponents(apply, exponent, dtype):
    x = np.concatenate([edges(dtype), spread(np.random.default_rng(3), dtype, SAMPLES // 4)])
    y = dtype.type(exponent)
    found = apply("power", x, y)
    exact = reference("power", x, np.full_like(x, y))
    check(ulps(found, exact), found, [x, y], f"power(x, {exponent}) {dtype}")


@pytest.mark.parametrize("base", [10000, 0.9, 1, 0, -2, np.inf])
def test_constant_bases(apply, base, dtype):
    y = np.concatenate([edges(dtype), spread(np.random.default_rng(4), dtype, SAMPLES // 4)])
    x = dtype.type(base)
    found = apply("power", x, y)
    check(ulps(found, reference("power", x, y)), found, [x, y], f"power({base}, y) {dtype}")


@pytest.mark.parametrize("op", ANGULAR.split())
def test_angles_nearest_to_a_multiple_of_half_pi(apply, op, dtype):
    x = hardest_angles(dtype)
    found = apply(op, x)
    check(ulps(found, reference(op, x)), found, [x], f"{op} {dtype}")


def test_whole_answers_are_exact(apply, dtype):
    def same(op, *operands, expected):
        found = apply(op, *(np.atleast_1d(x).astype(dtype) for x in operands))
        np.testing.assert_array_equal(found, np.atleast_1d(expected).astype(dtype), err_msg=op)

    n = np.arange(11.0)
    same("exp", [0, -np.inf, -2000], expected=[1, 0, 0])
    same("exp2", n * 9 - 40, expected=2 ** (n * 9 - 40))
    same("log2", 2 ** (n * 9 - 40), expected=n * 9 - 40)
    same("log10", 10**n, expected=n)
    same("cbrt", n**3, expected=n)
    same("hypot", 3 * n, 4 * n, expected=5 * n)
    same("power", n * 0 + 2, n * 9 - 40, expected=2 ** (n * 9 - 40))
    same("logaddexp2", n, n, expected=n + 1)
    same("cos", [0, np.pi], expected=[1, -1])
    same("sin", [np.pi / 2, -np.pi / 2], expected=[1, -1])
    same("cosh", 0, expected=1)
    same("tanh", [30, -30, np.inf, -np.inf], expected=[1, -1, 1, -1])
    same("erf", [7, -7, np.inf, -np.inf], expected=[1, -1, 1, -1])


@pytest.mark.parametrize("op", ["sin", "cos", "tanh", "erf"])
def test_bounded_functions_stay_within_one(apply, op, dtype):
    rng = np.random.default_rng(5)
    near_peaks = rng.integers(-9, 9, 50000) * np.pi / 2 + rng.normal(0, 1, 50000) ** 9 * 1e-5
    x = np.concatenate([near_peaks, rng.uniform(-25, 25, 50000)]).astype(dtype)
    assert abs(apply(op, x)).max() == 1


@pytest.mark.gpu("webgpu")
@pytest.mark.parametrize("ops", [UNARY, BINARY], ids=["unary", "binary"])
@np.errstate(all="ignore")
def test_flushing_subnormals_changes_results_by_next_to_nothing(ops, dtype):
    least, rng = np.finfo(dtype).smallest_normal, np.random.default_rng(6)
    operands = [spread(rng, dtype, 1000)] if ops is UNARY else pairs(rng, "power", dtype, SAMPLES)
    operands = [np.where(abs(x) < least, 0, x) for x in operands]
    cases = [(op, *operands) for op in ops.split()]
    kept = wgsl_shaders.run_ops(cases, [wgsl_shaders.roughen])
    flushed = wgsl_shaders.run_ops(cases, [wgsl_shaders.roughen, wgsl_shaders.flush])
    assert any((a == 0).sum() < (b == 0).sum() for a, b in zip(kept, flushed, strict=True))
    for op, expected, found in zip(ops.split(), kept, flushed, strict=True):
        # A flushed term is below the least normal number, and logaddexp2 scales one by log2(e).
        lost = least * dtype.type(1.5 if op == "logaddexp2" else 1)
        np.testing.assert_allclose(found, expected, rtol=0, atol=lost, err_msg=op)
