"""Compiled functions that write and index, from the call to the arrays that they leave."""

import random

import numpy as np
import pytest

import tunewright as tw
from tests.graph.tracing import test_indexing, test_writes
from tests.graph.tracing.conftest import assert_same, duplicate, sharing
from tunewright.graph.tracing import flatten

STATE = np.zeros((4, 3))


def agree(function, *args, compiled=None):
    ours, plain = [duplicate(each) for each in args], [duplicate(each) for each in args]
    compiled = compiled or tw.jit(function, strict=True)
    got, _ = flatten([compiled(*ours), *ours], {})
    expected, _ = flatten([function(*plain), *plain], {})
    for pair in zip(got, expected, strict=True):
        assert_same(*pair, ulps=8)
    assert sharing(got) == sharing(expected)


@pytest.mark.filterwarnings("ignore::tunewright.FallbackWarning")
@pytest.mark.parametrize("seed", range(12))
def test_random_views_and_writes(seed):
    rng = random.Random(seed)
    x, y = rng.choice(test_writes.LAYOUTS), test_writes.BASE[1].astype(np.int32)
    function = test_writes.program(test_writes.random_lines(rng, x, y))
    agree(function, x, y, 1, compiled=tw.jit(function))


@pytest.mark.parametrize(
    "body",
    [
        "x[i, :, i] += 1; np.add.at(x[1].T, i, 2); return x[0, :, i], x[x[:, 0, 0].argmax()]",
        "top = x[x > n].max(); x[x > 0] += 2; return x[x[..., 0] > n].mean(axis=0), top",
        "return np.bincount(i + 1, minlength=5), np.bincount(i % 3, x[0, :, 0], 3)",
    ],
)
def test_index_arrays_and_masks(body):
    agree(test_indexing.program(body), test_indexing.X, test_indexing.ROWS, 1)


def test_a_new_position_compiles_nothing():
    def store(cache, key, layer, position):
        cache[layer, :, position] = key
        return cache[layer, :, position - 1 : position + 1].sum(1)

    compiled, cache, key = tw.jit(store, strict=True), np.ones((2, 3, 9, 4)), np.zeros((3, 4))
    agree(store, cache, key, 0, 1, compiled=compiled)
    compiles = tw.stats().compiles
    for position in range(1, 9):
        agree(store, cache, key + position, position % 2, position, compiled=compiled)
    assert tw.stats().compiles == compiles
    with pytest.raises(IndexError):
        compiled(cache, key, 0, 9)
    assert (cache == 1).all()


def test_a_bad_index_array_raises_and_writes_nothing():
    @tw.jit(strict=True)
    def mark(x, indices):
        x[indices] = 1

    x = np.zeros(5)
    mark(x, np.array([0, -1]))
    with pytest.raises(IndexError):
        mark(x, np.array([2, 5]))
    assert x.tolist() == [1, 0, 0, 0, 1]


def test_bincount_is_right_when_a_label_passes_its_minlength():
    def tally(labels, seen):
        counts = np.bincount(labels, minlength=3)
        seen += counts[labels]
        return counts

    compiled = tw.jit(tally, strict=True)
    for labels in ([0, 2, 2], [0, 4, 4], [1, 1, 0]):
        agree(tally, np.array(labels), np.ones(3), compiled=compiled)
    with pytest.raises(ValueError, match="negative"):
        compiled(np.array([0, -1, 1]), np.ones(3))


def test_bincount_after_a_write():
    def tally(batches, counts):
        for labels in batches:
            counts += np.bincount(labels, minlength=4)

    agree(tally, np.array([[0, 3, 3], [1, 2, 3]]), np.ones(4, int))


def test_a_captured_array_is_written_by_reference():
    @tw.jit(strict=True)
    def record(row, at):
        STATE[at] += row
        return STATE.sum(0), STATE[at]

    STATE[:] = 0
    for at in (0, 2, 2):
        total, view = record(np.arange(3.0), at)
    record.tune(np.ones(3), 1, budget=0.05)
    assert STATE[:, 1].tolist() == [1, 0, 2, 0]
    assert total.tolist() == [0, 3, 6]
    assert np.shares_memory(view, STATE[2])
    with pytest.raises(tw.CompileError, match="overlaps"):
        record(STATE[0], 1)


def test_warm_calls_notice_changes_among_many_captured_arrays():
    tables = [np.zeros(4) for _ in range(8)]

    @tw.jit(strict=True)
    def add_to_all(x):
        for table in tables:
            table += x
        return tables[5].sum(0)

    for _ in range(4):
        assert add_to_all(np.ones(1)).shape == ()
    with pytest.raises(tw.CompileError, match=r"tables\[6\] is written, and overlaps"):
        add_to_all(tables[6][:1])
    tables[5].resize((2, 2), refcheck=False)
    assert add_to_all(np.ones(1)).tolist() == [10, 10]


@tw.kernel
def double(source, target):
    for i in tw.tiles(target.shape[0]):
        target[i] = source[i] * 2


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_kernels_take_views(dtype):
    def function(x, n):
        double(x[0], x[1])
        x[2, ::2] += 1
        double(x[1] + 1, x[n, ::-1])
        double(x[0, :4], np.einsum("ii->i", x[:, :4].copy()))
        return x.sum(1)

    agree(function, np.arange(20, dtype=dtype).reshape(4, 5), 3)


def test_rows_swapped_at_run_time_places_are_traced_once(monkeypatch):
    @tw.jit(strict=True)
    def swap(a, i, j):
        a[[i, j]] = a[[j, i]]

    a = np.arange(60.0).reshape(10, 6)
    expected = a.copy()
    swap(a, 1, 1)
    monkeypatch.setattr("tunewright.graph.variants.trace", None)
    for i, j in [(0, 3), (9, -2), (4, 4), (-10, 7)]:
        swap(a, i, j)
        expected[[i, j]] = expected[[j, i]]
    np.testing.assert_array_equal(a, expected)
    with pytest.raises(IndexError, match="index 10 is out of bounds"):
        swap(a, 1, 10)


class Model:
    def __init__(self):
        self.weights, self.steps = np.ones(5), 0


def test_an_attribute_is_changed_in_place():
    @tw.jit(strict=True)
    def learn(model, x):
        model.weights += x

    model = Model()
    weights = model.weights
    for _ in range(3):
        learn(model, np.arange(5.0))
    assert model.weights is weights
    np.testing.assert_array_equal(weights, 1 + 3 * np.arange(5.0))


def test_an_attribute_that_is_rebound_runs_in_numpy():
    @tw.jit
    def learn(model, x):
        model.weights += x
        model.steps += 1

    model = Model()
    with pytest.warns(tw.FallbackWarning, match="attribute steps"):
        for _ in range(3):
            learn(model, np.ones(5))
    assert model.steps == 3 and model.weights.tolist() == [4.0] * 5
