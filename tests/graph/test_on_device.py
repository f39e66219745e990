"""Functions on a device with its own memory. Calls repeat, since the first two take other paths."""

from dataclasses import replace

import numpy as np
import pytest

import tunewright as tw
from tests.stand_in import Tensor, plug_in
from tunewright.backends.arrays import DeviceArray
from tunewright.runtime.measuring import reports

CALLS = 4
X = np.linspace(-1, 1, 48).reshape(6, 8)


def resident(array):
    return tw.to_device(array, "card")


def borrowed(array):
    return Tensor(resident(array))


def home(array):
    return np.asarray(getattr(array, "array", array))


kinds = pytest.mark.parametrize("kind", [np.array, resident, borrowed])


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def double(x, out):
    for i, j in tw.tiles(x.shape):
        out[i, j] = 2 * x[i, j]


def views_of_one(x):
    y = x.T + 1
    return y, y[::-1, 2], y.T


def reshaped(x):
    y = x + 1
    return y, y.reshape(-1)


@kinds
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (softmax(x), x @ x.T),
        lambda x: (x[1:, ::-2], x.reshape(2, 3, 8), np.broadcast_to(x[0], (2, 8))),
        lambda x: (x * np.arange(8), np.arange(3), x[:0] + 1),
        views_of_one,
        reshaped,
    ],
)
def test_results_are_of_the_arguments_kind(card, kind, function):
    compiled, x = tw.jit(function, device="card"), kind(X)
    for _ in range(CALLS):
        for got, expected in zip(compiled(x), function(X), strict=True):
            assert type(got) is type(x)
            np.testing.assert_allclose(home(got), expected, strict=True)


@kinds
def test_containers_keywords_and_numbers(card, kind):
    @tw.jit(device="card")
    def layer(pair, *, scale):
        return {"same": pair[0], "sum": (pair[0] * pair[1] * (scale + 1)).sum(), "scale": scale}

    x, y = kind(X), kind(X)
    for n in range(CALLS):
        result = layer([x, y], scale=float(n))
        assert result["same"] is x and result["scale"] == n
        assert type(result["sum"]) is (np.float64 if kind is np.array else type(x))
        np.testing.assert_allclose(home(result["sum"]), (X * X).sum() * (n + 1))


@kinds
@pytest.mark.parametrize("start", [X[:, :6], X[0], X[0, 0, ...], np.ones((2, 3, 4))])
def test_arguments_change_in_place(card, kind, start):
    @tw.jit(device="card")
    def grow(x):
        x += x.T if x.ndim == 2 else 1

    x, expected = kind(start), start.copy()
    for _ in range(CALLS):
        grow(x)
        grow.__wrapped__(expected)
    np.testing.assert_allclose(home(x), expected)
    assert kind is not borrowed or x.version == CALLS


def test_a_plan_is_one_batch_whose_intermediates_share_buffers(card):
    @tw.jit
    def chain(x):
        for _ in range(6):
            x = (x @ x).T / 160
        return x

    x = resident(np.ones((160, 160), np.float32))
    launches = sum(kernel.launches for kernel in chain.plan(x).kernels)
    assert launches > 3
    for _ in range(3):
        card.log.clear()
        result = chain(x)
        assert card.log == {"batches": 1, "buffers": 3}
    np.testing.assert_array_equal(result, np.ones((160, 160)))


def test_only_what_is_used_is_copied(card):
    first_row = tw.jit(lambda x, again, unused: x[0] + again[0], device="card")
    np.testing.assert_array_equal(first_row(X, X[:], X + 1), 2 * X[0])
    assert (card.log["written"], card.log["read"]) == (X[0].nbytes, X[0].nbytes)


def test_captured_arrays(card):
    at_home, there, tensor = np.ones(8), resident(X), borrowed(X)
    compiled = tw.jit(lambda x: x + at_home + there + tensor + np.arange(8.0))
    x = resident(X)
    for n in range(CALLS):
        at_home[:] = n
        card.log.clear()
        np.testing.assert_allclose(compiled(x), 3 * X + n + np.arange(8))
    assert card.log["written"] == at_home.nbytes
    with pytest.raises(tw.DeviceError, match="x on cpu and there on card"):
        compiled(X)
    np.testing.assert_allclose(tw.jit(lambda x: x + there, device="card")(X), 2 * X)


def test_arrays_on_different_devices(card, monkeypatch):
    plug_in(monkeypatch, "other")
    add, x = tw.jit(lambda a, b: a + b[0]), borrowed(X)
    for _ in range(CALLS):
        add(x, [x])
    with pytest.raises(tw.DeviceError, match=r"a on card and b\[0\] on other"):
        add(x, [Tensor(tw.to_device(X, "other"))])
    with pytest.raises(tw.DeviceError, match=r"a on card and b\[0\] on cpu"):
        add(x, [X])
    with pytest.raises(tw.DeviceError, match="runs on other, and x is on card"):
        tw.jit(softmax, device="other")(x)


def test_a_read_only_argument(card):
    @tw.jit
    def clear(x):
        x *= 0

    for _ in range(CALLS):
        clear(resident(X))
    with pytest.raises(ValueError, match="read-only"):
        clear(replace(resident(X), writable=False))


@kinds
def test_a_fallback_is_right(card, kind):
    weights = resident(X)

    @tw.jit(device="card")
    def unruly(x, seen):
        x.sort(axis=0)
        x *= -1
        seen.append(x + 1)
        return x, x[1], np.cumsum(x) + (2 * weights).sum() + weights.T[0, 1], "done"

    x, seen, expected = kind(X), [], -np.sort(X, axis=0)
    with pytest.warns(tw.FallbackWarning):
        same, row, sums, word = unruly(x, seen)
    assert same is x and word == "done" and type(row) is type(sums) is type(seen[0]) is type(x)
    np.testing.assert_array_equal(home(x), expected)
    np.testing.assert_array_equal(home(seen[0]), expected + 1)
    np.testing.assert_allclose(home(sums), np.cumsum(expected) + X[1, 0], atol=1e-12)
    unruly(x, [])
    np.testing.assert_array_equal(home(row), -np.sort(expected, axis=0)[1])


def test_overlapping_arguments_fall_back_to_numpys_result(card):
    def shift(a, b):
        a += 1
        a += b

    x, expected = resident(X), X.copy()
    shift(expected[1:], expected[:-1])
    with pytest.warns(tw.FallbackWarning, match="overlaps"):
        tw.jit(shift)(x[1:], x[:-1])
    np.testing.assert_array_equal(x, expected)


@kinds
@pytest.mark.parametrize("inner", [None, "cpu", "card", "other"])
def test_a_kernel_keeps_its_own_device(card, monkeypatch, kind, inner):
    other, doubling = plug_in(monkeypatch, "other"), tw.kernel(double, device=inner)

    @tw.jit(device="card")
    def around(x, out):
        doubling(x + 1, out[:, ::2])
        return out - 1

    x, out, expected = kind(X), kind(np.zeros((6, 16))), np.zeros((6, 16))
    expected[:, ::2] = 2 * (X + 1)
    for _ in range(CALLS):
        np.testing.assert_array_equal(home(around(x, out)), expected - 1)
    np.testing.assert_array_equal(home(out), expected)
    assert other.log["batches"] == CALLS * (inner == "other")


def test_a_function_on_the_cpu_calls_a_kernel_on_a_device(card):
    doubling = tw.kernel(double, device="card")

    @tw.jit
    def around(x):
        doubling(x + 1, out := np.empty_like(x))
        return out - 1

    for _ in range(CALLS):
        np.testing.assert_array_equal(around(X), 2 * (X + 1) - 1)
    assert card.log["batches"] == CALLS


@kinds
def test_tuning(card, empty_cache, kind):
    doubling, bias = tw.kernel(double), resident(X)

    @tw.jit(device="card")
    def model(x, y):
        doubling(softmax(x + bias), y)
        x += y

    x, y = kind(X), kind(X)
    with tw.settings(tune="explore", budget=30), reports.collect() as collected:
        model(x, y)
    (report,) = (each for each in collected if each.name == "model")
    assert {b.status for k in report.kernels for b in k.record.benchmarks} == {"ok"}
    assert len(report.kernels) == 3 and report.median_ns > 0 and report.largest_error < 1e-12
    np.testing.assert_allclose(home(x), X + 2 * softmax(2 * X))


def test_auto_goes_by_estimates_since_launches_do_not_wait(card, empty_cache, monkeypatch):
    monkeypatch.setattr("tunewright.runtime.measuring.usage.WORTH_TUNING", 2e-4)
    monkeypatch.setattr("tunewright.runtime.measuring.usage._BETWEEN_LOOKS", 5e-5)
    compiled, x, before = tw.jit(softmax), resident(X), tw.stats().tunings
    with tw.settings(tune="auto", budget=0.05):
        for _ in range(CALLS):
            compiled(x)
        assert tw.stats().tunings == before
        for _ in range(30):
            assert type(compiled(x)) is DeviceArray
    assert tw.stats().tunings == before + 1


@pytest.mark.parametrize("step", ["compile", "load"])
def test_a_device_error_is_no_fallback(card, empty_cache, monkeypatch, step):
    def fail(self, subject):
        raise tw.DeviceError("no float64 here")

    monkeypatch.setattr(f"tests.stand_in.StandInBackend.{step}", fail)
    with pytest.raises(tw.DeviceError, match=r"^no float64 here$"):
        tw.jit(softmax, device="card")(X)


def test_a_call_runs_when_there_is_no_room_to_tune_it(card, empty_cache, monkeypatch):
    def full(*_):
        raise tw.DeviceError("out of memory")

    x = resident(X)
    monkeypatch.setattr(card, "write", full)
    with tw.settings(tune="explore"), pytest.warns(RuntimeWarning, match="not tuned: out of mem"):
        np.testing.assert_allclose(tw.jit(softmax)(x), softmax(X))


def test_the_planner_takes_its_sizes_from_the_device(card):
    row_sums, x = tw.jit(lambda x: x.sum(axis=1)), np.empty((32, 1 << 18), np.float32)
    assert len(row_sums.plan(x).kernels) == 1
    assert row_sums.plan(x, target="card").kernels[0].summary.startswith("partial reduction")
