"""Steps that the planner does not write itself: users' kernels, and functions that NumPy runs."""

from __future__ import annotations

from math import inf
from typing import Any

from tunewright.backends.protocol import Backend
from tunewright.graph.kernel_calls import KernelNode
from tunewright.graph.nodes import Node
from tunewright.graph.planning.liveness import Liveness
from tunewright.graph.planning.steps import KernelLaunch, Step
from tunewright.graph.planning.storage.buffers import Buffers, c_layout, layout_like, seen_through
from tunewright.graph.planning.storage.emitter import Emitter
from tunewright.graph.planning.storage.storing import Storer
from tunewright.graph.tracing import Unsupported
from tunewright.runtime.devices import backend_for
from tunewright.runtime.program import Allocation, Number, View
from tunewright.runtime.signature import ArrayGuard


class Caller:
    def __init__(
        self, live: Liveness, buffers: Buffers, storer: Storer, emitter: Emitter, backend: Backend
    ) -> None:
        self._emitter = emitter
        self._live, self._buffers, self._storer, self._backend = live, buffers, storer, backend

    def host_step(self, node: Node) -> Step:
        from tunewright.runtime.host_step import HostStep

        buffers = self._buffers
        self._storer.store([operand for operand in node.operands if not buffers.view(operand)])
        operands = [buffers.view(operand) for operand in node.operands]
        layouts = (c_layout(Node("empty", (), *each)) for each in node.attribute.results)
        results = [buffers.allocate(layout) for layout in layouts]
        self._live.settle(node)
        for part in self._live.users[node]:
            buffers.place(part, results[part.attribute])
            self._live.settle(part)
        written = tuple(view.slot for view in results)
        buffers.release(filter(buffers.is_vacant, written))
        lines = tuple(filter(None, [node.location]))
        host = HostStep(node.attribute, len(operands))
        return Step(None, (*operands, *results), written, str(node.attribute), lines, host=host)

    def kernel_step(self, call: KernelNode) -> Step:
        buffers, operands = self._buffers, dict[str, Any]()
        read = {n: o for n, o in call.operands.items() if call.same.get(n, n) not in call.results}
        for name, node in read.items():
            if node.op in ("number", "constant") and call.examples.get(name) is not None:
                is_fixed = node.op == "constant"
                operands[name] = node.attribute if is_fixed else Number(node.attribute, node.dtype)
        bases = {name: call.base(name) for name in call.results}
        needed = [node for name, node in read.items() if name not in operands]
        needed += [base for base in bases.values() if base.op != "empty"]
        self._storer.store([node for node in needed if not buffers.view(node)])
        taken = {name: self._take(base, call.results[name]) for name, base in bases.items()}
        for name, node in call.operands.items():
            if name not in read:
                first = call.same.get(name, name)
                operands[name] = _written_view(node, call.base(name), taken[first], call)
            elif name not in operands:
                operands[name] = buffers.view(node)
        step = self._launch(call, {name: operands[name] for name in call.operands}, taken)
        for node in (*read.values(), *call.results.values()):
            self._live.unpin(node)
        return step

    def _take(self, base: Node, result: Node) -> View:
        """Memory for the result that holds the base, and that nothing else will read."""
        buffers, old = self._buffers, self._buffers.view(base)
        self._live.unpin(base)
        view, most = self._storer.memory_of(base, result), base.size if base.op == "copy" else inf
        readers = self._storer.rescue(view.slot, most) if view else None
        if view is None or readers is None:
            view = buffers.allocate(layout_like(old) if old else c_layout(base))
            self._emitter.copy([(old, view)] if old else [])
        self._live.pin(result)
        buffers.place(result, view)
        self._storer.store(readers or [])
        return view

    def _launch(self, call: KernelNode, operands: dict[str, Any], taken: dict[str, View]) -> Step:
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
            launched[name] = self._buffers.allocate(Allocation(*shadow_for(views[of].shape)), name)
        self._buffers.release(launched[name].slot for name in variant.shadows)
        return Step(
            choices.kernel,
            tuple(launched[name] for name in choices.operands),
            tuple(view.slot for view in taken.values()),
            "kernel",
            tuple(filter(None, [call.location])),
            KernelLaunch(choices, operands),
        )


def _written_view(node: Node, base: Node, memory: View, call: KernelNode) -> View:
    if node is base:
        return memory
    view = seen_through(node, _written_view(node.operands[0], base, memory, call))
    if view is None:
        raise Unsupported("a kernel's write to this reshape is not compiled", call.location)
    return view
