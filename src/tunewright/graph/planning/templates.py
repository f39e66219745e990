"""Turns a stage into kernels, once for all the stages of its form."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from tunewright.backends.records import Planning
from tunewright.graph.nodes import Node
from tunewright.graph.planning.boxes import Box, part_of, whole
from tunewright.graph.planning.cones import Cone
from tunewright.graph.planning.fusing.fusion import fuse
from tunewright.graph.planning.fusing.groups import Group
from tunewright.graph.planning.layout import Layouts, Strides, dense_strides
from tunewright.graph.planning.ledger import Ledger
from tunewright.graph.planning.rewriting.prepare import prepare
from tunewright.graph.planning.rewriting.rewrites import rewrite
from tunewright.graph.planning.steps import Step, lines_of, summary_of
from tunewright.graph.planning.storage.hazards import Access, Order, safe_order
from tunewright.graph.planning.storage.pieces import Pieces
from tunewright.graph.planning.writing.lowering import Memory, Storage, lower
from tunewright.graph.strategies import Policy
from tunewright.runtime.program import Allocation, View

_LINE = 64
_MOST_REGIONS = 27
"""Those of a stencil in three dimensions that reaches one element each way."""


class Output(NamedTuple):
    root: int
    """A place in the cone."""
    boxes: tuple[Box, ...] | None
    """The elements to write, if not all."""
    strides: Strides | None
    """None leaves the layout to the template."""
    over: int | None
    """The port that it overwrites, if one starts where it does."""


class Draft:
    """A stage's steps, whose slots are ports: the cone's, the outputs', and then temporaries'."""

    def __init__(self, first_output: int) -> None:
        self.first_output = first_output
        self.steps: list[Step] = []
        self.layouts: list[Allocation] = []
        """Of the outputs, and then the temporaries."""
        self.accesses: list[Access] = []
        self._orders: dict[tuple[Any, ...], Order] = {}

    def order(self, distances: Mapping[tuple[int, int], int]) -> Order:
        if not distances:
            return Order(range(len(self.steps)))
        key = tuple(distances.items())
        if key not in self._orders:
            self._orders[key] = safe_order(self.accesses, distances)
        return self._orders[key]


class _Part(NamedTuple):
    output: int
    box: Box
    node: Node


class Template:
    """A cone over its ports. The constants that have been seen to vary are ports too."""

    def __init__(
        self, cone: Cone, varying: frozenset[int], sizes: Planning, policy: Policy, ledger: Ledger
    ):
        self.constants, self.varying = cone.constants, varying
        self._sizes, self._policy, self._ledger = sizes, policy, ledger
        self._first_output = len(cone.ports) + len(cone.constants)
        self._nodes: list[Node] = []
        for op, operands, shape, dtype, attribute, location, _ in cone.form:
            if op == "constant" and attribute in varying:
                op, attribute = "number", len(cone.ports) + attribute
            elif op == "constant":
                attribute = cone.constants[attribute]
            sources = tuple(self._nodes[place] for place in operands)
            self._nodes.append(Node(op, sources, shape, dtype, attribute, location))
        self._pieces = Pieces(self._nodes)
        self._layouts: dict[int, Allocation] = {}
        self._crowded: dict[int, bool] = {}
        self.drafts: dict[tuple[Output, ...], Draft] = {}
        self.has_positions = any(node.op == "position" for node in self._nodes)

    def is_crowded(self, root: int) -> bool:
        """Whether the root has too many regions, so that its concatenations are better stored."""
        if root not in self._crowded:
            node = self._nodes[root]
            regions = self._parts([Output(root, None, None, None)])
            is_split = self._pieces.computes_in_pieces(node)
            self._crowded[root] = is_split and len(regions) > _MOST_REGIONS
        return self._crowded[root]

    def layout(self, root: int) -> Allocation:
        """The one that NumPy would give the root."""
        if root not in self._layouts:
            parts = self._parts([Output(root, None, None, None)])
            self._layouts[root] = _layout(self._nodes[root], *self._prepared(parts))
        return self._layouts[root]

    def _parts(self, outputs: Sequence[Output]) -> list[_Part]:
        alike: dict[Any, list[int]] = defaultdict(list)
        for number, output in enumerate(outputs):
            node = self._nodes[output.root]
            boxes = (whole(node.shape),) if output.boxes is None else output.boxes
            alike[boxes, self._pieces.computes_in_pieces(node) or -1 - number].append(number)
        parts: list[_Part] = []
        for (boxes, _), numbers in alike.items():
            roots = [self._nodes[outputs[number].root] for number in numbers]
            for box in boxes:
                for region, nodes in self._pieces.regions(roots, box):
                    parts += map(_Part, numbers, [region] * len(nodes), nodes)
        return parts

    def _prepared(self, parts: Sequence[_Part]) -> tuple[list[Node], Layouts]:
        rewritten = rewrite([part.node for part in parts], self._ledger)
        return prepare(rewritten, self._sizes, self._ledger)

    def draft(
        self, outputs: Sequence[Output], names: Mapping[int, str], title: Callable[[int, int], str]
    ) -> Draft:
        """`title` names a kernel, from its place and the number of kernels."""
        draft, parts = Draft(self._first_output), self._parts(outputs)
        roots, layouts = self._prepared(parts)
        partners: dict[Hashable, list[Node]] = defaultdict(list)
        stored: dict[Node, Storage] = {}
        for number, output in enumerate(outputs):
            node = self._nodes[output.root]
            own = {r: p.box for r, p in zip(roots, parts, strict=True) if p.output == number}
            layout = Allocation(node.dtype, node.shape, output.strides or ())
            draft.layouts.append(
                _layout(node, list(own), layouts) if output.strides is None else layout
            )
            view = View(draft.first_output + number, node.dtype, 0, *draft.layouts[-1][1:])
            for root, box in own.items():
                part = part_of(view, box)
                stored[root] = Storage(part.slot, part.strides, part.offset)
                if output.boxes or _is_interleaved(part):
                    partners[output.boxes, part.shape, part.strides].append(root)
        together = [nodes for nodes in partners.values() if nodes[1:]]
        groups, flat_reads = fuse(roots, layouts, self._sizes, self._policy, together, self._ledger)
        for node in (member.node for group in groups for member in group.outputs):
            if node not in stored:
                port = draft.first_output + len(draft.layouts)
                draft.layouts.append(_layout(node, [node], layouts))
                stored[node] = Storage(port, draft.layouts[-1].strides)
        pairs = enumerate(outputs, draft.first_output)
        over = {port: output.over for port, output in pairs if output.over is not None}
        memory = Memory(stored, flat_reads, defaultdict(lambda: "temporary", names))
        for number, group in enumerate(groups):
            _add_step(draft, group, memory, over, title(number, len(groups)))
        return draft


def _layout(node: Node, parts: Sequence[Node], layouts: Layouts) -> Allocation:
    largest = max(part.size for part in parts)
    order = layouts.order(*(part for part in parts if 2 * part.size >= largest))
    return Allocation(node.dtype, node.shape, dense_strides(node.shape, order, node.dtype.itemsize))


def _is_interleaved(view: View) -> bool:
    """Whether its elements share their cache lines with others."""
    strides = (abs(s) for s, n in zip(view.strides, view.shape, strict=True) if n > 1)
    return view.dtype.itemsize < min(strides, default=0) <= _LINE // 2


def _add_step(
    draft: Draft, group: Group, memory: Memory, over: Mapping[int, int], title: str
) -> None:
    own = {member.node: memory.stored[member.node] for member in group.outputs}
    written = tuple(dict.fromkeys(storage.slot for storage in own.values()))
    # An array that is read and written at the same elements must be one parameter of the kernel.
    merged = {n: s._replace(slot=over[s.slot]) for n, s in own.items() if s.slot in over}
    if merged:
        memory = memory._replace(stored={**memory.stored, **merged})
    kernel, given = lower(group, memory, title)
    arguments, back = list(given), {over[port]: port for port in written if port in over}
    for position in kernel.stores:
        view = arguments[position]
        arguments[position] = view._replace(slot=back.get(view.slot, view.slot))
    views = {n: each for n, each in enumerate(arguments) if isinstance(each, View)}
    read = tuple(view for n, view in views.items() if n not in kernel.stores)
    draft.accesses.append(Access(read, tuple(views[n] for n in kernel.stores)))
    draft.steps.append(Step(kernel, tuple(arguments), written, summary_of(group), lines_of(group)))
