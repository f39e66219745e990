"""PyTorch's CPU tensors as NumPy arrays over the same memory, and back.

For a borrower, this module does what a device's `Memory` does.
"""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tunewright.backends.arrays import address_of
from tunewright.backends.cpu.native.team import OpenMpTeam
from tunewright.ir.dtypes import DType
from tunewright.runtime.residence.placement import is_storable
from tunewright.support.autograd import refuse_if_recorded
from tunewright.support.errors import DeviceError, UnfitTensorError

_NAMES = (
    "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64"
    " complex64 complex128"
)
_IN_NUMPY: dict[object, DType] = {getattr(torch, name): np.dtype(name) for name in _NAMES.split()}
_Layout = tuple[DType, tuple[int, ...], tuple[int, ...]]
_MOST_LAYOUTS = 4096
_layouts: dict[tuple[Any, ...], _Layout] = {}

run_on_its_threads = OpenMpTeam(torch._C.__file__, torch.get_num_threads).run


@cache
def numpy_dtype(dtype: object) -> DType | None:
    if dtype is torch.bfloat16:
        import ml_dtypes

        found: DType = np.dtype(ml_dtypes.bfloat16)
        return found
    return _IN_NUMPY.get(dtype)


class _Lent(ctypes.c_char * 2**62):  # type: ignore[misc]
    """Memory from an address on. It is the quickest base that NumPy takes for an array."""

    __slots__ = ("owner",)


def array_over(tensor: Any, address: int, owner: object = None) -> NDArray[Any]:
    """The tensor's elements, which start at the address. Only `owner` keeps them alive.

    `Tensor.numpy` would forbid the tensor ever to be resized.
    """
    key = tensor.dtype, tensor.shape, tensor.stride()
    dtype, shape, strides = _layouts.get(key) or _layout(*key)
    if not address:
        if 0 not in shape:
            raise UnfitTensorError("a tensor has no memory of its own")
        return np.empty(shape, dtype)
    memory = _Lent.from_address(address)
    memory.owner = owner
    return np.ndarray(shape, dtype, memory, 0, strides)


def _layout(kind: Any, shape: tuple[int, ...], steps: tuple[int, ...]) -> _Layout:
    if (dtype := numpy_dtype(kind)) is None:
        raise UnfitTensorError(f"a tensor has the dtype {kind}, which is not supported")
    if len(_layouts) >= _MOST_LAYOUTS:
        _layouts.clear()
    layout = dtype, tuple(shape), tuple(step * dtype.itemsize for step in steps)
    _layouts[kind, shape, steps] = layout
    return layout


def tensor_over(array: NDArray[Any]) -> Any:
    if array.dtype.kind == "V":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def adopt(tensor: Any) -> NDArray[Any]:
    """A user's tensor, unless there is more to it than its memory."""
    refuse_if_recorded(tensor)
    if not tensor.is_cpu:
        raise DeviceError(f"a tensor is on {tensor.device}, where kernels cannot run")
    # Writes to a resolved copy would be lost, so that is left to the caller.
    if tensor.is_neg():
        raise UnfitTensorError("a tensor is lazily negated: pass tensor.resolve_neg()")
    if tensor.is_conj():
        raise UnfitTensorError("a tensor is lazily conjugated: pass tensor.resolve_conj()")
    kind = type(tensor)
    if kind is not torch.Tensor and kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise UnfitTensorError(f"a tensor is a {kind.__name__}, whose ops are its own")
    try:
        return array_over(tensor, tensor.data_ptr(), tensor)
    except RuntimeError as problem:
        cause = problem if tensor.layout is torch.strided else f"its layout is {tensor.layout}"
        raise UnfitTensorError(f"a tensor cannot be used without a copy: {cause}") from None


def export(value: Any, like: Any) -> Any:
    """A NumPy array or scalar as a tensor. It is copied only if PyTorch has no such views."""
    if not is_storable(value.dtype):
        return value
    if type(value) is not np.ndarray:
        return tensor_over(np.array(value))
    if value.base is None and value.flags.writeable:
        return tensor_over(value)
    item = value.itemsize
    if not value.flags.writeable or any(step < 0 or step % item for step in value.strides):
        return tensor_over(value.copy())
    owner = owner_of(value)
    if owner is None or not value.size or not value.flags.aligned:
        return tensor_over(value)
    # PyTorch's own view follows the memory if it moves, and autograd sees writes through it.
    storage = owner.untyped_storage()
    start = (address_of(value) - storage.data_ptr()) // item
    geometry = value.shape, [step // item for step in value.strides], start
    if numpy_dtype(owner.dtype) == value.dtype:
        return owner.detach().as_strided(*geometry)
    whole = owner.detach().as_strided((storage.nbytes() // owner.itemsize,), (1,), 0)
    usable = whole[: whole.nbytes // item * item // owner.itemsize]
    return usable.view(getattr(torch, value.dtype.name)).as_strided(*geometry)


def owner_of(array: Any) -> Any:
    """The tensor that the array was adopted from or is a view of, or None."""
    while isinstance(array, np.ndarray):
        array = array.base
    return array.owner if type(array) is _Lent else None


def written(tensor: Any) -> None:
    """Lets autograd notice that a tensor it saved has been changed."""
    torch._C._increment_version((tensor,))
