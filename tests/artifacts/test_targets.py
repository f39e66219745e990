"""Several targets in one file, the stored samples, and what a fresh process needs."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__

import tunewright as tw
from tests.artifacts.samples import FIXTURES, ROWS, layer, parts, softmax
from tunewright.artifacts import container
from tunewright.backends.cpu.targets import TARGETS, host_architecture, runnable_targets

ON_X86 = host_architecture() == "x86_64"
LEAST = "cpu:sse" if ON_X86 else "cpu:neon"
for_x86_linux = pytest.mark.skipif(
    not ON_X86 or sys.platform != "linux", reason="the code is for x86-64 Linux"
)


def test_the_best_target_that_can_run_is_picked(path):
    """Each variant is told apart by a constant of its own."""
    for number, name in enumerate(reversed(TARGETS)):
        tw.jit(lambda x, n=number: x + n).export(path, ROWS, target=f"cpu:{name}", append=True)
    loaded = tw.load(path)
    numbers = {name: number for number, name in enumerate(reversed(TARGETS))}
    zeros = np.zeros_like(ROWS)
    assert loaded(zeros)[0, 0] == numbers[runnable_targets()[0].name]
    for target in runnable_targets():
        with tw.settings(cpu_target=target.name):
            assert loaded(zeros)[0, 0] == numbers[target.name]


@pytest.mark.skipif(not ON_X86, reason="AArch64 has one target")
def test_a_processor_that_lacks_a_feature(path, monkeypatch):
    monkeypatch.setitem(__cpu_features__, "AVX2", False)
    tw.jit(softmax).export(path, ROWS, target=["cpu:avx2", "cpu:avx512"])
    with pytest.raises(tw.ArtifactError, match=r"cpu:avx2 \(this processor lacks avx2"):
        tw.load(path)
    tw.jit(softmax).export(path, ROWS, target="cpu:sse", append=True)
    np.testing.assert_allclose(tw.load(path)(ROWS), softmax(ROWS), rtol=1e-5)


def test_another_architecture(path):
    other = "aarch64" if ON_X86 else "x86_64"
    tw.jit(softmax).export(path, ROWS, target=f"cpu:{other}")
    with pytest.raises(tw.ArtifactError, match=f"another processor or system: {other}"):
        tw.load(path)


@pytest.mark.parametrize("device", ["cuda", "webgpu"])
def test_gpus(device, path):
    state = {"total": np.zeros(8, np.float32)}
    tw.jit(layer).export(path, ROWS, state, rate=0.5, target=["cpu", device])
    expected = layer(ROWS, state, rate=0.25)
    there = {"total": tw.to_device(np.zeros(8, np.float32), device)}
    at_home = {"total": np.zeros(8, np.float32)}
    copying, resident = tw.load(path, device=device), tw.load(path)
    for _ in range(3):
        results = resident(tw.to_device(ROWS, device), there, rate=0.25)
        assert results["y"].device == device
        for got in (results, copying(ROWS, at_home, rate=0.25)):
            for name, value in expected.items():
                np.testing.assert_allclose(np.asarray(got[name]), value, atol=1e-5)
    for total in (there["total"], at_home["total"]):
        np.testing.assert_allclose(np.asarray(total), 3 * state["total"], atol=1e-4)


def test_a_device_that_the_file_has_no_code_for(path):
    tw.jit(softmax).export(path, ROWS, target="cpu:sse")
    with pytest.raises(tw.ArtifactError, match="none of its code runs on webgpu; it has cpu:sse"):
        tw.load(path, device="webgpu")


@for_x86_linux
def test_the_stored_plan_of_version_1():
    loaded = tw.load(FIXTURES / "layer-v1.twa")
    ours, theirs = ({"total": np.ones(8, np.float32)} for _ in range(2))
    for rate in (0.1, 0.2, 0.3):
        got, expected = loaded(ROWS, ours, rate=rate), layer(ROWS, theirs, rate=rate)
        for name, value in expected.items():
            np.testing.assert_allclose(got[name], value, atol=1e-5)
    np.testing.assert_allclose(ours["total"], theirs["total"], atol=1e-4)


@pytest.mark.parametrize("device", [pytest.param("cpu", marks=for_x86_linux), "cuda", "webgpu"])
def test_the_stored_kernel_of_version_1(device):
    loaded = tw.load(FIXTURES / "gather-v1.twa", device=device)
    values, places, out = (
        np.arange(70, dtype="f4"),
        np.arange(50, dtype="i4") + 20,
        np.zeros(50, "f4"),
    )
    for _ in range(3):
        loaded(values, places, out, 2.0)
        np.testing.assert_array_equal(out, values[20:] * 2)
        with pytest.raises(tw.BoundsError, match="70"):
            loaded(values, places + 1, out)


FRESH = """
import sys, types
import numpy as np
import tunewright as tw

loaded = tw.load(sys.argv[1])
for _ in range(3):
    assert np.allclose(loaded(np.ones((2000, 500), np.float32)), 1 / 500)
assert isinstance(loaded.__call__, types.BuiltinFunctionType)
assert tw.stats().compiles == 0
heavy = ("llvmlite", "tunewright.graph", "tunewright.language", "tunewright.tuning")
print(any(name in sys.modules for name in heavy))
"""


def in_a_fresh_process(path):
    cache = path.parent / "unused"
    environment = {**os.environ, "TUNEWRIGHT_CACHE_DIR": str(cache), "TUNEWRIGHT_THREADS": "2"}
    command = [sys.executable, "-c", FRESH, path]
    return subprocess.check_output(command, env=environment, text=True).strip(), cache.exists()


def test_threads_and_warm_calls_need_neither_compiler_nor_cache(path):
    with tw.settings(threads=2):
        tw.jit(softmax).export(path, np.ones((2000, 500), np.float32), target=LEAST)
    assert parts(path.read_bytes())[0]["variants"][0]["launches"][0]["threads"] is None
    needs_llvm = not ON_X86 or sys.platform != "linux"  # To link, not to compile.
    assert in_a_fresh_process(path) == (str(needs_llvm), False)


def test_another_release_uses_a_runtime_of_its_own(path):
    with tw.settings(threads=2):
        tw.jit(softmax).export(path, np.ones((2000, 500), np.float32))
    manifest, payloads = container.unpacked(container.read_file(path))
    foreign = b"another source\n" + b"\xff" * 100
    manifest["variants"][0]["routines"] = [name := container.payload_name(foreign)]
    contents = container.Contents(manifest, {**payloads, name: foreign})
    container.write_file(path, container.packed(contents))
    assert in_a_fresh_process(path) == ("True", True)
