"""Plans one trace for one back end."""

from __future__ import annotations

from typing import Any, NamedTuple

from tunewright.graph.nodes import Node
from tunewright.graph.plan import summarise
from tunewright.graph.planning.fusion import fuse
from tunewright.graph.planning.groups import Group
from tunewright.graph.planning.layout import dense_strides
from tunewright.graph.planning.lowering import Memory, Storage, lower
from tunewright.graph.planning.prepare import prepare
from tunewright.graph.planning.rewrites import rewrite
from tunewright.graph.tracing import Trace
from tunewright.ir.ops import POINTWISE
from tunewright.runtime.kernel import Kernel
from tunewright.runtime.program import Allocation, View
from tunewright.runtime.signature import ArrayGuard
from tunewright.support.location import Location

_SPOKEN = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


class Step(NamedTuple):
    kernel: Kernel
    arguments: tuple[Any, ...]
    written: tuple[int, ...]
    """Slots."""
    summary: str
    lines: tuple[Location, ...]

    @property
    def read(self) -> tuple[int, ...]:
        slots = (argument.slot for argument in self.arguments if isinstance(argument, View))
        return tuple(dict.fromkeys(slot for slot in slots if slot not in self.written))


class Steps(NamedTuple):
    steps: list[Step]
    allocations: tuple[Allocation, ...]
    results: tuple[int, ...]
    names: dict[int, str]


def plan_steps(trace: Trace, name: str) -> Steps:
    strides = {n: g.strides for n, g in enumerate(trace.guards) if isinstance(g, ArrayGuard)}
    strides |= {n: array.strides for n, array in enumerate(trace.captured, len(trace.guards))}
    outputs, layouts = prepare(rewrite(trace.outputs, strides))
    groups, flat_reads = fuse(outputs, layouts)

    first = len(trace.guards) + len(trace.captured) + trace.derived_count
    stored: dict[Node, Storage] = {}
    names = dict(trace.names)
    kept = (output.node for group in groups for output in group.outputs)
    for number, node in enumerate(dict.fromkeys([*outputs, *kept])):
        layout = dense_strides(node.shape, layouts.order(node), node.dtype.itemsize)
        stored[node] = Storage(first + number, layout)
        temporary = number - len(outputs)
        names[first + number] = f"result{number}" if temporary < 0 else f"temporary{temporary}"

    memory = Memory(stored, flat_reads, names)
    steps = [
        Step(
            *lower(group, memory, name if len(groups) == 1 else f"{name}.{number}"),
            tuple(stored[output.node].slot for output in group.outputs),
            _summary(group),
            _lines(group),
        )
        for number, group in enumerate(groups)
    ]
    allocations = tuple(Allocation(n.dtype, n.shape, place.strides) for n, place in stored.items())
    return Steps(steps, allocations, tuple(stored[output].slot for output in outputs), names)


def _summary(group: Group) -> str:
    nodes = list(dict.fromkeys(member.node for member in reversed(group.members)))
    reductions = [node for node in nodes if node.op in ("reduce", "partial")]
    kind = "reduction" if reductions else "pointwise"
    if group.chunked:
        kind = "partial reduction"
    elif reductions and not all(dim.parallel for dim in group.dims):
        kind = "row pipeline"
    elif group.products:
        kind = "matrix product"

    def spoken(node: Node) -> str:
        if node not in reductions:
            return node.op
        reduction: str = node.attribute[0]
        return "dot" if len(node.operands) == 2 else _SPOKEN.get(reduction, reduction)

    shown = [node for node in nodes if node in reductions or node.op in (*POINTWISE, "cast")]
    return summarise(kind, [spoken(node) for node in shown])


def _lines(group: Group) -> tuple[Location, ...]:
    nodes = (member.node for member in group.members if member.node.operands)
    return tuple(sorted({node.location for node in nodes if node.location}))
