"""Other libraries' arrays, in and out without a copy."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from tunewright.backends.arrays import DeviceArray, byte_span
from tunewright.backends.triton.host import dlpack
from tunewright.backends.triton.host.buffers import Buffer, Layout, host_bytes, named_dtype
from tunewright.support.autograd import refuse_if_recorded
from tunewright.support.errors import CompileError, DeviceError

if TYPE_CHECKING:
    from tunewright.backends.triton.host.memory import TorchMemory

_MOST_LAYOUTS = 4096
_layouts: dict[tuple[Any, ...], Layout] = {}


class Loan(Buffer):
    """Memory that another library lent through DLPack, and works on in streams of its own."""

    __slots__ = ("capsule", "library", "writable")

    def __init__(self, pointer: int, owner: Any, lent: dlpack.Borrowed, library: str) -> None:
        super().__init__(pointer, owner)
        self.capsule = lent.capsule
        self.writable = lent.writable
        self.library = library


class _DeviceBytes:
    """What `torch.as_tensor` takes for a GPU's memory. The tensor keeps it alive."""

    def __init__(self, address: int, size: int, capsule: object) -> None:
        self._capsule = capsule
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, False),
            "version": 2,
        }


def adopt(memory: TorchMemory, foreign: Any) -> DeviceArray:
    if type(foreign) is not Tensor and not isinstance(foreign, Tensor):
        return _borrow(memory, foreign)
    refuse_if_recorded(foreign)
    if foreign.get_device() != memory.tensor_device:
        raise DeviceError(f"a tensor on {foreign.device} cannot be used on {memory.device}")
    # Writes to a resolved copy would be lost, so that is left to the caller.
    if foreign.is_neg():
        raise CompileError("a lazily negated tensor cannot be passed; pass tensor.resolve_neg()")
    try:
        key = foreign.dtype, foreign.shape, foreign.stride()
        pointer = foreign.data_ptr()
    except RuntimeError as problem:
        raise CompileError(f"only dense tensors with memory can be passed: {problem}") from problem
    if not pointer and foreign.numel():
        raise CompileError(
            f"a {type(foreign).__name__} on {foreign.device} has no memory of its own"
        )
    dtype, shape, strides = _layouts.get(key) or _layout(*key)
    return DeviceArray(memory, Buffer(pointer, foreign), dtype, shape, strides)


def _layout(kind: torch.dtype, shape: tuple[int, ...], steps: tuple[int, ...]) -> Layout:
    # This refuses complex tensors, and with them all that are lazily conjugated.
    dtype = named_dtype(str(kind).removeprefix("torch."))
    if len(_layouts) >= _MOST_LAYOUTS:
        _layouts.clear()
    layout = dtype, tuple(shape), tuple(step * dtype.itemsize for step in steps)
    _layouts[kind, shape, steps] = layout
    return layout


def _borrow(memory: TorchMemory, foreign: Any) -> DeviceArray:
    name = type(foreign).__name__
    if not hasattr(foreign, "__dlpack__"):
        raise CompileError(
            f"a {name} cannot be used on {memory.device}: it does not support DLPack"
        )
    try:
        kind, number = foreign.__dlpack_device__()
        if (int(kind), number) not in memory.dlpack_devices:
            raise DeviceError(f"this {name} is on another device than {memory.device}")
        lent = dlpack.borrow(foreign, memory.borrowing_stream())
    except (BufferError, RuntimeError) as problem:
        raise DeviceError(f"this {name} cannot be used on {memory.device}: {problem}") from problem
    item = lent.dtype.itemsize
    low, high = byte_span(lent.shape, lent.strides, item)
    if low == high:
        nothing = memory.allocate(0)
        return DeviceArray(memory, nothing, lent.dtype, lent.shape, lent.strides, 0, lent.writable)
    if lent.pointer % item:
        raise DeviceError(f"the elements of this {name} are not aligned, as a GPU needs them")
    start, size = lent.pointer + low, high - low
    if memory.place.type == "cpu":
        owner = host_bytes(start, size, lent.capsule)
    else:
        owner = torch.as_tensor(_DeviceBytes(start, size, lent.capsule), device=memory.place)
    if owner.data_ptr() != start:
        raise DeviceError(f"PyTorch cannot reach the memory of this {name} on {memory.device}")
    memory.has_borrowed = True
    loan = Loan(start, owner, lent, dlpack.library_of(foreign))
    return DeviceArray(memory, loan, lent.dtype, lent.shape, lent.strides, -low, loan.writable)


def in_kind(tensor: Tensor, like: Any) -> Any:
    """The tensor as an array of the library that `like` is from."""
    if isinstance(like, Tensor):
        return tensor
    if hasattr(like, "__array_namespace__"):
        library = like.__array_namespace__()
    else:
        library = sys.modules[dlpack.library_of(like)]
    if dlpack.is_immutable(like) and not is_dense(tensor):
        tensor = tensor.contiguous()  # JAX has no views.
    if not tensor.is_cuda:
        return library.from_dlpack(tensor)
    with torch.cuda.device(tensor.device):  # PyTorch lends only from its current device.
        if dlpack.library_of(like) == "cupy":
            # CuPy gives memory back at once, when its own stream may still be using it.
            stream = sys.modules["cupy"].cuda.get_current_stream(tensor.get_device()).ptr
            is_default = stream in (0, 1)
            tensor.record_stream(
                torch.cuda.default_stream() if is_default else torch.cuda.ExternalStream(stream)
            )
        return library.from_dlpack(tensor)


def is_dense(tensor: Tensor) -> bool:
    order = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return bool(tensor.permute(order).is_contiguous())
