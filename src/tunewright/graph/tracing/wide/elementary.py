"""Elementary functions of complex numbers, with the special values of C99's Annex G."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tunewright.graph.tracing.wide.arithmetic import divide, is_zero, multiply
from tunewright.graph.tracing.wide.parts import Complex, Real, op, select, where

_MULTIPLIED_BELOW = 100
"""NumPy multiplies out whole exponents of a smaller magnitude."""


def _largest_exponent(x: Real) -> int:
    return 88 if x.is_single else 709


def _beyond_overflow(x: Real) -> tuple[Real, Callable[[Real], Real]]:
    """`rest` and `grow`, such that `grow(c) * exp(rest)` is `c * exp(x)` if that is finite."""
    step = _largest_exponent(x)
    once, twice = x > step, x > 2 * step
    rest = where(twice, x - 2 * step, where(once, x - step, x))
    first, second = (where(test, math.exp(step), x.like(1)) for test in (once, twice))
    return rest, lambda factor: factor * first * second


def exp(z: Complex) -> Complex:
    x, y = z
    cosine, sine = op("cos", y), op("sin", y)
    if x.is_nil:
        one = x + 1
        return Complex(one * cosine, where(y.equals(0), y, one * sine))
    rest, grow = _beyond_overflow(x)
    size = op("exp", rest)
    re, im = grow(cosine) * size, grow(sine) * size
    no_angle = op("isinf", x) & ~op("isfinite", y)
    im = where(no_angle & (x < 0), op("copysign", 0, y), im)
    return Complex(where(no_angle, size, re), where(y.equals(0), y, im))


def exp2(z: Complex) -> Complex:
    return exp(Complex(z.re * math.log(2), z.im * math.log(2)))


def expm1(z: Complex) -> Complex:
    x, y = z
    half_sine = op("sin", y / 2)
    re = op("expm1", x) * op("cos", y) - 2 * half_sine * half_sine
    return Complex(re, op("exp", x) * op("sin", y))


def _hyperbolic(x: Real, with_cosh: Real, with_sinh: Real) -> tuple[Real, Real]:
    """`with_cosh * cosh(x)` and `with_sinh * sinh(x)`, finite wherever the products are."""
    rest, grow = _beyond_overflow(abs(x))
    is_large, half = abs(x) > _largest_exponent(x), op("exp", rest) * 0.5
    cosh = where(is_large, half, op("cosh", x))
    sinh = where(is_large, op("copysign", half, x), op("sinh", x))
    return grow(with_cosh) * cosh, grow(with_sinh) * sinh


def cosh(z: Complex) -> Complex:
    x, y = z
    re, im = _hyperbolic(x, op("cos", y), op("sin", y))
    no_angle = ~op("isfinite", y)
    im = where(y.equals(0), y * op("copysign", 1, x), where(no_angle & x.equals(0), 0, im))
    return Complex(where(no_angle & op("isinf", x), math.inf, re), im)


def sinh(z: Complex) -> Complex:
    x, y = z
    im, re = _hyperbolic(x, op("sin", y), op("cos", y))
    keeps_x = ~op("isfinite", y) & (x.equals(0) | op("isinf", x))
    return Complex(where(keeps_x, x, re), where(y.equals(0), y, im))


def tanh(z: Complex) -> Complex:
    x, y = z
    cosine, sine, sinh_x = op("cos", y), op("sin", y), op("sinh", x)
    divisor = sinh_x * sinh_x + cosine * cosine
    is_flat = abs(x) > (12 if x.is_single else 24)
    decay = op("exp", -abs(x))
    re = where(is_flat, op("copysign", 1, x), sinh_x * op("cosh", x) / divisor)
    im = where(is_flat, 4 * sine * cosine * decay * decay, sine * cosine / divisor)
    no_angle = ~op("isfinite", y)
    re = where(x.equals(0), x, where(no_angle & ~op("isinf", x), math.nan, re))
    im = where(no_angle & op("isinf", x), op("copysign", 0, y), im)
    return Complex(re, where(y.equals(0), y, im))


def cos(z: Complex) -> Complex:
    return cosh(Complex(-z.im, z.re))


def circular(hyperbolic: Callable[[Complex], Complex], z: Complex) -> Complex:
    """`sin` from `sinh`, or `tan` from `tanh`. Both are odd, so swapping the parts is enough."""
    im, re = hyperbolic(Complex(z.im, z.re))
    return Complex(re, im)


def _rescaling(largest: Real, of_huge: float, of_tiny: float, otherwise: float) -> Real:
    """Tells apart the magnitudes near which a modulus would overflow, or lose digits."""
    limits = np.finfo(largest.node.dtype)
    unless_huge = where(largest < float(limits.tiny) * 4, of_tiny, largest.like(otherwise))
    return where(largest > float(limits.max) / 4, of_huge, unless_huge)


def sqrt(z: Complex) -> Complex:
    x, y = abs(z.re), abs(z.im)
    largest = op("maximum", x, y)
    scale = _rescaling(largest, 0.25, 2.0**60, 1)
    scaled = op("sqrt", (x * scale + op("hypot", x * scale, y * scale)) * 0.5)
    major = where(op("isinf", y), y, scaled * _rescaling(largest, 2, 2.0**-30, 1))
    minor = where(op("isinf", y) | major.equals(0), y, y / (major + major))
    is_left = z.re < 0
    return Complex(where(is_left, minor, major), op("copysign", where(is_left, major, minor), z.im))


def _square_exactly(x: Real) -> tuple[Real, Real]:
    """The rounded square and its error, from halves of the digits whose products are exact."""
    spread = x * (2**12 + 1 if x.is_single else 2**27 + 1)
    high = spread - (spread - x)
    low, square = x - high, x * x
    return square, ((high * high - square) + 2 * high * low) + low * low


def _log_modulus(z: Complex) -> Real:
    x, y = abs(z.re), abs(z.im)
    large, small = op("maximum", x, y), op("minimum", x, y)
    scale = _rescaling(large, 0.25, 2.0**60, 1)
    shift = _rescaling(large, math.log(4), -60 * math.log(2), 0)
    far = op("log", op("hypot", x * scale, y * scale)) + shift
    # Near the unit circle the squares cancel against one, and their errors are all that is left.
    (first, first_error), (second, second_error) = _square_exactly(large), _square_exactly(small)
    excess = where(second < 0.25, (first - 1) + second, (first - 0.5) + (second - 0.5))
    near = op("log1p", (excess + first_error) + second_error) * 0.5
    return where((large > 0.5) & (large < 2), near, far)


def log(z: Complex, factor: float = 1) -> Complex:
    re, im = _log_modulus(z), op("arctan2", z.im, z.re)
    return Complex(re, im) if factor == 1 else Complex(re * factor, im * factor)


def log1p(z: Complex) -> Complex:
    """As in NumPy, a small real part is lost in the sum."""
    shifted = z.re + 1
    return Complex(op("log", op("hypot", shifted, z.im)), op("arctan2", z.im, shifted))


def power(base: Complex, exponent: Complex) -> Complex:
    one = Complex(base.re.like(1), base.re.like(0))
    count, turn = exponent.re.known, exponent.im.known
    if count == 0 and turn == 0:
        return one
    if count is None or turn is None:
        count_is_whole = exponent.re.equals(op("rint", exponent.re)) & exponent.im.equals(0)
        multiplied = count_is_whole & (abs(exponent.re) < _MULTIPLIED_BELOW)
        result = select(multiplied, _whole_powers(base, exponent.re), _by_logarithm(base, exponent))
    elif turn == 0 and count.is_integer() and abs(count) < _MULTIPLIED_BELOW:
        result = _whole_power(base, int(count))
    else:
        result = _by_logarithm(base, exponent)
    of_zero = where(exponent.re > 0, 0, base.re.like(math.nan))
    result = select(is_zero(base), Complex(of_zero, of_zero), result)
    return result if count else select(is_zero(exponent), one, result)


def _by_logarithm(base: Complex, exponent: Complex) -> Complex:
    return exp(_multiply_keeping_infinities(exponent, log(base)))


def _multiply_keeping_infinities(a: Complex, b: Complex) -> Complex:
    """C's product, which is infinite where a factor is and both parts came out as NaN."""

    def direction(z: Complex) -> tuple[Real, Complex]:
        is_infinite = op("isinf", z.re) | op("isinf", z.im)
        parts = (
            where(op("isinf", p), 1, where(is_infinite | op("isnan", p), 0, abs(p))) for p in z
        )
        return is_infinite, Complex(*(op("copysign", *pair) for pair in zip(parts, z, strict=True)))

    plain = multiply(a, b)
    (a_is_infinite, along_a), (b_is_infinite, along_b) = direction(a), direction(b)
    is_lost = op("isnan", plain.re) & op("isnan", plain.im) & (a_is_infinite | b_is_infinite)
    return select(is_lost, Complex(*(p * math.inf for p in multiply(along_a, along_b))), plain)


def _whole_power(base: Complex, count: int) -> Complex:
    if count in (1, 2, 3):
        return base if count == 1 else multiply(base, _whole_power(base, count - 1))
    product = one = Complex(base.re.like(1), base.re.like(0))
    for bit in range(abs(count).bit_length()):
        base = multiply(base, base) if bit else base
        product = multiply(product, base) if abs(count) >> bit & 1 else product
    return divide(one, product) if count < 0 else product


def _whole_powers(base: Complex, count: Real) -> Complex:
    """`_whole_power`, for counts that are known only at run time."""
    product = one = Complex(base.re.like(1), base.re.like(0))
    square, left = base, abs(count)
    for bit in range(_MULTIPLIED_BELOW.bit_length()):
        square = multiply(square, square) if bit else square
        halved = op("floor", left * 0.5)
        product = select(left > halved * 2, multiply(product, square), product)
        left = halved
    product = select(count < 0, divide(one, product), product)
    for small in (1, 2, 3):
        product = select(count.equals(small), _whole_power(base, small), product)
    return product
