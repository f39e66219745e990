"""Powers and roots of floats."""

from __future__ import annotations

import math

from tunewright.backends.math import coefficients
from tunewright.backends.math.exponentials import exp_of_sum
from tunewright.backends.math.floats import (
    flip_sign,
    from_exponent_field,
    nearest_whole,
    ordered_sum,
    product_error,
    sign_of,
    split,
)
from tunewright.backends.math.integers import whole_power
from tunewright.backends.math.lanes import (
    Lanes,
    Lowering,
    Slots,
    at_least,
    clamp,
    fma,
    polynomial,
    where,
)
from tunewright.backends.math.logarithms import SQRT_HALF


def _long_log(x: Lanes) -> tuple[Lanes, Lanes]:
    """log x as the sum of two floats, since a power magnifies its error several hundred times.

    log m = 2 s + s**3 k, where s = (m - 1) / (m + 1) and k = 2/3 + s**2 p(s**2). A name that ends
    in `_low` is what rounding took from its namesake.
    """
    m, e = split(x, SQRT_HALF)
    f = m - 1
    divisor, divisor_low = ordered_sum(f.like(2), f)
    reciprocal = 1 / divisor
    s = f * reciprocal
    s_excess = fma(s, divisor_low, product_error(s, divisor, f)) * reciprocal
    square = s * s
    cube = square * s
    cube_low = fma(product_error(s, s, square), s, product_error(square, s, cube))
    two_thirds, two_thirds_low = coefficients.TWO_THIRDS_PARTS[x.width]
    k_tail = fma(polynomial(square, coefficients.LONG_ATANH), square, two_thirds_low)
    k, k_low = ordered_sum(s.like(two_thirds), k_tail)
    tail = cube * k
    low = fma(cube, k_low, fma(cube_low, k, product_error(cube, k, tail)))
    low = fma(s_excess, fma(fma(square, -2, -2), square, -2), low)
    ln2, ln2_low = coefficients.LN2_PARTS[x.width]
    high, first_low = ordered_sum(e * ln2, s + s)
    high, second_low = ordered_sum(high, tail)
    return high, fma(e, ln2_low, first_low + second_low + low)


def _general_power(x: Lanes, y: Lanes) -> Lanes:
    high, low = _long_log(abs(x))
    product = y * high
    magnitude = exp_of_sum(product, fma(y, low, product_error(y, high, product)))
    slots = Slots(magnitude)
    # The special cases are a third of the work, and most arrays have none or many.
    with (~((x > 0) & (x + abs(y) < math.inf))).rarely():
        slots.set(_special_power(x, y, magnitude))
    return slots.get()[0]


def _special_power(x: Lanes, y: Lanes, magnitude: Lanes) -> Lanes:
    """Complete |x| ** y, which is right so far where both are finite and x is not zero."""
    a = abs(x)
    limit = where((a > 1) ^ (y < 0), a.like(math.inf), 0)
    magnitude = where(a.equals(0) | a.equals(math.inf), limit, where(a.equals(1), 1, magnitude))
    whole = y.function("trunc").equals(y)
    odd = whole & (y * 0.5).function("trunc").differs(y * 0.5)
    value = flip_sign(magnitude, where(odd, sign_of(x), 0))
    undefined = x.is_nan(y) | ((x < 0) & (a < math.inf) & ~whole)
    return where(y.equals(0) | x.equals(1), 1, where(undefined, math.nan, value))


def _power_by_root(x: Lanes, exponent: float) -> Lanes:
    """x ** exponent for an exponent of 1/2 or 3/2, of either sign."""
    x = where(x.equals(-math.inf), math.inf, x + 0.0)
    root = x.function("sqrt")
    if exponent == -1.5:
        # Unscaled, x * root would leave the normal range while its reciprocal is still in it.
        scale = where(x > 1, x.like(2.0**-60), 2.0**60)
        return scale / (x * scale * root)
    return root if exponent == 0.5 else 1 / root if exponent == -0.5 else x * root


def _power(x: Lanes, y: Lanes) -> Lanes:
    exponent = y.known
    if exponent is None:
        return _general_power(x, y)
    if exponent in (0, 1, 2, 3, 4):
        return whole_power(x, int(exponent))
    if exponent in (-1, -2):
        return whole_power(1 / x, -int(exponent))
    if abs(exponent) in (0.5, 1.5):
        return _power_by_root(x, exponent)
    return _general_power(x, y)


def _cbrt(x: Lanes) -> Lanes:
    a, bias = abs(x), x.format.bias
    m, e = split(a, 0.5)
    third, field = nearest_whole(e, 1 / 3, bias)
    reduced = m * from_exponent_field(nearest_whole(fma(third, -3, e), 1, bias)[1])
    root = polynomial(reduced, coefficients.CBRT)
    for _ in range(x.width // 32):  # Halley's step triples the correct digits.
        excess = fma(root * root, root, -reduced)
        root = fma(-root, excess / fma(excess, 2, reduced * 3), root)
    value = flip_sign(root * from_exponent_field(field), sign_of(x))
    return where((a > 0) & (a < math.inf), value, x)


def _hypot(x: Lanes, y: Lanes) -> Lanes:
    a, b, form = abs(x), abs(y), x.format
    larger = clamp(at_least(a, b), form.smallest_normal, 2.0 ** (form.bias - 1))
    unit = larger.as_bits() & form.encode(math.inf)
    reciprocal = (2 * form.encode(1) - unit).as_float()
    u, v = a * reciprocal, b * reciprocal
    length = fma(u, u, v * v).function("sqrt") * unit.as_float()
    return where(a.equals(math.inf) | b.equals(math.inf), math.inf, length)


LOWERINGS: dict[str, Lowering] = {"power": _power, "cbrt": _cbrt, "hypot": _hypot}
