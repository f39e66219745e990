"""The reference: runs a case in plain Python and NumPy, with none of the compiler."""

import ast
import itertools
import math
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np

from tests.fuzz.arrays import Array, made

MOST_STEPS = 2_000_000
LARGEST_EXACT = {"float16": 2**11, "bfloat16": 2**8}


class Undefined(Exception):
    """The program has no one right result, so it can prove nothing."""


class _Tile(np.ndarray):
    begin = property(lambda self: int(self[0]))
    end = property(lambda self: int(self[-1]) + 1)


class _Memory:
    """A kernel's argument: indices give outer products, loads copy, and halves are widened."""

    def __init__(self, array):
        self.array, self.shape, self.size = array, array.shape, array.size

    def __len__(self):
        return len(self.array)

    def places(self, index):
        parts = index if isinstance(index, tuple) else (index,)
        places = []
        for part, extent in zip(parts, self.shape, strict=True):
            if isinstance(part, slice) and max(abs(part.start or 0), abs(part.stop or 0)) > extent:
                raise IndexError("a kernel's slices are not clipped")
            places.append(np.arange(extent)[part] if isinstance(part, slice) else np.asarray(part))
        rank = sum(place.ndim for place in places)
        for n, place in enumerate(places):
            rank -= place.ndim
            places[n] = place.reshape(place.shape + (1,) * rank)
        return tuple(places)

    def __getitem__(self, index):
        loaded = self.array[self.places(index)]
        return loaded.astype(np.float32) if "float16" in loaded.dtype.name else loaded

    def __setitem__(self, index, value):
        self.array[self.places(index)] = value


def _atomic(ufunc, memory, index, value):
    ufunc.at(memory.array, memory.places(index), np.asarray(value).astype(memory.array.dtype))


def _spaces(begin, end):
    if end is None:
        begin, end = np.zeros_like(begin).tolist(), begin
    return list(map(range, np.atleast_1d(begin), np.atleast_1d(end))), np.ndim(end) > 0


def _language(tile_size):
    def grid(begin, end=None):
        ranges, is_tuple = _spaces(begin, end)
        return itertools.product(*ranges) if is_tuple else ranges[0]

    def tiles(begin, end=None, size=None):
        ranges, is_tuple = _spaces(begin, end)
        cuts = [
            [np.array(each[n : n + tile_size]).view(_Tile) for n in range(0, len(each), tile_size)]
            for each in ranges
        ]
        return itertools.product(*cuts) if is_tuple else cuts[0]

    def full(shape, value, dtype):
        parts = shape if isinstance(shape, tuple) else (shape,)
        return np.full([n.size if isinstance(n, _Tile) else n for n in parts], value, dtype)

    return SimpleNamespace(
        grid=grid,
        tiles=tiles,
        full=full,
        zeros=lambda shape, dtype: full(shape, 0, dtype),
        choice=lambda *options: options[0],
        kernel=lambda function: function,
        atomic_add=partial(_atomic, np.add),
        atomic_min=partial(_atomic, np.minimum),
        atomic_max=partial(_atomic, np.maximum),
    )


def run(case, tile_size=1 << 30, watch=None):
    """The function's results, and its arguments as it left them."""
    scope = {"np": np, "math": math, "tw": _language(tile_size), "_watch": watch}
    exec(compile(watch.tree if watch else case.text(), "<plain>", "exec"), scope)
    given = arguments = made(case.arguments)
    if case.front == "kernel":
        given = [_Memory(each) if isinstance(each, np.ndarray) else each for each in arguments]
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "invalid value encountered in cast")
        return scope["f"](*given) or (), arguments


class _Watch(ast.NodeTransformer):
    """Sees each value, and refuses those whose last bits depend on the order of the work."""

    def __init__(self, source):
        self.steps, self.unseen = itertools.count(), set()
        self.tree = ast.fix_missing_locations(self.visit(ast.parse(source)))

    def _wrap(self, node):
        self.unseen.add(node.lineno)
        arguments = [self.generic_visit(node), ast.Constant(node.lineno)]
        return ast.Call(ast.Name("_watch", ast.Load()), arguments, [])

    visit_BinOp = visit_Call = visit_Compare = _wrap

    def __call__(self, value, line):
        self.unseen.discard(line)
        if next(self.steps) > MOST_STEPS:
            raise Undefined("it may never end")
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fcV":
            most = LARGEST_EXACT.get(value.dtype.name, 2**20)
            if (abs(value[np.isfinite(value)]) > most).any():
                raise Undefined("a float is too large to be exact")
        return value


def _is_well_conditioned(case):
    """NumPy's own rounding must stay well within the tolerance."""
    wide = [x._replace(dtype="f8") if isinstance(x, Array) else x for x in case.arguments]
    pairs = zip(run(case)[0], run(case._replace(arguments=tuple(wide)))[0], strict=True)
    return all(np.allclose(a, b, case.tolerance / 8, case.tolerance / 8) for a, b in pairs)


def defined(case, every_line=False):
    """Whether the case runs, in exact arithmetic, and gives the same for any size of tile."""
    try:
        if case.tolerance:
            return _is_well_conditioned(case)
        watch = _Watch(case.text())
        outcome = run(case, watch=watch)
        if "tw.tiles" in case.source:
            longest = max(n for each in outcome[1] for n in (*np.shape(each), 0))
            cut = run(case, longest // 3 + 1)
            pairs = zip(cut[1], outcome[1], strict=True)
            if not all(np.array_equal(*pair, equal_nan=True) for pair in pairs):
                return False
    except Exception:
        return False
    return not (every_line and watch.unseen)
