"""The steps of a plan, and how each is described."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from tunewright.graph.describing.plan import summarise
from tunewright.graph.nodes import Node
from tunewright.graph.planning.fusing.groups import Group
from tunewright.graph.planning.ledger import Ledger
from tunewright.ir.ops import POINTWISE
from tunewright.runtime.kernel import Kernel
from tunewright.runtime.program import Allocation, View
from tunewright.support.location import Location

if TYPE_CHECKING:
    from tunewright.language.candidates import KernelChoices
    from tunewright.runtime.host_step import HostStep

_SPOKEN = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


class KernelLaunch(NamedTuple):
    """What a step has if it calls a `@kernel`."""

    choices: KernelChoices
    operands: dict[str, Any]
    """By name, what a launch takes for each argument that is not compiled in."""


class Step(NamedTuple):
    kernel: Kernel | None
    """Equal kernels are one object. None for a step that NumPy runs."""
    arguments: tuple[Any, ...]
    written: tuple[int, ...]
    """Slots. A step may write just a part of one, and may read it too."""
    summary: str
    lines: tuple[Location, ...]
    call: KernelLaunch | None = None
    host: HostStep | None = None

    @property
    def read(self) -> tuple[int, ...]:
        """The slots that it reads and does not write."""
        slots = (argument.slot for argument in self.arguments if isinstance(argument, View))
        return tuple(dict.fromkeys(slot for slot in slots if slot not in self.written))


class Steps(NamedTuple):
    steps: list[Step]
    allocations: tuple[Allocation, ...]
    results: tuple[int, ...]
    names: dict[int, str]
    ledger: Ledger


def summary_of(group: Group) -> str:
    nodes = list(dict.fromkeys(member.node for member in reversed(group.members)))
    reductions = [node for node in nodes if node.op in ("reduce", "partial")]
    kind = "reduction" if reductions else "pointwise"
    if group.root.op in ("scatter", "tables"):
        kind = "scatter"
    elif group.root.op == "fold":
        kind = "ordered reduction"
    elif group.chunked:
        kind = "partial reduction"
    elif reductions and not all(dim.parallel for dim in group.dims):
        kind = "row pipeline"
    elif group.products:
        kind = "matrix product"

    def spoken(node: Node) -> str:
        if node.op == "fold":
            return str(node.attribute[0].name)
        if node not in reductions:
            return node.op
        reduction: str = node.attribute[0]
        return "dot" if len(node.operands) == 2 else _SPOKEN.get(reduction, reduction)

    named = (*POINTWISE, "cast", "gather", "scan", "fold")
    shown = [node for node in nodes if node in reductions or node.op in named]
    return summarise(kind, [spoken(node) for node in shown])


def lines_of(group: Group) -> tuple[Location, ...]:
    nodes = (member.node for member in group.members if member.node.operands)
    return tuple(sorted({node.location for node in nodes if node.location}))
