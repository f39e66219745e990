"""PyTorch's CPU tensors as NumPy arrays over the same memory, and back."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tunewright.backends.arrays import array_at
from tunewright.backends.cpu.native.team import OpenMpTeam
from tunewright.ir.dtypes import DType

_NAMES = (
    "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64"
    " complex64 complex128"
)
_IN_NUMPY: dict[Any, DType] = {getattr(torch, name): np.dtype(name) for name in _NAMES.split()}

run_on_its_threads = OpenMpTeam(torch._C.__file__, torch.get_num_threads).run


@cache
def numpy_dtype(dtype: Any) -> DType | None:
    if dtype is torch.bfloat16:
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return _IN_NUMPY.get(dtype)


def array_over(tensor: Any, address: int, owner: object = None) -> NDArray[Any]:
    """The tensor's elements, which start at the address. Only `owner` keeps them alive.

    `Tensor.numpy` would forbid the tensor ever to be resized.
    """
    dtype = numpy_dtype(tensor.dtype)
    assert dtype is not None
    shape = tuple(tensor.shape)
    if 0 in shape:
        return np.empty(shape, dtype)
    strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
    return array_at(address, dtype, shape, strides, owner)


def tensor_over(array: NDArray[Any]) -> Any:
    if array.dtype.kind == "V":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
