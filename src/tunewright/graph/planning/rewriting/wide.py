"""Takes the complex dtypes out of a trace, before any other planning.

Tracing has left complex nodes that only move, or that are joined from their parts and split again.
Here a complex array becomes a real one with a last dimension of two, over the same memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tunewright.graph.nodes import VIEWS, Node, Shape, next_serial, topological_order
from tunewright.graph.tracing import Trace, Unsupported
from tunewright.ir.dtypes import BOOL, COMPLEX64, COMPLEX128, FLOAT32, INT64, DType, part_dtype
from tunewright.runtime.program import Allocation
from tunewright.runtime.signature import ArrayGuard, DeviceGuard, Guard


def expand(trace: Trace) -> Trace:
    """A trace to plan from, and not to run. Its complex results need `as_complex`."""
    given = [node for call in trace.calls for node in call.operands.values()]
    roots = [*trace.outputs, *(node for _, node in trace.updates)]
    nodes = topological_order([*roots, *given])
    expansion = _Expansion()
    for node in nodes:
        expansion.add(node)
    new, distinct, seen = expansion.new, dict[Node, Node](), set[Node]()
    for old in dict.fromkeys(roots):
        node = new[old]
        if old.op in ("real", "imag") and (node in seen or node in roots or not node.operands):
            node = replace(node, op="copy", operands=(node,), attribute=None)
        distinct[old] = node
        seen.add(node)
    inputs = {node.attribute: node for node in nodes if node.op == "input"}
    used = {*trace.outputs, *given, *(operand for node in nodes for operand in node.operands)}
    for slot, old in trace.updates:
        is_its_only_use = old not in used and roots.count(old) == 1
        if old.op == "complex" and old.size and slot in inputs and is_its_only_use:
            parts = [new[operand] for operand in old.operands]
            distinct[old] = _written_over(new[inputs[slot]], parts, old)
    return replace(
        trace,
        guards=tuple(map(_guard_of_pairs, trace.guards)),
        captured=tuple(pairs_of(a) if a.dtype.kind == "c" else a for a in trace.captured),
        outputs=tuple(distinct[node] for node in trace.outputs),
        updates=tuple((slot, distinct[node]) for slot, node in trace.updates),
        calls=tuple(
            replace(call, operands={name: new[node] for name, node in call.operands.items()})
            for call in trace.calls
        ),
    )


def as_complex(pairs: Allocation) -> Allocation:
    if pairs.size and pairs.strides[-1] != pairs.dtype.itemsize:
        raise Unsupported("a complex result of this layout is not compiled", None)
    return Allocation(_complex_dtype(pairs.dtype), pairs.shape[:-1], pairs.strides[:-1])


class _Expansion:
    """Gives each complex node both as pairs and as parts. Its users take the form that suits."""

    def __init__(self) -> None:
        self.new: dict[Node, Node] = {}
        """For a complex node, its pairs."""
        self._parts: dict[Node, tuple[Node, ...]] = {}
        self._computed: set[Node] = set()
        """Those whose parts come first, and lie side by side only where they are stored."""

    def add(self, node: Node) -> None:
        operands = tuple(self.new[operand] for operand in node.operands)
        if node.op in ("real", "imag"):
            self.new[node] = self._parts[node.operands[0]][node.op == "imag"]
        elif node.op == "host":
            self.new[node] = replace(node, operands=operands, attribute=_on_pairs(node))
        elif node.dtype.kind == "c":
            self._add_complex(node, operands)
        else:
            self.new[node] = node if operands == node.operands else replace(node, operands=operands)

    def _add_complex(self, node: Node, operands: tuple[Node, ...]) -> None:
        real = replace(node, dtype=part_dtype(node.dtype))
        pairs = replace(real, operands=operands, shape=(*node.shape, 2), attribute=_widened(node))
        if node.op == "complex":
            parts, is_computed = operands, True
        elif node.op == "constant":
            numbers = node.attribute.real, node.attribute.imag
            parts, is_computed = tuple(replace(real, attribute=n) for n in numbers), True
        elif node.op in VIEWS or node.op in ("copy", "gather"):
            source = node.operands[0]
            parts = tuple(replace(real, operands=(p, *operands[1:])) for p in self._parts[source])
            is_computed = source in self._computed
        else:
            parts, is_computed = (_part(pairs, 0), _part(pairs, 1)), False
        if is_computed:
            self._computed.add(node)
        self._parts[node] = parts
        self.new[node] = _interleaved(real, parts) if is_computed else pairs


def _widened(node: Node) -> Any:
    """The node's attribute, for operands with one more dimension."""
    if node.op == "transpose":
        return (*node.attribute, len(node.shape))
    if node.op in ("slice", "update"):
        return (*node.attribute, (0, 1))
    if node.op == "window":
        along_pair = (*[0] * len(node.operands[0].shape), 1)
        return (*((*steps, 0) for steps in node.attribute), along_pair)
    return node.attribute


def _part(pairs: Node, which: int) -> Node:
    shape = pairs.shape[:-1]
    window = (*[(0, 1)] * len(shape), (which, 1))
    column = replace(pairs, op="slice", operands=(pairs,), shape=(*shape, 1), attribute=window)
    return replace(pairs, op="reshape", operands=(column,), shape=shape, attribute=None)


def _interleaved(like: Node, parts: Sequence[Node]) -> Node:
    """One pointwise node, so that one kernel computes both parts and writes them side by side."""

    def make(op: str, operands: Sequence[Node], shape: Shape, dtype: DType) -> Node:
        return replace(like, op=op, operands=(*operands,), shape=shape, dtype=dtype, attribute=None)

    shape = (*like.shape, 2)
    is_imaginary = make("cast", [make("iota", [], (2,), INT64)], (2,), BOOL)
    columns = [make("reshape", [part], (*like.shape, 1), like.dtype) for part in reversed(parts)]
    spread = [make("broadcast", [each], shape, each.dtype) for each in (is_imaginary, *columns)]
    return make("where", spread, shape, like.dtype)


def _written_over(pairs: Node, parts: Sequence[Node], like: Node) -> Node:
    """Each part is then written just where it is read, so that `z *= w` needs no temporary."""
    real, everywhere = replace(like, dtype=pairs.dtype), [(0, 1)] * len(like.shape)
    columns = [replace(real, op="reshape", operands=(p,), shape=(*like.shape, 1)) for p in parts]
    update = replace(real, op="update", shape=pairs.shape, serial=next_serial())
    for which, column in enumerate(columns):
        pairs = replace(update, operands=(pairs, column), attribute=(*everywhere, (which, 1)))
    return pairs


def _guard_of_pairs(guard: Guard) -> Guard:
    if not isinstance(guard, ArrayGuard | DeviceGuard) or guard.dtype.kind != "c":
        return guard
    part = part_dtype(guard.dtype)
    shape, strides = (*guard.shape, 2), (*guard.strides, part.itemsize)
    return guard._replace(dtype=part, shape=shape, strides=strides)


def _complex_dtype(part: DType) -> DType:
    return COMPLEX64 if part == FLOAT32 else COMPLEX128


def pairs_of(array: Any) -> Any:
    """A real view of a complex array, on the host or on a device."""
    part = part_dtype(array.dtype)
    if isinstance(array, np.ndarray | np.generic):
        return np.asarray(array)[..., None].view(part)
    shape, strides = (*array.shape, 2), (*array.strides, part.itemsize)
    return replace(array, dtype=part, shape=shape, strides=strides)


def _complex_of(pairs: Any) -> Any:
    adjacent = pairs if pairs.strides[-1] == pairs.itemsize else pairs.copy()
    return adjacent.view(_complex_dtype(pairs.dtype))[..., 0]


def _on_pairs(host: Node) -> Any:
    takes = tuple(operand.dtype.kind == "c" for operand in host.operands)
    gives = tuple(dtype.kind == "c" for _, dtype in host.attribute.results)
    return _OnPairs(host.attribute, takes, gives) if any(takes + gives) else host.attribute


@dataclass(frozen=True)
class _OnPairs:
    """A host step's function, which takes and gives pairs in the places that are marked."""

    function: Any
    takes: tuple[bool, ...]
    gives: tuple[bool, ...]

    @property
    def results(self) -> tuple[tuple[Shape, DType], ...]:
        return tuple(
            ((*shape, 2), part_dtype(dtype)) if dtype.kind == "c" else (shape, dtype)
            for shape, dtype in self.function.results
        )

    def __call__(self, *operands: Any) -> tuple[Any, ...]:
        results = self.function(*_joined(operands, self.takes))
        return tuple(pairs_of(each) if each.dtype.kind == "c" else each for each in results)

    def fill(self, operands: Sequence[Any], targets: Sequence[Any]) -> bool:
        fill = getattr(self.function, "fill", None)
        return bool(fill and fill(_joined(operands, self.takes), _joined(targets, self.gives)))

    def __str__(self) -> str:
        return str(self.function)


def _joined(arrays: Sequence[Any], marks: Sequence[bool]) -> list[Any]:
    return [_complex_of(a) if marked else a for a, marked in zip(arrays, marks, strict=True)]
