"""Where each stored value lies, and which memory is free to be used again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable
from typing import Any

from tunewright.graph.nodes import VIEWS, Node
from tunewright.graph.planning.layout import Strides, dense_strides, view_strides
from tunewright.graph.planning.liveness import Liveness
from tunewright.graph.tracing import Trace
from tunewright.runtime.program import Allocation, View
from tunewright.runtime.signature import ArrayGuard, DeviceGuard

_FEW_ALLOCATIONS = 16
"""Up to here each value has a slot of its own, which leaves the runtime most freedom to share."""


class Buffers:
    def __init__(self, trace: Trace, live: Liveness, reuses: bool) -> None:
        """Without `reuses`, no slot ties together steps that have nothing else in common."""
        self._live, self._reuses = live, reuses
        layouts: list[Any] = [*trace.guards, *trace.captured]
        self.given = {
            slot: View(slot, each.dtype, 0, each.shape, each.strides)
            for slot, each in enumerate(layouts)
            if slot >= len(trace.guards) or isinstance(each, ArrayGuard | DeviceGuard)
        }
        """The caller's arrays."""
        self.first = len(trace.guards) + len(trace.captured) + trace.derived_count
        self.allocations: list[Allocation] = []
        self.names = dict(trace.names)
        self.placed: dict[Node, View] = {}
        self._tenants: dict[int, set[Node]] = defaultdict(set)
        self._free: dict[Allocation, list[int]] = defaultdict(list)
        for node in live.users:
            if node.op == "input":
                strides = self.given[node.attribute].strides
                self.place(node, View(node.attribute, node.dtype, 0, node.shape, strides))

    def allocate(self, layout: Allocation, name: str | None = None) -> View:
        if self._reuses and len(self.allocations) >= _FEW_ALLOCATIONS and self._free[layout]:
            slot = self._free[layout].pop()
        else:
            slot = self.first + len(self.allocations)
            self.names[slot] = name or f"temporary{len(self.allocations)}"
            self.allocations.append(layout)
        return View(slot, layout.dtype, 0, layout.shape, layout.strides)

    def release(self, slots: Iterable[int]) -> None:
        for slot in slots:
            self._free[self.allocations[slot - self.first]].append(slot)

    def place(self, node: Node, view: View) -> None:
        self.placed[node] = view
        self._tenants[view.slot].add(node)

    def reclaim(self) -> None:
        """Frees the memory of what has died. Call it once the steps that read that are made."""
        for node in self._live.died:
            if view := self.placed.get(node):
                tenants = self._tenants[view.slot]
                tenants.discard(node)
                if not tenants and view.slot >= self.first:
                    self.release([view.slot])
        self._live.died.clear()

    def hand_over(self, node: Node, taken: Container[int]) -> int | None:
        """The allocation that holds just this node, if there is one, reshaped to be a result."""
        view = self.whole_view(node)
        if not view or view.slot < self.first or view.slot in taken or view.offset:
            return None
        layout = layout_like(view)
        if not has_strides(view, layout.strides):
            return None
        self.allocations[view.slot - self.first] = layout
        return view.slot

    def is_vacant(self, slot: int) -> bool:
        return not self._tenants[slot]

    def still_wanted(self, slot: int) -> list[Node]:
        return [node for node in self._tenants[slot] if self._live.waiting[node]]

    def view(self, node: Node) -> View | None:
        """Where a node's elements lie, if they are in memory and evenly spaced."""
        views = []
        while node not in self.placed:
            if node.op not in VIEWS and node.op != "copy":
                return None
            views.append(node)
            node = node.operands[0]
        view: View | None = self.placed[node]
        while views and view:
            view = seen_through(views.pop(), view)
        return view

    def whole_view(self, node: Node) -> View | None:
        """The same, if the node has each element of a stored value just once."""
        inner = node
        while inner not in self.placed and rearranges(inner):
            inner = inner.operands[0]
        return self.view(node) if inner in self.placed else None


def rearranges(node: Node) -> bool:
    """Whether the node has each of its operand's elements just once."""
    if node.op in ("slice", "broadcast"):
        return node.size == node.operands[0].size
    return node.op in ("transpose", "reshape", "copy")


def seen_through(node: Node, base: View) -> View | None:
    """Where a view or a copy can be read, given where its operand lies."""
    if 0 in node.shape:
        return View(base.slot, base.dtype, base.offset, node.shape, (0,) * len(node.shape))
    if node.op == "copy":
        # What is computed from a copy takes C order from it.
        return base if has_strides(base, c_layout(node).strides) else None
    offset = base.offset
    if node.op == "slice":
        for stride, (start, _) in zip(base.strides, node.attribute, strict=True):
            offset += stride * start
    strides = view_strides(node, base.strides)
    return None if strides is None else View(base.slot, base.dtype, offset, node.shape, strides)


def has_strides(view: View, strides: Strides) -> bool:
    triples = zip(view.shape, view.strides, strides, strict=True)
    return view.strides == strides or all(n == 1 or own == other for n, own, other in triples)


def same_elements(first: View | None, second: View) -> bool:
    return first is not None and first[:4] == second[:4] and has_strides(first, second.strides)


def c_layout(node: Node) -> Allocation:
    strides = dense_strides(node.shape, range(len(node.shape)), node.dtype.itemsize)
    return Allocation(node.dtype, node.shape, strides)


def layout_like(view: View) -> Allocation:
    """Dense, with the dimensions in the view's order."""
    order = list(range(len(view.shape)))
    moving = [d for d in order if view.shape[d] > 1 and view.strides[d]]
    by_stride = sorted(moving, key=lambda dimension: -abs(view.strides[dimension]))
    for place, dimension in zip(moving, by_stride, strict=True):
        order[place] = dimension
    return Allocation(view.dtype, view.shape, dense_strides(view.shape, order, view.dtype.itemsize))
