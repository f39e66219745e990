"""macOS and Windows, as far as Linux can stand in for them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tunewright as tw
from tests.platforms.tour import softmax
from tunewright.backends.cpu.llvm import toolchain
from tunewright.backends.cpu.native.buffers import BUFFER_EXPORTS
from tunewright.backends.cpu.native.pool import pool_exports
from tunewright.backends.cpu.native.routines.call import dispatch
from tunewright.backends.cpu.native.translate import translate
from tunewright.backends.cpu.targets import TARGETS, Target


def tour(system, folder):
    command = [sys.executable, "-m", "tests.platforms.tour", system, folder]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


@pytest.mark.slow
def test_with_only_what_macos_has_all_is_native(tmp_path):
    found = tour("darwin", tmp_path)
    assert found == {"warm call": True, "workers": True, "megakernel": None, "isolation": None}


@pytest.mark.slow
def test_with_only_what_windows_has_calls_work_and_the_rest_is_refused(tmp_path):
    found = tour("win32", tmp_path)
    assert not found["warm call"] and not found["workers"]
    assert "POSIX threads" in found["megakernel"]
    assert "os.fork" in found["isolation"]


@pytest.mark.parametrize(
    ("triple", "name"),
    [
        ("arm64-apple-darwin23.0.0", "neon"),
        ("x86_64-apple-darwin23.0.0", "avx2"),
        ("x86_64-pc-windows-msvc-elf", "avx2"),
    ],
)
def test_kernels_compile_for_their_object_formats(triple, name):
    target = type("Foreign", (Target,), {"triple": triple})(**vars(TARGETS[name]))
    x = np.empty((300, 300), np.float32)
    plan = tw.jit(lambda x: softmax(x @ x)).plan(x, target=f"cpu:{name}")
    texts = [kernel.compile().source for kernel in plan.kernels]
    assert texts
    for text in texts:
        called = re.findall(r"^\s+(?:callq|bl)\s+_?(\w+)", toolchain.assembly(text, target), re.M)
        assert set(called) <= {"malloc", "free", "memcpy", "memset", "_chkstk"}
    if "darwin" in triple:
        texts.append(
            translate([*pool_exports(), *BUFFER_EXPORTS, dispatch], target.architecture)[0]
        )
    magic = b"\xcf\xfa\xed\xfe" if "darwin" in triple else b"\x7fELF"
    for text in texts:
        assert toolchain.compile_object(text, target, quick=True).startswith(magic)
