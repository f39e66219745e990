"""NumPy programs of overlapping views, writes, rolls and loops, on small squares of integers."""

from tests.fuzz.arrays import random_array
from tests.fuzz.case import Case

SIDE = 6
NAMES = "abcd"
KERNEL = """
@tw.kernel
def add_reversed(target, source):
    for i, j in tw.grid(target.shape):
        target[i, j] += source[source.shape[0] - 1 - i, j]

"""


class Writer:
    """The first two names are arguments. Each name is a square array at all times."""

    def __init__(self, rng):
        self.rng = rng

    def name(self):
        return self.rng.choice(NAMES)

    def run(self, length):
        steps = [step for step in (1, 1, 1, 1, 2, -1) if abs(step) * (length - 1) < SIDE]
        step = self.rng.choice(steps)
        reach = abs(step) * (length - 1)
        low = self.rng.choice([0, SIDE - reach - 1, self.rng.randrange(SIDE - reach)])
        if step > 0:
            return f"{low}:{low + reach + 1}:{step}"
        return f"{low + reach}:{low - 1 if low else ''}:{step}"

    def view(self, shape, of=None):
        turned = self.rng.choice(["", "", "", ".T"])
        return f"{of or self.name()}{turned}[{self.run(shape[0])}, {self.run(shape[1])}]"

    def shape(self):
        return [self.rng.choice([1, 3, 4, 5, 6, 6]) for _ in range(2)]

    def value(self, shape, depth=2):
        pick = self.rng.random()
        if not depth or pick < 0.3:
            return self.view(shape)
        if pick < 0.7:
            left, right = self.value(shape, depth - 1), self.value(shape, depth - 1)
            return f"({left} {self.rng.choice('+-*')} {right})"
        if pick < 0.75:
            return f"({self.value(shape, depth - 1)} + {self.name()}.sum({self.rows(shape)}))"
        return self.view(shape, self.joined(depth - 1))

    def rows(self, shape):
        return "axis=1, keepdims=True" if shape[0] == SIDE else ""

    def joined(self, depth):
        whole, axis, cut = (
            self.value([SIDE, SIDE], depth),
            self.rng.randrange(2),
            self.rng.randint(1, 5),
        )
        first, second = ([SIDE, n][:: 1 if axis else -1] for n in (cut, SIDE - cut))
        first, second = self.value(first, depth), self.value(second, depth)
        halves = f"{self.value([6, 3], 1)}, {self.value([6, 3], 1)}"
        mode = self.rng.choice(["edge", "constant"])
        return self.rng.choice(
            [
                f"np.roll({whole}, {self.rng.randint(-2, 2)}, {axis})",
                f"np.roll({whole}, (1, -1), (0, 1))",
                f"np.pad({self.value([4, 4], depth)}, 1, '{mode}')",
                f"np.concatenate([{first}, {second}], {axis})",
                f"np.stack([{halves}], 2).reshape(6, 6).copy()",
            ]
        )

    def statement(self):
        shape, name, square = self.shape(), self.name(), [SIDE, SIDE]
        row, other = self.rng.randrange(SIDE), self.name()
        return self.rng.choice(
            [
                *[f"{self.view(shape)} = {self.value(shape)}"] * 4,
                *[f"{self.view(shape)} += {self.value(shape)}"] * 2,
                f"{self.view(shape)} = {self.rng.randrange(9)} + turn",
                f"{name} -= {self.value(square)}",
                f"{name}[...] = {self.value(square)}",
                f"{name} = {self.value(square)} + 1",
                f"{name} = {self.joined(1)}.copy()",
                f"{name} = {other}.copy()",
                f"add_reversed({self.view(shape)}, {self.value(shape)}.copy())",
                f"e = {self.rng.choice([other + ' * 2', 'np.zeros_like(a)'])}; "
                f"e[1:] += {self.value([5, 6])}; e[:, :5] -= {self.value([6, 5])}; {name} = e",
                f"e = np.zeros_like(a); e[1:, :5] = {self.value([5, 5])}; {name} = {other} + e",
                f"kept.append(np.stack([{name}[n % 6] + n for n in range(18)], 1))",
                f"{name}, {other} = {other}, {name}",
                f"{name} = np.zeros(({SIDE}, {SIDE}), np.int64)",
                f"{name}[::2] = {self.value([3, 6])}; {name}[1::2] = {self.value([3, 6])}",
                f"{name}[(turn + {row}) % {SIDE}] = {other}[turn % {SIDE}] * 3",
                f"{name}[order[:3]] = {self.value([3, 6])}",
                f"np.add.at({name}, ({other}[{row}] % {SIDE}, order), {self.name()}[0].copy())",
                f"{name}[:, {row}] += {other}[order, order[::-1]]",
                f"kept.append({self.view(shape)}.copy())",
                f"kept.append({name}[unchecked]); {other} += kept[-1]",
                f"kept.append({self.value(shape)}.sum())",
            ]
        )

    def source(self):
        def block(indent):
            return [indent + self.statement() for _ in range(self.rng.randint(1, 4))]

        returned = ", ".join(self.rng.sample(NAMES, self.rng.randint(1, 3)))
        lines = [
            "def f(a, b, unchecked):",
            f"    order = unchecked % {SIDE}",
            "    c, d, kept, turn = a * 2, np.ones_like(b), [], 0",
            *block("    "),
            f"    for turn in range({self.rng.choice([1, 2, 3, 5])}):",
            *block("        "),
            *block("    "),
            f"    return {returned}, *kept",
        ]
        return KERNEL * ("add_reversed" in "".join(lines)) + "\n".join(lines)


def write(rng, most):
    a, b = (random_array(rng, "i8", [SIDE, SIDE], written=True, values=(-9, 9)) for _ in "ab")
    order = random_array(rng, "i8", [SIDE], values=(0, SIDE))
    return Case("jit", Writer(rng).source(), (a, b, order))
