"""A run of ATen nodes as a function of arrays, which `jit` compiles like any other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx.node import map_arg

from tunewright.graph.tracing.recording import current, refuse
from tunewright.graph.tracing.stand_ins.operands import as_array
from tunewright.integrations.pytorch.nodes import (
    Node,
    is_host_scalar,
    is_part,
    is_view,
    location_of,
    memory_order,
    results_of,
    writes,
)
from tunewright.integrations.pytorch.ops import LOWERINGS
from tunewright.integrations.pytorch.ops.table import cast, snapshot
from tunewright.integrations.pytorch.partition import device_of, sources_of
from tunewright.ir.dtypes import DType
from tunewright.runtime.residence.tensors import array_over, numpy_dtype, tensor_over

Apply = Callable[[Node, Sequence[Any], dict[str, Any]], Any]


class Segment:
    """On real arrays it runs PyTorch's own kernels, which makes those the tuner's reference."""

    def __init__(self, name: str, nodes: Sequence[Node]) -> None:
        self.__name__, self.nodes, self.device = name, nodes, device_of(nodes[0])
        own = set(nodes)
        sources = (source for node in nodes for source in sources_of(node))
        self.inputs = [source for source in dict.fromkeys(sources) if source not in own]
        self.outputs = [node for node in nodes if _is_needed_outside(node, own)]
        self.written = {node.args[0] for node in nodes if writes(node)}
        on_gpu = str(self.device) != "cpu"
        self.host_scalars = {node for node in self.inputs if on_gpu and is_host_scalar(node)}
        """These inputs are given as Python's numbers."""

    def on_tracers(self, *values: Any) -> tuple[Any, ...]:
        return tuple(self._evaluate(values, _traced, _traced_scalar, _laid_out))

    def on_tensors(self, *values: Any) -> list[Any]:
        return self._evaluate(values, _in_eager)

    def rehearse(self, *values: Any) -> None:
        """Raises what PyTorch would, and writes nothing."""
        self._evaluate(values, lambda node, *call: None if writes(node) else _in_eager(node, *call))

    def __call__(self, *values: Any) -> tuple[Any, ...]:
        """A GPU's ops run there, since the CPU's take other dtypes."""
        at_home = [tensor_over(x) if isinstance(x, np.ndarray) else x for x in values]
        placed = [x.to(self.device) if isinstance(x, torch.Tensor) else x for x in at_home]
        with torch.no_grad(), torch._C._DisableAutocast():
            results = [each.cpu() for each in self.on_tensors(*placed)]
        for node, home, there in zip(self.inputs, at_home, placed, strict=True):
            if node in self.written and home is not there:
                home.copy_(there)
        return tuple(array_over(each, each.data_ptr(), each) for each in results)

    def _evaluate(
        self,
        values: Sequence[Any],
        apply: Apply,
        scalar: Callable[[Any, Any], Any] = lambda x, like: torch.tensor(x, dtype=like.dtype),
        finish: Callable[[Node, Any], Any] = lambda node, output: output,
    ) -> list[Any]:
        """Outputs are finished as they are made, so that later nodes read what is stored anyway."""
        known = dict(zip(self.inputs, values, strict=True))
        known |= {node: scalar(known[node], node.meta["val"]) for node in self.host_scalars}

        def value_of(node: Node) -> Any:
            if node not in known:
                args, kwargs = map_arg((node.args, node.kwargs), value_of)
                known[node] = args[0][args[1]] if is_part(node) else apply(node, args, kwargs)
            return known[node]

        last_readers = {source: node for node in self.nodes for source in _reads(node)}
        kept = {*self.inputs, *self.outputs}
        for node in self.nodes:
            known[node] = finish(node, value_of(node)) if node in kept else value_of(node)
            for source in set(_reads(node)) - kept:
                if last_readers[source] is node:
                    del known[source]
        return [known[node] for node in self.outputs]


def _reads(node: Node) -> list[Node]:
    """Its operands, and what those that are views are views of."""
    views = [operand for operand in node.all_input_nodes if is_view(operand)]
    return [*node.all_input_nodes, *(source for view in views for source in _reads(view))]


def _is_needed_outside(node: Node, own: set[Node]) -> bool:
    return any(
        _is_needed_outside(user, own) if is_view(user) else user not in own for user in node.users
    )


def _in_eager(node: Node, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return node.target(*args, **kwargs)


def _traced(node: Node, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    current().start = location_of(node)
    expected = results_of(node)
    dtype = _dtype_of(next(each for each in expected if each is not None)) if expected else None
    made = LOWERINGS[node.target].apply(args, kwargs, dtype)
    if not isinstance(node.meta["val"], list | tuple):
        return _conformed(node, made, expected[0])
    pairs = zip(made, expected, strict=True)
    return [None if like is None else _conformed(node, part, like) for part, like in pairs]


def _traced_scalar(number: Any, like: Any) -> Any:
    return cast(number, _dtype_of(like))


def _dtype_of(tensor: Any) -> DType:
    dtype = numpy_dtype(tensor.dtype)
    assert dtype is not None
    return dtype


def _conformed(node: Node, value: Any, like: Any) -> Any:
    array = as_array(value)
    pairs = zip(array.shape, like.shape, strict=False)
    if array.ndim != like.ndim or any(type(theirs) is int and n != theirs for n, theirs in pairs):
        refuse(f"{node.target} gave the shape {array.shape} for {tuple(like.shape)}")
    return cast(array if is_view(node) else snapshot(array), _dtype_of(like))


def _laid_out(node: Node, array: Any) -> Any:
    """A fresh array with eager's strides, on which the rest of the graph relies."""
    current().start = location_of(node)
    order = memory_order(node.meta["val"])
    if not order:
        return array.reshape(1).copy().reshape(())
    return array.transpose(order).copy().transpose(np.argsort(order).tolist())
