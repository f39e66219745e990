"""Describes a call's arguments: exactly, for the warm path, and in buckets, for tuning."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping, Sized
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from tunewright.support.errors import TuneError
from tunewright.tuning.autotune.overlap import arrays_in, overlaps

LEVELS = {"coarse": 2.0, "medium": 1.0, "fine": 0.25, "exact": 0.0}
"""The width of a bucket, in doublings."""

_MOST_ITEMS = 8  # A longer container is data, described by its length and its first item.
_LONGEST_WORD = 24
_DEEPEST = 4
_OVERLAP = "(overlap)"
_DLPACK_DEVICES = {
    2: "cuda",
    4: "opencl",
    7: "vulkan",
    8: "metal",
    10: "hip",
    13: "cuda",
    15: "webgpu",
}
_DLPACK_HOSTS = (1, 3, 11)  # Pinned memory is the host's too.


class Part(NamedTuple):
    """One argument, or one item of it. A number's value, or a length, stands as its `shape`."""

    dtype: str
    shape: tuple[int, ...] = ()
    layout: str = ""
    device: str = ""
    keyword: str = ""

    def __str__(self) -> str:
        shape = f"[{', '.join(map(str, self.shape))}]" if self.shape else ""
        text = " ".join(filter(None, [self.dtype + shape, self.layout]))
        return f"{self.keyword}={text}" if self.keyword else text


Parts = tuple[Part, ...]


def outline(value: Any, depth: int = 0) -> object:
    """A quick stand-in for `parts_of`: values with one outline have the same parts and threads."""
    kind = type(value)
    if kind is np.ndarray:
        return value.shape, value.strides, value.dtype
    if kind is int or kind is type:
        return value
    if kind is float or value is None:
        return kind
    if kind is bool:
        return kind, value
    if kind is str:
        return value if _is_word(value) else (kind, len(value))
    if kind is list and value and type(value[0]) in (int, float, str):
        return kind, len(value), type(value[0])
    if (kind is list or kind is tuple) and depth < _DEEPEST:
        return kind, len(value), *[outline(item, depth + 1) for item in _described_items(value)]
    if isinstance(value, np.inexact):
        return kind
    if hasattr(kind, "is_contiguous") and hasattr(kind, "stride"):  # A PyTorch tensor.
        return value.shape, value.dtype, value.device, value.is_contiguous(), _torch_threads()
    return tuple(_parts(value, depth))


def parts_of(args: Iterable[Any], kwargs: Mapping[str, Any]) -> Parts:
    named = [("", value) for value in args] + sorted(kwargs.items())
    parts = [part._replace(keyword=name) for name, value in named for part in _parts(value, 0)]
    for i, j, offset, *strides in overlaps(arrays_in(value for _, value in named)):
        parts.append(Part(_OVERLAP, layout=f"arrays {i} and {j}, {offset:+} bytes, {strides}"))
    return tuple(parts)


def has_overlap(parts: Parts) -> bool:
    return bool(parts) and parts[-1].dtype == _OVERLAP


def bucketed(parts: Parts, level: str) -> Parts:
    """Overlap is left out: like an exact size, it is checked within the bucket."""
    width, kept = LEVELS[level], (part for part in parts if part.dtype != _OVERLAP)
    return tuple(p._replace(shape=tuple(_bucket(n, width) for n in p.shape)) for p in kept)


def text_of(parts: Parts) -> str:
    return ", ".join(map(str, parts))


def family_of(parts: Parts) -> str:
    """All but the sizes."""
    return text_of(tuple(part._replace(shape=(0,) * len(part.shape)) for part in parts))


def sizes_of(parts: Parts) -> tuple[int, ...]:
    return tuple(size for part in parts for size in part.shape)


def device_of(parts: Parts) -> str:
    return next((part.device for part in parts if part.device not in ("", "cpu")), "cpu")


def tensor_threads_of(parts: Parts) -> int | None:
    """The threads that PyTorch allows, if the call's work is on its CPU tensors."""
    has_tensors = device_of(parts) == "cpu" and any(":torch." in part.dtype for part in parts)
    return _torch_threads() if has_tensors else None


def _torch_threads() -> int | None:
    torch = sys.modules.get("torch")
    return torch.get_num_threads() if torch else None


def custom_text(key: object) -> str:
    """The user's own key, as text that is the same in every process."""
    if isinstance(key, tuple | list):
        return f"({', '.join(map(custom_text, key))})"
    if isinstance(key, set | frozenset):
        return f"{{{', '.join(sorted(map(custom_text, key)))}}}"
    text = repr(key.item() if isinstance(key, np.generic) else key)
    if " at 0x" in text or (isinstance(key, np.ndarray) and key.ndim):
        raise TuneError(f"key= must return numbers, text, dtypes or tuples of them, not {text}")
    return text


def _bucket(size: int, width: float) -> int:
    """The far end of the size's bucket."""
    if not width or abs(size) <= 1:
        return size
    doublings = math.ceil(math.log2(abs(size)) / width) * width
    end = 1 << math.ceil(doublings) if doublings > 60 else int(2**doublings)
    return end if size > 0 else -end


def _parts(value: Any, depth: int) -> list[Part]:
    kind = type(value).__name__
    if isinstance(value, Enum):
        return [Part(f"{kind}.{value.name}")]
    if value is None or isinstance(value, bool | np.bool_ | np.dtype) or _is_word(value):
        return [Part(repr(value))]
    if isinstance(value, int | np.integer):
        return [Part(kind, (int(value),))]
    if isinstance(value, float | complex | np.generic):
        return [Part(kind)]
    if callable(value):
        return [Part(str(getattr(value, "__qualname__", kind)))]
    if isinstance(getattr(value, "shape", None), tuple):
        dtype, shape = str(getattr(value, "dtype", kind)), tuple(map(int, value.shape))
        dtype = dtype if type(value) is np.ndarray else f"{kind}:{dtype}"
        return [Part(dtype, shape, _layout(value), _device(value))]
    if isinstance(value, Mapping | list | tuple) and depth < _DEEPEST:
        if isinstance(value, Mapping):
            items = list(value.values()) if len(value) <= _MOST_ITEMS else []
        else:
            items = _described_items(value)
        return [Part(kind, (len(value),)), *(p for item in items for p in _parts(item, depth + 1))]
    return [Part(kind, (len(value),) if isinstance(value, Sized) else ())]


def _described_items(items: list[Any] | tuple[Any, ...]) -> list[Any]:
    """A short tuple is a record, such as a shape. In any other sequence, numbers are data."""
    if len(items) <= _MOST_ITEMS and (
        isinstance(items, tuple) or hasattr(next(iter(items), 0), "ndim")
    ):
        return list(items)
    return [first if getattr(first, "ndim", 0) else type(first) for first in items[:1]]


def _is_word(value: object) -> bool:
    """Whether text looks like an option, such as "mean", and not like data."""
    return isinstance(value, str) and len(value) <= _LONGEST_WORD and value.isidentifier()


def _layout(array: Any) -> str:
    if isinstance(array, np.ndarray):
        if array.flags.c_contiguous or array.flags.f_contiguous:
            return "" if array.flags.c_contiguous else "Fortran"
        return "broadcast" if 0 in array.strides else "strided"
    if hasattr(array, "is_contiguous"):
        return "" if array.is_contiguous() else "strided"
    return "" if getattr(getattr(array, "flags", None), "c_contiguous", True) else "strided"


def _device(array: Any) -> str:
    try:
        kind, number = array.__dlpack_device__()
    except (AttributeError, BufferError, TypeError, ValueError):
        return str(getattr(array, "device", "cpu"))
    if kind in _DLPACK_HOSTS:
        return "cpu"
    return f"{_DLPACK_DEVICES.get(int(kind), f'dlpack{int(kind)}')}:{number}"
