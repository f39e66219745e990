"""Pure functions that formulas are made of, beside Python's and NumPy's own.

Artifacts name them, so what each one means is part of that format.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.arrays import DeviceArray
from tunewright.ir.dtypes import DType
from tunewright.runtime.overlap import may_overlap
from tunewright.runtime.views import ViewStep


def fits(value: int, dtype: DType) -> bool:
    limits: Any = np.iinfo(dtype) if dtype.kind in "iu" else np.finfo(np.float64)
    return int(limits.min) <= value <= int(limits.max)


def all_fit(dtype: Any, *numbers: Any) -> bool:
    return all(fits(number, dtype) for number in numbers)


def are_exact(*numbers: Any) -> bool:
    """Whether float64 holds them, their sums and their differences."""
    return all(abs(number) < 2**52 for number in numbers)


def range_length(start: Any, stop: Any, step: Any) -> int:
    return max(math.ceil((stop - start) / step), 0)


def step_underflows(dtype: Any, start: Any, stop: Any, intervals: int) -> bool:
    with np.errstate(all="ignore"):
        return bool((dtype.type(stop) - dtype.type(start)) / intervals == 0)


def rounded(half: DType, number: Any) -> float:
    if abs(number) < 65504:
        return float(half.type(number))
    with np.errstate(over="ignore"):
        return float(half.type(number))


def converted_number(number: Any, dtype: DType) -> Any:
    converted = np.empty((), dtype)
    converted[...] = number
    return converted[()]


def slice_length(start: int, stop: int, step: int | None, extent: int) -> int:
    return len(range(extent)[start:stop:step])


def slice_start(start: int, step: int | None, extent: int) -> int:
    return range(extent)[start::step].start


def position(index: Any, extent: int, axis: int) -> int:
    index = operator.index(index)
    if not -extent <= index < extent:
        raise IndexError(f"index {index} is out of range for axis {axis}, of length {extent}")
    return int(index % extent)


def all_below(labels: Any, count: int) -> bool:
    return bool(labels.min() >= 0 and labels.max() < count)


def all_distinct(*arrays: NDArray[Any]) -> bool:
    return len(set(map(id, arrays))) == len(arrays)


def is_writable(array: Any) -> bool:
    return bool(array.writable if type(array) is DeviceArray else array.flags.writeable)


def can_write(target: NDArray[Any], *others: NDArray[Any]) -> bool:
    return is_writable(target) and not any(may_overlap(target, other) for other in others)


def conjugate(number: Any) -> Any:
    return number.conjugate()


def make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def make_list(*items: Any) -> list[Any]:
    return list(items)


def make_dict(*keys_and_items: Any) -> dict[Any, Any]:
    return dict(zip(keys_and_items[::2], keys_and_items[1::2], strict=True))


def make_named(kind: Any, *items: Any) -> Any:
    return tuple.__new__(kind, items)


def view(array: Any, step: tuple[Any, ...], *starts: Any) -> Any:
    """`step` has the fields of a `ViewStep`, and `starts` are those of a shift."""
    taken = ViewStep(*step)
    return (taken.at([int(start) for start in starts]) if starts else taken).take(array)


def copy_beside(array: Any, *leaves: Any) -> Any:
    """A copy where the arguments are."""
    for leaf in leaves:
        if type(leaf) is DeviceArray:
            from tunewright.runtime.residence.placement import is_storable
            from tunewright.runtime.residence.staging import upload_dense

            if is_storable(array.dtype):
                return upload_dense(leaf.memory, array)
    return array.copy(order="K")
