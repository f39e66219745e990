"""What shares a pass over memory, and random programs cut as if their arrays were large."""

import os
import random

import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.records import Planning
from tunewright.graph.planning.planner import plan_steps
from tunewright.graph.planning.rewriting import chunks
from tunewright.graph.planning.writing import scans, scatters
from tunewright.graph.tracing import trace
from tunewright.graph.tracing.structure import flatten
from tunewright.runtime.devices import backend_for

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:40").split(":")))
windows = np.lib.stride_tricks.sliding_window_view


def attention(q, k, v):
    scores = q @ k.T
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True) @ v


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.sum(), (x * x).sum()),
        lambda x: x.max(0) - x.min(0),
        lambda x: (x.sum(1), x.sum(0)),
        lambda x: (np.abs(x).max(), x + 1),
        lambda x: x.argmax(0),
        lambda x: x.T @ np.tanh(x @ np.ones(1500, "f4")),
    ],
)
def test_the_input_is_read_by_one_kernel(function):
    kernels = tw.jit(function).plan(np.empty((2000, 1500), "f4")).kernels
    assert ["x" in kernel.reads for kernel in kernels].count(True) == 1
    assert kernels[0].summary.startswith("partial reduction")


@pytest.mark.parametrize(("queries", "keys"), [(8192, 8192), (81920, 81920), (64, 300_000)])
def test_attention_stores_no_scores(queries, keys):
    q, k, v = (np.empty((length, 64), "f4") for length in (queries, keys, keys))
    assert len(tw.jit(attention).plan(q, k, v).kernels) == 1


@pytest.mark.parametrize("shape", [(300_001,), (1001, 301), (1, 90_001)])
@pytest.mark.parametrize("winner", [5.0, np.nan])
def test_the_first_of_equal_winners_is_found_across_chunks(shape, winner):
    compiled = tw.jit(lambda x: (x.argmax(), (-x).argmin(), x.T.argmax(), x.argmax(0)), strict=True)
    for places in ([-1], [-2, -1], [70_000, 16_383, -1], [0, 80_000]):
        x = np.zeros(shape)
        x.flat[places] = winner
        *positions, by_column = compiled(x)
        assert positions == [x.argmax(), x.argmax(), x.T.argmax()]
        np.testing.assert_array_equal(by_column, x.argmax(0))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2"])
@pytest.mark.parametrize("length", [127, 129, 257, 32_767, 32_768, 65_537, 3_000_001])
def test_narrow_sums_never_overflow(dtype, length):
    limits = (True, False) if dtype == "?" else (np.iinfo(dtype).max, np.iinfo(dtype).min)
    compiled = tw.jit(lambda x: x.sum(), strict=True, device="interpreter")
    for number in limits:
        assert compiled(np.full(length, number, dtype)) == number * length


@pytest.mark.parametrize(("shape", "axis"), [((50_001,), 0), ((300, 70), 0), ((9, 500), 1)])
def test_running_sums_add_in_numpys_order(shape, axis):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    x[0] = -0.0
    assert tw.jit(lambda x: x.cumsum(axis))(x).tobytes() == x.cumsum(axis).tobytes()


def test_an_update_through_repeated_indices_reads_the_old_elements():
    def bump(a, indices):
        a[indices] += 1

    a = np.zeros(5)
    tw.jit(bump, strict=True)(a, np.array([1, 1, 3, 1]))
    assert a.tolist() == [0, 1, 0, 1, 0]


def test_an_argument_changed_beside_a_scan_is_changed_once():
    def shifted(x, offsets):
        offsets += 1
        return x.cumsum(0) + offsets

    x, offsets = np.ones((50, 40)), np.zeros(40)
    np.testing.assert_array_equal(tw.jit(shifted, strict=True)(x, offsets), x.cumsum(0) + 1)
    assert (offsets == 1).all()


def distances(points):
    return np.sqrt(((points[:, None] - points) ** 2).sum(-1))


@pytest.mark.parametrize(
    "function",
    [
        lambda p: ((d := distances(p)).std(), (d == d.max()).sum(1)),
        lambda p: [((w := np.exp(-distances(p))) / w.sum(0)).sum(1)],
        lambda p: ((d := distances(p)) @ p[:, 0], np.sqrt(d) @ p[:, 1]),
    ],
)
def test_a_large_broadcast_is_computed_again_and_not_stored(function):
    points = np.random.default_rng(0).random((600, 3))
    vast = np.empty((20_000, 3))
    steps = plan_steps(trace(function, *flatten((vast,), {})), "f", backend_for("cpu"))
    assert max(allocation.size for allocation in steps.allocations) < 10 << 20
    results = tw.jit(function, strict=True)(points)
    for got, wanted in zip(results, function(points), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-11)


def test_a_product_is_not_left_to_the_one_thread_that_sums_it():
    plan = tw.jit(lambda a, v: v @ (a @ v)).plan(np.empty((2000, 2000)), np.empty(2000))
    assert [kernel.summary for kernel in plan.kernels] == ["reduction (dot)"] * 2


def combined(ufunc, rows, indices, values):
    table = np.zeros((rows, *values.shape[1:]), values.dtype)
    ufunc.at(table, indices, values)
    return table


FORMS = [
    "{a} + {b}",
    "{a} * {b} % 7",
    "np.maximum({a}, {b})[::-1]",
    "{a} - {b}.{fold}({axis}, keepdims=True)",
    "{a} + {b}.{fold}()",
    "{a}.cumsum({axis})",
    "np.maximum.accumulate({a}, {axis})",
    "{a}[i % len({a})]",
    "{a}[i]",
    "{a}[:, j]",
    "{a}.T.reshape({a}.shape)",
    "np.roll({a}, 3, {axis})",
    "{a} * np.arange({a}.shape[1])",
    "combined(np.{ufunc}, len({a}), i, {a})",
]
ENDINGS = [
    "{a}",
    "{a}.{fold}()",
    "{a}.{fold}({axis})",
    "{a}.{fold}({axis})",
    "{a}.T.{fold}()",
    "({a} * {b}).sum({axis})",
    "{a}.T @ ({a} @ {b}[0] % 5)",
    "{a}.T @ {b}",
    "windows({a}, 2, {axis}).{fold}(-1)",
    "{a}.cumsum()",
    "({a} > 0).sum({axis})",
]


def random_source(rng):
    names = ["x", "y"]

    def filled(forms, subjects):
        return rng.choice(forms).format(
            a=rng.choice(subjects),
            b=rng.choice(names),
            axis=rng.randrange(2),
            fold=rng.choice(["sum", "max", "min", "argmax", "argmin"]),
            ufunc=rng.choice(["add", "maximum"]),
        )

    lines = ["def program(x, y, i, j):"]
    for number in range(rng.randrange(4)):
        lines.append(f"    v{number} = {filled(FORMS, names[-1:])}")
        names.append(f"v{number}")
    results = [filled(ENDINGS, names[-count:]) for count in range(1, rng.randint(2, 5))]
    rng.shuffle(results)
    if rng.random() < 0.3:
        lines.append(f"    {rng.choice(['x[...]', 'x[i]'])} = {names[-1]} + 1")
    return "\n".join([*lines, f"    return {', '.join(results)},"])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program_in_chunks(seed, monkeypatch, fenced):
    device = os.environ.get("FUZZ_DEVICE", "interpreter" if seed % 4 else "cpu")
    small = Planning(small_work=64, row_bytes=4096, worth_sharing=64, chunks=4)
    monkeypatch.setattr(type(backend_for(device)), "planning", small)
    monkeypatch.setattr(chunks, "_CHUNK_ELEMENTS", (16, 64))
    monkeypatch.setattr(scatters, "_SHORTEST_CHUNK", 4)
    monkeypatch.setattr(scatters, "_STEPS_PER_ELEMENT", 0)
    monkeypatch.setattr(scans, "_STRIP", 8)
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    shape = rng.choice([(300, 3), (257, 20), (3, 301), (17, 40), (520, 6), (2, 2)])
    x, y = (np.asarray(numbers.integers(-5, 6, shape), order=rng.choice("CCF")) for _ in "xy")
    i, j = (numbers.integers(-length, length, length) for length in shape)
    source, scope = random_source(rng), {"np": np, "windows": windows, "combined": combined}
    print(source, shape, x.strides, y.strides)
    exec(source, scope)
    ours = fenced(x)
    results = tw.jit(scope["program"], strict=True, device=device)(ours, fenced(y), i, j)
    expected = scope["program"](x, y, i, j)
    for got, wanted in zip([*results, ours], [*expected, x], strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
