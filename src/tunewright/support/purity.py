"""What is known to be immutable or pure in Python and NumPy, and so needs no watching."""

from __future__ import annotations

import builtins
import functools
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

_IMMUTABLE = frozenset(
    {type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes, range}
)

FIXED_MODULES = frozenset(
    {"numpy", "numpy.linalg", "numpy.fft", "math", "operator", "itertools", "functools"}
)
"""Modules whose attributes are taken never to change."""


def _ids(module: Any, names: str) -> set[int]:
    return {id(getattr(module, name)) for name in names.split()}


_PURE_BUILTINS = _ids(
    builtins,
    "abs all any bool complex dict divmod enumerate filter float format frozenset int iter"
    " len list map max min next object pow range repr reversed round set slice sorted str sum tuple"
    " zip",
)
_PURE_NUMPY_OBJECTS = _ids(
    np,
    "dtype errstate finfo iinfo ndarray generic number integer signedinteger unsignedinteger"
    " inexact floating complexfloating s_ index_exp r_ c_ mgrid ogrid ndindex",
)
_PURE_NUMPY_FUNCTIONS = _ids(
    np,
    "arange array asarray asanyarray ascontiguousarray asfortranarray bartlett blackman"
    " broadcast_shapes diag_indices empty eye full hamming hanning identity indices isdtype"
    " isscalar issubdtype kaiser ones promote_types tri tril_indices triu_indices zeros",
)
_DISPATCHER = type(np.sum)


def is_immutable(value: Any) -> bool:
    kind = type(value)
    if kind is slice:
        return all(map(is_immutable, (value.start, value.stop, value.step)))
    if kind is frozenset:
        return all(map(is_immutable, value))
    if issubclass(kind, np.dtype) or (kind is type and value in _IMMUTABLE):
        return True
    return kind in _IMMUTABLE or (issubclass(kind, np.number | np.bool_) and _in_numpy(kind))


def is_pure(value: Any) -> bool:
    """It may be handed to the function as it is."""
    if id(value) in _PURE_BUILTINS or id(value) in _PURE_NUMPY_OBJECTS:
        return True
    kind = type(value)
    if kind is np.ufunc:
        # A ufunc over objects alone is a Python function in disguise.
        return any("O" not in loop for loop in value.types)
    if kind is type and issubclass(value, BaseException):
        return bool(value.__module__ == "builtins")
    if kind is type or kind is type(len):
        return value.__module__ in ("_operator", "operator", "itertools") or (
            (value.__module__, value.__name__) == ("_functools", "reduce")
        )
    return kind in (np.finfo, np.iinfo)


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and "_fields" in kind.__dict__


def is_plain_named_tuple(kind: Any) -> bool:
    """It has no members beyond its fields, through which outside state could be read unseen."""
    return (
        is_named_tuple(kind)
        and kind.__dict__.keys() <= {*kind._fields, *_named_tuple_members()}
        and all(map(is_immutable, kind._field_defaults.values()))
    )


@functools.cache
def _named_tuple_members() -> frozenset[str]:
    class Bare(NamedTuple):
        field: int

    # Copying or pickling an instance adds `__slotnames__` to its class, and cloudpickle's copy of
    # a class has a `__dict__`. From Python 3.14, the rest depend on how it is annotated.
    others = "__slotnames__ __dict__ __annotate_func__ __annotations_cache__ __classdictcell__"
    return frozenset(Bare.__dict__.keys() - {"field"} | {*others.split()})


def keeps_default(value: Any, method: str) -> bool:
    """Its class has this method from `object`."""
    return getattr(type(value), method) is getattr(object, method)


def is_math_function(value: Any) -> bool:
    return type(value) is type(len) and value.__module__ == "math"


def is_scalar_type(value: Any) -> bool:
    return type(value) is type and issubclass(value, np.number | np.bool_) and _in_numpy(value)


def is_numpy_function(value: Any) -> bool:
    """One of NumPy's functions that depend on their arguments alone and touch nothing else."""
    if type(value) is _DISPATCHER:
        return not value.__name__.startswith("save")
    if type(value) is FunctionType and value.__module__ == "numpy.fft":
        return value.__name__ in ("fftfreq", "rfftfreq")
    return id(value) in _PURE_NUMPY_FUNCTIONS


def _in_numpy(kind: type) -> bool:
    return kind.__module__ == "numpy"
