"""The graph that tracing gives: immutable nodes over whole arrays of known shape.

Broadcasting and promotion are explicit, so a pointwise node's operands have its shape, and their
dtypes are those that the op table takes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

from tunewright.ir.dtypes import DType
from tunewright.support.location import Location

Shape = tuple[int, ...]
next_serial = itertools.count().__next__


@dataclass(eq=False, slots=True)
class Node:
    """
    | op | operands | attribute |
    | --- | --- | --- |
    | `input` | | the array's slot among the call's values |
    | `number` | | the slot of a run-time number, to be converted to the dtype; shape `()` |
    | `constant` | | a NumPy scalar of the dtype; shape `()` |
    | a name in `POINTWISE` | its operands | |
    | `cast` | one | |
    | `reduce` | one | a name in `REDUCTIONS`, and the sorted dimensions that it drops |
    | `matmul` | `(*batch, m, k)` and `(*batch, k, n)` of one dtype, not bool | |
    | `broadcast` | one, by NumPy's rule | |
    | `transpose` | one | the permutation |
    | `slice` | one, of as many dimensions | `(start, step)` for each dimension |
    | `reshape` | one, in C order | |
    | `copy` | one | `KEPT` if it must be stored; `ALIKE` if in its operand's order, not C's |
    | `window` | one | for each dimension, its step along each of the operand's |
    | `iota` | | none; it counts from zero, in int64, along its one dimension |
    | `scan` | one | a name in `REDUCTIONS`, and the dimension to accumulate along |
    | `fold` | one, with terms | a `Combiner`, and the dimension that it drops, joining in order |
    | `concatenate` | any number, none empty | the dimension |
    | `update` | a base, and a value of as many dimensions | where the value goes, as for `slice` |
    | `position` | int64 indices | an extent, and the axis that an error names |
    | `gather` | a source, and indices for its leading dimensions | |
    | `scatter` | a base, a value, and such indices | None to assign, or the op that combines |
    | `complex` | the real and the imaginary part | |
    | `real`, `imag` | one, complex | |
    | `host` | any number | a pure function that gives a tuple of arrays; shape `()` |
    | `part` | a `host` | which of those arrays |
    | `written` | | none, or the slot of the argument in which a kernel leaves this array |
    | `empty` | | none; only a kernel takes it, to write to |

    The indices of a `gather` or `scatter` are int64, of one shape, and in range. `position` makes
    them so: it counts negative ones from the end, and raises IndexError for those out of range.
    What is gathered or scattered has the indices' shape, followed by the other dimensions. A
    scatter takes its elements in C order, so that the last of several assignments stays.

    The planner's rewrites leave no `input` or `matmul`, and add:

    | op | operands | attribute |
    | --- | --- | --- |
    | `memory` | | a slot, and a byte offset and strides in its array |
    | `reduce` | two of one shape, whose products are summed | `add`, and the dimensions |
    | `fold` | several, whose terms follow each other | as above |
    | `partial` | as for `reduce` | those of `reduce`, a dimension to cut, and the chunks' length |
    | `tables` | a value, and one index | as for `partial`, but for the op that combines |
    | `triangle` | a symmetric product, of which what lies below the diagonal is left unknown | |
    | `result` | one, which needs memory of its own | |

    The first dimension of `partial` and `tables` counts the chunks. Each chunk of a combining
    scatter has a table of its own, and a scatter without indices joins their total to the base.
    """

    op: str
    operands: tuple[Node, ...]
    shape: Shape
    dtype: DType
    attribute: Any = None
    location: Location | None = None
    serial: int = field(default_factory=next_serial, repr=False)
    """Its place in the program's own order, which the planner follows."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


KEPT, ALIKE = "kept", "alike"
VIEWS = frozenset({"broadcast", "transpose", "slice", "reshape", "window"})
FOLDS = frozenset({"reduce", "partial", "scan", "fold"})


def topological_order(roots: Sequence[Node], known: Container[Node] = ()) -> list[Node]:
    """Every node that the roots need beyond those known, operands first."""
    order: list[Node] = []
    seen: set[Node] = set()
    users: list[Node] = []
    waiting = [iter(roots)]
    while waiting:
        for node in waiting[-1]:
            if node not in seen and node not in known:
                seen.add(node)
                users.append(node)
                waiting.append(iter(node.operands))
                break
        else:
            waiting.pop()
            if users:
                order.append(users.pop())
    return order
