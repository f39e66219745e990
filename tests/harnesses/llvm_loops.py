"""Compiles one lowering into a loop over arrays."""

import ctypes
from functools import cache

import numpy as np

from tunewright.backends.cpu.llvm.builder import Module
from tunewright.backends.cpu.llvm.toolchain import LoadedObject, compile_object
from tunewright.backends.cpu.llvm.types import I1, I8, I64, PTR, VOID, constant
from tunewright.backends.cpu.math import convert, lower_pointwise, register_type
from tunewright.backends.cpu.targets import host_target, runnable_targets
from tunewright.ir.ops import POINTWISE

# On x86 the last runnable target is sse, which has no fused multiply-add.
TARGETS = {target.name: target for target in (runnable_targets()[-1], host_target())}


def stored_type(dtype, lanes):
    return (I8 if dtype.kind == "b" else register_type(dtype)).times(lanes)


def loop_text(target, op, operands, result, lanes):
    """Each operand is a dtype, to be loaded, or a pair of dtype and constant."""
    module = Module()
    loaded = [operand for operand in operands if isinstance(operand, np.dtype)]
    fn = module.function("loop", VOID, [I64, *[PTR] * (len(loaded) + 1)], exported=True)
    count, output, *inputs = fn.parameters
    with fn.loop(0, count, lanes) as index:
        values = []
        for operand in operands:
            if isinstance(operand, np.dtype):
                dtype, address = operand, fn.offset(inputs.pop(0), fn.mul(index, operand.itemsize))
                value = fn.load(stored_type(dtype, lanes), address)
                values.append(fn.cast("trunc", value, I1) if dtype.kind == "b" else value)
            else:
                dtype, number = operand
                values.append(constant(number, register_type(dtype)))
        if op == "convert":
            value = convert(fn, target, values[0], dtype, result)
        else:
            value = lower_pointwise(fn, target, op, dtype, values)
        value = fn.cast("zext", value, I8) if result.kind == "b" else value
        fn.store(value, fn.offset(output, fn.mul(index, result.itemsize)))
    fn.ret()
    return module.text()


@cache
def compiled(target, *recipe):
    return LoadedObject(compile_object(loop_text(target, *recipe), target))


def run(target, op, *operands, result=None, lanes=8):
    """Arrays are loaded, and NumPy scalars become constants."""
    arrays = [x for x in operands if x.ndim]
    size = len(arrays[0])
    result = result or POINTWISE[op].result_dtype([x.dtype for x in operands])
    # -0.0 equals 0.0, so loops with constants cannot share the cache.
    build = compiled if len(arrays) == len(operands) else compiled.__wrapped__
    recipe = tuple(x.dtype if x.ndim else (x.dtype, x.item()) for x in operands)
    code = build(target, op, recipe, result, lanes)
    padded = size + -size % lanes
    buffers = [np.empty(padded, result), *(np.resize(x, padded) for x in arrays)]
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len(buffers))
    signature(code.address("loop"))(padded, *(buffer.ctypes.data for buffer in buffers))
    return buffers[0][:size]
