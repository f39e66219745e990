"""Float ops and casts that Triton and its libdevice lack, or give another meaning."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def tw_bits(x):
    return x.to(tl.int64 if x.dtype.primitive_bitwidth == 64 else tl.int32, bitcast=True)


@triton.jit
def tw_divide(a, b):
    # In float32, Triton's own `/` is approximate.
    if a.dtype.is_fp32():
        return tl.div_rn(a, b)
    else:
        return a / b


@triton.jit
def tw_sign(x):
    return tl.where(x != x, x, (x > 0).to(x.dtype) - (x < 0).to(x.dtype))


@triton.jit
def tw_copysign(x, sign):
    return tl.where(tw_bits(sign) < 0, tl.abs(x) * -1.0, tl.abs(x))


@triton.jit
def tw_nextafter(x, toward):
    bits = tw_bits(x)
    stepped = tl.where((x < toward) != (bits < 0), bits + 1, bits - 1).to(x.dtype, bitcast=True)
    least = tw_copysign(tl.full((), 1, bits.dtype).to(x.dtype, bitcast=True), toward)
    moved = tl.where(x == toward, toward, tl.where(x == 0, least, stepped))
    return tl.where((x != x) | (toward != toward), x + toward, moved)


@triton.jit
def tw_ldexp(x, exponent):
    return libdevice.ldexp(x, tl.minimum(tl.maximum(exponent, -65536.0), 65536.0).to(tl.int32))


@triton.jit
def tw_remainder(a, b):
    rest = libdevice.fmod(a, b)
    moved = tl.where((rest < 0) != (b < 0), rest + b, rest)
    return tl.where(rest == 0, tw_copysign(rest, b), moved)


@triton.jit
def tw_floor_divide(a, b):
    rest = libdevice.fmod(a, b)
    near = tw_divide(a - rest, b) - ((rest != 0) & ((rest < 0) != (b < 0))).to(a.dtype)
    whole = tl.floor(near)
    whole += (near - whole > 0.5).to(a.dtype)
    quotient = tw_divide(a, b)
    return tl.where(b == 0, quotient, tl.where(near == 0, tw_copysign(near, quotient), whole))


@triton.jit
def tw_root(x):
    # x ** 0.5, which differs from the square root at -0.0 and -inf.
    root = tl.sqrt_rn(x) if x.dtype.is_fp32() else libdevice.sqrt(x)
    return tl.abs(tl.where(x == float("-inf"), x, root))


@triton.jit
def tw_cbrt(x):
    # AMD's libdevice has none. One Newton step squares the error of the first guess.
    size = tl.abs(x)
    guess = libdevice.exp2(libdevice.log2(size) * 0.3333333333333333)
    root = guess - (guess - tw_divide(size, guess * guess)) * 0.3333333333333333
    return tl.where((size == 0) | (size == float("inf")), x, tw_copysign(root, x))


@triton.jit
def tw_distance(a, b):
    # Equal infinities are no distance apart.
    return tl.where(a == b, 0.0, tl.abs(a - b))


@triton.jit
def tw_logaddexp(a, b):
    return tl.maximum(a, b) + libdevice.log1p(libdevice.exp(-tw_distance(a, b)))


@triton.jit
def tw_logaddexp2(a, b):
    excess = libdevice.log1p(libdevice.exp2(-tw_distance(a, b)))
    return tl.maximum(a, b) + excess * 1.4426950408889634


@triton.jit
def tw_truncate(x, signed: tl.constexpr):
    # NaN and numbers out of range give the least integer, as on x86-64.
    half: tl.constexpr = 2.0 ** (signed.primitive_bitwidth - 1)
    return tl.where(tl.abs(x) < half, x, -half).to(signed)


@triton.jit
def tw_truncate_unsigned(x, signed: tl.constexpr):
    half: tl.constexpr = 2.0 ** (signed.primitive_bitwidth - 1)
    upper = x >= half
    low = tw_truncate(tl.where(upper, x - half, x), signed)
    return low ^ (upper.to(signed) << (signed.primitive_bitwidth - 1))


@triton.jit
def tw_round_to_odd(x):
    # A float32 whose last bit tells that it is inexact, so that rounding it again does no harm.
    nearest = x.to(tl.float32)
    back = nearest.to(tl.float64)
    toward_zero = tw_bits(nearest) - (tl.abs(back) > tl.abs(x)).to(tl.int32)
    return (toward_zero | (back != x).to(tl.int32)).to(tl.float32, bitcast=True)
