"""The subset means what Python means, and compiles for every target."""

import ctypes
import itertools

import pytest

from tunewright.backends.cpu.llvm import toolchain
from tunewright.backends.cpu.native.routines import blocks, call, workers
from tunewright.backends.cpu.native.translate import translate
from tunewright.backends.cpu.targets import TARGETS, host_target
from tunewright.support.errors import InternalError

LIMIT = 40


def gcd(a, b):
    if not b:
        return a
    return gcd(b, a % b)


def mixture(a, b):
    total = gcd(a, b)
    for n in range(a, b):
        if n & 1 and not (n > 5 or n == 3):
            total += n << 2
        elif a and n // a >= 2:
            total -= max(n, 4) >> 1
        else:
            total |= -n < -3
    while total > LIMIT:
        total = min(total - 7, total * 2)
    return total


def unsupported(a):
    return a / 2


def test_native_code_agrees_with_python():
    text, _ = translate([mixture], host_target().architecture)
    code = toolchain.LoadedObject(toolchain.compile_object(text, host_target()))
    native = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(code.address("mixture"))
    for a, b in itertools.product([0, 1, 2, 6, 9, 100], repeat=2):
        assert native(a, b) == mixture(a, b)


def test_what_is_outside_the_subset_is_named():
    with pytest.raises(InternalError, match=r"test_translate.py:\d+: .*a / 2"):
        translate([unsupported], "x86_64")


def test_the_runtime_compiles_for_arm_with_ordered_accesses():
    text, _ = translate([workers.parallel_for, blocks.allocate, call.dispatch], "aarch64")
    assembly = toolchain.assembly(text, TARGETS["neon"])
    assert all(instruction in assembly for instruction in ("ldar", "stlr", "dmb"))
