"""Adds the steps that write values to memory."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from tunewright.backends.records import Planning
from tunewright.graph.nodes import Node
from tunewright.graph.planning.boxes import Box
from tunewright.graph.planning.cones import Cone
from tunewright.graph.planning.ledger import Ledger
from tunewright.graph.planning.steps import Step
from tunewright.graph.planning.storage.buffers import Buffers
from tunewright.graph.planning.storage.hazards import Order
from tunewright.graph.planning.templates import Draft, Output, Template
from tunewright.graph.strategies import Policy
from tunewright.runtime.kernel import Kernel
from tunewright.runtime.program import Number, View


class Write(NamedTuple):
    node: Node
    view: View | None = None
    """Where the whole node goes. None asks for fresh memory."""
    boxes: tuple[Box, ...] | None = None
    """The elements to write, if not all."""


class Stage(NamedTuple):
    cone: Cone
    template: Template


class Emitter:
    def __init__(
        self, name: str, buffers: Buffers, sizes: Planning, policy: Policy, ledger: Ledger
    ) -> None:
        self.ledger = ledger
        self.steps: list[Step] = []
        self.is_finishing = False
        self._name, self._buffers, self._sizes, self._policy = name, buffers, sizes, policy
        self._templates: dict[Hashable, Template] = {}
        self._connected: dict[Hashable, list[Step]] = {}
        self._kernels: dict[str, Kernel] = {}

    def stage(self, roots: Sequence[Node]) -> Stage:
        cone = Cone(roots, self._buffers)
        template, varying = self._templates.get(cone.form), frozenset[int]()
        if template:
            pairs = enumerate(zip(cone.constants, template.constants, strict=True))
            changed = (n for n, (new, old) in pairs if new.tobytes() != old.tobytes())
            varying = template.varying.union(changed)
        if not template or varying != template.varying:
            template = Template(cone, varying, self._sizes, self._policy, self.ledger)
            self._templates[cone.form] = template
        return Stage(cone, template)

    def write(self, stage: Stage, writes: Sequence[Write]) -> list[View]:
        """Gives the place of each. None of them may clash."""
        if not writes:
            return []
        buffers, draft = self._buffers, self._draft(stage, writes)
        order = self._order(stage, writes, draft)
        assert not order.clashes
        pairs = zip(writes, draft.layouts, strict=False)
        views = [write.view or buffers.allocate(layout) for write, layout in pairs]
        spare = [buffers.allocate(layout) for layout in draft.layouts[len(writes) :]]
        cone, own = stage.cone, [(view.slot, view.offset) for view in (*views, *spare)]
        key = (
            draft,
            *cone.ports,
            *own,
            *(cone.constants[n].tobytes() for n in stage.template.varying),
        )
        if key not in self._connected:
            ports = [*cone.ports, *cone.constants, *own]
            self._connected[key] = [_connected(draft.steps[n], ports) for n in order.kernels]
        self.steps += self._connected[key]
        buffers.release(view.slot for view in spare)
        return views

    def clashes(self, stage: Stage, writes: Sequence[Write]) -> list[int]:
        """Which of the writes would destroy what the stage has yet to read."""
        if not any(write.view and stage.cone.reads(write.view.slot) for write in writes):
            return []
        draft = self._draft(stage, writes)
        ports = self._order(stage, writes, draft).clashes
        return sorted(port - draft.first_output for port in ports)

    def copy(self, pairs: Sequence[tuple[View, View]]) -> None:
        """Each pair is a source and a target, which overlaps no source."""
        sources = {Node("input", (), view.shape, view.dtype): view for view, _ in pairs}
        self._buffers.placed |= sources
        writes = [Write(node, target) for node, (_, target) in zip(sources, pairs, strict=True)]
        self.write(self.stage(list(sources)), writes)

    def _order(self, stage: Stage, writes: Sequence[Write], draft: Draft) -> Order:
        distances = {
            (output, port): offset - write.view.offset
            for output, write in enumerate(writes, draft.first_output)
            if write.view
            for (slot, offset), port in stage.cone.ports.items()
            if slot == write.view.slot
        }
        return draft.order(distances)

    def _draft(self, stage: Stage, writes: Sequence[Write]) -> Draft:
        cone, template = stage
        outputs, free = [], dict(cone.ports)
        for node, view, boxes in writes:
            may_merge = view and boxes is None and node.op != "scatter"
            over = free.pop((view.slot, view.offset), None) if view and may_merge else None
            outputs.append(Output(cone.index[node], boxes, view and view.strides, over))
        key = tuple(outputs)
        if key not in template.drafts:
            draft = template.draft(key, self._names(cone, writes), self.title)
            draft.steps = list(map(self._shared, draft.steps))
            template.drafts[key] = draft
        return template.drafts[key]

    def _names(self, cone: Cone, writes: Sequence[Write]) -> dict[int, str]:
        known = self._buffers.names
        names = [known.get(slot, "derived") for slot, _ in cone.ports]
        names += ["constant"] * len(cone.constants)
        for number, write in enumerate(writes):
            fresh = f"result{number}" if self.is_finishing else "temporary"
            names.append(known[write.view.slot] if write.view else fresh)
        return dict(enumerate(names))

    def title(self, number: int = 0, count: int = 2) -> str:
        if self.is_finishing and count == 1 and not self.steps:
            return self._name
        return f"{self._name}.{len(self.steps) + number}"

    def _shared(self, step: Step) -> Step:
        assert step.kernel
        return step._replace(kernel=self._kernels.setdefault(step.kernel.id, step.kernel))


def _connected(step: Step, ports: Sequence[Any]) -> Step:
    arguments: list[Any] = []
    for argument in step.arguments:
        if type(argument) is View:
            port, dtype, offset, shape, strides = argument
            slot, start = ports[port]
            arguments.append(View(slot, dtype, start + offset, shape, strides))
        elif type(argument) is Number:
            port = ports[argument.slot]
            arguments.append(Number(port[0], argument.dtype) if type(port) is tuple else port)
        else:
            arguments.append(argument)
    written = tuple(dict.fromkeys([ports[port][0] for port in step.written]))
    return Step(step.kernel, tuple(arguments), written, step.summary, step.lines)
