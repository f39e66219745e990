"""Kernels over tiles: stencils, gathers, reductions, products, scans, carried tiles and atomics.

A value is written for given axes, and arguments are invented as the text needs them.
"""

import itertools
import math
import re
from typing import NamedTuple

from tests.fuzz import plain
from tests.fuzz.arrays import random_array
from tests.fuzz.case import Case, indented

LENGTHS = [1, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 24, 31, 33, 40, 64, 65, 100, 130, 257, 600, 2100]
MIXES = [
    ["float32"],
    ["float32", "float64", "int32", "int64"],
    ["float32", "float32", "float16", "bfloat16"],
    ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "bool"],
    ["float32", "float64", "float16", "int8", "uint8", "int16", "int32", "int64", "bool"],
]
UNARY = [
    *("(-{})", "abs({})", "np.sign({})", "np.square({})", "({} * n)", "({} + 1)", "({} % 3)"),
    *("({} // 2)", "np.clip({}, 0, 2)", "np.floor({} / 2)", "({} > 0)", "(~{})", "({} >> 1)"),
    *("np.isnan({})", "({} * tw.choice(2, 2 * 1))", "(lambda t: t + t)({})"),
]
BINARY = [
    *(f"({{}} {sign} {{}})" for sign in ("+", "+", "+", "-", "*", "*", "<", "==", "^", "&")),
    *(f"np.{name}({{}}, {{}})" for name in ("maximum", "minimum", "fmax", "logical_or")),
]
REDUCTIONS = ["sum", "sum", "sum", "max", "min", "argmax", "argmin", "any", "all"]


class Axis(NamedTuple):
    name: str
    kind: str
    """`tile`, `point` or `slice`."""
    length: int
    used: str = ""
    """How much of a slice is used, if that is known only inside the kernel."""


def _visible(axes):
    return tuple(axis for axis in axes if axis.kind != "point")


class Writer:
    def __init__(self, rng, most):
        self.rng, self.most, self.dtypes = rng, most, rng.choice(MIXES)
        self.extremes = rng.random() < 0.15
        self.numbers = itertools.count()
        self.arguments, self.readable, self.written = {"n": 2}, [], []
        self.loops, self.locals = [], []

    def case(self):
        rng, body = self.rng, []
        for _ in range(rng.choice([1, 1, 1, 2, 3])):
            lines = self._parallel_loop()
            if rng.random() < 0.12:
                around = rng.choice(["for _ in range(n):", "for _ in range(2):", "if n > 1:"])
                lines = [around, *indented(lines)]
            body += lines
            self.readable += self.written
        source = "\n".join([f"def f({', '.join(self.arguments)}):", *indented(body)])
        return Case("kernel", source, tuple(self.arguments.values()))

    def _axis(self, kind, beside=()):
        room = self.most // math.prod(axis.length for axis in {*self.loops, *beside})
        lengths = [n for n in LENGTHS if n <= max(room, 3) and (kind != "point" or n < 50)]
        lengths += [axis.length for axis in self.loops if axis.length <= room] * 3
        return Axis(f"{kind[0]}{next(self.numbers)}", kind, self.rng.choice(lengths))

    def _inner(self, beside):
        """An axis to reduce, whose length may differ from point to point."""
        axis, points = self._axis("slice", beside), [a for a in self.loops if a.kind == "point"]
        if self.rng.random() < (0.4 if points else 0.05):
            count = self.rng.choice(points).name if points else "n"
            return axis._replace(used=f"{count} * 7 % {axis.length} + 1")
        return axis

    def _array(self, shape, dtype=None, **fields):
        name, dtype = f"a{next(self.numbers)}", dtype or self.rng.choice(self.dtypes)
        if "values" not in fields:
            fields["values"] = (0, 4) if dtype[0] == "u" else (-3, 4)
            fields["extremes"] = self.extremes and self.rng.random() < 0.5
        self.arguments[name] = random_array(self.rng, dtype, shape, **fields)
        return name

    def _input(self, shape):
        known = [name for name in self.readable if self.arguments[name].shape == tuple(shape)]
        if not known or self.rng.random() < 0.3:
            known = [self._array(shape)]
            self.readable += known
        return self.rng.choice(known)

    def _extent(self, axis):
        if axis.used:
            return axis.used
        for name, array in self.arguments.items():
            if axis.length in getattr(array, "shape", ()):
                return f"{name}.shape[{array.shape.index(axis.length)}]"
        return f"len({self._input([axis.length])})"

    def _index(self, axis, written=False):
        """An index along the axis, and the extent that it needs."""
        name, n = axis.name, axis.length
        if axis.used:
            return self.rng.choice([(f": {axis.used}", n), (f"n : n + {axis.used}", n + 2)])
        if axis.kind == "slice":
            others = [("1:-1", n + 2), ("2:", n + 2), ("::2", 2 * n), (f"n : n + {n}", n + 2)]
            return self.rng.choice([(":", n)] * 9 + others + [("::-1", n)])
        forms = [(name, n)] * 12 + [(f"{name} + {k}", n + 2) for k in ("1", "2", "n")]
        forms += [(f"2 * {name}", 2 * n), (f"{n - 1} - {name}", n)]
        if not written and self.rng.random() < 0.08:
            dtype = self.rng.choice(["int64", "int32", "uint8"])
            return f"{self._array([n], dtype, values=(0, 9))}[{name}]", 9
        return self.rng.choice(forms)

    def _load(self, axes):
        rng, order = self.rng, list(axes)
        if rng.random() < 0.25:
            rng.shuffle(order)
        parts = [self._index(axis) for axis in order]
        points = [self._index(a) for a in self.loops if a.kind == "point" and rng.random() < 0.7]
        if rng.random() < 0.1 or not parts + points:
            points.append((rng.choice(["0", "-1", "n"]), 3))
        for point in points:
            parts.insert(rng.choice([0, 0, len(parts)]), point)
        indices, shape = zip(*parts, strict=True)
        text = f"{self._input(shape)}[{', '.join(indices)}]"
        if order == list(axes):
            return text
        return f"np.transpose({text}, {tuple(map(order.index, axes))})"

    def _spread(self, axes, depth):
        """A value that only broadcasts to the axes."""
        kept = tuple(axis for axis in axes if self.rng.random() < 0.7)
        text = self.value(kept, depth)
        if kept == axes[len(axes) - len(kept) :]:
            return text
        return f"{text}[{', '.join(':' if axis in kept else 'None' for axis in axes)}]"

    def _cast(self, text, dtype):
        # A float outside an integer's range has no defined cast.
        if dtype.startswith(("int", "uint")) and any("float" in each for each in self.dtypes):
            text = f"{text}.astype(np.int64)"
        return f"{text}.astype(np.{'float32' if 'float16' in dtype else dtype})"

    def _leaf(self, axes):
        named = [name for name, own in self.locals if own == axes]
        if named and self.rng.random() < 0.6:
            return self.rng.choice(named)
        if len(axes) == 1 and self.rng.random() < 0.1:
            is_tile = axes[0].kind == "tile"
            return f"({axes[0].name if is_tile else f'np.arange({self._extent(axes[0])})'} % 5)"
        return self._load(axes)

    def value(self, axes, depth):
        rng = self.rng
        if depth <= 0:
            return self._leaf(axes)
        depth -= rng.choice([1, 1, 2])
        kinds = ["unary", "binary", "binary", "binary", "where", "cast", "gather"]
        kinds += ["reduce", "reduce", "product", "part"] * (len(axes) < 3)
        slices = [n for n, axis in enumerate(axes) if axis.kind == "slice"]
        match rng.choice(kinds + ["scan", "centre"] * bool(slices)):
            case "unary":
                return rng.choice(UNARY).format(self.value(axes, depth))
            case "binary":
                operands = [self.value(axes, depth), self._spread(axes, depth)]
                return rng.choice(BINARY).format(*rng.sample(operands, 2))
            case "where":
                test, other = self._spread(axes, depth), self._spread(axes, 0)
                return f"np.where({test} > 0, {self.value(axes, depth)}, {other})"
            case "cast":
                return self._cast(self.value(axes, depth), rng.choice(self.dtypes))
            case "gather":
                return f"{self._input([9])}[{self.value(axes, depth)}.astype(np.int64) % 9]"
            case "product":
                return self._product(axes, self._inner(axes), depth)
            case "scan":
                return f"np.cumsum({self.value(axes, depth)}, axis={rng.choice(slices)})"
            case "centre":
                own, name = self.value(axes, depth), rng.choice(["sum", "max"])
                return f"({own} - {own}.{name}(axis={rng.choice(slices)}, keepdims=True))"
            case kind:
                at, extra = rng.randint(0, len(axes)), self._inner(axes)
                wider = self.value((*axes[:at], extra, *axes[at:]), depth)
                if kind == "part":
                    return f"({wider} * 1)[{':, ' * at}{rng.choice(['0', '-1'])}]"
                return f"{wider}.{rng.choice(REDUCTIONS)}(axis={at})"

    def _product(self, axes, inner, depth):
        cut = max(len(axes) - 1, self.rng.randint(0, len(axes)) if len(axes) < 2 else 0)
        left = self.value((*axes[:cut], inner), depth)
        return f"({left} @ {self.value((inner, *axes[cut:]), depth)})"

    def _header(self, axes):
        names, ends = ", ".join(a.name for a in axes), ", ".join(map(self._extent, axes))
        ends = f"({ends})" if axes[1:] else ends
        if self.rng.random() < 0.1:
            ends = f"{(1,) * len(axes) if axes[1:] else 1}, {ends}"
        if axes[0].kind == "point":
            is_range = self.loops and self.rng.random() < 0.7
            return f"for {names} in {'range' if is_range else 'tw.grid'}({ends}):"
        if self.rng.random() < 0.15:
            sizes = tuple(self.rng.choice([None, 1, 3, 4, 16, 20]) for _ in axes)
            ends += f", size={sizes if axes[1:] else sizes[0]}"
        return f"for {names} in tw.tiles({ends}):"

    def _inside(self, axes, write_body):
        header, before = self._header(axes), (self.loops, self.locals)
        self.loops, self.locals = [*self.loops, *axes], list(self.locals)
        lines = [header, *indented(write_body())]
        self.loops, self.locals = before
        return lines

    def _parallel_loop(self):
        axes, kind = [], self.rng.choice(["tile", "tile", "tile", "point"])
        for _ in range(self.rng.choice([1, 1, 1, 2, 2, 3][: 6 if kind == "tile" else 4])):
            axes.append(self._axis(kind, axes))
        return self._inside(axes, lambda: self._block(self.rng.choice([0, 1, 1, 2])))

    def _block(self, count):
        rng, axes = self.rng, _visible(self.loops)
        if len(axes) < 3 and rng.random() < 0.4:
            axes = (*axes, self._axis("slice"))
        lines = [line for _ in range(count) for line in self._local(axes)]
        if rng.random() < 0.06:
            lines += [f"if {self.value((), 0)} == 1:", "    continue"]
        if len(self.loops) < 2 and len(axes) < 2 and rng.random() < 0.2:
            inner = self._axis(rng.choice(["tile", "tile", "point"]))
            return lines + self._inside([inner], lambda: self._block(rng.randrange(2)))
        for _ in range(rng.choice([1, 1, 2])):
            effect = self._atomic(axes) if rng.random() < 0.2 else self._store(axes)
            if rng.random() < 0.1:
                effect = [f"if {self.value((), 1)} > 0:", *indented(effect)]
            lines += effect
        return lines

    def _local(self, axes):
        rng, name, dtype = self.rng, f"v{next(self.numbers)}", self.rng.choice(self.dtypes)
        if rng.random() < 0.3:
            axes = axes[:-1]
        shape = "".join(f"{a.name if a.kind == 'tile' else self._extent(a)}, " for a in axes)
        start = f"tw.full(({shape}), 1, np.float32)" if axes and rng.random() < 0.5 else None
        lines = [f"{name} = {self._cast(start or self.value(axes, 2), dtype)}"]
        kind = rng.choice(["plain", "if", "while", "column", "triangle", *["tiles", "points"] * 2])
        # With extremes, zero times infinity would show which tiles were visited.
        is_plain = len(axes) in (1, 2) and not self.extremes
        if kind == "triangle" and is_plain and axes[0].kind == "tile":
            lines += self._triangle(name, axes, dtype)
        if kind == "tiles" and len(axes) < 3:
            inner = self._axis("tile", axes)
            lines += self._inside([inner], lambda: self._fold(name, axes, inner, dtype))
        self.locals.append((name, axes))

        def update():
            return [f"{name} = {self._cast(f'({name} + {self.value(axes, 2)} % 5)', dtype)}"]

        if kind == "points":
            lines += self._inside([self._axis("point", axes)._replace(length=7)], update)
        elif kind == "if":
            lines += [f"if {self.value((), 1)} > 0:", *indented(update())]
        elif kind == "while":
            lines += ["w = 0", f"while w < min({self.value((), 0)} + 1, 3):"]
            lines += indented(["w += 1", *update()])
        elif kind == "column" and axes and axes[-1].kind == "slice":
            value = self._cast(self.value(axes[:-1], 1), dtype)
            lines += [f"{name}[{':, ' * (len(axes) - 1)}{rng.choice(['0', '-1'])}] = {value}"]
        return lines

    def _fold(self, name, axes, inner, dtype):
        how = self.rng.choice(["product", "product", "sum", "max"])
        if how == "product":
            return [f"{name} += {self._cast(self._product(axes, inner, 1), dtype)}"]
        at = self.rng.randint(0, len(axes))
        terms = self._cast(self.value((*axes[:at], inner, *axes[at:]), 2), dtype)
        if how == "sum":
            return [f"{name} += {self._cast(f'{terms}.sum(axis={at})', dtype)}"]
        return [f"{name} = np.maximum({name}, {terms}.max(axis={at}))"]

    def _triangle(self, name, axes, dtype):
        """A sum that stops at the diagonal, as causal attention does."""
        outer, inner = axes[0].name, axes[0]._replace(name=f"t{next(self.numbers)}")
        mask = f"({outer}[:, None] >= {inner.name}[None, :])"
        left = f"np.where({mask}, {self._cast(self.value((axes[0], inner), 1), dtype)}, False)"
        right = self._leaf((inner, *axes[1:]))
        step = f"{name} += {self._cast(f'({left} @ {right})', dtype)}"
        return [f"for {inner.name} in tw.tiles({outer}.end):", *indented([step])]

    def _store(self, axes):
        points = [axis for axis in self.loops if axis.kind == "point"]
        axes = tuple(self.rng.sample(axes, len(axes))) if self.rng.random() < 0.15 else axes
        value = self.value(axes, self.rng.choice([1, 2, 2, 3]))
        indices, shape = zip(*(self._index(axis, True) for axis in (*points, *axes)), strict=True)
        name = self._array(shape, written=True)
        self.written.append(name)
        sign = self.rng.choice(["=", "=", "=", "+="])
        return [f"{name}[{', '.join(indices)}] {sign} {self._cast(value, self._dtype(name))}"]

    def _atomic(self, axes):
        rng = self.rng
        dtype = rng.choice([d for d in self.dtypes if "float16" not in d and d != "bool"])
        how = rng.choice(["add", "add", "min", "max"])
        value = self._cast(self.value(axes, 1), dtype)
        if axes and rng.random() < 0.5:
            index, extent = self._index(axes[-1])
        else:
            index, extent = f"{self.value(axes, 0)}.astype(np.int64) % 7", 7
        name = self._array([extent], dtype, written=True)
        self.arguments[name] = self.arguments[name]._replace(unaligned=False)
        self.written.append(name)
        return [f"tw.atomic_{how}({name}, {index}, {value})"]

    def _dtype(self, name):
        return self.arguments[name].dtype


def write(rng, most):
    # Python finds no wrong types in a line that it does not run.
    while not plain.defined(case := Writer(rng, most // 8).case(), every_line=True):
        pass
    extent = rng.choice([n for each in case.arguments[1:] for n in each.shape])
    if rng.random() < 0.1 and _may_be_zero(case, extent):
        return case.resized({extent: 0})
    return case


def _may_be_zero(case, extent):
    """The compiler also reads the lines that an empty array keeps Python from."""
    has_fixed_index = extent == 3 or re.search(r"\* 1\)\[|v\d+\[.*\] =", case.source)
    is_free = all(plain.defined(case.resized({extent: n}), every_line=True) for n in (2, 11))
    return is_free and not has_fixed_index and plain.defined(case.resized({extent: 0}))
