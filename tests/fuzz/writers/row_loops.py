"""Kernels with loops along rows, only some of which may become reductions or run in lanes."""

from tests.fuzz.arrays import random_array
from tests.fuzz.case import Case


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
        "def f(x, w, out):",
        f" for i in {outer}:",
        "  a, b = x[i, 1] * 1, x[i, 2] * 1",
        f"  for j in range({begin}, x.shape[1] - 1):",
        *(f"   {line}" for line in body),
        "  out[i, 0] = a - 2 * b",
    ]
    return "\n".join(lines)


def write(rng, most):
    loop = rng.choice(["grid", "tiles"])
    shape = rng.choice([1, 5, 5, 19]), rng.choice([3, 9, 45, 45, 70])
    x = random_array(rng, rng.choice(["i8", "i8", "f8"]), shape, values=(-9, 9))
    w = random_array(rng, "i8", shape[1:], values=(0, shape[1]))
    out = random_array(rng, x.dtype, shape, written=True)
    return Case("kernel", _source(rng, f"tw.{loop}(len(x))", loop == "grid"), (x, w, out))
