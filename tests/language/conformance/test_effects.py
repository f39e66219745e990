"""Atomics, random numbers, `print` and `assert`."""

import numpy as np
import pytest

import tunewright as tw

ATOMICS = {"add": np.add, "min": np.minimum, "max": np.maximum}
each_loop = pytest.mark.parametrize("loop", ["tiles", "grid"])


@pytest.mark.parametrize(
    ("loop", "dtype"),
    [
        ("tiles", "uint32"),
        ("tiles", "float32"),
        ("grid", "int32"),
        ("grid", "int64"),
        ("grid", "float64"),
    ],
)
# Few bins for many values are given a copy for each thread; many bins are not.
@pytest.mark.parametrize(("bins", "length"), [(5, 523), (97, 203)])
def test_combining_atomics(define, results, numbers, loop, dtype, bins, length):
    lines = [f"def generated(x, where, {', '.join(ATOMICS)}):\n for i in tw.{loop}(len(x)):"]
    lines += [f"  tw.atomic_{name}({name}, where[i], x[i])" for name in ATOMICS]
    x = numbers(length, dtype=dtype, low=-999 * (dtype[0] != "u"), high=999)
    where, start = numbers(length, dtype=np.int32, low=0, high=bins - 1), x[:bins]
    expected = [start.copy() for _ in ATOMICS]
    for ufunc, array in zip(ATOMICS.values(), expected, strict=True):
        ufunc.at(array, where, x)
    for got in results(define("\n".join(lines)), x, where, *(start.copy() for _ in ATOMICS)):
        np.testing.assert_array_equal(got[2:], expected)


def test_atomics_into_one_element_or_row(results, numbers):
    def totals(x, whole, columns, count):
        for i, j in tw.tiles(x.shape):
            tw.atomic_add(whole, 0, x[i, j].sum())
            tw.atomic_max(whole, 1, x[i, j].max())
            tw.atomic_add(columns, j, x[i, j].sum(axis=0))
        for i, j in tw.grid(x.shape):
            tw.atomic_add(count, (0, 1), 1)
            if x[i, j] > 0:
                tw.atomic_add(count, (1, 0), 1)
                tw.atomic_min(whole, 2, x[i, j])

    x, start = numbers(37, 21), np.float32([0, -99, 99])
    args = x, start, np.zeros(21, np.float32), np.zeros((2, 2), np.int32)
    for _, whole, columns, count in results(totals, *args, every=True):
        assert whole.tolist() == [x.sum(), x.max(), x[x > 0].min()]
        assert columns.tolist() == x.sum(0).tolist()
        assert count.tolist() == [[0, x.size], [(x > 0).sum(), 0]]


def test_old_values_hand_out_places(results, numbers):
    def compact(x, count, out):
        for i in tw.grid(len(x)):
            if x[i] > 0:
                out[tw.atomic_add(count, 0, 1)] = i

    x = numbers(1031)
    kept = np.flatnonzero(x > 0)
    for _, count, out in results(compact, x, np.zeros(1, np.int32), kept * 0, every=True):
        assert (count[0], sorted(out)) == (len(kept), kept.tolist())


@each_loop
@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_old_values_of_all_five(define, results, numbers, loop, dtype):
    calls = [f"atomic_{name}(x, ({n}, i), y[i])" for n, name in enumerate([*ATOMICS, "exchange"])]
    calls.append("atomic_cas(x, (4, i), 1, y[i])")
    lines = [f"def generated(x, y, old):\n for i in tw.{loop}(len(y)):"]
    lines += [f"  old[{n}, i] = tw.{call}" for n, call in enumerate(calls)]
    x, y = numbers(5, 37, dtype=dtype, low=-2, high=3), numbers(37, dtype=dtype)
    combined = [ufunc(row, y) for ufunc, row in zip(ATOMICS.values(), x, strict=False)]
    for got, _, old in results(define("\n".join(lines)), x, y, np.zeros_like(x)):
        np.testing.assert_array_equal(old, x)
        np.testing.assert_array_equal(got, [*combined, y, np.where(x[4] == 1, y, x[4])])


def test_contended_exchange_and_cas(results):
    def contend(cells, swapped, won):
        for i in tw.grid(len(won)):
            swapped[i] = tw.atomic_exchange(cells, 0, i)
            won[i] = tw.atomic_cas(cells, 1, -1, i) == -1
            seen = -1
            while True:
                found = tw.atomic_cas(cells, 2, seen, seen + 2)
                if found == seen:
                    break
                seen = found

    args = np.full(3, -1), np.zeros(131, np.int64), np.zeros(131, bool)
    for cells, swapped, won in results(contend, *args, every=True):
        assert sorted([*swapped, cells[0]]) == list(range(-1, 131))
        assert np.flatnonzero(won).tolist() == [cells[1]]
        assert cells[2] == -1 + 2 * 131


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_random_numbers_depend_on_seed_and_counter_alone(results, dtype):
    def in_tiles(seed, out):
        for i in tw.tiles(out.shape[1]):
            out[0, i] = tw.random(seed, i, dtype=dtype)
            out[1, i], out[2, i] = tw.normal(seed, i + 2**40, dtype=dtype, count=2)

    def backwards_in_points(seed, out):
        for point in tw.grid(out.shape[1]):
            i = out.shape[1] - 1 - point
            out[0, i] = tw.random(seed, i, dtype=dtype)
            out[1, i], out[2, i] = tw.normal(seed, i + 2**40, dtype=dtype, count=2)

    first, other = np.zeros((2, 3, 2003), dtype)
    tw.kernel(in_tiles, device="interpreter")(7, first)
    tw.kernel(in_tiles, device="interpreter")(8, other)
    assert 0 <= first[0].min() < first[0].max() < 1
    # Four standard errors or more.
    np.testing.assert_allclose(first.mean(1), [0.5, 0, 0], atol=0.09)
    np.testing.assert_allclose(first.std(1), [12**-0.5, 1, 1], rtol=0.07)
    np.testing.assert_allclose(np.corrcoef([*first, *other]), np.eye(6), atol=0.09)
    for function in (in_tiles, backwards_in_points):
        every = function is backwards_in_points and dtype is np.float32
        for _, got in results(function, 7, np.zeros((3, 67), dtype), every=every):
            np.testing.assert_array_equal(got[0], first[0, :67])
            # A normal goes through a logarithm and a sine, each within a few ULP.
            np.testing.assert_allclose(got[1:], first[1:, :67], rtol=16 * np.finfo(dtype).eps)


def test_print(launches, capsys):
    def report(x):
        print("start", len(x))
        for i in tw.grid(len(x)):
            if x[i] > 30:
                print("point", i, x[i], x[i] > 32)
        print(x[:3])

    for kernel, args in launches(report, np.arange(0.5, 33)):
        capsys.readouterr()
        kernel(*args)
        first, *points, last = capsys.readouterr().out.splitlines()
        assert (first, last) == ("start 33", "[0.5 1.5 2.5]")
        assert sorted(points) == [f"point {i} {i + 0.5} {i > 31}" for i in (30, 31, 32)]


def test_assert(launches):
    def guarded(x):
        for i in tw.grid(len(x)):
            if i % 2:
                for _ in range(i % 3):
                    assert x[i] >= 0, "odd places hold no debts"

    for kernel, (x,) in launches(guarded, np.ones(37), every=True):
        x[::2] = x[3] = -1
        kernel(x)
        x[35] = -1
        with pytest.raises(AssertionError, match="odd places hold no debts"):
            kernel(x)


def test_a_lock_made_of_atomics(results):
    """Points that waited in the lanes of one vector would keep the lock's holder from going on."""

    def locked(lock, total):
        for i in tw.grid(1031):
            while tw.atomic_cas(lock, 0, 0, 1) != 0:
                pass
            tw.atomic_add(total, i % 2, i)
            tw.atomic_exchange(lock, 0, 0)

    for _, total in results(locked, np.zeros(1, np.int32), np.zeros(2, np.int64), every=True):
        assert total.tolist() == [sum(range(0, 1031, 2)), sum(range(1, 1031, 2))]
