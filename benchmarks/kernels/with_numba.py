"""The examples as a practised user of Numba writes them. None checks its indices."""

import numba
import numpy as np
from numba import prange

from benchmarks.kernels.workloads import WORKLOADS

_option = WORKLOADS["monte-carlo"].module
SPOT, STRIKE, DRIFT, SPREAD, DISCOUNT = np.float32(
    [_option.SPOT, _option.STRIKE, _option.DRIFT, _option.SPREAD, _option.DISCOUNT]
)
STEPS = _option.STEPS
THREADS = numba.get_num_threads()
QUERY_BLOCK = 128

parallel = numba.njit(parallel=True, fastmath=True)
serial = numba.njit(fastmath=True)


@serial
def serial_vector_add(x, y, out):
    """For the cost of a launch: waking Numba's threads would add microseconds."""
    for i in range(len(out)):
        out[i] = x[i] + y[i]


@parallel
def vector_add(x, y, out):
    for i in prange(len(out)):
        out[i] = x[i] + y[i]


@serial
def _softmax_row(row, scale, out):
    highest = row[0]
    for j in range(len(row)):
        highest = max(highest, row[j])
    total = np.float32(0)
    for j in range(len(row)):
        out[j] = np.exp((row[j] - highest) * scale)
        total += out[j]
    inverse = np.float32(1) / total
    for j in range(len(row)):
        out[j] *= inverse


@parallel
def softmax(x, out):
    for i in prange(len(x)):
        _softmax_row(x[i], np.float32(1), out[i])


@parallel
def matmul(a, b, out):
    """Each thread hands its share of the rows to BLAS."""
    for thread in prange(THREADS):
        first, last = thread * len(a) // THREADS, (thread + 1) * len(a) // THREADS
        share = out[first:last]
        np.dot(a[first:last], b, share)
        for i in range(share.shape[0]):
            for j in range(share.shape[1]):
                share[i, j] = max(share[i, j], np.float32(0))


@parallel
def attention(q, k, v, scale, out):
    """Both products go to BLAS, for a block of queries whose scores fit the cache."""
    blocks = (q.shape[1] + QUERY_BLOCK - 1) // QUERY_BLOCK
    for job in prange(len(q) * blocks):
        head, first = np.int64(job) // blocks, np.int64(job) % blocks * QUERY_BLOCK
        scores = np.dot(q[head, first : first + QUERY_BLOCK], k[head].T)
        for i in range(len(scores)):
            _softmax_row(scores[i], np.float32(scale), scores[i])
        np.dot(scores, v[head], out[head, first : first + QUERY_BLOCK])


@parallel
def convolution(image, weights, out):
    """The innermost loop runs along a row, from zero, so that it is vectorised."""
    for i in prange(out.shape[0]):
        row = out[i]
        for j in range(len(row)):
            row[j] = 0
        for down in range(weights.shape[0]):
            for right in range(weights.shape[1]):
                weight, pixels = weights[down, right], image[i + down, right:]
                for j in range(len(row)):
                    row[j] += weight * pixels[j]


@parallel
def histogram(values, counts):
    """Each thread counts into bins of its own."""
    bins = len(counts)
    private = np.empty((THREADS, bins), counts.dtype)
    for thread in prange(THREADS):
        mine = private[thread]
        for b in range(bins):
            mine[b] = 0
        share = values[thread * len(values) // THREADS : (thread + 1) * len(values) // THREADS]
        for value in share:
            if 0 <= value < 1:
                mine[np.uint32(value * np.float32(bins))] += 1
    for b in range(bins):
        counts[b] = 0
        for thread in range(THREADS):
            counts[b] += private[thread, b]


@parallel
def sparse_matvec(starts, columns, entries, x, out):
    for row in prange(len(out)):
        total = np.float32(0)
        for k in range(starts[row], starts[row + 1]):
            total += entries[k] * x[columns[k]]
        out[row] = total


@parallel
def mandelbrot(reals, imaginaries, limit, out):
    """Rows are dealt out in turn, since those in the middle take longest."""
    for thread in prange(THREADS):
        for row in range(np.int64(thread), out.shape[0], THREADS):
            for column in range(out.shape[1]):
                real, imaginary = reals[column], imaginaries[row]
                x = y = np.float32(0)
                steps = 0
                while steps < limit and x * x + y * y <= np.float32(4):
                    x, y = x * x - y * y + real, np.float32(2) * x * y + imaginary
                    steps += 1
                out[row, column] = steps


@parallel
def monte_carlo(seed, payoffs):
    """Numba's own generator has a state for each thread, which one seed cannot set."""
    for path in prange(len(payoffs)):
        price, total = SPOT, np.float32(0)
        for _ in range(STEPS):
            price *= np.exp(DRIFT + SPREAD * np.float32(np.random.standard_normal()))
            total += price
        payoffs[path] = DISCOUNT * max(total / np.float32(STEPS) - STRIKE, np.float32(0))
