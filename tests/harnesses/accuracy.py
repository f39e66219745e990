"""Inputs, references and the measure of error for the elementary functions."""

import math
import unittest

import mpmath
import numpy as np

LIMIT = 4
UNARY = (
    "exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan "
    "sinh cosh tanh arcsinh arccosh arctanh cbrt erf"
)
BINARY = "power arctan2 hypot logaddexp logaddexp2"
ANGULAR = "sin cos tan"


def wider(x):
    if x.dtype == np.float64 and np.finfo(np.longdouble).nmant < 63:
        raise unittest.SkipTest("long double is no wider than double here")
    return x.astype(np.float64 if x.dtype == np.float32 else np.longdouble)


def reference(op, *operands):
    if op != "erf":
        return getattr(np, op)(*map(wider, operands))
    if operands[0].dtype == np.float32:
        return np.vectorize(math.erf)(wider(operands[0]))
    with mpmath.workprec(80):
        exact = [mpmath.erf(x) if 0 < abs(x) < 9 else math.erf(x) for x in operands[0].tolist()]
        return wider(np.array([mpmath.nstr(x, 24) for x in exact], "g"))


def edges(dtype):
    info = np.finfo(dtype)
    tiny = [0, info.smallest_subnormal, info.smallest_normal, info.eps]
    modest = [1 - info.epsneg, 1 + info.eps, 0.5, 1, 1.5, 2, 3, 10, np.pi / 2, np.pi]
    large = [2.0**info.nmant + 1, 2.0 ** (info.nmant + 1), info.max, np.inf, np.nan]
    positive = np.array([*tiny, *modest, *large], dtype)
    return np.concatenate([positive, -positive])


def any_bits(rng, dtype, count):
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)


def spread(rng, dtype, count):
    """Every exponent, the reduced ranges, and where methods switch or finite results end."""
    info = np.finfo(dtype)
    sign = rng.choice([-1, 1], count)
    reach = info.maxexp + info.nmant + 4
    families = [
        any_bits(rng, dtype, count),
        *(rng.uniform(-bound, bound, count) for bound in (0.5, 1, 2, 8, reach)),
        sign * 2 ** rng.uniform(-info.nmant - 4, 45, count),
        sign * 2 ** rng.choice([20, 22, 40], count) * rng.uniform(0.5, 1.1, count),
        sign * (1 + rng.uniform(-1, 1, count) * 2 ** rng.uniform(-info.nmant, 0, count)),
        sign * info.smallest_normal * 2 ** rng.uniform(-info.nmant, 4, count),
        sign * np.log(info.max) + rng.uniform(-1, 1, count),
        np.rint(2 ** rng.uniform(0, 42, count)) * np.arccos(np.longdouble(0)),
    ]
    return np.concatenate([family.astype(dtype) for family in families])


def singles(rng, op, dtype, count):
    slow_reference = op == "erf" and dtype == np.float64
    return np.concatenate(
        [edges(dtype), spread(rng, dtype, count // (40 if slow_reference else 1))]
    )


def pairs(rng, op, dtype, count):
    x, y = spread(rng, dtype, count), spread(rng, dtype, count)
    grid_x, grid_y = (axis.ravel() for axis in np.meshgrid(edges(dtype), edges(dtype)))
    partners = [grid_y, y, rng.permutation(y), x * rng.uniform(-3, 3, len(x))]
    if op == "power":
        # Exponents that spread the results over the whole finite range, and whole ones.
        reach = np.finfo(dtype).maxexp * 1.2
        partners[-1] = rng.uniform(-reach, reach, len(x)) / np.log2(abs(x))
        partners[1] = np.rint(partners[-1])
    return np.concatenate([grid_x, x, x, x]), np.concatenate(partners).astype(dtype)


def hardest_angles(dtype):
    """The numerators of a continued fraction come closest to a multiple of half pi."""
    info, angles = np.finfo(dtype), []
    with mpmath.workprec(1400):
        for exponent in [*range(-info.nmant, 0), *range(0, info.maxexp - info.nmant, 7)]:
            rest, before, best = mpmath.frac(mpmath.ldexp(2 / mpmath.pi, exponent)), 0, 1
            while best < 2 ** (info.nmant + 1):
                angles.append(math.ldexp(best, exponent))
                before, best, rest = best, int(1 / rest) * best + before, mpmath.frac(1 / rest)
    return np.array(angles, dtype)


def unit_setter(op, exact, operands):
    """The magnitude whose last place is the unit of error."""
    if not op.startswith("logaddexp"):
        return abs(exact)
    # The result is a sum that can cancel, as in NumPy, so its terms set the unit.
    larger = np.maximum(*operands)
    return np.fmax(np.fmax(abs(exact), abs(larger)), abs(exact - larger))


def ulps(found, exact, magnitude=None):
    """Errors in units of the exact result's last place. Infinity counts as the next power of 2."""
    info = np.finfo(found.dtype)
    beyond = np.ldexp(exact.dtype.type(1), info.maxexp)
    magnitude = abs(exact) if magnitude is None else magnitude
    size = np.clip(magnitude, info.smallest_normal, info.max)
    unit = np.ldexp(exact.dtype.type(1), np.frexp(size)[1] - 1 - info.nmant)
    errors = abs(np.clip(wider(found), -beyond, beyond) - np.clip(exact, -beyond, beyond)) / unit
    errors[np.isnan(errors) | (np.isinf(exact) & (found != exact))] = np.inf
    errors[(magnitude == 0) & (np.signbit(found) != np.signbit(exact))] = np.inf
    errors[np.isnan(found) & np.isnan(exact)] = 0
    return errors
