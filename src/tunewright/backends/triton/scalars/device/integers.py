"""Integer ops with NumPy's results. No operand leads to undefined behaviour."""

import triton
import triton.language as tl


@triton.jit
def tw_any(x):
    if len(x.shape) == 0:
        return x
    else:
        return tl.max(x.to(tl.int32)) != 0


@triton.jit
def tw_safe_divisor(b):
    # Division by 0 is undefined, and so is that of the least integer by -1.
    if b.dtype.is_int_signed():
        return tl.where((b == 0) | (b == -1), 1, b)
    else:
        return tl.where(b == 0, 1, b)


@triton.jit
def tw_integer_fmod(a, b):
    return a % tw_safe_divisor(b)


@triton.jit
def tw_integer_remainder(a, b):
    rest = tw_integer_fmod(a, b)
    return tl.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


@triton.jit
def tw_integer_floor_divide(a, b):
    divisor = tw_safe_divisor(b)
    quotient = a // divisor
    if a.dtype.is_int_signed():
        rounded_up = (quotient * divisor != a) & ((a < 0) != (b < 0))
        quotient = tl.where(b == -1, -a, quotient - rounded_up.to(a.dtype))
    return tl.where(b == 0, 0, quotient)


@triton.jit
def tw_floor_divide_by_positive(a, b):
    return a // b - (a % b < 0).to(a.dtype)


@triton.jit
def tw_remainder_by_positive(a, b):
    rest = a % b
    return tl.where(rest < 0, rest + b, rest)


@triton.jit
def tw_shifts_all_out(count):
    return (count < 0) | (count >= count.dtype.primitive_bitwidth)


@triton.jit
def tw_left_shift(x, count):
    return tl.where(tw_shifts_all_out(count), 0, x << count)


@triton.jit
def tw_right_shift(x, count):
    if x.dtype.is_int_signed():
        return x >> tl.where(tw_shifts_all_out(count), x.dtype.primitive_bitwidth - 1, count)
    else:
        return tl.where(tw_shifts_all_out(count), 0, x >> count)


@triton.jit
def tw_magnitude(x):
    # Unsigned, so that the least integer has one.
    wide: tl.constexpr = tl.uint64 if x.dtype.primitive_bitwidth == 64 else tl.uint32
    return tl.where(x < 0, -x.to(wide), x.to(wide))


@triton.jit
def tw_gcd(a, b):
    larger, smaller = tl.broadcast(tw_magnitude(a), tw_magnitude(b))
    while tw_any(smaller != 0):
        rest = tw_integer_fmod(larger, smaller)
        larger = tl.where(smaller == 0, larger, smaller)
        smaller = rest
    return larger.to(a.dtype)


@triton.jit
def tw_integer_power(base, exponent):
    square, rest = tl.broadcast(base, exponent.to(tl.uint64))
    result = tl.full(square.shape, 1, base.dtype)
    while tw_any(rest != 0):
        result = tl.where((rest & 1) != 0, result * square, result)
        square = square * square
        rest = rest >> 1
    return result


@triton.jit
def tw_count_bits(word):
    # LLVM knows this form, and makes one instruction of it.
    pairs = word - ((word >> 1) & 0x55555555)
    nibbles = (pairs & 0x33333333) + ((pairs >> 2) & 0x33333333)
    return (((nibbles + (nibbles >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24


@triton.jit
def tw_bitwise_count(x):
    bits = tw_magnitude(x)
    count = tw_count_bits(bits.to(tl.uint32))
    if x.dtype.primitive_bitwidth == 64:
        count += tw_count_bits((bits >> 32).to(tl.uint32))
    return count.to(x.dtype)


@triton.jit
def tw_multiply_high(a, b):
    if a.dtype.primitive_bitwidth >= 32:
        return tl.umulhi(a, b)
    else:
        return ((a.to(tl.uint32) * b.to(tl.uint32)) >> a.dtype.primitive_bitwidth).to(a.dtype)
