"""Subscripts of every kind read and write what they do in NumPy."""

import random

import numpy as np
import pytest

from tunewright.graph.nodes import topological_order
from tunewright.graph.tracing import Unsupported

X = np.arange(60.0).reshape(3, 4, 5) - 20
ROWS = np.array([2, -1, 0, 2], np.int32)


def ops(traced):
    trace = traced.trace
    return [n.op for n in topological_order([*trace.outputs, *(n for _, n in trace.updates)])]


def program(body, parameters="x, i, n"):
    scope = {"np": np}
    exec("\n    ".join([f"def f({parameters}):", *body.split("; ")]), scope)
    return scope["f"]


ITEMS = [
    *(":", ":", "1:", "::-1", ":2", "2:2", "None", "...", "0", "-1", "n", "n - 2", "n : n + 2"),
    *(
        "n + 1 : n - 1 : -1",
        "i",
        "i[:, None]",
        "i[:1]",
        "i[:0]",
        "i[0]",
        "i.argmin()",
        "[0, 1, 1, -1]",
    ),
    *("[[0], [1]]", "[]", "np.asarray(i[1])", "True", "False", "[True, False, True]", "i[0] > 0"),
    *("[i[0], 0, 1, i[2]]", "np.arange(4) % 2", "np.uint8(1)", "(0, 1, 0, 1)"),
]
VIEWS = ["x", "x", "x.T", "x[::-1, 1:]", "x[None, :, n]", "x.reshape(6, 10)", "x[0, 0]"]
USES = [
    "return {0}",
    "{0} = 7",
    "{0} = {0} * 2 + 1",
    "{0} += n",
    "{0} = x.sum((0, 1))",
    "v = {0}; x *= 2; return v",
    "np.add.at({1}, np.s_[{2}], {0})",
    "np.maximum.at({1}, np.s_[{2}], 3)",
]


@pytest.mark.parametrize("batch", range(4))
def test_random_subscripts(check, batch):
    compared = 0
    for seed in range(300 * batch, 300 * batch + 300):
        rng = random.Random(seed)
        view, index = rng.choice(VIEWS), ", ".join(rng.choices(ITEMS, k=rng.randint(1, 4)))
        body = rng.choice(USES).format(f"{view}[{index}]", view, index)
        try:
            compared += check(program(body), X, ROWS, 1, may_refuse=True)
        except BaseException as error:
            error.add_note(f"seed {seed}: {body}")
            raise
    assert compared > 140


@pytest.mark.parametrize(
    "body",
    [
        "return x[np.ix_(i, [0, 1], i)], x[i, :, i], x[:, i, i], x[0, :, i]",
        "return x[x[:, 0, 0].argmax()], x.ravel()[x.argmin()]",
        "x[i[1]] += 1; x[x[:, 0, 0].argmax(), n] = 0",
        "return np.take(x, i), x.take(i, 1), np.take(x, n, axis=-1)",
        "return np.take(x, n), x.take([[1]], 2), np.take([5, 6, 7], i)",
        "return x.take(i * 9, 1, mode='wrap'), x.take(i * 9, 1, mode='clip')",
        "return np.take_along_axis(x, x.argmax(1, keepdims=True), 1)",
        "return np.take_along_axis(x, i, None)",
        "np.put_along_axis(x, x.argmin(2, keepdims=True), n, 2)",
        "np.put(x.T, i * 7, [1, 2, 3]); x.put(n, 5); np.put(x[1], i * 30, i, mode='wrap')",
        "np.putmask(x, x > 3, -x); np.putmask(x.T, x < -9, [1, 2, 3]); np.putmask(x, x == 0, n)",
        "return np.choose(i % 3, [x[0, :, 0], 5, x[1, :, 1]]), np.choose(i, [1, i], mode='clip')",
        "np.add.at(x, i, 1); np.subtract.at(x, (i, i), x[0]); np.multiply.at(x[1].T, i, 2)",
        "np.minimum.at(x, (0, i, n), i); np.add.at(i, i, 1); np.add.at(x, n, 2)",
        "return np.bincount(x.argmax(0).ravel(), minlength=4), np.bincount(i % 3, x[0, :, 0], 3)",
        "return np.bincount(i + 1, minlength=5)",
        "return np.array([1.5, 2.5, 3.5])[i]",
    ],
)
def test_functions(check, body):
    assert check(program(body), X, ROWS, 1)


@pytest.mark.parametrize(
    "body",
    [
        "x[x > 0] = n",
        "x[x > 0] += 2; x[x % 3 == 0] *= x[x % 3 == 0]",
        "m = x < 3; y = x * 2; x[m] = np.where(y[m] > -9, np.abs(y[m]), n) + x[m].sum()",
        "m = x[..., 0] > 0; x[m] = x[0, 0]; x[~m] -= x[0, :1]",
        "x[:, i > 0] = 0; x[0, :, x[0, 0] > -18] = x[1, :, 0]; x[1:, i < 1, 0] += 1",
        "x.T[x.T > 30] = x.T[x.T > 30].astype(int) // 7",
        "s = x[x > n]; return s.sum(), s.mean(), s.max(), np.min(s)",
        "s = x[x > n]; return s.std(), s.var(ddof=1), s.all()",
        "s = x[x[..., 0] > n]; return s.sum(0), s.mean(axis=0), s.max(1).sum(), s.ndim, s.dtype",
        "return x[:, i > 0].sum((0, 1)), np.count_nonzero(x[x > -3])",
        "return i[i > 0].prod(), i[i > 0].mean()",
        "b = x > 3; return b[x > 1].max(), b[x > 1].min(), b[x > 1].sum(), b[x > 1].mean()",
        "s = x[x > 0]; x[...] = 1; return s.sum()",
    ],
)
def test_masks_need_no_values(check, body):
    assert check(program(body), X, ROWS, 1, ulps=8)


@pytest.mark.parametrize(
    "body",
    [
        "return x[x > 0]",
        "x[x > 0] = x[x < 19]",
        "return len(i[i > 0])",
        "return np.bincount(i + 1)",
    ],
)
def test_a_length_that_matters_needs_values(traced, body):
    with pytest.raises(Unsupported, match="values"):
        traced(program(body), X, ROWS, 1)


@pytest.mark.parametrize(
    ("body", "scatters", "values"),
    [
        ("return x[n] + x[0, n : n + 2].sum()", 0, (1, 2)),
        ("return x[n - 1, :, n]", 0, (1, -2, 3)),
        ("x[n, n + 1] = i[0]", 1, (2, -3)),
        ("x[1, :, n] += i", 1, (4, -5)),
        ("x[n][1:][n][::2] = n", 1, (1, -2)),
        ("x[:, 2 * n : 2 * (n + 1)] *= 2", 1, (1, -2)),
    ],
)
def test_one_trace_serves_every_index(traced, body, scatters, values):
    function = program(body)
    once = traced(function, X.copy(), ROWS, 0)
    assert ops(once).count("scatter") == scatters
    for n in values:
        ours, plain = X.copy(), X.copy()
        np.testing.assert_array_equal(once(ours, ROWS, n), function(plain, ROWS, n))
        np.testing.assert_array_equal(ours, plain)
    assert not once.applies(X.copy(), ROWS, 5)


def test_a_clipped_slice_is_another_trace(traced, check):
    function = program("return x[..., n : n + 3] * 1")
    whole = traced(function, X, ROWS, 0)
    assert [whole.applies(X, ROWS, n) for n in (2, 3, -4, -3)] == [True, False, True, False]
    assert all(check(function, X, ROWS, n) for n in (3, 5, -4, -3, -9))


@pytest.mark.parametrize(
    "body",
    ["return x[n:-n] + 1", "return x[:n] + 1", "return sum(x[k] + x[n - 1] for k in range(n))"],
)
def test_what_decides_a_shape_stays_a_slice(traced, body):
    assert "gather" not in ops(traced(program(body), X, ROWS, 1))


@pytest.mark.parametrize(
    "body", ["return x[n]", "x[0, 0, n + 2] = 1", "return x[[0, 3]]", "x[i, i[:2]]"]
)
def test_out_of_range(traced, body):
    with pytest.raises(IndexError):
        traced(program(body), X.copy(), ROWS, 3)


def test_an_unused_index_is_not_left_unchecked(traced):
    with pytest.raises(Unsupported, match="may raise"):
        traced(program("x[i]; return x + 1"), X, ROWS, 0)
