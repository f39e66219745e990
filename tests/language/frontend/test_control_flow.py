"""Scalar helpers are plain Python, so Python itself says what each must give."""

import math

import numpy as np
import pytest

from tunewright.ir.nodes import Loop, Value, walk
from tunewright.language import intrinsics as tw


def each_point(x, out, f):
    for i in tw.grid(x.size):
        out[i] = f(int(x[i]))


def collatz(n):
    n, count = abs(n) + 1, 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        count += 1
    return count


def early_returns(n):
    if n < 0:
        return -1
    elif n % 3 == 0:
        if n > 6:
            return 0.5
        y = 2
    else:
        y = n
    return y * 2


def smallest_factor(n):
    for d in range(2, n):
        for e in range(d, n):
            if d * e == n:
                return d
            if d * e > n:
                break
    return 0


def loop_else(n):
    total = 0
    for k in range(n):
        if k % 2:
            continue
        total += k
        if total > 10:
            break
    else:
        total = -total
    return total


def variable_after_the_loop(n):
    for k in range(40):
        if k * 3 > n * 9:
            break
    return k


def steps(n):
    total = 0
    for k in range(88, -1, n or -8):
        total += k
    for k in range(n, 20, 3):
        total += k
    for k in reversed(range(n)):
        total = total * 2 % 1001 + k
    return total


def set_before_each_break(n):
    while True:
        n += 3
        if n % 5 == 0:
            found = n * 2
            break
        if n % 7 == 0:
            found = -n
            break
    return found


def endless_with_return(n):
    while True:
        n += 1
        if n % 4 == 0:
            return n


def unrolled_exits(n):
    total = 0
    for k, weight in enumerate((1, 5, 2, 7)):
        if n == k:
            continue
        if n == weight:
            break
        if n == -weight:
            return 99
        total += weight
    return total


def short_circuits(n):
    return (n and 100 // n) + (n > 2 and n < 9) + (n or 7) + (0 < n <= 4) + (not n) + (n in (1, 5))


def tuples_and_lists(n):
    pair, acc = (0, 1), [0.0] * 12
    for _ in range(n):
        pair = pair[1], sum(pair)
    for k in range(12):
        acc[k] += k * n
    first, *rest = [value * 2 for value in acc if True]
    return pair[0] + first + max(rest) + min(n, 2, 5)


def nested_functions(n):
    def shifted(x, by=2, *more, scale=1):
        return (x + by + n + sum(more)) * scale, by

    twice = lambda f, x: f(f(x)[0])[0]  # noqa: E731
    return twice(shifted, n) + shifted(1, 2, 3, scale=n)[0]


def mathematics(n):
    x = n / 3
    return (
        math.floor(x) + math.ceil(x) + round(x) + int(x) + math.hypot(x, 2) + math.erf(x)
        + math.log(abs(x) + 1, 2) + math.atan2(x, 2) + divmod(n, -4)[1] + x % 2 + (n | 1) ** -1
    )  # fmt: skip


def nested_whiles(n):
    total = 0
    while (n := n - 1) > 0:
        m = n
        while m > 0:
            if m == 5:
                break
            m -= 2
            if m % 3 == 0:
                continue
            total += m
        else:
            if n == 2:
                break
    return total


@pytest.mark.parametrize(
    "function",
    [
        collatz,
        early_returns,
        smallest_factor,
        loop_else,
        variable_after_the_loop,
        steps,
        set_before_each_break,
        endless_with_return,
        unrolled_exits,
        short_circuits,
        tuples_and_lists,
        nested_functions,
        mathematics,
        nested_whiles,
    ],
)
def test_agrees_with_python(run, function):
    x = np.arange(-8, 16)
    out = np.zeros(x.size)
    run(each_point, x, out, function)
    np.testing.assert_allclose(out, [function(int(n)) for n in x], rtol=1e-14)


def test_the_side_not_taken_loads_nothing(run):
    def guarded(x, out):
        for i in tw.grid(out.size):
            if i >= x.size + 1:
                continue
            out[i] = (x[i] if i < x.size else -1) + (i < x.size and x[i] > 1)

    out = np.zeros(6, int)
    run(guarded, np.arange(4), out)
    assert out.tolist() == [0, 1, 3, 4, -1, 0]


def mandelbrot(cx, cy, out, limit):
    for i, j in tw.grid(out.shape):
        real, imaginary = cx[j], cy[i]
        x, y, count = 0.0, 0.0, 0
        for _ in range(limit):
            if x * x + y * y > 4:
                break
            x, y = x * x - y * y + real, 2 * x * y + imaginary
            count += 1
        out[i, j] = count


def test_mandelbrot_is_one_float32_loop_without_branches(translation):
    line = np.zeros(9, np.float32)
    result = translation(mandelbrot, line, line, np.zeros((9, 9), np.int32), 50)
    statements = list(walk(result.definition.body))
    points, inner = (each for each in statements if isinstance(each, Loop))
    assert (points.kind, [span.size for span in points.spans]) == ("points", [1, None])
    assert (inner.kind, len(inner.carries)) == ("while", 5)
    values = [each for each in statements if isinstance(each, Value)]
    assert not any(value.dtype == np.float64 or value.op == "where" for value in values)


def test_a_kernel_may_return_early(run):
    def maybe(out, skip):
        if skip:
            return
        for i in tw.grid(out.size):
            out[i] += 1

    out = np.zeros(5)
    run(maybe, out, True)
    run(maybe, out, False)
    assert out.tolist() == [1] * 5


def test_a_python_integer_is_not_cut_to_a_narrow_neighbour(run):
    def mixed(small, out, n):
        out[0] = n if n > 0 else small[0]
        out[1] = max(n, small[0])
        k, found = n, -1
        for step in range(n - 1000):
            k = found = small[step]
        out[2], out[3] = k, found

    out = np.zeros(4, int)
    run(mixed, np.ones(5, np.uint8), out, 1000)
    assert out.tolist() == [1000, 1000, 1000, -1]


def test_unrolling_does_not_make_a_computed_index_count_from_the_end(translation):
    def shifted(x):
        for k in range(2):
            x[k - 1] = 0

    stores = translation(shifted, np.zeros(9)).definition.body
    assert [store.indices[0].known for store in stores] == [-1, 0]
