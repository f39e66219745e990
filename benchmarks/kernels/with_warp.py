"""The examples in Warp, on the CPU, where it runs a launch on one core."""

import numpy as np
import warp as wp

from benchmarks.kernels.workloads import WORKLOADS

_option = WORKLOADS["monte-carlo"].module
SPOT, STRIKE, STEPS = _option.SPOT, _option.STRIKE, _option.STEPS
DRIFT, SPREAD, DISCOUNT = _option.DRIFT, _option.SPREAD, _option.DISCOUNT
TILE = 32

Vector, Matrix = (wp.array(dtype=float, ndim=ndim) for ndim in (1, 2))
Integers, IntegerMatrix = (wp.array(dtype=int, ndim=ndim) for ndim in (1, 2))

# A module for each, so that a first call compiles one kernel and not all.
kernel = wp.kernel(enable_backward=False, module="unique", module_options={"fast_math": True})


def share(argument):
    """A Warp array over the same memory."""
    if isinstance(argument, np.ndarray):
        return wp.array(argument, device="cpu", copy=False)
    return argument


def _over(shape_of):
    """Makes a kernel a function, launched over `shape_of(output)`."""

    def wrap(function):
        compiled = kernel(function)

        def launch(*args):
            wp.launch(compiled, shape_of(args[-1]), args, device="cpu")

        return launch

    return wrap


@_over(lambda out: out.shape)
def vector_add(x: Vector, y: Vector, out: Vector):
    i = wp.tid()
    out[i] = x[i] + y[i]


@_over(lambda out: out.shape[0])
def softmax(x: Matrix, out: Matrix):
    i = wp.tid()
    highest = x[i, 0]
    for j in range(x.shape[1]):
        highest = wp.max(highest, x[i, j])
    total = wp.float32(0.0)
    for j in range(x.shape[1]):
        weight = wp.exp(x[i, j] - highest)
        out[i, j] = weight
        total += weight
    for j in range(x.shape[1]):
        out[i, j] = out[i, j] / total


@wp.func
def _relu(x: float):
    return wp.max(x, 0.0)


@kernel
def _matmul(a: Matrix, b: Matrix, out: Matrix):
    i, j = wp.tid()
    acc = wp.tile_zeros(shape=(TILE, TILE), dtype=float)
    for k in range(0, a.shape[1], TILE):
        left = wp.tile_load(a, shape=(TILE, TILE), offset=(i * TILE, k))
        right = wp.tile_load(b, shape=(TILE, TILE), offset=(k, j * TILE))
        wp.tile_matmul(left, right, acc)
    wp.tile_store(out, wp.tile_map(_relu, acc), offset=(i * TILE, j * TILE))


def matmul(a, b, out):
    tiles = [-(-extent // TILE) for extent in out.shape]
    wp.launch_tiled(_matmul, dim=tiles, inputs=[a, b, out], block_dim=1, device="cpu")


Row = wp.types.vector(length=64, dtype=float)


@kernel
def _attention(
    q: wp.array2d(dtype=Row),
    k: wp.array2d(dtype=Row),
    v: wp.array2d(dtype=Row),
    scale: float,
    out: wp.array2d(dtype=Row),
):
    head, i = wp.tid()
    query, acc = q[head, i] * scale, Row()
    highest, total = wp.float32(-1e30), wp.float32(0.0)
    for j in range(k.shape[1]):
        score = wp.dot(query, k[head, j])
        if score > highest:
            shrink = wp.exp(highest - score)
            total *= shrink
            acc *= shrink
            highest = score
        weight = wp.exp(score - highest)
        total += weight
        acc += v[head, j] * weight
    out[head, i] = acc / total


def attention(q, k, v, scale, out):
    q, k, v, out = (array.view(Row) for array in (q, k, v, out))
    wp.launch(_attention, out.shape, [q, k, v, scale, out], device="cpu")


@_over(lambda out: out.shape)
def convolution(image: Matrix, weights: Matrix, out: Matrix):
    i, j = wp.tid()
    total = wp.float32(0.0)
    for down in range(weights.shape[0]):
        for right in range(weights.shape[1]):
            total += weights[down, right] * image[i + down, j + right]
    out[i, j] = total


@kernel
def _histogram(values: Vector, counts: Integers):
    value = values[wp.tid()]
    if value >= 0.0 and value < 1.0:
        wp.atomic_add(counts, int(value * float(counts.shape[0])), 1)


def histogram(values, counts):
    counts.zero_()
    wp.launch(_histogram, values.shape, [values, counts], device="cpu")


@_over(lambda out: out.shape)
def sparse_matvec(starts: Integers, columns: Integers, entries: Vector, x: Vector, out: Vector):
    row = wp.tid()
    total = wp.float32(0.0)
    for k in range(starts[row], starts[row + 1]):
        total += entries[k] * x[columns[k]]
    out[row] = total


@_over(lambda out: out.shape)
def mandelbrot(reals: Vector, imaginaries: Vector, limit: int, out: IntegerMatrix):
    row, column = wp.tid()
    real, imaginary = reals[column], imaginaries[row]
    x, y, steps = wp.float32(0.0), wp.float32(0.0), wp.int32(0)
    while steps < limit and x * x + y * y <= 4.0:
        next_x = x * x - y * y + real
        y = 2.0 * x * y + imaginary
        x = next_x
        steps += 1
    out[row, column] = steps


@_over(lambda payoffs: payoffs.shape)
def monte_carlo(seed: int, payoffs: Vector):
    path = wp.tid()
    state = wp.rand_init(seed, path)
    price, total = wp.float32(SPOT), wp.float32(0.0)
    for _step in range(STEPS):
        price *= wp.exp(DRIFT + SPREAD * wp.randn(state))
        total += price
    payoffs[path] = DISCOUNT * wp.max(total / float(STEPS) - STRIKE, 0.0)
