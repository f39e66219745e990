"""What a traced call is likely to cost in plain NumPy, told from its graph alone."""

from __future__ import annotations

from tunewright.graph.nodes import VIEWS, Node, topological_order
from tunewright.graph.tracing import Trace

_MODEST_BYTES = 256 << 20
_MOST_PYTHON_STEPS = 50_000
_NUMPY_CALL_NS, _NUMPY_BYTES_PER_NS = 200.0, 40.0
"""Better than NumPy does on any machine, so that an estimate is a lower bound."""


def nodes_of(trace: Trace) -> list[Node]:
    """All that the call computes, operands first."""
    passed = (node for call in trace.calls for node in call.operands.values())
    return topological_order([*passed, *trace.outputs, *(node for _, node in trace.updates)])


def warranted_bytes(trace: Trace) -> int:
    """The memory that tuning may spend on temporaries: little, unless the job itself is large."""
    own = {*trace.outputs, *(node for node in nodes_of(trace) if node.op == "input")}
    return max(_MODEST_BYTES, 2 * sum(map(_bytes, own)))


def numpy_is_affordable(trace: Trace) -> bool:
    if trace.calls:  # There is no other way: cut arguments may send a kernel out of range.
        return True
    made = [node for node in nodes_of(trace) if _is_made(node)]
    if sum(map(_python_steps, made)) > _MOST_PYTHON_STEPS:
        return False
    return max(map(_bytes, made), default=0) <= warranted_bytes(trace)


def least_numpy_ns(trace: Trace) -> float:
    total = 0.0
    for node in filter(_is_made, nodes_of(trace)):
        written = node.operands[1] if node.op in ("update", "scatter") else node
        total += _NUMPY_CALL_NS * (1 + _python_steps(node)) + _bytes(written) / _NUMPY_BYTES_PER_NS
    return total


def _python_steps(node: Node) -> int:
    """Outside a plan, a declared op that must keep its order takes a call for each term."""
    if node.op != "fold" or node.attribute[0].regroups:
        return 0
    return int(node.operands[0].shape[node.attribute[1]])


def _is_made(node: Node) -> bool:
    return bool(node.operands) and node.op not in VIEWS and node.op != "window"


def _bytes(node: Node) -> int:
    return node.size * node.dtype.itemsize
