"""Random nests of branches, loops and exits must do what Python does with them."""

import random
import runpy

import numpy as np
import pytest

from tunewright.language import intrinsics as tw


def number(rng):
    a, b = rng.choice("abc"), rng.choice(["a", "b", "c", "x[a % 7]", "3"])
    return f"({a} {rng.choice('+-*')} {b} + {rng.randrange(5)}) % 11"


def condition(rng):
    test = f"{number(rng)} < {rng.randrange(2, 8)}"
    return (
        f"{test} {rng.choice(['and', 'or not'])} {condition(rng)}" if rng.random() < 0.3 else test
    )


def block(rng, depth, in_loop):
    lines = []
    for _ in range(rng.randint(1, 3)):
        kind = rng.choice(["set", "store", "exit", *["if", "for", "while"] * (depth > 0)])
        if kind == "set":
            lines.append(f"{rng.choice('abc')} = {number(rng)}")
        elif kind == "store":
            lines.append(f"x[b % 7] = {number(rng)}")
        elif kind == "exit":
            leave = rng.choice([f"return {number(rng)}", *["break", "continue"] * 2 * in_loop])
            lines += [f"if {condition(rng)}:", f"    {leave}"] if rng.random() < 0.9 else [leave]
        else:
            over = rng.choice(["range(2)", "range(a % 4)", "range(b % 5, -1, -2)", "(4, 1)"])
            fuel = f"w{depth}"
            lines += {
                "if": [f"if {condition(rng)}:"],
                "for": [f"for {rng.choice('abc')} in {over}:"],
                "while": [
                    f"{fuel} = 0",
                    f"while ({fuel} := {fuel} + 1) < 4 and ({condition(rng)}):",
                ],
            }[kind]
            lines += block(rng, depth - 1, in_loop or kind != "if")
            if rng.random() < 0.4:
                lines += ["else:", *block(rng, depth - 1, in_loop)]
    return [f"    {line}" for line in lines]


def each_row(x, out, f):
    for i in tw.grid(out.size):
        out[i] = f(x[i], i, 1, 2)


@pytest.mark.parametrize("seed", range(60))
def test_random_program(run, tmp_path, seed):
    body = block(random.Random(seed), 3, False)
    path = tmp_path / "program.py"
    path.write_text("\n".join(["def f(x, a, b, c):", *body, "    return a + 11 * b + 121 * c\n"]))
    f = runpy.run_path(str(path))["f"]
    x, out = np.random.default_rng(seed).integers(0, 11, (8, 7)), np.zeros(8, int)
    rows = x.tolist()
    expected = [f(row, i, 1, 2) for i, row in enumerate(rows)]
    run(each_row, x, out, f)
    assert (out.tolist(), x.tolist()) == (expected, rows), path.read_text()
