"""A kernel or a jit function as one of PyTorch's ops, with a backward."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._library.autograd import make_autograd_impl
from torch.autograd.forward_ad import unpack_dual

from tunewright.graph.jit import JitFunction
from tunewright.language.kernel import KernelFunction
from tunewright.support.errors import CompileError

Function = Callable[..., Any]
_COMPILED = (JitFunction, KernelFunction)


def custom_op(
    name: str, forward: Function, *, backward: Function | None = None
) -> Callable[[Function], Any]:
    """Register a kernel or a jit function as the op `namespace::name`.

    It decorates a function whose annotations declare the op, and which allocates its outputs.
    A kernel takes those after the inputs, and a jit function returns their like.

    `backward` takes the inputs, the outputs, and the gradient of each floating output. It gives
    the gradient of each floating input: a kernel takes these last, filled with zeros, and any
    other function returns them.
    """
    if not isinstance(forward, _COMPILED):
        raise TypeError(f"custom_op takes a kernel or a jit function, not {forward!r}")
    if not (backward is None or callable(backward)):
        raise TypeError(f"the backward of {name} must be a function, not {backward!r}")

    def register(allocate: Function) -> Any:
        schema = torch.library.infer_schema(allocate, mutates_args=())
        defaults = _defaults(name, schema)

        def run(*given: Any) -> Any:
            outputs = allocate(*given)
            if is_single := isinstance(outputs, torch.Tensor):
                outputs = (outputs,)
            outputs = _fill(forward, [*given, *defaults[len(given) :]], outputs)
            return outputs[0] if is_single else tuple(outputs)

        op = torch.library.custom_op(name, run, mutates_args=(), schema=schema)
        op.register_fake(allocate)
        _refuse_tangents(op)
        if backward is not None:
            _register_backward(op, name, schema, backward)
        return op

    return register


def _defaults(name: str, schema: str) -> list[Any]:
    """PyTorch leaves out the last arguments of a call if they equal these."""
    parsed = torch._C.parse_schema(name + schema)
    for argument in parsed.arguments:
        if argument.kwarg_only or "List[" in str(argument.type):
            raise TypeError(f"{argument.name} of {name} must be positional, and no list")
    if not parsed.returns or any(str(each.type) != "Tensor" for each in parsed.returns):
        raise TypeError(f"{name} must be declared to return a Tensor, or a tuple of so many")
    return [argument.default_value for argument in parsed.arguments]


def _refuse_tangents(op: Any) -> None:
    """`torch.func.jvp` hides them from the op's body, and would take the derivative for zero."""
    proceed = make_autograd_impl(op._opoverload, op)

    def checked(keys: Any, *inputs: Any) -> Any:
        if any(unpack_dual(x).tangent is not None for x in _floating(inputs)):
            raise CompileError(f"{op._qualname} has no forward mode, and would lose a tangent")
        return proceed(keys, *inputs)

    for key in ("AutogradCPU", "AutogradCUDA"):
        op._lib.impl(op._name, checked, key, with_keyset=True)


def _register_backward(op: Any, name: str, schema: str, backward: Function) -> None:
    if isinstance(backward, _COMPILED):
        compute = _as_op(f"{name}_backward", schema, backward)
    else:  # PyTorch traces and differentiates it as it does any function.

        def compute(later: Sequence[Any], *inputs: Any) -> Sequence[Any]:
            return _counted(backward, backward(*inputs, *later), len(_floating(inputs)))

    def save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.others = {n: x for n, x in enumerate(inputs) if not isinstance(x, torch.Tensor)}
        tensors = [None if n in ctx.others else x for n, x in enumerate(inputs)]
        ctx.save_for_backward(*tensors, *(output if isinstance(output, tuple) else [output]))

    def differentiate(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        saved = [ctx.others.get(n, x) for n, x in enumerate(ctx.saved_tensors)]
        inputs, outputs = saved[: -len(gradients)], saved[-len(gradients) :]
        wanted = [g for g, output in zip(gradients, outputs, strict=True) if _is_floating(output)]
        found = iter(compute([*outputs, *wanted], *inputs))
        return tuple(next(found) if _is_floating(x) else None for x in inputs)

    op.register_autograd(differentiate, setup_context=save)


def _as_op(name: str, schema: str, backward: Function) -> Any:
    """A compiled backward must be an op too, for `torch.compile` to put it in a graph."""
    defaults, declared = _defaults(name, schema), schema[1 : schema.rindex(") ->")]
    schema = f"(Tensor[] outputs_and_gradients, {declared}) -> Tensor[]"
    fresh = torch.zeros_like if isinstance(backward, KernelFunction) else torch.empty_like

    def allocate(later: Sequence[Any], *inputs: Any) -> list[Any]:
        return [fresh(x) for x in _floating(inputs)]

    def run(later: Sequence[Any], *inputs: Any) -> list[Any]:
        arguments = [*inputs, *defaults[len(inputs) :], *later]
        return _fill(backward, arguments, allocate(later, *inputs))

    op = torch.library.custom_op(name, run, mutates_args=(), schema=schema)
    op.register_fake(allocate)
    return op


def _fill(function: Function, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
    """The results, in the outputs' layouts and in memory of their own, as an op's must be."""
    tensors = [x for x in inputs if isinstance(x, torch.Tensor)]
    versions = [(x, x._version) for x in tensors if not x.is_inference()]
    is_kernel = isinstance(function, KernelFunction)
    with torch.no_grad():
        returned = function(*inputs, *outputs) if is_kernel else function(*inputs)
    if any(x._version != version for x, version in versions):
        raise CompileError(f"{function!r} has changed an input, which a custom op may not")
    if is_kernel:
        return list(outputs)
    taken, results = {x.untyped_storage().data_ptr() for x in tensors}, []
    for result, output in zip(_counted(function, returned, len(outputs)), outputs, strict=True):
        if _described(result) != _described(output):
            raise CompileError(
                f"{function!r} gave {_described(result)} where its op needs {_described(output)}"
            )
        place = result.untyped_storage().data_ptr()
        fits = result.stride() == output.stride() and not result.storage_offset()
        results.append(result if fits and place not in taken else output.copy_(result))
        taken.add(place)
    return results


def _counted(function: Function, returned: Any, count: int) -> Sequence[Any]:
    results = returned if isinstance(returned, tuple | list) else [returned]
    if len(results) != count:
        raise CompileError(f"{function!r} gave {len(results)} results where its op needs {count}")
    return results


def _described(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{value.dtype}{list(value.shape)} on {value.device}"
    return f"a {type(value).__name__}"


def _is_floating(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def _floating(values: Sequence[Any]) -> list[Any]:
    return list(filter(_is_floating, values))
