"""Grid kernels with nested control flow, whose points part ways."""

from tests.fuzz.arrays import random_array
from tests.fuzz.case import Case, indented

COLUMNS = 3
NAMES = ("a", "b", "c", "u")  # The last starts the same in all points, and may stay so.


class Writer:
    """Values stay small and every loop ends, so that Python's integers are the kernel's."""

    def __init__(self, rng):
        self._rng, self._loops = rng, 0

    def source(self):
        body = ["a, b, c, u = x[i], i, x[-1] - i, n", *self._block(3, NAMES, in_loop=False)]
        body.append("out[i, 0] += a + 100 * b + 10_000 * c + 1_000_000 * u")
        loop = ["for i in tw.grid(len(x)):", *indented(body)]
        return "\n".join(["def f(x, n, out, tally):", *indented(loop)])

    def _value(self, names, depth=2):
        rng = self._rng
        if depth == 0 or rng.random() < 0.3:
            return rng.choice([*names, *names, "n", "i", "x[i]", str(rng.randint(-3, 9))])
        p, q = self._value(names, depth - 1), self._value(names, depth - 1)
        forms = [f"({p} {sign} {q})" for sign in "+-*^"]
        forms += [f"min({p}, {q})", f"({p} // 3)", f"x[{p} % len(x)]", f"out[i, {p} % {COLUMNS}]"]
        forms += [f"({p} if {self._test(names, 0)} else {q})"]
        forms += [f"(x[{p}] if 0 <= {p} < len(x) else {q})"] * (not p.startswith("-"))
        return rng.choice(forms)

    def _test(self, names, depth=1):
        rng = self._rng
        if depth and rng.random() < 0.4:
            joint = rng.choice(["and", "or", "and not"])
            return f"({self._test(names, 0)} {joint} {self._test(names, 0)})"
        p, q = self._value(names, depth), self._value(names, 0)
        return rng.choice([f"{p} < {q}", f"{p} >= {q}", f"{p} % 3 == 0", f"{p} % 2 != 0"])

    def _block(self, depth, names, in_loop):
        count = self._rng.randint(1, 3) + (depth == 3)
        return [line for _ in range(count) for line in self._statement(depth, names, in_loop)]

    def _statement(self, depth, names, in_loop):
        rng, value, test = self._rng, self._value(names), self._test(names)
        kinds = ["assign", "assign", "swap", "store", "atomic", *["leave"] * in_loop]
        match rng.choice(kinds + ["if", "if", "for", "while"] * min(depth, 2)):
            case "assign":
                return [f"{rng.choice(NAMES)} = {value} % 61 - 9"]
            case "swap":
                return ["{0}, {1} = {1}, {0}".format(*rng.sample(NAMES, 2))]
            case "store":
                return [f"out[i, {self._value(names, 0)} % {COLUMNS}] = {value} % 97"]
            case "atomic":
                return [f"tw.atomic_add(tally, {self._value(names, 0)} % len(tally), {value})"]
            case "leave":
                return [f"if {test}:", f"    {rng.choice(['break', 'continue'])}"]
            case "if":
                lines = [f"if {test}:", *indented(self._block(depth - 1, names, in_loop))]
                if rng.random() < 0.5:
                    lines += ["else:", *indented(self._block(depth - 1, names, in_loop))]
                return lines
            case kind:
                return self._loop(kind, depth, names)

    def _loop(self, kind, depth, names):
        self._loops += 1
        counter, bound = f"k{self._loops}", f"{self._value(names, 1)} % 5"
        body = indented(self._block(depth - 1, (*names, counter), in_loop=True))
        if kind == "while":
            header = f"while {counter} < {bound} or ({counter} < 3 and {self._test(names)}):"
            return [f"{counter} = 0", header, f"    {counter} += 1", *body]
        other = f"{self._value(names, 0)} % 3"
        limits = self._rng.choice([bound, f"{other}, {bound}", f"{bound}, -1, -1 - {other}"])
        return [f"for {counter} in range({limits}):", *body]


def write(rng, most):
    length, values = rng.choice([1, 3, 8, 17, 43, 43, 70]), (-9, 10)
    x = random_array(rng, "i8", [length], values=values)
    out = random_array(rng, "i8", [length, COLUMNS], values=values, written=True)
    tally = random_array(rng, "i8", [5], written=True)._replace(unaligned=False)
    return Case("kernel", Writer(rng).source(), (x, 4, out, tally))
