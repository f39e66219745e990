"""Kernels that are compiled once for arrays of all sizes.

The blocks of a product and the tapes of chains have new shapes each time. `@kernel` would compile
for each class of them, which costs more than it could gain.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tunewright.ir.nodes import Definition
from tunewright.ir.passes import canonicalise
from tunewright.language import frontend
from tunewright.language.frontend.records import Argument, ArrayType, Constant, ScalarType
from tunewright.runtime.devices import backend_for
from tunewright.runtime.kernel import Kernel
from tunewright.runtime.measuring.launch_tuning import LaunchChoices
from tunewright.support.counters import count
from tunewright.support.system import thread_count

_LEAST_BYTES_TO_SHARE = 1 << 17
_TYPICAL_EXTENT = 1024


class Loaded:
    """The cost model's choice for a definition, whose indices are trusted."""

    def __init__(self, definition: Definition) -> None:
        choices = LaunchChoices(Kernel(canonicalise(definition), "int64"), backend_for("cpu"))
        self._kernel = choices.load(choices.candidates[0])

    def launch(self, arguments: Sequence[Any]) -> None:
        is_large = max(each.nbytes for each in arguments) >= _LEAST_BYTES_TO_SHARE
        count("launches")
        self._kernel.launch(arguments, thread_count() if is_large else 1)


class Routine:
    """A function in the kernel language.

    It takes arrays whose last dimension is contiguous, and NumPy's scalars. Any other argument is
    compiled in.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._names = function.__code__.co_varnames[: function.__code__.co_argcount]
        self._loaded: dict[Hashable, Loaded] = {}

    def __call__(self, *arguments: Any) -> None:
        key = thread_count(), *map(_kind, arguments)
        if key not in self._loaded:
            declared = dict(zip(self._names, map(_declared, arguments), strict=True))
            self._loaded[key] = Loaded(frontend.translate(self._function, declared).definition)
        self._loaded[key].launch([a for a in arguments if isinstance(a, np.ndarray | np.generic)])


def _kind(argument: Any) -> Hashable:
    if isinstance(argument, np.ndarray):
        assert argument.flags.c_contiguous or argument.strides[-1] == argument.itemsize
        return argument.dtype, argument.ndim
    return argument.dtype if isinstance(argument, np.generic) else (argument,)


def _declared(argument: Any) -> Argument:
    if isinstance(argument, np.generic):
        return ScalarType(argument.dtype, weak=False, sample=argument.dtype.type(100))
    if not isinstance(argument, np.ndarray):
        return Constant(argument)
    shape, ndim = (_TYPICAL_EXTENT,) * argument.ndim, argument.ndim
    strides = (*[None] * (ndim - 1), 1)
    size = math.prod(shape) * argument.itemsize
    return ArrayType(argument.dtype, shape, (False,) * ndim, strides, size)
