"""Code for every instruction set is made here, whether or not it can run here."""

import re

import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.cpu.llvm import toolchain
from tunewright.backends.cpu.targets import TARGETS


def assembly(function, target, *arguments):
    kernels = tw.jit(function).plan(*arguments, target=f"cpu:{target}").kernels
    assert kernels
    return "".join(toolchain.assembly(k.compile().source, TARGETS[target]) for k in kernels)


@pytest.mark.parametrize(
    ("target", "dtype", "instruction"),
    [
        ("avx2", "f4", r"vfmadd\d+ps.*ymm"),
        ("avx2", "f8", r"vfmadd\d+pd.*ymm"),
        ("avx512", "f4", r"vfmadd\d+ps.*zmm"),
        ("avx512", "f8", r"vfmadd\d+pd.*zmm"),
        ("neon", "f4", r"fmla\s+v\d+\.4s"),
        ("neon", "f8", r"fmla\s+v\d+\.2d"),
        ("sse", "f4", r"mulps"),
    ],
)
def test_a_product_fills_its_register_tile_with_vector_multiply_adds(target, dtype, instruction):
    a, b = np.empty((2, 512, 512), dtype)
    rows, vectors = TARGETS[target].product_tile
    text = assembly(lambda a, b: a @ b, target, a, b)
    assert len(re.findall(instruction, text)) >= rows * vectors


@pytest.mark.parametrize("target", TARGETS)
def test_rows_reductions_and_narrow_integers_compile_without_libm(target):
    def mixture(x, small):
        e = np.exp(x - x.max(axis=-1, keepdims=True))
        return e / e.sum(axis=-1, keepdims=True), x.argmin(0), small[::2] * 3, np.tanh(x).sum()

    text = assembly(mixture, target, np.empty((300, 301), "f4"), np.empty(999, "i1"))
    register = {"avx512": "zmm", "avx2": "ymm", "sse": "xmm", "neon": ".4s"}[target]
    assert register in text
    assert not re.search(r"\b(expf?|tanhf?|fmaf?)\b", text)


def test_an_unknown_target_is_named():
    with pytest.raises(tw.DeviceError, match=r"'z80'.*avx2"):
        tw.jit(lambda x: x + 1).plan(np.ones(3), target="cpu:z80")
