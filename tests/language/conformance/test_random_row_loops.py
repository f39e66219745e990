"""Seeded loops along rows, only some of which may become reductions or run in lanes."""

import os
import random

import numpy as np
import pytest

_SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:12").split(":")))
_ROWS, _COLUMNS = 5, 45


def _term(rng):
    leaves = ["x[i, j]", "x[i, j + 1]", "x[i, 0]", "w[j]", "j", "3"] * 3
    leaves += ["out[i, j]", "out[i, j - 1]", "a", "x[i, w[j]]"]
    first, second = rng.choices(leaves, k=2)
    return rng.choice([first, f"({first} {rng.choice('+-*')} {second}) % 97"])


def _statement(rng, by_points):
    target = rng.choice(["a", "b"])
    forms = [
        f"{target} = {target} + {_term(rng)}",
        f"{target} = np.maximum({target}, {_term(rng)})",
    ]
    forms += [f"{target} += x[i, j] * w[j]", f"out[i, j] = {_term(rng)}"]
    chosen = rng.choice(forms)
    guarded = by_points and rng.random() < 0.3
    return f"if {_term(rng)} % 3 == 0: {chosen}" if guarded else chosen


def _source(rng, outer, by_points):
    begin = rng.choice(["1", "1", "44", "i + 1"] if by_points else ["1", "1", "44"])
    body = [_statement(rng, by_points) for _ in range(rng.randint(1, 3))]
    lines = [
        "def generated(x, w, out):",
        f" for i in {outer}:",
        "  a, b = x[i, 1] * 1, x[i, 2] * 1",
        f"  for j in range({begin}, x.shape[1] - 1):",
        *(f"   {line}" for line in body),
        "  out[i, 0] = a - 2 * b",
    ]
    return "\n".join(lines)


@pytest.mark.parametrize("loop", ["grid", "tiles"])
@pytest.mark.parametrize("seed", _SEEDS)
def test_equals_python(define, results, seed, loop):
    def source(outer):
        return _source(random.Random(seed), outer, loop == "grid")

    data = np.random.default_rng(seed)
    x, w = data.integers(-9, 9, (_ROWS, _COLUMNS)), data.integers(0, _COLUMNS, _COLUMNS)
    expected = np.ones_like(x)
    define(source("range(len(x))"))(x, w, expected)
    for *_, got in results(define(source(f"tw.{loop}(len(x))")), x, w, np.ones_like(x)):
        np.testing.assert_array_equal(got, expected, err_msg=source(loop))
