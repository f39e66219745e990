"""One trivial kernel in both languages, for the cost of a launch."""

import triton
import triton.language as tl

import tunewright as tw

LENGTH = 16


def ours(a, b, out):
    for i in tw.tiles(out.shape[0]):
        out[i] = a[i] + b[i]


@triton.jit
def by_hand(a, b, out, length, block: tl.constexpr):
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + i, tl.load(a + i, i < length) + tl.load(b + i, i < length), i < length)
