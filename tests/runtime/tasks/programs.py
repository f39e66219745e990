"""Programs whose results change if one dependency between their tiles is missed."""

import numpy as np

import tunewright as tw


@tw.kernel
def blur(x, out):
    for i in tw.tiles(1, len(x) - 1):
        out[i] = x[i - 1] + 2 * x[i] - x[i + 1]


@tw.kernel
def mirror(x, out):
    for i in tw.grid(len(x)):
        out[len(x) - 1 - i] = x[i] + 1


@tw.kernel
def add_one(x, out):
    for i in tw.tiles(len(out)):
        out[i] = x[i] + 1


@tw.kernel
def two_loops(x, out):
    for i in tw.tiles(len(x)):
        x[i] += 1
    for j in tw.grid(len(x)):
        out[j] = x[len(x) - 1 - j]


@tw.kernel
def minus_first(x):
    first = x[0]
    for i in tw.tiles(len(x)):
        x[i] += 3 - first


@tw.kernel
def counts_calls(x, calls):
    calls[0] += 1
    for i in tw.tiles(len(x)):
        x[i] += 1


@tw.kernel
def shifted(x, by, out):
    for i in tw.tiles(len(out)):
        out[i] = x[i + by]


@tw.kernel
def tally(x, bins):
    for i in tw.grid(len(x)):
        tw.atomic_add(bins, x[i] % len(bins), 1)


@tw.kernel
def halves(x, out):
    for i in tw.grid(len(out)):
        out[i] = x[i // 2] - x[min(2 * i + 1, len(x) - 1)]


@tw.kernel
def rotated(x, out):
    for i in tw.grid(len(out)):
        out[i] = x[(i + 300) % len(x)]


@tw.kernel
def windows(x, out):
    for i in tw.grid(len(out)):
        total = x[i] * 0
        for j in range(max(i - 100, 0), min(i + 100, len(x))):
            total += x[j]
        out[i] = total


@tw.kernel
def turned(m, out):
    for i, j in tw.tiles(m.shape):
        out[j, i] = m[i, j].T + 1


def through(kernel, x):
    kernel(x, out := np.zeros_like(x))
    return out


def stencil(x, m):
    for _ in range(4):
        x = through(blur, x)
    return x


def stencil_in_place(x, m):
    for _ in range(3):
        m[1:-1, 1:-1] = m[:-2, 1:-1] + m[2:, 1:-1] - m[1:-1, 2:]
    return m.sum(axis=0)


def mirrors(x, m):
    for _ in range(4):
        x = through(add_one, through(mirror, x)[::-1][::-1])
    return through(add_one, x[::-1])


def overwritten_after_reading(x, m):
    before = through(mirror, x)
    x[:] = 7
    return before


def overwritten_twice(x, m):
    mirror(m.reshape(-1)[: len(x)], x)
    add_one(m[3], x[100 : 100 + len(m)])


def transposes(x, m):
    for _ in range(3):
        m = (m.T + 1).copy()
        m = m - m.max(axis=1, keepdims=True) + m[::-1]
    return m


def products(x, m):
    w = (m % 3 - 1).astype(np.float64)
    return w @ (w @ w.T).T @ w, w.T @ w[0]


def chains(x, m):
    ends = []
    for start in range(4):
        y = x[start:]
        for _ in range(3):
            y = through(mirror, through(add_one, y))
        ends.append(y.sum())
    return tuple(ends)


def effects_outside_a_loop(x, m):
    two_loops(x, y := np.empty_like(x))
    minus_first(y)
    counts_calls(y, m[0])
    return through(mirror, y)


def indices_from_data(x, m):
    y = through(add_one, x)
    shifted(y, m[0, 0] % 50 + 50, z := np.empty_like(x[:-100]))
    tally(z, bins := np.zeros(37, x.dtype))
    return through(add_one, y[z % len(y)]), through(mirror, bins)


def computed_indices(x, m):
    def between_others(kernel, given):
        add_one(given, before := np.empty_like(given))
        kernel(before, own := np.empty_like(given))
        add_one(own, after := np.empty_like(given))
        return after

    turned(m + 1, once := np.empty_like(m))
    turned(once, twice := np.empty_like(m))
    return [between_others(kernel, x) for kernel in (halves, rotated, windows)], twice


PROGRAMS = [
    computed_indices,
    stencil,
    stencil_in_place,
    mirrors,
    overwritten_after_reading,
    overwritten_twice,
    transposes,
    products,
    chains,
    effects_outside_a_loop,
    indices_from_data,
]


def arguments(seed=0):
    rng = np.random.default_rng(seed)
    return rng.integers(0, 99, 1003), rng.integers(0, 99, (70, 70))


def outcome(function, seed=0):
    """The results and the arguments afterwards."""
    args = arguments(seed)
    return function(*args), args
