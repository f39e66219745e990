"""Runs many calls of one ATen op as one compiled graph, and compares each with eager."""

import math
import warnings
from functools import cache
from typing import Any, NamedTuple

import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map_only

import tunewright as tw
from tunewright.integrations.pytorch.decompositions import decompositions
from tunewright.integrations.pytorch.nodes import gives_views, obstacle_to
from tunewright.integrations.pytorch.ops.table import overloads
from tunewright.integrations.pytorch.options import Options
from tunewright.integrations.pytorch.partition import partition
from tunewright.integrations.pytorch.rebuilding import rebuilt

FLOATS = (torch.float32, torch.bfloat16, torch.float64, torch.float16)
DTYPES = (*FLOATS, torch.int64, torch.bool, torch.int32, torch.uint8, torch.int8, torch.int16)
STYLES = ("dense", "strided", "extreme")
_KEEP_GAPS = overloads("copy slice_scatter select_scatter diagonal_scatter")
_EXTREMES = (math.nan, math.inf, -math.inf, 0.0, -0.0, 0.5, -1.0, 100.0, -100.0, 1.0)


class Tensors:
    """`t(3, 4)` is a tensor of this dtype and style, and `t(3, 4, n=1)` another."""

    def __init__(self, dtype, style):
        self.dtype, self.style = dtype, style

    def __call__(self, *shape, n=0, dtype=None):
        return _tensor(shape, dtype or self.dtype, self.style, n)

    @property
    def tame(self):
        """The same, without NaN and infinities."""
        return Tensors(self.dtype, self.style.replace("extreme", "dense"))

    @property
    def bounded(self):
        """The same, with NaN but without infinities."""
        return Tensors(self.dtype, self.style.replace("extreme", "bounded"))

    def mask(self, *shape):
        return self(*shape, n=7, dtype=torch.bool)

    def index(self, extent, *shape, dtype=torch.int64):
        """It repeats no value within `extent` elements."""
        values = (extent - 1 - torch.arange(math.prod(shape))) % max(extent, 1)
        return _in_style(values.to(dtype).reshape(shape), self.style)


@cache
def _tensor(shape, dtype, style, n):
    generator = torch.Generator().manual_seed(n + 16 * len(shape))
    values = torch.randint(-24, 25, shape, generator=generator)
    if dtype.is_floating_point:
        values, extremes = values / 8, torch.tensor(_EXTREMES)
    elif dtype == torch.bool:
        return _in_style(values > 0, style)
    else:  # Without zeros, so that they can divide.
        limits = torch.iinfo(dtype)
        values = torch.where(values == 0, 1, values // 3 | 1 if n else values)
        extremes = torch.tensor([limits.max, limits.min + 1, 1, 2, limits.max - 1])
    if style == "bounded":
        extremes = extremes[~extremes.isinf()]
    if style in ("extreme", "bounded"):
        picks = torch.randint(2 * len(extremes), shape, generator=generator)
        values = torch.where(picks < len(extremes), extremes[picks % len(extremes)], values)
    return _in_style(values.to(dtype), style)


def _in_style(values, style):
    """A strided tensor has gaps, an offset, and its dimensions in reverse order."""
    if style != "strided":
        return values
    room = values.new_zeros((*reversed(values.shape), 2))
    return room[..., 1].permute(tuple(reversed(range(values.ndim)))).copy_(values)


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __str__(self):
        def brief(x):
            return f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}/{x.stride()}"

        return str(tree_map_only(torch.Tensor, brief, (self.args, self.kwargs)))


def call(*args, **kwargs):
    return Call(args, kwargs)


def in_eager(op, each):
    """Its results, or what it raises."""
    if op._schema.is_mutable:
        each = tree_map_only(torch.Tensor, torch.clone, each)
    try:
        with warnings.catch_warnings(action="ignore"):
            return op(*each.args, **each.kwargs)
    except (RuntimeError, IndexError, ValueError, TypeError) as problem:
        return problem


def is_refused(op, each):
    return isinstance(in_eager(op, each), Exception)


def captured(op, calls):
    """The graph of the calls, and its inputs. Views are copied, or nothing would compute them."""
    if op._schema.is_mutable:
        calls = tree_map_only(torch.Tensor, torch.clone, calls)
    tensors = {id(x): x for x in tree_leaves(calls) if isinstance(x, torch.Tensor)}

    def run(*inputs):
        given = dict(zip(tensors, inputs, strict=True))
        bound = tree_map_only(torch.Tensor, lambda x: given[id(x)], calls)
        results = [op(*each.args, **each.kwargs) for each in bound]
        has_gaps = any(x.untyped_storage().nbytes() > x.nbytes for x in inputs)
        is_copied = gives_views(op) or (has_gaps and op in _KEEP_GAPS)
        return tree_map_only(torch.Tensor, torch.clone, results) if is_copied else results

    with FakeTensorMode(static_shapes=True) as mode, warnings.catch_warnings(action="ignore"):
        fakes = [mode.from_tensor(x) for x in tensors.values()]
        return make_fx(run, decompositions())(*fakes), list(tensors.values())


def compiled(module, inputs, device):
    """The results, and the steps that were left to PyTorch."""
    before = tw.stats().fallbacks
    results = rebuilt("sweep", module, Options(device=device))(inputs)
    left = [step for step in partition(module.graph.nodes) if not isinstance(step, list)]
    reasons = [f"{node.target}: {obstacle_to(node)}" for node in left]
    return results, reasons + ["a whole run"] * (tw.stats().fallbacks - before)


def assert_compiled_as_eager(op, calls, device):
    results, left = compiled(*captured(op, calls), device)
    assert left == []
    for each, ours in zip(calls, results, strict=True):
        assert_as_eager(op, each, ours)


def assert_as_eager(op, each, ours):
    """Where eager rounds to halves on the way, its result for float64 may be the nearer one."""
    expected = in_eager(op, each)
    if "empty" in op.name():
        expected = torch.zeros_like(expected)
    try:
        torch.testing.assert_close(ours, expected, equal_nan=True, msg=_naming(each))
    except AssertionError:
        if not any(map(_is_half, tree_leaves(each))):
            raise
        exact = in_eager(op, tree_map_only(torch.Tensor, _in_float64, each))
        for part, precise in zip(tree_leaves(ours), tree_leaves(exact), strict=True):
            rounded = None if precise is None else precise.to(part.dtype)
            torch.testing.assert_close(part, rounded, equal_nan=True, msg=_naming(each))


def _naming(each):
    return lambda text: f"{each}\n{text}"


def _is_half(x):
    return isinstance(x, torch.Tensor) and x.is_floating_point() and x.element_size() == 2


def _in_float64(x):
    return x.double() if x.is_floating_point() else x
