"""Rewrites an ATen graph so that each run of nodes is one call of a compiled step."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tunewright.integrations.pytorch.nodes import Node, is_number
from tunewright.integrations.pytorch.options import Options
from tunewright.integrations.pytorch.partition import partition
from tunewright.integrations.pytorch.plans import RECORDERS, record
from tunewright.integrations.pytorch.segment import Segment
from tunewright.integrations.pytorch.steps import CompiledStep
from tunewright.tuning import TuningRecord


def rebuilt(
    name: str, module: Any, options: Options, convolutions: Sequence[TuningRecord] = ()
) -> Callable[[list[Any]], Any]:
    """A function of the list of inputs, which it empties, so that they are freed when done with."""
    graph, new = torch.fx.Graph(), dict[Node, Node]()
    steps: list[CompiledStep | Node] = []

    def copy_of(node: Node) -> Node:
        if node not in new:
            new[node] = graph.node_copy(node, copy_of)
        return new[node]

    for node in module.graph.find_nodes(op="placeholder"):
        copy_of(node)
    for item in partition(module.graph.nodes):
        if not isinstance(item, list):
            copy_of(item)
            steps += [] if is_number(item) and not _reads_values(item) else [item]
            continue
        compiled = sum(isinstance(step, CompiledStep) for step in steps)
        segment = Segment(f"{name}{compiled or ''}", item)
        steps.append(step := CompiledStep(segment, options, has_guards=name != "backward"))
        inputs = (
            graph.call_method("item", (copy_of(x),)) if x in segment.host_scalars else copy_of(x)
            for x in segment.inputs
        )
        call = graph.call_function(_caller(step), tuple(inputs))
        for number, output in enumerate(segment.outputs):
            new[output] = graph.call_function(operator.getitem, (call, number))
    copy_of(module.graph.output_node())
    graph.set_codegen(torch.fx.graph._BoxedCodeGen())
    forward = torch.fx.GraphModule(module, graph).forward

    def run(inputs: list[Any]) -> Any:
        results = forward(inputs)
        if RECORDERS:
            record(name, steps, convolutions)
        return results

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _reads_values(node: Node) -> bool:
    """Arithmetic on sizes is no step of a plan."""
    return node.target is torch.ops.aten._local_scalar_dense.default


def _caller(step: CompiledStep) -> Callable[..., Any]:
    """FX calls only what has a name and a module."""

    def compiled(*values: Any) -> Any:
        return step(*values)

    return compiled
