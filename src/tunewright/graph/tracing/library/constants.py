"""Arrays whose values are known while tracing, because no argument has a part in them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.graph import meaning
from tunewright.graph.nodes import Node, topological_order
from tunewright.graph.tracing.recording import current
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.stand_ins.operands import captured_input


def table(values: NDArray[Any]) -> ArrayTracer:
    """A new array with these values, which nothing else may keep."""
    node = current().constants[id(values)] = captured_input(values, "constant")
    return fresh(node, c_order=values.flags.c_contiguous)


def known_value(array: ArrayTracer) -> NDArray[Any] | None:
    """A copy of what the array holds, if that is the same in every call."""
    recording = current()
    own = set(recording.constants.values())
    nodes = topological_order([array.node])
    varying = ("input", "number", "written", "empty", "known")
    if any(node.op in varying and node not in own for node in nodes):
        return None
    values: dict[Node, Any] = {}
    with np.errstate(all="ignore"):
        for node in nodes:
            if node.op == "known":
                values[node] = node.attribute
            elif node in own:
                values[node] = recording.captured[node][0]
            else:
                values[node] = meaning.evaluate(node, [values[n] for n in node.operands], ())
    return np.array(values[array.node])
