"""Views, writes in place and return values: what shares memory in NumPy does so here."""

import operator
import random
from typing import NamedTuple

import numpy as np
import pytest

from tunewright.graph.tracing import Unsupported, flatten

BASE = np.arange(24.0).reshape(2, 3, 4).copy()
LAYOUTS = [BASE, np.asfortranarray(BASE), BASE[::-1, :, ::-1], np.tile(BASE, 2)[..., ::2]]


class Pair(NamedTuple):
    first: object
    second: object


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x,
        lambda x: None,
        lambda x: (x * 1,),
        lambda x: (x * 1, x * 1, +x, x[...], x[:]),
        lambda x: (x[1], x[-1, ::-2, 1:], x[..., None, 2], x[0, 1, 2], x[0, 1, 2, ...], x[5:]),
        lambda x: (x.T, x.mT, x.transpose(1, 0, 2), np.moveaxis(x, 0, -1), x.swapaxes(0, 1)),
        lambda x: (x.reshape(6, 4), x.reshape((2, -1)), x.reshape(2, 3, 2, 2), x.ravel()),
        lambda x: (x.flatten(), np.ascontiguousarray(x), np.flip(x, 1), np.flip(x)),
        lambda x: (x[:1].squeeze(), np.expand_dims(x, (0, 2)), np.broadcast_to(x, (2, 2, 3, 4))),
        lambda x: [*x, *(row.sum() for row in x[0])],
        lambda x: ((y := x + 1), y, y[0], y.T, y[0, 0, 0]),
        lambda x: ((y := x.copy()), y.reshape(-1)[3:]),
        lambda x: np.broadcast_to(x.sum(), (3,)),
        lambda x: ((s := x.sum()), s[None], s[...], s.T, s.reshape(1), s.astype(int), s[()]),
        lambda x: {"a": Pair(x.max(), [x, 1.5, "text"]), 3: np.float32},
        lambda x: ((c := np.arange(3)), c, x[0, :, 0] + c),
    ],
)
@pytest.mark.parametrize("x", LAYOUTS)
def test_returned_values(check, function, x):
    assert check(function, x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[2],
        lambda x: x[0, 0, 0, 0],
        lambda x: x[::0],
        lambda x: x[1.0],
        lambda x: x.reshape(5),
        lambda x: x.squeeze(0),
        lambda x: x.transpose(0, 0, 1),
        lambda x: x + x.T,
        lambda x: np.add(x, 1, out=x[0].copy()),
        lambda x: np.add(x, 1, out=x.astype(int)),
        lambda x: len(x.sum()),
        lambda x: x.no_such_attribute,
    ],
)
def test_what_numpy_rejects(check, function):
    assert not check(function, BASE)


def add_transpose(a, b):
    a += a.T
    return a


def write_under_a_view(a, b):
    row, element, before = a[0], a[0, 0], a * 1
    a *= b
    return row, row + 1, element, before


def write_both(a, b):
    np.multiply(a, 2, out=b)
    a[:] = b[None, :1]
    b[...] -= 1


def accumulate(a, b):
    total, count = np.zeros(3), a.sum()
    alias, first = total, count
    for row in a:
        total += row
        count += 1
    return alias, first, count


def write_under_a_reshape(a, b):
    flat, other = a.reshape(-1), a.T.reshape(-1)
    a @= b
    return flat * 1, other * 1


@pytest.mark.parametrize(
    "function", [add_transpose, write_under_a_view, write_both, accumulate, write_under_a_reshape]
)
@pytest.mark.parametrize("order", "CF")
def test_writes(check, function, order):
    a = np.arange(9, dtype=np.float32).reshape(3, 3).copy(order)
    assert check(function, a, np.arange(9.0).reshape(3, 3) - 2)


def test_a_written_argument_must_be_writable_and_separate(traced):
    a, b, frozen = np.ones((3, 3)), np.ones((3, 3)), np.ones((3, 3))
    frozen.flags.writeable = False
    function = traced(write_under_a_view, a, b)
    assert [slot for slot, _ in function.trace.updates] == [0]
    assert not function.applies(a, a)
    assert not function.applies(frozen, b)
    with pytest.raises(Unsupported, match="overlaps") as refusal:
        traced(write_under_a_view, a, a)
    assert refusal.value.derive(b, b) is not None
    assert refusal.value.derive(a, b) is None
    with pytest.raises(ValueError, match="read-only"):
        traced(write_under_a_view, frozen, b)


def test_a_returned_constant_is_fresh_each_time(traced):
    function = traced(lambda: np.arange(3))
    function()[0] = 7
    assert function().tolist() == [0, 1, 2]


def test_arrays_made_from_constants(check, traced):
    def function(x):
        weights = np.zeros(4)
        weights[1] = 1
        first = x * weights + x * weights
        weights[2] = 5
        return first + x * weights + np.triu(np.ones((3, 4)))

    assert check(function, BASE)
    assert traced(function, BASE).trace.captured == ()
    assert traced(lambda x: x + np.ones(x.shape), BASE).trace.captured == ()


def test_plain_results_need_no_finish(traced):
    assert traced(lambda x: x + 1, BASE).trace.finish is None
    assert traced(lambda x: (x + 1, x.sum(0)), BASE).trace.finish is None


def test_structures_and_names(traced):
    assert flatten((1, BASE), {})[1] is None
    calls = [(((1, 2),), {}), (([1, 2],), {}), ((Pair(1, 2),), {}), ((1,), {"b": 2}), ((1, 2), {})]
    assert len({flatten(*call)[1] for call in calls}) == len(calls)
    function = traced(lambda p, *, k: p.first + k["w"][0], Pair(BASE, 1), k={"w": [BASE]})
    assert function.trace.names == {0: "p.first", 1: "p.second", 2: "k['w'][0]"}


STEPS = [
    *("{a} + {b}", "{a} * {b}", "{a} - 3", "{a} * n", "{a} > {b}", "np.maximum({a}, {b})"),
    *("np.where({a} > 1, {a}, {b})", "{a}.astype(np.int16)", "{a}.copy()", "np.array({a})"),
    *("{a}.T", "{a}[::-1]", "{a}[..., 1:]", "{a}[0]", "{a}[None]", "{a}[..., ::2]", "{a}[:]"),
    *("{a}.reshape(-1)", "{a}.reshape(2, -1)", "{a}.ravel()", "{a}.squeeze()", "{a} @ {b}.T"),
    *("{a}.sum(-1)", "{a}.max(0, keepdims=True)", "{a}.argmin()", "np.ascontiguousarray({a})"),
    *("np.broadcast_to({a}, (2, *{a}.shape))", "np.zeros_like({a})", "np.swapaxes({a}, 0, -1)"),
    *("operator.iadd({a}, {b})", "operator.imul({a}, 2)", "np.subtract({a}, 1, out={b})"),
]


def random_program(rng, arguments):
    """Statements that NumPy accepts, one after another."""
    lines, names = [], ["x", "y"]
    while len(lines) < 7:
        step = rng.choice(STEPS).format(a=rng.choice(names[-3:]), b=rng.choice(names))
        line = f"v{len(lines)} = {step}"
        returned = ", ".join([line[:2], *rng.sample(names, 2)])
        source = "\n    ".join(["def f(x, y, n):", *lines, line, f"return {returned}"])
        scope = {"np": np, "operator": operator}
        exec(source, scope)
        try:
            scope["f"](*(each.copy() for each in arguments), 2)
        except (ValueError, TypeError, IndexError):
            continue
        lines.append(line)
        names.append(line[:2])
    return scope["f"], source


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_random_programs(check):
    compared = 0
    for seed in range(500):
        rng = random.Random(seed)
        x, y = rng.choice(LAYOUTS), (BASE[0] % 5).astype(rng.choice(["i1", "i4", "f4", "?"]))
        function, source = random_program(rng, (x, y))
        try:
            compared += check(function, x, y, 2, ulps=8, may_refuse=True)
        except Exception as error:
            error.add_note(f"seed {seed}:\n{source}")
            raise
    assert compared > 350
