"""Plans one trace for one back end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from tunewright.backends.protocol import Backend
from tunewright.graph.kernel_calls import KernelNode
from tunewright.graph.nodes import VIEWS, Node, topological_order
from tunewright.graph.plan import summarise
from tunewright.graph.planning.fusion import fuse
from tunewright.graph.planning.groups import Group
from tunewright.graph.planning.layout import Strides, dense_strides
from tunewright.graph.planning.lowering import Memory, Storage, lower
from tunewright.graph.planning.prepare import prepare
from tunewright.graph.planning.rewrites import rewrite, view_of_memory
from tunewright.graph.planning.stages import values_used, worth_keeping
from tunewright.graph.tracing import Trace, Unsupported
from tunewright.ir.ops import POINTWISE
from tunewright.runtime.devices import backend_for
from tunewright.runtime.kernel import Kernel
from tunewright.runtime.program import Allocation, Number, View
from tunewright.runtime.signature import ArrayGuard, DeviceGuard
from tunewright.support.location import Location

if TYPE_CHECKING:
    from tunewright.language.candidates import KernelChoices

_SPOKEN = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


class KernelLaunch(NamedTuple):
    """What a step has if it calls a `@kernel`."""

    choices: KernelChoices
    operands: dict[str, Any]
    """By name, what a launch takes for each argument that is not compiled in."""


class Step(NamedTuple):
    kernel: Kernel
    arguments: tuple[Any, ...]
    written: tuple[int, ...]
    """Slots."""
    summary: str
    lines: tuple[Location, ...]
    call: KernelLaunch | None = None

    @property
    def read(self) -> tuple[int, ...]:
        slots = (argument.slot for argument in self.arguments if isinstance(argument, View))
        return tuple(dict.fromkeys(slot for slot in slots if slot not in self.written))


class Steps(NamedTuple):
    steps: list[Step]
    allocations: tuple[Allocation, ...]
    results: tuple[int, ...]
    names: dict[int, str]


def plan_steps(trace: Trace, name: str, backend: Backend) -> Steps:
    planner = _Planner(trace, name, backend)
    for number, call in enumerate(trace.calls):
        later = (node for each in trace.calls[number + 1 :] for node in values_used(each))
        planner.call(call, [*trace.outputs, *later])
    results = planner.finish(trace.outputs)
    return Steps(planner.steps, tuple(planner.allocations), results, planner.names)


class _Planner:
    """Plans the graph in stages: up to each kernel that is called, and then the rest."""

    def __init__(self, trace: Trace, name: str, backend: Backend) -> None:
        self._name, self._backend, self._in_stages = name, backend, bool(trace.calls)
        guards, captured = enumerate(trace.guards), enumerate(trace.captured, len(trace.guards))
        self._strides = {
            n: guard.strides for n, guard in guards if isinstance(guard, ArrayGuard | DeviceGuard)
        }
        self._strides |= {n: array.strides for n, array in captured}
        self._first = len(trace.guards) + len(trace.captured) + trace.derived_count
        self._placed: dict[Node, int] = {}
        """The slots of the nodes that earlier stages have left in memory."""
        self._temporaries = 0
        self.steps: list[Step] = []
        self.allocations: list[Allocation] = []
        self.names = dict(trace.names)

    def finish(self, outputs: Sequence[Node]) -> tuple[int, ...]:
        self._store([node for node in outputs if node not in self._placed], "result")
        results = tuple(self._placed[node] for node in outputs)
        self.names |= {slot: f"result{number}" for number, slot in enumerate(results)}
        return results

    def _allocate(self, node: Node, strides: Strides, name: str | None = None) -> int:
        slot = self._first + len(self.allocations)
        self.allocations.append(Allocation(node.dtype, node.shape, strides))
        self._strides[slot], self.names[slot] = strides, name or f"temporary{self._temporaries}"
        self._temporaries += name is None
        return slot

    def _store(self, nodes: Sequence[Node], role: str | None = None) -> None:
        """Adds the steps that compute each node into memory of its own."""
        sizes = self._backend.planning
        outputs, layouts = prepare(rewrite(self._from_memory(nodes), self._strides), sizes)
        groups, flat_reads = fuse(outputs, layouts, sizes)
        stored: dict[Node, Storage] = {}
        kept = (output.node for group in groups for output in group.outputs)
        for number, node in enumerate(dict.fromkeys([*outputs, *kept])):
            layout = dense_strides(node.shape, layouts.order(node), node.dtype.itemsize)
            name = f"{role}{number}" if role and number < len(outputs) else None
            stored[node] = Storage(self._allocate(node, layout, name), layout)
        memory, alone = Memory(stored, flat_reads, self.names), not (groups[1:] or self._in_stages)
        for group in groups:
            name = self._name if alone else f"{self._name}.{len(self.steps)}"
            written = tuple(stored[output.node].slot for output in group.outputs)
            step = Step(*lower(group, memory, name), written, _summary(group), _lines(group))
            self.steps.append(step)
        self._placed |= {old: stored[new].slot for old, new in zip(nodes, outputs, strict=True)}

    def _from_memory(self, roots: Sequence[Node]) -> Sequence[Node]:
        """The same graph, but that it reads what has been placed."""
        if not self._placed:
            return roots
        new = {n: Node("input", (), n.shape, n.dtype, slot) for n, slot in self._placed.items()}
        for node in topological_order(roots, self._placed):
            new[node] = replace(node, operands=tuple(new[operand] for operand in node.operands))
        return [new[root] for root in roots]

    def _slot(self, node: Node) -> int | None:
        return self._placed.get(node, node.attribute if node.op == "input" else None)

    def _view(self, node: Node) -> View | None:
        """Where a node's elements lie, if they are in memory and evenly spaced."""
        if (slot := self._slot(node)) is not None:
            return View(slot, node.dtype, 0, node.shape, self._strides[slot])
        base = self._view(node.operands[0]) if node.op in VIEWS else None
        if base is None or not node.size:
            return base and base._replace(shape=node.shape, strides=(0,) * len(node.shape))
        place = Node("memory", (), base.shape, base.dtype, (base.slot, base.offset, base.strides))
        if viewed := view_of_memory(replace(node, operands=(place,))):
            return View(base.slot, node.dtype, viewed.attribute[1], node.shape, viewed.attribute[2])
        return None

    def call(self, call: KernelNode, needed_later: Sequence[Node]) -> None:
        bases = {name: call.base(name) for name in call.results}
        for base in bases.values():
            if base.op == "empty":
                layout = dense_strides(base.shape, range(len(base.shape)), base.dtype.itemsize)
                self._placed[base] = self._allocate(base, layout)
        changed = {self._slot(base) for base in bases.values()} - {None}
        needed = [base for base in bases.values() if base.op == "copy"]
        ready: dict[str, Any] = {}
        for name, node in call.operands.items():
            if node.op in ("number", "constant") and call.examples.get(name) is not None:
                is_fixed = node.op == "constant"
                ready[name] = node.attribute if is_fixed else Number(node.attribute, node.dtype)
            elif view := self._view(node):
                if view.slot in changed and call.same.get(name, name) not in bases:
                    needed.append(node)
                else:
                    ready[name] = view
            elif call.same.get(name, name) not in bases:
                needed.append(node)
        kept = worth_keeping(needed, needed_later, self._placed, lambda n: self._slot(n) in changed)
        slots = {name: self._slot(base) for name, base in bases.items()}
        self._store(list(dict.fromkeys([*needed, *kept])))

        operands = {name: ready.get(name) for name in call.operands}
        for name, node in call.operands.items():
            if name not in ready:
                operands[name] = self._view(node)
            if operands[name] is None:
                raise Unsupported("a kernel's write to this reshape is not compiled", call.location)
        for name, result in call.results.items():
            slot = slots[name]
            self._placed[result] = self._placed[bases[name]] if slot is None else slot
        self.steps.append(self._kernel_step(call, operands))

    def _kernel_step(self, call: KernelNode, operands: dict[str, Any]) -> Step:
        from tunewright.language.launch import shadow_for

        source, views = call.source, {n: v for n, v in operands.items() if isinstance(v, View)}
        layouts = {n: ArrayGuard(view.dtype, view.shape, view.strides) for n, view in views.items()}
        values = {n: layouts.get(n) if v is None else v for n, v in call.examples.items()}
        in_memory = frozenset(name for name in views if call.examples.get(name) is not None)
        signature = source.signature(values)._replace(in_memory=in_memory)
        variant = source.variant(signature.with_aliases(call.same))
        backend = (
            self._backend
            if source.device in (None, self._backend.name)
            else backend_for(source.device)
        )
        choices, launched = source.choices(variant, backend), dict(operands)
        for name, of in variant.shadows.items():
            dtype, shape, strides = shadow_for(views[of].shape)
            slot = self._allocate(Node("empty", (), shape, dtype), strides, name)
            launched[name] = View(slot, dtype, 0, shape, strides)
        return Step(
            choices.kernel,
            tuple(launched[name] for name in choices.operands),
            tuple(self._placed[result] for result in call.results.values()),
            "kernel",
            tuple(filter(None, [call.location])),
            KernelLaunch(choices, operands),
        )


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
