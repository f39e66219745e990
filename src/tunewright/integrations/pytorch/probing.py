"""Asks PyTorch's own kernels whether they take a call.

Capture checks shapes, but lets many dtypes and numbers through that eager refuses. Such an op is
left to PyTorch, which then raises its own error.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes

_SHORT = 2
"""Sizes cut to this still broadcast as before. It also stands for one that depends on values."""


class _Outline(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any


class _Number(NamedTuple):
    """Tells 1 from 1.0 and True in a key."""

    value: Any
    kind: type


def hint(size: Any) -> Any:
    """Its value at the call that was captured, if known. `int()` would tie the graph to it."""
    is_symbol = isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool)
    return size.node.hint if is_symbol else size


def eager_refusal(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
    """Only for the CPU's ops: a GPU does not survive a wrong guess at an index."""
    return _refusal(op, _outline(args), tuple(kwargs), _outline(list(kwargs.values())))


def _outline(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_outline, value))
    if isinstance(value, torch.Tensor):
        sizes = map(hint, value.shape)
        return _Outline(tuple(_SHORT if n is None else n for n in sizes), value.dtype)
    known = _SHORT if value is not None and hint(value) is None else hint(value)
    return _Number(known, type(known))


@lru_cache(4096)
def _refusal(op: Any, args: Any, names: tuple[str, ...], options: Any) -> str | None:
    """Small tensors settle most calls. Zeros are valid indices, and ones valid divisors."""
    with (
        _disable_current_modes(),
        torch._C._DisableAutocast(),
        torch._C._DisablePythonDispatcher(),
        torch.no_grad(),
        warnings.catch_warnings(action="ignore"),
    ):
        for longest, fill in product((_SHORT, None), (0, 1)):
            given, chosen = (_made(each, longest, fill) for each in (args, options))
            try:
                op(*given, **dict(zip(names, chosen, strict=True)))
            except (RuntimeError, IndexError, ValueError, TypeError) as problem:
                refusal = str(problem).partition("\n")[0]
            else:
                return None
    return refusal


def _made(value: Any, longest: int | None, fill: int) -> Any:
    if type(value) is _Outline:
        shape = [min(n, longest or n) for n in value.shape]
        return torch.full(shape, fill, dtype=value.dtype, device="cpu")
    return value.value if type(value) is _Number else [_made(x, longest, fill) for x in value]
