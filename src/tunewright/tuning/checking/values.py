"""Walks nested values, and large arrays, in small pieces."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from types import ModuleType
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
CHUNK = 2**15
_EXACT = {bool, bytes, int, str}


class Container(NamedTuple):
    """Stands for a container among the leaves, so that structure is compared too."""

    kind: str
    size: int

    def __repr__(self) -> str:
        return f"a {self.kind} of {self.size}"


def leaves(value: Any, path: str, above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Every part of a value, with the expression that reaches it."""
    parts = _parts(value)
    if parts is None:
        yield path, value
        if is_tensor(value):
            yield f"{path}.requires_grad", value.requires_grad
            if value.is_leaf and value.grad is not None:
                yield f"{path}.grad", value.grad
        return
    kind = "tuple" if isinstance(value, tuple) else type(value).__name__
    yield path, Container(kind, len(parts))
    if id(value) not in above:
        for step, part in parts:
            yield from leaves(part, path + step, (*above, id(value)))


def _parts(value: Any) -> list[tuple[str, Any]] | None:
    if isinstance(value, list | tuple):
        if value and set(map(type, value)) <= _EXACT:  # Far quicker to compare whole.
            return None
        return [(f"[{index}]", item) for index, item in enumerate(value)]
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", item) for key, item in value.items()]
    if callable(value) or isinstance(value, ModuleType | Enum) or hasattr(value, "__array__"):
        return None
    if hasattr(value, "__dataclass_fields__"):
        return [(f".{name}", getattr(value, name, None)) for name in value.__dataclass_fields__]
    if value is not None and not any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1]):
        # An object without equality is compared by the state from which a copy would be built.
        with suppress(Exception):
            return [(".<state>", value.__reduce_ex__(4)[1:3])]
    return None


def is_plain_array(value: object) -> TypeGuard[Array]:
    """Whether a value is wholly described by a dtype, a layout and the bytes it points to."""
    return (
        isinstance(value, np.ndarray)
        and type(value) in (np.ndarray, np.memmap)
        and not value.dtype.hasobject
    )


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def without_repeats(array: Array) -> Array:
    """A view in which each broadcast axis has length one."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def blocks(shape: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
    """Indices that cut an array into views of at most `CHUNK` elements, in C order."""
    axis, inner = len(shape), 1
    while axis and inner * shape[axis - 1] <= CHUNK:
        axis -= 1
        inner *= shape[axis]
    if axis == 0:
        yield (...,)
        return
    step = CHUNK // inner
    for outer in np.ndindex(shape[: axis - 1]):
        for start in range(0, shape[axis - 1], step):
            yield (*outer, slice(start, start + step))


def same_bytes(first: Array, second: Array) -> bool:
    return all(first[at].tobytes() == second[at].tobytes() for at in blocks(first.shape))
