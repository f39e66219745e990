"""The kernel object: calls, classes of arguments, candidates and compiled code."""

import pickle

import numpy as np
import pytest

import tunewright as tw
from tunewright.runtime.kernel import INT32_LIMIT

OFFSET = 1.0
TABLE = np.arange(4.0)


@tw.kernel
def scale(x, out, factor=2.0):
    for i in tw.tiles(x.shape[0]):
        out[i] = x[i] * factor


@tw.kernel
def count_up(out, n):
    for i in tw.grid(n):
        tw.atomic_add(out, 0, i)


@tw.kernel
def in_steps(x, out):
    steps = tw.choice(1, 2, 4)
    for i in tw.tiles(x.shape[0]):
        total = x[i] * 0
        for _ in range(steps):
            total += x[i] * (4 // steps)
        out[i] = total


def fresh(kernel, **options):
    return tw.kernel(kernel, **options)


@pytest.mark.parametrize("device", ["cpu", "interpreter"])
def test_keywords_and_defaults(device):
    run, x = fresh(scale, device=device), np.arange(50.0)
    for _ in range(3):
        outs = np.zeros((4, 50))
        assert run(x, outs[0]) is None
        run(x, outs[1], 3.0)
        run(out=outs[2], factor=4, x=x)
        run(x, outs[3], factor=np.float32(5))
        np.testing.assert_array_equal(outs, np.outer([2, 3, 4, 5], x))


def test_a_keyword_only_parameter_stays_so():
    @tw.kernel
    def fill(out, *, value):
        for i in tw.tiles(out.shape[0]):
            out[i] = value

    out = np.zeros(9)
    for value in (1.0, 2.0, 3.0):
        fill(out, value=value)
    with pytest.raises(tw.CompileError, match="too many positional"):
        fill(out, 4.0)
    assert (out == 3).all()


def test_constants_are_told_apart():
    @tw.kernel
    def apply(x, out, op: tw.Const, shift: tw.Const = 0):
        for i in tw.tiles(x.shape[0]):
            out[i] = op(x[i]) + shift

    x, out = np.arange(-9.0, 9), np.zeros(18)
    for op, shift in [(np.abs, 0), (np.abs, 1), (np.negative, 1)] * 3:
        apply(x, out, op, shift)
        np.testing.assert_array_equal(out, op(x) + shift)
    with pytest.raises(tw.CompileError, match="cannot be a list"):
        apply(x, out, np.abs, [1])


def test_globals_are_followed(monkeypatch):
    @tw.kernel
    def shifted(out):
        for i in tw.grid(4):
            out[i] = TABLE[i] + OFFSET

    out = np.zeros(4)
    for name, value in [("OFFSET", 1.0), ("OFFSET", 5.0), ("TABLE", np.ones(4))]:
        monkeypatch.setitem(globals(), name, value)
        for _ in range(3):
            shifted(out)
            np.testing.assert_array_equal(out, TABLE + OFFSET)


def test_a_new_shape_of_the_same_class_needs_no_new_code():
    run = fresh(scale)
    run(np.ones(300), np.ones(300))
    before = tw.stats()
    for n in range(301, 1024, 77):
        out = np.zeros(n)
        run(np.arange(float(n)), out)
        np.testing.assert_array_equal(out, 2 * np.arange(n))
    after = tw.stats()
    assert (after.compiles, after.cache_hits) == (before.compiles, before.cache_hits)


@pytest.mark.parametrize("kind", [int, np.int32])
def test_a_scalar_that_sizes_a_loop_has_a_class(kind, empty_cache):
    run, out = fresh(count_up), np.zeros(1, np.int64)
    with tw.settings(threads=2):
        for _ in range(3):
            run(out, kind(4))
        small, large = (run.candidates(out, kind(n))[0] for n in (4, 10**8))
        assert (small.geometry.threads, large.geometry.threads) == (1, 2)
        prepared = []
        prepare = run._prepare
        run._prepare = lambda values: prepared.append(values["n"]) or prepare(values)
        for n in (5, 16, 17, 64, 3, 10**6):
            run(out, kind(n))
    assert prepared == [17, 10**6]
    assert out[0] == sum(n * (n - 1) // 2 for n in (4, 4, 4, 5, 16, 17, 64, 3, 10**6))


def test_offsets_past_32_bits():
    @tw.kernel
    def gather(x, index, out):
        for i in tw.tiles(index.shape[0]):
            out[i] = x[index[i]]

    big = np.zeros(2**31 + 64, np.uint8)  # Untouched pages take no memory.
    index, out = np.arange(2**31, 2**31 + 32), np.zeros(32, np.uint8)
    big[index] = np.arange(32)
    gather(big, index, out)
    np.testing.assert_array_equal(out, np.arange(32))
    assert gather.compile(big, index, out).address_type == "int64"
    assert gather.compile(big[: INT32_LIMIT - 1], index, out).address_type == "int32"


def test_compile_runs_nothing_and_takes_a_target():
    x, out = np.ones(100), np.zeros(100)
    here, there = scale.compile(x, out), scale.compile(x, out, target="cpu:aarch64")
    assert here.language == "llvm"
    assert here.entrypoint in here.source
    assert "multiply" in here.ir
    assert here.id != there.id
    assert not out.any()


def test_every_candidate_can_be_pinned():
    x = np.arange(3000)
    candidates = in_steps.candidates(x, x.copy())
    assert [c.score for c in candidates] == sorted(c.score for c in candidates)
    assert len({c.name for c in candidates}) == len(candidates)
    assert candidates[0].choices == (1,)
    assert candidates[0].name.endswith("choice=1")
    by_choice = {c.choices: c for c in candidates}
    assert by_choice.keys() == {(1,), (2,), (4,)}
    ids = set()
    for candidate in by_choice.values():
        out, pinned = np.zeros_like(x), in_steps.using(candidate)
        pinned(x, out)
        np.testing.assert_array_equal(out, 4 * x)
        assert pinned.compile(x, out).geometry == candidate.geometry
        ids.add(pinned.compile(x, out).id)
    assert len(ids) == 3


def test_a_candidate_of_another_kernel_is_refused():
    x = np.arange(3000)
    with pytest.raises(tw.CompileError, match="does not fit scale"):
        scale.using(in_steps.candidates(x, x.copy())[0])(x, x.copy())
    with pytest.raises(tw.CompileError, match="takes one of"):
        scale.using("fastest")


def test_bad_options():
    with pytest.raises(tw.ConfigError, match="no mode 'fast'"):
        tw.kernel(mode="fast")
    with pytest.raises(tw.DeviceError, match="no device 'tpu'"):
        tw.kernel(device="tpu")
    with pytest.raises(TypeError, match="takes a Python function"):
        tw.kernel("cpu")


def test_pickling_keeps_the_kernel():
    assert pickle.loads(pickle.dumps(scale)) is scale
