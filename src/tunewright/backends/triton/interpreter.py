"""Mends Triton's interpreter for the length of one launch, and leaves it as it was.

The interpreter has no libdevice, so NumPy stands in for it. A run therefore shows that the right
function is called on the right operands, but not how accurate NVIDIA's or AMD's version of it is.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np
import triton.language as tl
from numpy.typing import NDArray
from triton.runtime import interpreter

from tunewright.backends.triton.scalars.pointwise import LIBDEVICE
from tunewright.ir.ops import POINTWISE

# The interpreter keeps a launch's state in globals.
_LOCK = threading.RLock()
_BUILDER = interpreter.interpreter_builder
_Builder = interpreter.InterpreterBuilder


@contextmanager
def mended(namespace: dict[str, Any]) -> Iterator[None]:
    """`namespace` is the globals of the module whose kernels will run."""
    namespace["libdevice"] = _LIBDEVICE
    # Triton patches its language again at each call of a function, slowly and for good.
    languages = SimpleNamespace(__globals__={"tl": tl, "core": tl.core})
    with _LOCK, np.errstate(all="ignore"):
        scope = interpreter._patch_lang(languages)
        try:
            for owner, name, replacement in _REPLACEMENTS:
                scope.set_attr(owner, name, replacement)
            yield
        finally:
            scope.restore()


def _tensor(data: NDArray[Any], dtype: Any, shape: tuple[int, ...]) -> Any:
    handle = interpreter.TensorHandle(data.reshape(shape or (1,)), dtype)
    return tl.tensor(handle, tl.block_type(dtype, list(shape)) if shape else dtype)


def _library_function(op: str) -> Callable[..., Any]:
    def call(first: Any, *others: Any) -> Any:
        operands = [each.handle.data for each in (first, *others)]
        shape = np.broadcast_shapes(*(tuple(map(int, each.shape)) for each in (first, *others)))
        # Like the libraries, and unlike NumPy, this has no shortcut for a scalar exponent.
        wide = [each.astype(np.float64) for each in np.broadcast_arrays(*operands)]
        return _tensor(POINTWISE[op].meaning(*wide).astype(operands[0].dtype), first.dtype, shape)

    return call


def _widened(handle: Any) -> Any:
    """The interpreter holds a bfloat16 as its bits, and would compute with those."""
    if handle.dtype.scalar != tl.bfloat16:
        return handle
    numbers = handle.data.view(ml_dtypes.bfloat16).astype(np.float32)
    return interpreter.TensorHandle(numbers, tl.float32)


def _cast(source: Any, target: Any) -> Any:
    source = _widened(source)
    if target.scalar != tl.bfloat16:
        return _Builder.cast_impl(_BUILDER, source, target)
    bits = source.data.astype(ml_dtypes.bfloat16).view(np.uint16)
    return interpreter.TensorHandle(bits, tl.bfloat16)


def _dot(a: Any, b: Any, *others: Any) -> Any:
    return _Builder.create_dot(_BUILDER, _widened(a), _widened(b), *others)


def _binary(left: Any, right: Any, op: Any) -> Any:
    """The interpreter gives a comparison its operands' type, which a broadcast then acts on."""
    result = _Builder.binary_op(_BUILDER, left, right, op)
    return interpreter.TensorHandle(result.data, tl.int1) if result.data.dtype == bool else result


def _all_ones(dtype: Any) -> Any:
    zero = _BUILDER.get_null_value(dtype)
    return interpreter.TensorHandle(~zero.data, dtype.scalar)


def _combine(function: Any, dtypes: list[Any], *sides: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """Calls the kernel's own function on whole tiles, where Triton would call it on each pair."""
    tensors = (
        _tensor(data, dtype, data.shape)
        for side in sides
        for data, dtype in zip(side, dtypes, strict=True)
    )
    results = function(*tensors)
    return [each.handle.data for each in (results if len(dtypes) > 1 else [results])]


def _reduce(self: Any, inputs: Any) -> list[Any]:
    dtypes = [each.dtype for each in inputs]
    tiles = [each.handle.data for each in inputs]
    shape = np.sum(tiles[0], self.axis, keepdims=bool(self.keep_dims)).shape
    rows = [t.ravel() if self.axis is None else np.moveaxis(t, self.axis, 0) for t in tiles]
    while half := len(rows[0]) // 2:
        rows = _combine(self.combine_fn, dtypes, [r[:half] for r in rows], [r[half:] for r in rows])
    return [_tensor(row, dtype, shape) for row, dtype in zip(rows, dtypes, strict=True)]


def _scan(self: Any, inputs: Any) -> list[Any]:
    dtypes = [each.dtype for each in inputs]
    rows = [np.moveaxis(each.handle.data, self.axis, 0) for each in inputs]
    for step in (1 << n for n in range(len(rows[0]).bit_length() - 1)):
        # Tiles are a power of two long, so whole ones are joined and the surplus is dropped.
        joined = _combine(self.combine_fn, dtypes, [np.roll(r, step, 0) for r in rows], rows)
        rows = [np.concatenate([r[:step], j[step:]]) for r, j in zip(rows, joined, strict=True)]
    tiles = (np.ascontiguousarray(np.moveaxis(row, 0, self.axis)) for row in rows)
    return [_tensor(tile, dtype, tile.shape) for tile, dtype in zip(tiles, dtypes, strict=True)]


_LIBDEVICE = SimpleNamespace(**{name: _library_function(op) for op, name in LIBDEVICE.items()})

_REPLACEMENTS = [
    (interpreter, "_patch_lang", lambda _: interpreter._LangPatchScope()),
    # NumPy 2.4 no longer makes an int of an array with one element.
    (tl.tensor, "__index__", lambda self: int(self.handle.data.item())),
    (_BUILDER, "options", replace(_BUILDER.options, sanitize_overflow=False)),
    (_BUILDER, "cast_impl", _cast),
    (_BUILDER, "create_dot", _dot),
    (_BUILDER, "binary_op", _binary),
    (_BUILDER, "get_all_ones_value", _all_ones),
    # Compiled, these two ignore a NaN.
    (_BUILDER, "create_maxnumf", lambda a, b: _BUILDER.binary_op(a, b, np.fmax)),
    (_BUILDER, "create_minnumf", lambda a, b: _BUILDER.binary_op(a, b, np.fmin)),
    (interpreter.ReduceOps, "generic_reduce", _reduce),
    (interpreter.ScanOps, "generic_scan", _scan),
]
