"""Recipes for arguments: small whole numbers, in any dtype and layout."""

from typing import NamedTuple

import ml_dtypes  # noqa: F401  (It teaches NumPy the name "bfloat16".)
import numpy as np


class Array(NamedTuple):
    dtype: str
    shape: tuple
    seed: int = 0
    values: tuple = (-3, 4)
    """The range that the elements are drawn from."""
    steps: tuple = ()
    """The step of each dimension through memory. 0 broadcasts."""
    order: tuple = ()
    """The dimensions in memory, outermost first."""
    unaligned: bool = False
    read_only: bool = False
    extremes: bool = False
    """Some elements are NaN or infinite, or at the ends of an integer's range."""

    def __repr__(self):
        fields = self._asdict().items()
        changed = [f"{k}={v!r}" for k, v in fields if self._field_defaults.get(k, v) != v]
        return f"Array({', '.join([repr(self.dtype), repr(self.shape), *changed])})"

    def make(self):
        steps = self.steps or (1,) * len(self.shape)
        order = self.order or range(len(self.shape))
        room = [n * abs(step) or min(n, 1) for n, step in zip(self.shape, steps, strict=True)]
        packed = [("pad", "u1", (int(self.unaligned),)), ("value", self.dtype)]
        memory = np.zeros([room[d] for d in order], packed)["value"].transpose(np.argsort(order))
        view = memory[*(slice(None, None, step or 1) for step in steps), ...]
        view[...] = self._elements(view.shape)
        if 0 in steps:
            return np.broadcast_to(view, self.shape)
        view.flags.writeable = not self.read_only
        return view

    def _elements(self, shape):
        rng, dtype = np.random.default_rng(self.seed), np.dtype(self.dtype)
        values = rng.integers(*self.values, shape)
        if dtype.kind == "c":
            values = values + 1j * np.flip(values)
        values = np.asarray(values > 0 if dtype.kind == "b" else values).astype(dtype)
        if self.extremes and dtype.kind in "fiu":
            ends = [np.nan, np.inf, -np.inf, -0.0] if dtype.kind == "f" else _ends_of(dtype)
            rare = rng.random(shape) < 3 / max(12, *shape[-1:], 0)
            values = np.where(rare, rng.choice(np.array(ends, dtype), shape), values)
        return values


def _ends_of(dtype):
    limits = np.iinfo(dtype)
    return [limits.min, limits.min + 1, limits.max, limits.max // 2 + 1]


def random_array(rng, dtype, shape, *, written=False, **fields):
    layouts = ["C", "C", "C", "permuted", "strided", "both", "unaligned"]
    layout = rng.choice(layouts + ["broadcast"] * (not written))
    if layout == "broadcast":
        fields["steps"] = tuple(rng.choice([0, 1]) for _ in shape)
    if layout in ("strided", "both"):
        fields["steps"] = tuple(rng.choice([1, 1, -1, 2, -3]) for _ in shape)
    if layout in ("permuted", "both"):
        fields["order"] = tuple(rng.sample(range(len(shape)), len(shape)))
    fields |= {"unaligned": layout == "unaligned", "read_only": not written and rng.random() < 0.1}
    return Array(dtype, tuple(shape), rng.randrange(1000), **fields)


class Same(NamedTuple):
    """An earlier argument's memory, perhaps from its other end."""

    position: int
    flipped: bool = False


def made(arguments, placed=lambda array: array):
    values = []
    for each in arguments:
        if isinstance(each, Same):
            earlier = values[each.position]
            values.append(np.flip(earlier) if each.flipped else earlier)
        else:
            values.append(placed(each.make()) if isinstance(each, Array) else each)
    return values
