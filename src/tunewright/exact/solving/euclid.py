"""Finds a fraction from its residue, by a Euclid's algorithm that works on the leading bits."""

from __future__ import annotations

_Matrix = tuple[int, int, int, int]

_LEAST_DROP = 48  # For fewer bits, plain steps are quicker.


def reconstruct(residue: int, modulus: int, bound: int) -> tuple[int, int]:
    """A numerator up to `bound` in size and a positive denominator, whose quotient is `residue`.

    If `residue` is n/d in lowest terms, with 2|n| <= bound and 2 * bound * d < modulus, they are
    n and d.
    """
    if residue <= bound:
        return residue, 1
    a, b, (_, v, _, x) = _approach(modulus, residue, bound)
    return b - a, v + x


def _approach(a: int, b: int, floor: int) -> tuple[int, int, _Matrix]:
    """Takes multiples of each from the other, while both stay above `floor`.

    With the matrix (u, v, w, x), the results are u*a - v*b and x*b - w*a. Its entries are under
    max(a, b) / floor. So the matrix that takes the leading 2k + 2 bits down to k + 2 is right for
    the whole numbers too: the bits left out cannot make a result negative.
    """
    u, v, w, x = 1, 0, 0, 1
    while abs(a - b) > floor:
        size = max(a, b).bit_length()
        drop = min(size - floor.bit_length() - 1, size // 4)
        if drop < _LEAST_DROP:
            a, b, step = _take_plain_steps(a, b, floor)
        else:
            shift, top_floor = size - 2 * drop - 2, 1 << (drop + 2)
            top_a, top_b = a >> shift, b >> shift
            if min(top_a, top_b, abs(top_a - top_b)) > top_floor:
                step = _approach(top_a, top_b, top_floor)[2]
            elif a > b:
                step = 1, (a - floor - 1) // b, 0, 1
            else:
                step = 1, 0, (b - floor - 1) // a, 1
            a, b = step[0] * a - step[1] * b, step[3] * b - step[2] * a
        e, f, g, h = step
        u, v, w, x = e * u + f * w, e * v + f * x, g * u + h * w, g * v + h * x
    return a, b, (u, v, w, x)


def _take_plain_steps(a: int, b: int, floor: int) -> tuple[int, int, _Matrix]:
    u, v, w, x = 1, 0, 0, 1
    least = floor + 1
    while True:
        if first := (a - least) // b:
            a -= first * b
            u += first * w
            v += first * x
        if second := (b - least) // a:
            b -= second * a
            w += second * u
            x += second * v
        else:
            return a, b, (u, v, w, x)
