"""Kernels that inline a helper with nested branches, loops, `else` blocks and early returns."""

from tests.fuzz.arrays import random_array
from tests.fuzz.case import Case, indented

KERNEL = """
    return a + 11 * b + 121 * c

def f(x, out):
    for i in tw.grid(out.size):
        out[i] = helper(x, i, i, 1, 2)
"""


def number(rng):
    a, b = rng.choice("abc"), rng.choice(["a", "b", "c", "x[i, a % 7]", "3"])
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
            lines.append(f"x[i, b % 7] = {number(rng)}")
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
    return indented(lines)


def write(rng, most):
    source = "\n".join(["def helper(x, i, a, b, c):", *block(rng, 3, False)]) + KERNEL
    rows = rng.choice([8, 8, 21])
    x = random_array(rng, "i8", [rows, 7], values=(0, 11), written=True)
    return Case("kernel", source, (x, random_array(rng, "i8", [rows], written=True)))
