"""Whatever a function reads from outside is watched, and side effects are refused in time."""

import dataclasses
import enum
import functools
import math
import random
import time
import types
from math import sqrt

import numpy as np
import pytest

from tunewright.graph.nodes import topological_order
from tunewright.graph.tracing import MAX_STEPS, Unsupported
from tunewright.graph.tracing.recording import STAYS_QUIET
from tunewright.support.watch import CallWatch

X = np.arange(3.0)
SCALE = 2.0
LOG = []
COUNTER = 0


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


@dataclasses.dataclass
class Layer:
    weight: np.ndarray
    mode: Mode = Mode.FAST
    gain = 3.0

    @property
    def doubled(self):
        return self.weight * 2

    @staticmethod
    def shift(x):
        return x + SCALE

    def __call__(self, x):
        y = self.shift(x) * self.doubled * self.gain
        return y if self.mode is Mode.FAST else y * self.mode.value


class Slotted:
    __slots__ = ("rate",)


def helper(x, offset=1.0, *, power=2):
    return (x * SCALE + offset) ** power


def assert_noticed(traced, function, change, *args):
    compiled = traced(function, X, *args)
    before = compiled(X, *args)
    np.testing.assert_array_equal(before, function(X, *args))
    change()
    assert not compiled.applies(X, *args)
    after = traced(function, X, *args)(X, *args)
    np.testing.assert_array_equal(after, function(X, *args))
    assert not np.array_equal(before, after)


def test_globals_builtins_and_defaults(traced, monkeypatch):
    def function(x):
        return abs(helper(x))

    for change in (
        lambda: monkeypatch.setitem(globals(), "SCALE", 5.0),
        lambda: monkeypatch.setattr(helper, "__defaults__", (4.0,)),
        lambda: monkeypatch.setitem(helper.__kwdefaults__, "power", 3),
        lambda: monkeypatch.setitem(globals(), "abs", np.negative),
        lambda: monkeypatch.setitem(globals(), "helper", functools.partial(helper, offset=9)),
    ):
        assert_noticed(traced, function, change)


def test_closures_containers_and_modules(traced):
    factor, table, slotted = 2, {"terms": [1.0], "skip": {1}}, Slotted()
    config = types.ModuleType("config")
    config.inner, slotted.rate = types.SimpleNamespace(rate=1.0), 1.0

    def function(x):
        extra = table.get("extra", 0) + getattr(config, "bias", 0) + len(table["skip"])
        return x * factor + sum(table["terms"]) + extra + config.inner.rate + slotted.rate

    def rebind():
        nonlocal factor
        factor = 3

    for change in (
        rebind,
        lambda: table["terms"].append(2.0),
        lambda: table["skip"].add(2),
        lambda: table.update(extra=1),
        lambda: setattr(config, "bias", 1),
        lambda: setattr(config.inner, "rate", 2.0),
        lambda: setattr(slotted, "rate", 2.0),
    ):
        assert_noticed(traced, function, change)


def test_objects(traced, monkeypatch):
    layer = Layer(np.ones(3))
    for change in (
        lambda: setattr(layer, "weight", np.full(3, 2.0)),
        lambda: setattr(layer, "mode", Mode.EXACT),
        lambda: monkeypatch.setattr(Layer, "gain", 4.0),
        lambda: setattr(layer, "gain", 5.0),
    ):
        assert_noticed(traced, lambda x, layer: layer(x), change, layer)
    assert_noticed(traced, layer.__call__, lambda: setattr(layer, "gain", 6.0))


def test_an_equal_object_is_not_taken_for_the_watched_one(traced):
    first, second = types.SimpleNamespace(n=1), types.SimpleNamespace(n=1.0)
    assert not traced(lambda x, c: x * c.n, X, first).applies(X, second)


def test_arrays_are_read_by_reference(traced):
    weight = np.ones(3)
    function = traced(lambda x, a: x * (a / 2) + np.asarray(weight) * 2, X, 2.0)
    assert function.trace.names[2] == "weight"
    weight[:] = 5
    np.testing.assert_array_equal(function(X, 4.0), X * 2 + 10)
    assert traced(lambda: weight)() is weight
    weight.resize((3, 1))
    assert not function.applies(X, 4.0)


def test_numpy_and_math_cost_one_native_watch_each(traced):
    assert traced(lambda a, b: a * b + a, X, X).trace.watches == (STAYS_QUIET,)
    *watches, _ = traced(lambda x: np.tanh(x) * np.float32(math.sqrt(np.pi)), X).trace.watches
    assert [watch.key for watch in watches] == ["np", "math"]


def test_a_jit_function_is_inlined(traced):
    class Jit:
        def __init__(self, function):
            self._traced_function = function

    inner = Jit(helper)
    np.testing.assert_array_equal(traced(lambda x: inner(x, power=1), X)(X), X * 2 + 1)


def imports_inside(x):
    import numpy
    from numpy import exp

    with np.errstate(all="ignore"):
        return numpy.sin(exp(x)) / sqrt(np.arange(4).sum())


@pytest.mark.parametrize(
    "function",
    [
        imports_inside,
        lambda x: (isinstance(x, np.ndarray), isinstance(x.sum(), (int, np.float64))),
        lambda x: (type(x) is np.ndarray, x.dtype.type is np.float64, callable(np)),
        lambda x: (x.dtype == np.float64, np.float32 == x.dtype, x.dtype.type in {np.float64}),
        lambda x: (hasattr(x, "node"), hasattr(x.sum(), "__len__"), getattr(x, "steps", 1)),
        lambda x: x + np.finfo(np.float32).eps * np.issubdtype(x.dtype, np.floating),
        lambda x: x * np.linspace(0, 1, 3, dtype=np.float32).astype(np.float64),
        lambda x: functools.reduce(np.add, [x * i for i in range(3)]),
    ],
)
def test_python_around_the_arrays(check, function):
    assert check(function, X)


def test_identity_of_arguments(traced):
    def function(a, b):
        return a + 1 if a is b else a - b

    assert not traced(function, X, X.copy()).applies(X, X)
    with pytest.raises(Unsupported):
        traced(function, X, X)


def assigns_global(x):
    global COUNTER
    COUNTER += 1


def assigns_attribute(x):
    Layer.gain = 0


def swallows(x):
    try:
        return np.unique(x)
    except BaseException:
        return x


def handles(x):
    try:
        return x + np.ones(7)
    except ValueError:
        return x


def traps(x):
    with np.errstate(divide="raise"):
        return 1 / x


def long_loop(x):
    for _ in range(10**9):
        x = x + 1


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (assigns_global, "global COUNTER"),
        (assigns_attribute, "attribute gain"),
        (lambda x: LOG.append(1), "changes LOG"),
        (lambda x: print("hello"), "print"),
        (lambda x: x + np.random.rand(), "np.random.rand"),
        (lambda x: x + np.random.default_rng().normal(), "default_rng"),
        (lambda x: x + random.gauss(0, 1), "random.gauss"),
        (lambda x: x + time.time(), "time.time"),
        (lambda x: np.seterr(all="raise"), "np.seterr"),
        (lambda x: x if x.sum() > 0 else -x, "branch"),
        (lambda x: float(x[0]), "Python number"),
        (lambda x: x[x > 0], "by a mask"),
        (lambda x: x.tolist(), "ndarray.tolist"),
        (lambda x: np.add(x, 1, where=x > 0, out=None), "where"),
        (lambda x: x.ravel("F"), "these arguments"),
        (lambda x: np.clip(x.astype(np.int8), 0, 300), "beyond the range"),
        (swallows, "np.unique"),
        (handles, "exception"),
        (traps, "errstate"),
        (long_loop, f"{MAX_STEPS:,} steps"),
    ],
)
def test_refusals_come_before_any_effect(traced, capsys, function, reason):
    states = random.getstate(), np.random.get_state()[2], np.geterr()
    with pytest.raises(Unsupported, match=reason) as refusal:
        traced(function, X.copy())
    assert refusal.value.location.file == __file__
    assert (LOG, COUNTER, Layer.gain, capsys.readouterr().out) == ([], 0, 3.0, "")
    assert states == (random.getstate(), np.random.get_state()[2], np.geterr())


def test_changes_to_a_closure_or_an_argument_are_refused(traced):
    calls, items = 0, [X]

    def count(x):
        nonlocal calls
        calls += 1

    with pytest.raises(Unsupported, match="changes calls"):
        traced(count, X)
    with pytest.raises(Unsupported, match="changes a list argument"):
        traced(lambda items: items.pop(), items)
    assert (calls, len(items)) == (0, 1)


def test_a_refusal_under_errstate_does_not_outlive_it(traced):
    with np.errstate(all="raise"):
        with pytest.raises(Unsupported) as refusal:
            traced(lambda x: x + 1, X)
        (watch,) = refusal.value.watches
        assert isinstance(watch, CallWatch)
        assert watch.holds()
    assert not watch.holds()


def test_nodes_carry_the_line_of_the_helper(traced):
    (output,) = traced(lambda x: -helper(x), X).trace.outputs
    lines = {node.op: node.location.text() for node in topological_order([output])}
    assert lines["power"] == "return (x * SCALE + offset) ** power"
    assert "-helper(x)" in lines["negative"]
