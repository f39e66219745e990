"""`BoundsError` for each kind of index. The arrays are fenced, so a stray access ends the process.

Each kernel runs with the last value of `n` that is in range, and with the first that is not.
"""

import numpy as np
import pytest

import tunewright as tw

LENGTH = 37
POINTS, TILES = "for i in tw.grid(len(x)):\n  ", "for i in tw.tiles(len(x)):\n  "

# The body, a good `n`, a bad `n`, and the index that the error must name.
CASES = {
    "scalar": ("out[0] = x[n]", 36, 37, 37),
    "computed negative": ("out[0] = x[n]", 0, -1, -1),
    "scalar store": ("x[n] = 1", 36, 37, 37),
    "huge": ("out[0] = x[n]", 0, 2**62, 2**62),
    "past 32 bits": (POINTS + "out[i] = x[i + n]", 0, 2**32, r"42949673\d\d|429496729\d"),
    "tiles too long": ("for i in tw.tiles(n):\n  x[i] = 1", 37, 38, 37),
    "grid too long": ("for i in tw.grid(n):\n  x[i] = 1", 37, 38, 37),
    "early begin": ("for i in tw.tiles(n, 9):\n  x[i] = 1", 0, -1, -1),
    "offset up": (TILES + "out[i] = x[i + n]", 0, 1, 37),
    "offset down": (POINTS + "out[i] = x[i - n]", 0, 1, -1),
    "reversed": (TILES + "out[i] = x[n - i]", 36, 35, -1),
    "strided": ("for i in tw.tiles(n):\n  out[i] = x[3 * i]", 13, 14, 39),
    "step at run time": ("for i in tw.grid(10):\n  out[i] = x[n * i]", 4, 5, "4[05]"),
    "fixed size": ("for i in tw.tiles(n, size=5):\n  x[i] = 1", 37, 38, 37),
    "hoisted": (POINTS + "out[i] = x[n]", 36, 37, 37),
    "under a branch": (POINTS + "if i < n:\n   out[i] = x[i + 7]", 30, 31, 37),
    "shared, under a branch": (POINTS + "if i == n:\n   out[i] = x[len(x)]", 37, 36, 37),
    "under a shared branch": (TILES + "if n:\n   out[i] = x[i + 1]", 0, 1, 37),
    "gather": (TILES + "out[i] = x[order[i] + n]", 0, 1, 37),
    "negative gather": (POINTS + "out[i] = x[order[i] - n]", 0, 1, -1),
    "scatter": (TILES + "x[order[i] + n] = 1", 0, 1, 37),
    "gather under a branch": (POINTS + "if order[i] < n:\n   x[order[i] + 7] = 1", 30, 31, 37),
    "atomic": (POINTS + "tw.atomic_add(x, order[i] + n, 1)", 0, 1, 37),
    "nested": ("for i in tw.grid(9):\n  for j in range(n):\n   out[i] += x[i + j]", 29, 30, 37),
    "nested tiles": (POINTS + "for j in tw.tiles(n):\n   out[i] += x[j].sum()", 37, 38, 37),
    "triangle": (POINTS + "for j in range(i):\n   out[i] += x[j + n]", 1, 2, 37),
    "downwards": (POINTS + "for j in range(i, n, -1):\n   out[i] += x[j]", -1, -2, -1),
    "empty loop": ("for i in tw.tiles(n):\n  out[i] = x[i + 99]", 0, 1, 99),
    "empty inner loop": (POINTS + "for j in range(n):\n   out[i] += x[j + 99]", 0, 1, 99),
    "empty product": (TILES + "for j in tw.tiles(n):\n   out[i] += x[j + 99] @ x[j]", 0, 1, 99),
    "break": (POINTS + "for j in range(99):\n   if j == n: break\n   out[i] += x[j]", 37, 38, 37),
    "while": (POINTS + "j = i\n  while j < n:\n   out[i] += x[j]\n   j += 1", 37, 38, 37),
    "short circuit": (POINTS + "out[i] = 1 if i < n and x[i + 1] > 0 else 2", 36, 37, 37),
}


@pytest.mark.parametrize("name", CASES)
def test_first_index_out_of_range(define, launches, name):
    body, good, bad, index = CASES[name]
    function = define(f"def generated(x, order, out, n):\n {body}")
    x, order = np.ones(LENGTH, np.float32), np.random.default_rng(0).permutation(LENGTH)
    for kernel, (*arrays, _) in launches(function, x, order.astype(np.int32), x.copy(), good):
        kernel(*arrays, good)
        with pytest.raises(tw.BoundsError, match=rf"(?s)\bx\b.*index ({index}) .*\b{LENGTH}\b"):
            kernel(*arrays, bad)
        kernel(*arrays, good)


def test_each_dimension_has_its_own_extent(launches):
    def shifted(x, out):
        for i, j in tw.tiles(out.shape):
            out[i, j] = x[i, j + 1]  # Within the array's memory, but past the end of a row.

    line = shifted.__code__.co_firstlineno + 2
    for kernel, args in launches(shifted, np.ones((20, 19)), np.ones((5, 19))):
        with pytest.raises(IndexError, match=r"index 19 .* dimension 1.* 19") as caught:
            kernel(*args)
        assert "shifted" in str(caught.value)
        assert str(line) in str(caught.value)


def test_empty_array_has_no_element(launches):
    def last(x, out):
        for i in tw.grid(len(out)):
            out[i] = x[-1]

    for kernel, args in launches(last, np.ones(0), np.ones(3)):
        with pytest.raises((tw.BoundsError, tw.CompileError), match="out of range"):
            kernel(*args)


def test_inner_extents_of_a_product_differ(launches):
    def product(a, b, out):
        for i, j in tw.tiles(out.shape):
            acc = tw.zeros((i, j))
            for k in tw.tiles(a.shape[1]):
                acc += a[i, k] @ b[k, j]
            out[i, j] = acc

    for kernel, args in launches(product, np.ones((19, 21)), np.ones((20, 23)), np.ones((19, 23))):
        with pytest.raises(tw.BoundsError, match="index 20 "):
            kernel(*args)


@pytest.mark.parametrize("end", [21, 2**32 + 3, 2**60])
def test_a_slice_with_a_wild_end_fails_at_once(device, end):
    def segment_sums(values, offsets, out):
        for n in tw.grid(out.shape[0]):
            out[n] = values[offsets[n] : offsets[n + 1]].sum()

    with pytest.raises(tw.BoundsError):
        tw.kernel(segment_sums, device=device)(np.ones(20), np.array([0, end]), np.zeros(1))
