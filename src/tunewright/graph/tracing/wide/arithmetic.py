"""Complex arithmetic and comparisons, step for step as NumPy does them."""

from __future__ import annotations

import math

import numpy as np

from tunewright.graph.tracing.wide.parts import Complex, Real, op, where

with np.errstate(all="ignore"):
    _ZERO_HAS_INFINITE_RECIPROCAL = bool(np.isinf(np.reciprocal(0j)))
    """Older versions of NumPy give NaN."""


def add(a: Complex, b: Complex) -> Complex:
    return Complex(a.re + b.re, a.im + b.im)


def subtract(a: Complex, b: Complex) -> Complex:
    return Complex(a.re - b.re, a.im - b.im)


def multiply(a: Complex, b: Complex) -> Complex:
    return Complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)


def divide(a: Complex, b: Complex) -> Complex:
    """Smith's method: scaling by the divisor's larger part spares the squares their overflow."""
    if b.im.known == 0:
        # The ratio needs no division. For a divisor of zero, any zero will do.
        ratio = op("copysign", 0, b.re) * b.im
        scale = 1 / where(b.re.equals(0), 0, b.re)
        re, im = a.re + a.im * ratio, a.im - a.re * ratio
        by_zero = b.re.equals(0)
        return Complex(where(by_zero, a.re, re) * scale, where(by_zero, a.im, im) * scale)
    flat = abs(b.re) >= abs(b.im)
    large, small = where(flat, b.re, b.im), where(flat, b.im, b.re)
    ratio = small / large
    by_zero = flat & large.equals(0)
    scale = where(by_zero, math.inf, 1 / (large + small * ratio))
    # A factor of one changes nothing, so both of NumPy's branches share these products.
    along, across = where(flat, 1, ratio), where(flat, ratio, 1)
    re, im = a.re * along + a.im * across, a.im * along - a.re * across
    return Complex(where(by_zero, a.re, re) * scale, where(by_zero, a.im, im) * scale)


def reciprocal(z: Complex) -> Complex:
    flat = abs(z.re) >= abs(z.im)
    large, small = where(flat, z.re, z.im), where(flat, z.im, z.re)
    ratio = small / large
    divisor = large + small * ratio
    re = where(flat, 1, ratio) / divisor
    if _ZERO_HAS_INFINITE_RECIPROCAL:
        re = where(is_zero(z), math.inf, re)
    return Complex(re, -where(flat, ratio, 1) / divisor)


def absolute(z: Complex) -> Real:
    return abs(z.re) if z.im.known == 0 else op("hypot", z.re, z.im)


def is_zero(z: Complex) -> Real:
    return z.re.equals(0) & z.im.equals(0)


def is_nan(z: Complex) -> Real:
    return op("isnan", z.re) | op("isnan", z.im)


def equal(a: Complex, b: Complex) -> Real:
    return a.re.equals(b.re) & a.im.equals(b.im)


def ordered(strictly: str, name: str, a: Complex, b: Complex) -> Real:
    """NumPy orders by the real parts, and then by the imaginary ones."""
    comparable = ~(op("isnan", a.im) | op("isnan", b.im))
    return (op(strictly, a.re, b.re) & comparable) | (a.re.equals(b.re) & op(name, a.im, b.im))
