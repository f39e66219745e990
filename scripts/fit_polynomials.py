"""Writes the CPU back end's `coefficients.py`: minimax polynomials and constants of many bits.

Run `python scripts/fit_polynomials.py` after changing a fit, then the tests of accuracy.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import mpmath as mp

mp.mp.prec = 200

OUTPUT = Path(__file__).parents[1] / "src/tunewright/backends/math/coefficients.py"
PRECISION = {32: 24, 64: 53}
GRID_POINTS = 300


@dataclass(frozen=True)
class Fit:
    """A polynomial close to `function`, whose error reaches the final result times `weight`."""

    name: str
    meaning: str
    function: Callable
    weight: Callable
    interval: tuple
    terms: dict[int, int]
    """How many coefficients each float width gets."""
    adjust: Callable[[list[float], int], list[float]] = lambda coefficients, bits: coefficients


def tail(function, power):
    """For f(x) = x + x**power * p(x), p and the weight that measures f's relative error."""
    return (lambda x: (function(x) - x) / x**power), (lambda x: x**power / function(x))


def odd_tail(function):
    """The same for f(x) = x + x**3 * p(x**2), as functions of x**2."""
    polynomial, weight = tail(function, 3)
    return (lambda z: polynomial(mp.sqrt(z))), (lambda z: weight(mp.sqrt(z)))


def exponential(rate):
    return (lambda r: mp.expm1(r * rate) / r), (lambda r: r / mp.exp(r * rate))


def twice_atanh(z):
    return 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z)


def rounded(number, bits):
    with mp.workprec(bits):
        return float(+number)


def reach_one(coefficients: list[float], bits: int) -> list[float]:
    """Raise the last coefficient until cos(0), as the back end rounds it, is not short of 1."""
    r = mp.mpf(rounded(mp.pi / 2, bits))
    square = rounded(r * r, bits)

    def peak(fused: bool) -> float:
        def fma(a, b, c):
            return rounded(
                mp.fadd(mp.fmul(a, b) if fused else rounded(mp.fmul(a, b), bits), c), bits
            )

        total = 0
        for coefficient in reversed([0, *coefficients]):
            total = fma(total, square, coefficient)
        return fma(total, r, r)

    step = 2.0 ** -(bits + 3) / r ** (2 * len(coefficients) + 1)
    while min(peak(fused=True), peak(fused=False)) < 1:
        coefficients = [*coefficients[:-1], rounded(coefficients[-1] + step, bits)]
    return coefficients


# Reductions round, so their results stray a little past the ideal interval.
HALF_LN2 = mp.ln2 / 2 * 1.0002
AROUND_ONE = (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1)
ATANH_SQUARES = (0, (3 - mp.sqrt(8)) ** 2)

FITS = [
    Fit("EXP", "exp(r) = 1 + r p(r)", *exponential(1), (-HALF_LN2, HALF_LN2), {32: 5, 64: 10}),
    Fit("EXP2", "2**r = 1 + r p(r)", *exponential(mp.ln2), (-0.5, 0.5), {32: 5, 64: 10}),
    Fit(
        "EXPM1",
        "expm1(r) = r + r**2 p(r)",
        *tail(mp.expm1, 2),
        (-HALF_LN2, HALF_LN2),
        {32: 5, 64: 10},
    ),
    Fit(
        "COTH",
        "r coth(r) = 1 + r**2 p(r**2)",
        lambda z: (mp.sqrt(z) * mp.coth(mp.sqrt(z)) - 1) / z,
        lambda z: z,
        (0, (HALF_LN2 / 2) ** 2),
        {32: 2, 64: 5},
    ),
    Fit("LOG1P", "log(1 + f) = f + f**2 p(f)", *tail(mp.log1p, 2), AROUND_ONE, {32: 8}),
    Fit(
        "ATANH",
        "2 atanh(s) = 2 s + s**3 p(s**2)",
        lambda z: (twice_atanh(z) - 2) / z,
        lambda z: z / 2,
        ATANH_SQUARES,
        {64: 7},
    ),
    Fit(
        "LONG_ATANH",
        "2 atanh(s) = 2 s + 2/3 s**3 + s**5 p(s**2)",
        lambda z: (twice_atanh(z) - 2 - 2 * z / 3) / z**2,
        lambda z: z**2 / 2,
        ATANH_SQUARES,
        {32: 3, 64: 7},
    ),
    Fit(
        "SIN",
        "sin(r) = r + r**3 p(r**2)",
        *odd_tail(mp.sin),
        (0, (mp.pi / 2 * 1.06) ** 2),
        {32: 4, 64: 8},
        reach_one,
    ),
    Fit(
        "COT",
        "r cot(r) = 1 + r**2 p(r**2)",
        lambda z: (mp.sqrt(z) * mp.cot(mp.sqrt(z)) - 1) / z,
        lambda z: mp.sqrt(z) * mp.tan(mp.sqrt(z)),
        (0, (mp.pi / 4 * 1.06) ** 2),
        {32: 4, 64: 9},
    ),
    Fit("ASIN", "asin(x) = x + x**3 p(x**2)", *odd_tail(mp.asin), (0, 0.25), {32: 5, 64: 12}),
    Fit("ATAN", "atan(x) = x + x**3 p(x**2)", *odd_tail(mp.atan), (0, 1), {32: 8, 64: 19}),
    Fit("CBRT", "cbrt(x) = p(x)", mp.cbrt, lambda x: 1 / mp.cbrt(x), (0.25, 2), {32: 6, 64: 3}),
    Fit(
        "ERF",
        "-log(erfc(x)) = x + x p(x)",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        # The floor keeps the fit from straying where erf has all but reached 1.
        lambda x: x * (mp.erfc(x) + 1e-14) / mp.erf(x),
        (0, 6),
        {32: 8, 64: 23},
    ),
]


def remez(points, values, weights, terms):
    """The polynomial of least greatest weighted error on the points, by the exchange method."""
    last = len(points) - 1
    reference = [round(last * (k + 0.25) / (terms + 0.5)) for k in range(terms + 1)]
    for _ in range(100):
        rows = [
            [points[i] ** power for power in range(terms)] + [(-1) ** k / weights[i]]
            for k, i in enumerate(reference)
        ]
        *solution, level = mp.lu_solve(mp.matrix(rows), mp.matrix([values[i] for i in reference]))
        errors = [
            weight * (mp.polyval(solution[::-1], x) - value)
            for x, value, weight in zip(points, values, weights, strict=True)
        ]
        worst = max(map(abs, errors))
        if worst <= abs(level) * 1.01:
            return solution
        large = [i for i, error in enumerate(errors) if abs(error) >= abs(level) * 0.9999]
        runs = groupby(large, key=lambda i: errors[i] > 0)
        reference = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
        while len(reference) > terms + 1:
            reference.pop(0 if abs(errors[reference[0]]) < abs(errors[reference[-1]]) else -1)
    raise ArithmeticError("the exchange did not converge")


def fitted(fit: Fit, width: int) -> tuple[list[float], float]:
    """The coefficients and their error. Each is rounded, and the later ones make up for that."""
    low, high = map(mp.mpf, fit.interval)
    angles = ((k + 0.5) / GRID_POINTS for k in range(GRID_POINTS))
    points = [(low + high) / 2 - (high - low) / 2 * mp.cospi(angle) for angle in angles]
    exact = [(x, fit.function(x), abs(fit.weight(x))) for x in points]
    _, values, weights = zip(*exact, strict=True)
    coefficients = []
    for terms in range(fit.terms[width], 0, -1):
        solution = remez(points, values, weights, terms)
        coefficients.append(rounded(solution[0], PRECISION[width]))
        values = [(value - coefficients[-1]) / x for x, value in zip(points, values, strict=True)]
        weights = [weight * abs(x) for x, weight in zip(points, weights, strict=True)]
    coefficients = fit.adjust(coefficients, PRECISION[width])
    errors = (weight * abs(mp.polyval(coefficients[::-1], x) - value) for x, value, weight in exact)
    return coefficients, float(max(errors))


def parts(number, *sizes: int) -> list[float]:
    """Positive floats of so many bits each that sum to the number."""
    found = []
    for size in sizes:
        unit = mp.ldexp(1, mp.frexp(number)[1] - size)
        found.append(float(mp.floor(number / unit) * unit))
        number -= found[-1]
    return found


CONSTANTS = [
    (
        "LN2_PARTS",
        "The first part times any exponent is exact",
        {32: parts(mp.ln2, 15, 24), 64: parts(mp.ln2, 41, 53)},
    ),
    (
        "LOG10_2_PARTS",
        "Likewise for log10(2)",
        {32: parts(mp.log10(2), 15, 24), 64: parts(mp.log10(2), 41, 53)},
    ),
    (
        "TWO_THIRDS_PARTS",
        "2/3 to twice the precision",
        {width: parts(mp.mpf(2) / 3, bits, bits) for width, bits in PRECISION.items()},
    ),
    (
        "PI_PARTS",
        "All positive, which keeps the sign of sin(-0)",
        {width: parts(mp.pi, bits, bits, bits) for width, bits in PRECISION.items()},
    ),
    (
        "PI_SHORT_PARTS",
        "Short enough for exact products without a fused multiply-add",
        {32: parts(mp.pi, 14, 14, 14, 24), 64: parts(mp.pi, 31, 31, 31, 53)},
    ),
]

# Enough for the greatest exponent of float64 and a window of 192 bits below it.
TURN_BITS = 1168


def table(name: str, comment: str, series: dict[int, list[float]]) -> Iterator[str]:
    yield from ("", f"# {comment}.", f"{name} = {{")
    for width, numbers in series.items():
        yield from (f"    {width}: [", *(f"        {n!r}," for n in numbers), "    ],")
    yield "}"


def source() -> Iterator[str]:
    yield '"""Numbers for each float width. Written by scripts/fit_polynomials.py: do not edit."""'
    for fit in FITS:
        results = {width: fitted(fit, width) for width in fit.terms}
        errors = " and ".join(f"{error:.1e}" for _, error in results.values())
        series = {width: numbers for width, (numbers, _) in results.items()}
        yield from table(fit.name, f"{fit.meaning}, within {errors}", series)
    for name, comment, series in CONSTANTS:
        yield from table(name, comment, series)
    yield from ("", f"PI_TIMES_2_TO_61 = {int(mp.nint(mp.ldexp(mp.pi, 61))):#x}")
    with mp.workprec(TURN_BITS + 64):
        digits = f"{int(mp.ldexp(1 / (2 * mp.pi), TURN_BITS)):x}"
    yield from ("", "# 1 / (2 pi), times 2**TURN_BITS.", f"TURN_BITS = {TURN_BITS}", "TURN = int(")
    yield "\n".join(f'    "{line}"' for line in textwrap.wrap(digits, 80)) + ","
    yield from ("    16,", ")")


if __name__ == "__main__":
    OUTPUT.write_text("\n".join(source()) + "\n")
