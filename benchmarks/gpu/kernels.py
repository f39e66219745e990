"""A bare matrix product, and one trivial kernel in both languages for the cost of a launch."""

import numpy as np
import triton
import triton.language as tl

import tunewright as tw


def matmul(a, b, out):
    for i, j in tw.tiles(out.shape):
        acc = tw.zeros((i, j), np.float32)
        for k in tw.tiles(a.shape[1]):
            acc += a[i, k] @ b[k, j]
        out[i, j] = acc


def add(a, b, out):
    for i in tw.tiles(out.shape[0]):
        out[i] = a[i] + b[i]


@triton.jit
def add_by_hand(a, b, out, length, block: tl.constexpr):
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + i, tl.load(a + i, i < length) + tl.load(b + i, i < length), i < length)
