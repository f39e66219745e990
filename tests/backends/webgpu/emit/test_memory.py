"""What is kept in memory, where, and the barriers and uniform control flow around it."""

import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.records import Geometry, Options
from tunewright.ir.builder import Builder
from tunewright.ir.nodes import Axis
from tunewright.runtime.compile_cache import load_kernel
from tunewright.runtime.devices import backend_for
from tunewright.runtime.kernel import Kernel


def test_pointwise_code_keeps_nothing_and_reads_neighbours(pinned, numbers):
    def chain(x, out):
        for i, j in tw.tiles(x.shape):
            out[i, j] = np.abs(x[i, j]) * 2 + 1

    for order, inner in (("C", "j"), ("F", "i")):
        x = np.asarray(numbers(300, 300), order=order)
        args = x, np.zeros_like(x)
        kernel = pinned(chain, args, (128, 128))
        kernel(*args)
        np.testing.assert_array_equal(args[1], np.abs(x) * 2 + 1)
        source = kernel.compile(*args).source
        assert f"for (var {inner}_1 = lane;" in source
        assert not any(word in source for word in ("Barrier", "var<workgroup>", "scratch"))


@pytest.mark.parametrize("hint", [16, 1 << 20])
def test_a_kept_row_may_be_longer_than_was_planned_for(each_adapter, numbers, hint):
    build = Builder("running")
    x = build.array("x", np.dtype("f4"), [None, 1], 4096)
    out = build.array("out", x.dtype, [None, 1], 4096, x.shape)
    span, along = build.span("i", build.constant(0), x.shape[0], 8), Axis("j", x.shape[1], hint)
    with build.loop([span], kind="parallel"):
        at = [build.coordinates(span), build.iota(along)]
        build.store(out, at, build.scan("add", build.load(x, at), along))
    options = Options(Geometry((2,), 64))
    kernel = load_kernel(Kernel(build.finish(), "int32"), backend_for("webgpu"), options)
    for length in (1, 16, 17, 5003):
        rows = numbers(7, length)
        args = [tw.to_device(each, "webgpu") for each in (rows, np.zeros_like(rows))]
        kernel.launch(args, 64)
        np.testing.assert_array_equal(np.asarray(args[1]), rows.cumsum(1))


def test_a_kept_tile_whose_length_comes_from_memory(numbers):
    def segments(x, starts, out):
        for i in tw.grid(len(starts) - 1):
            out[starts[i] : starts[i + 1]] = np.cumsum(x[starts[i] : starts[i + 1]])

    x, starts = numbers(9000), np.int32([0, 0, 1, 20, 8000, 9000])
    out = np.zeros_like(x)
    tw.kernel(segments, device="webgpu")(x, starts, out)
    expected = [part.cumsum() for part in np.split(x, starts[1:-1])]
    np.testing.assert_array_equal(out, np.concatenate(expected))


def test_a_load_waits_for_the_store_before_it(pinned, numbers):
    def mirror(x, out):
        for i in tw.tiles(len(x)):
            x[i, :] = x[i, :] * 2
            out[i, :] = x[i, ::-1]

    x = numbers(5, 500)
    args = x.copy(), np.zeros_like(x)
    kernel = pinned(mirror, args, (1,))
    kernel(*args)
    np.testing.assert_array_equal(args[1], 2 * x[:, ::-1])
    assert kernel.compile(*args).source.count("storageBarrier") == 1


def test_a_bound_from_memory_is_agreed_on_before_a_barrier(each_adapter, numbers):
    def centre(x, rounds):
        for i in tw.grid(len(x)):
            for _ in range(rounds[i]):
                x[i, :] = x[i, :] - x[i, :].max()

    x, rounds = numbers(4, 500), np.int32([0, 1, 2, 0])
    args = x.copy(), rounds
    kernel = tw.kernel(centre, device="webgpu")
    kernel(*args)
    np.testing.assert_array_equal(args[0], x - x.max(1, keepdims=True) * (rounds > 0)[:, None])
    assert kernel.compile(*args).source.count("workgroupUniformLoad") == 2


def test_points_need_no_barriers(numbers):
    def halve(x):
        for i in tw.grid(len(x)):
            while x[i] > 1:
                x[i] = x[i] / 2

    source = tw.kernel(halve).compile(numbers(1000), target="webgpu:portable").source
    assert "while " in source
    assert "Barrier" not in source
    assert "workgroupUniformLoad" not in source


def test_a_group_that_fails_leaves_before_it_writes(each_adapter, pinned):
    def scatter(places, out):
        for i in tw.tiles(len(places)):
            out[places[i]] = 1

    places = np.arange(256, dtype=np.int32)
    places[200] = -3
    whole = tw.to_device(np.zeros(256, np.float32), "webgpu")
    args = tw.to_device(places, "webgpu"), whole
    with pytest.raises(tw.BoundsError, match=r"index -3 is out of range .* extent is 256"):
        pinned(scatter, args, (128,))(*args)
    assert np.asarray(whole).tolist() == [1] * 128 + [0] * 128
