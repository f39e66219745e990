"""The classes of arguments. Calls whose arguments are of the same classes share their code."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from tunewright.ir.dtypes import BOOL, FLOAT64, INT64
from tunewright.language.frontend.records import Argument, ArrayType, Constant, ScalarType
from tunewright.runtime.execute import convert
from tunewright.runtime.kernel import INT32_LIMIT
from tunewright.runtime.signature import ARRAY_TYPES, ArrayGuard
from tunewright.runtime.size_classes import count_class, extent_class, fixed_stride, is_static

_PYTHON_NUMBERS = {bool: BOOL, int: INT64, float: FLOAT64}


class Signature(NamedTuple):
    arguments: dict[str, Argument]
    is_large: bool
    """Whether an offset may pass 32 bits."""
    in_memory: frozenset[str] = frozenset()
    """Scalars that the launch gives as 0-d arrays, because an earlier kernel computes them."""

    def key(self) -> Hashable:
        """It leaves out the values of scalars and of constants."""
        return self.is_large, self.in_memory, *map(_key, self.arguments.values())

    def with_aliases(self, same: Mapping[str, str]) -> Signature:
        arguments = {
            name: each._replace(same_as=same.get(name)) if isinstance(each, ArrayType) else each
            for name, each in self.arguments.items()
        }
        return self._replace(arguments=arguments)


def signature_of(values: Mapping[str, Any]) -> Signature:
    """Each value is an array or its layout, a number, or a `Constant`."""
    arguments: dict[str, Argument] = {}
    is_large = False
    for name, value in values.items():
        if isinstance(value, (*ARRAY_TYPES, ArrayGuard)):
            arguments[name] = _array_type(value)
            is_large |= has_large_offsets(value)
        elif isinstance(value, Constant):
            arguments[name] = value
        else:
            dtype = _PYTHON_NUMBERS.get(type(value)) or value.dtype
            arguments[name] = ScalarType(dtype, type(value) in (int, float), value)
    return Signature(arguments, is_large)


def has_large_offsets(array: Any) -> bool:
    steps = zip(array.shape, array.strides, strict=True)
    reach = sum(extent * abs(stride) for extent, stride in steps)
    return bool(max(reach, math.prod(array.shape)) >= INT32_LIMIT)


def class_of_count(number: Any) -> range:
    """The class of a scalar that sizes a parallel loop."""
    count = convert(number, INT64)
    return count_class(0 if count is None else int(count))


def _array_type(array: Any) -> ArrayType:
    shape, item = array.shape, array.dtype.itemsize
    static = tuple(is_static(extent, inner=n > 0) for n, extent in enumerate(shape))
    short = [extent for extent, fixed in zip(shape, static, strict=True) if fixed]
    # The stride along an extent of one is never used, and can be anything.
    strides = tuple(
        fixed_stride(stride, item, short) if extent != 1 else 1
        for extent, stride in zip(shape, array.strides, strict=True)
    )
    return ArrayType(array.dtype, shape, static, strides, math.prod(_classes(shape)) * item)


def _classes(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(extent_class(extent, inner=n > 0) for n, extent in enumerate(shape))


def _key(argument: Argument) -> object:
    if isinstance(argument, ArrayType):
        return argument._replace(shape=_classes(argument.shape))
    return argument[:2] if isinstance(argument, ScalarType) else type(argument.value)
