"""The functions that join two elements in a reduction or a scan."""

import triton
import triton.language as tl


@triton.jit
def tw_add(a, b):
    return a + b


@triton.jit
def tw_multiply(a, b):
    return a * b


@triton.jit
def tw_maximum(a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def tw_minimum(a, b):
    return tl.minimum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def tw_fmax(a, b):
    return tl.maximum(a, b)


@triton.jit
def tw_fmin(a, b):
    return tl.minimum(a, b)


@triton.jit
def tw_bitwise_and(a, b):
    return a & b


@triton.jit
def tw_bitwise_or(a, b):
    return a | b


@triton.jit
def tw_bitwise_xor(a, b):
    return a ^ b


@triton.jit
def tw_first_winner(a_wins, a, a_position, b, b_position):
    # NaN beats any number, and of equals the earlier wins.
    tie = a == b
    if a.dtype.is_floating():
        a_wins |= (a != a) & (b == b)
        tie |= (a != a) & (b != b)
    a_wins |= tie & (a_position < b_position)
    return tl.where(a_wins, a, b), tl.where(a_wins, a_position, b_position)


@triton.jit
def tw_argmax(a, a_position, b, b_position):
    return tw_first_winner(a > b, a, a_position, b, b_position)


@triton.jit
def tw_argmin(a, a_position, b, b_position):
    return tw_first_winner(a < b, a, a_position, b, b_position)
