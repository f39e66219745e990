"""A kernel's words, and the life of its code."""

import gc
import weakref

import numpy as np
import pytest

from tunewright.backends.cpu.llvm import toolchain
from tunewright.backends.cpu.native.kernel import NativeKernel
from tunewright.backends.cpu.native.translate import translate
from tunewright.backends.cpu.targets import host_target
from tunewright.support.errors import InternalError


def echo(words):
    """Faults, with its thread limit and its first seven parameter words as the record."""
    words[2][0] = words[1]
    for n in range(7):
        words[2][n + 1] = words[n + 3]
    return 1


@pytest.fixture(scope="module")
def payload():
    text, _ = translate([echo], host_target().architecture)
    return toolchain.compile_object(text, host_target())


def test_the_words_of_arrays_and_scalars(payload):
    array = np.zeros((4, 6), np.int16)[::-1, ::2]
    with pytest.raises(IndexError) as raised:
        NativeKernel(payload, "echo", IndexError).launch([np.int8(-1), array, np.float32(1)], 1)
    words = [1, 0xFF, array.ctypes.data, 4, 3, -12, 4, 0x3F800000]
    assert raised.value.args[0] == words + [0] * 8


def test_a_missing_entry_point_is_named(payload):
    with pytest.raises(InternalError, match="absent"):
        NativeKernel(payload, "absent", IndexError)


def test_code_is_unloaded_with_its_kernel_even_from_a_cycle(payload):
    kernel = NativeKernel(payload, "echo", IndexError)
    kernel.cycle, engine, alive = kernel, kernel._code._engine, weakref.ref(kernel)
    assert not engine.closed
    del kernel
    gc.collect()
    assert alive() is None and engine.closed
