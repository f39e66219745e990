"""Kernels on a device with its own memory. Calls repeat, since the first two take other paths."""

from dataclasses import replace

import numpy as np
import pytest

import tunewright as tw
from tests.stand_in import Tensor, plug_in

CALLS = 4


def axpy(x, y, a=2.0):
    for i in tw.tiles(x.shape[0]):
        y[i] += a * x[i]


def gather(table, at, out):
    for i in tw.tiles(at.shape[0]):
        out[i] = table[at[i]]


def on_card(*arrays):
    return [tw.to_device(array, "card") for array in arrays]


def test_only_what_is_written_comes_back(card):
    run, x, both = tw.kernel(axpy, device="card"), np.arange(8.0), np.zeros((8, 2))
    for _ in range(CALLS):
        run(x[::-1], both[:, 0])
    np.testing.assert_array_equal(both.T, [2 * CALLS * x[::-1], np.zeros(8)])
    assert card.log["read"] == CALLS * 15 * 8


def test_the_bytes_between_elements_are_never_written(card, monkeypatch):
    both, run = np.zeros((8, 2)), card.run

    def with_another_writer(launches):
        both[:, 1] = 5
        run(launches)

    monkeypatch.setattr(card, "run", with_another_writer)
    tw.kernel(axpy, device="card")(np.ones(8), both[:, 0])
    np.testing.assert_array_equal(both, [[2, 5]] * 8)


def test_fields_of_packed_records(card):
    records = np.zeros(5, [("flag", "u1"), ("x", "f8"), ("y", "f8")])
    records["flag"], records["x"] = 9, range(5)
    tw.kernel(axpy, device="card")(records["x"], records["y"])
    assert records.tolist() == [(9, n, 2 * n) for n in range(5)]


def test_writes_before_an_error_are_kept(card):
    @tw.kernel(device="card")
    def two_steps(out, n):
        for i in tw.tiles(out.shape[0]):
            out[i] = 1
        for i in tw.grid(1):
            out[i + n] = 2

    out = np.zeros(5)
    with pytest.raises(tw.BoundsError):
        two_steps(out, 5)
    assert out.tolist() == [1] * 5


@pytest.mark.parametrize("kind", [lambda array: array, Tensor])
def test_the_device_follows_the_arguments(card, kind):
    run, (x, y) = tw.kernel(axpy), on_card(np.arange(8.0), np.zeros(8))
    card.log.clear()
    launches, target = tw.stats().launches, kind(y)
    for n in range(CALLS):
        run(kind(x), target)
        run(kind(x), target, float(n))
        run(kind(x), y=target, a=1)
    assert card.log == {"batches": 3 * CALLS}
    assert tw.stats().launches - launches == 3 * CALLS
    np.testing.assert_array_equal(y, np.arange(8.0) * (3 * CALLS + sum(range(CALLS))))
    assert kind is not Tensor or target.version == 3 * CALLS


def test_warm_calls_keep_every_check(card, monkeypatch):
    plug_in(monkeypatch, "other")
    run, (x, y) = tw.kernel(axpy), on_card(np.arange(9.0), np.zeros(8))
    for _ in range(CALLS):
        run(x[:8], y)
    with pytest.raises(tw.CompileError, match="writes y, which overlaps x"):
        run(x[:8], x[1:])
    with pytest.raises(ValueError, match="read-only"):
        run(x[:8], replace(y, writable=False))
    with pytest.raises(tw.DeviceError, match="x on card and y on other"):
        run(x[:8], tw.to_device(y, "other"))
    with pytest.raises(tw.DeviceError, match="x on cpu and y on card"):
        run(np.ones(8), y)
    run(x[:8], x[:8])
    np.testing.assert_array_equal(x, [*(3 * np.arange(8)), 8])


def test_interleaved_views_do_not_overlap(card):
    run, (both,) = tw.kernel(axpy), on_card(np.ones((8, 2)))
    for _ in range(CALLS):
        run(both[:, 0], both[:, 1])
    np.testing.assert_array_equal(both, [[1, 1 + 2 * CALLS]] * 8)


@pytest.mark.parametrize("device", ["cpu", "interpreter"])
def test_a_device_that_contradicts_the_arguments(card, device):
    with pytest.raises(tw.DeviceError, match=f"runs on {device}, and x is on card"):
        tw.kernel(axpy, device=device)(*on_card(np.ones(8), np.ones(8)))


def test_captured_arrays(card):
    at_home, (resident, borrowed, out) = np.ones(8), on_card(*np.ones((3, 8)))
    tensor = Tensor(borrowed)

    @tw.kernel
    def total(out):
        for i in tw.tiles(out.shape[0]):
            out[i] = at_home[i] + resident[i] + tensor[i]

    for n in range(CALLS):
        at_home[:] = n
        total(out)
        np.testing.assert_array_equal(out, np.full(8, n + 2))
    (tensor.array,) = on_card(np.full(8, 10.0))
    total(out)
    np.testing.assert_array_equal(out, at_home + 11)
    with pytest.raises(tw.DeviceError, match="out on cpu and resident on card"):
        total(np.ones(8))


def test_printing_and_validation(card, capsys):
    @tw.kernel(mode="validate")
    def scatter(at, out):
        print("scattering")
        for i in tw.grid(at.shape[0]):
            out[at[i]] = i

    for _ in range(CALLS):
        scatter(*on_card(np.arange(6), np.zeros(6, int)))
    assert capsys.readouterr().out == "scattering\n" * CALLS
    with pytest.raises(tw.Error, match=r"race|writ"):
        scatter(*on_card(np.zeros(6, int), np.zeros(6, int)))


@pytest.mark.parametrize("resident", [False, True])
def test_tuning_works_on_copies(card, empty_cache, resident):
    arrays = [np.arange(40.0), np.zeros(40)]
    x, y = on_card(*arrays) if resident else arrays
    run = tw.kernel(axpy, device="card")
    with tw.settings(tune="explore", budget=30):
        run(x, y)
        record = run.tune(x, y)
    assert [each.status for each in record.benchmarks] == ["ok", "ok"]
    assert record.backend == "card" and card.log["timings"] > 4
    run.using(run.candidates(x, y)[1])(x, y)
    np.testing.assert_array_equal(y, 4 * np.arange(40.0))


def test_a_candidate_that_writes_nothing_is_wrong(card, empty_cache, monkeypatch):
    run, arguments = tw.kernel(gather), on_card(np.arange(40.0), np.arange(40), np.arange(40.0))
    idle = run._prepare(run._source.bind(arguments, {})).choices
    idle, launch = idle.load(idle.candidates[1]), card.run
    monkeypatch.setattr(card, "run", lambda batch: launch([e for e in batch if e[0] is not idle]))
    assert [each.status for each in run.tune(*arguments, budget=30).benchmarks] == ["ok", "wrong"]


def test_a_lost_device(card):
    y, card.is_lost = np.zeros(8), True
    with pytest.raises(tw.DeviceError, match="lost"):
        tw.kernel(axpy, device="card")(np.ones(8), y)
    with pytest.raises(tw.DeviceError, match="lost"):
        tw.kernel(axpy, device="card").tune(np.ones(8), y)
    tw.kernel(axpy)(np.ones(8), y)
    assert y.tolist() == [2] * 8
