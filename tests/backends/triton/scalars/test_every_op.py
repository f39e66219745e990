"""Triton's compiler takes every op. Its interpreter, which checks the values, accepts far more."""

import ml_dtypes
import numpy as np
import pytest

from tunewright.backends.triton.host.offline import assemble
from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import BOOL, DTYPES
from tunewright.ir.nodes import ATOMICS, Store
from tunewright.ir.ops import POINTWISE, REDUCTIONS
from tunewright.runtime.compile_cache import candidates_for, compile_kernel
from tunewright.runtime.devices import backend_for
from tunewright.runtime.kernel import Kernel

HALVES = (np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16))
GPU_ATOMICS = [name for name in ATOMICS if name != "call"]  # Only a CPU calls by address.
TARGETS = {"cuda:sm_80": "ptx", "hip:gfx942": "amdgcn"}


def assembly(target, dtype, compute):
    """Of a kernel that stores each value that `compute` makes of two tiles."""
    build = Builder("ops")
    length = build.scalar("length", np.dtype("i8"))

    def array(dtype):
        return build.array("x", dtype, [1], 4096, [length])

    span = build.span("i", build.constant(0), length, 128, size=128)
    with build.loop([span], kind="parallel"):
        at = (build.coordinates(span),)
        a, b = (build.load(array(dtype), at) for _ in range(2))
        for value in compute(build, a, b, lambda: (array(dtype), at)):
            build.store(array(value.dtype), at, value)
    kernel, backend = Kernel(build.finish(), "int32"), backend_for(target)
    compiled = compile_kernel(kernel, backend, candidates_for(kernel, backend)[0].options)
    (function,) = assemble(compiled, backend.target)
    return function[TARGETS[target]]


def everything(build, a, b, new_place):
    kind, (axis,) = a.dtype.kind, a.axes
    for name, op in POINTWISE.items():
        if kind in op.kinds:
            operands = [build.cast(a, BOOL), a, b] if name == "where" else [a, b, a][: op.arity]
            yield build.pointwise(name, *operands)
    yield from (build.cast(a, target) for target in (*DTYPES, *HALVES))
    for name, reduction in REDUCTIONS.items():
        if kind in POINTWISE[reduction.combine].kinds:
            yield build.reduce(name, a, [axis])
            if not reduction.locates:
                yield build.scan(name, a, axis)
    for name in GPU_ATOMICS if kind != "b" else ():
        expected = b if name == "cas" else None
        yield build.atomic(Store(*new_place(), a, atomic=name, expected=expected))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("target", TARGETS)
def test_every_op_compiles(target, dtype):
    text = assembly(target, dtype, everything)
    assert ("cas.b" if target.startswith("cuda") else "cmpswap") in text or dtype == BOOL


def test_float32_arithmetic_is_ieee_on_nvidia():
    def arithmetic(build, a, b, _):
        yield build.pointwise("divide", a, b)
        yield build.pointwise("sqrt", a)
        yield build.pointwise("floor", a)
        yield build.pointwise("maximum", a, b)

    text = assembly("cuda:sm_80", np.dtype("f4"), arithmetic)
    for instruction in ("div.rn.f32", "sqrt.rn.f32", "cvt.rmi.f32.f32", "max.NaN.f32"):
        assert instruction in text
    assert ".ftz" not in text
