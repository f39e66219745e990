"""Recognises a dot that is a matrix product, and chooses its blocking."""

from __future__ import annotations

from collections.abc import Sequence

from tunewright.backends.webgpu.schedule.records import Product
from tunewright.ir.analysis import power_at_least, power_at_most
from tunewright.ir.nodes import Axis, Value

_LEAST_SIDE = 4
_LEAST_DEPTH = 8
_SLAB = 16
_STAGED_BYTES = 12 << 10
"""Well within the least workgroup memory that an adapter may have."""
_STAGING_COST = 6
"""Of bringing one element into workgroup memory, in multiply-adds."""


def plan_product(dot: Value, order: Sequence[Axis], team: int, side: int) -> Product | None:
    """None if the operands have too little reuse. `order` is that of the result in memory."""
    if dot.op != "dot" or team == 1:
        return None
    left, right = dot.operands
    own = [
        [axis for axis in order if axis not in other.axes and axis.hint >= _LEAST_SIDE]
        for other in (right, left)
    ]
    depth = max(dot.over, key=lambda axis: axis.hint)
    if not all(own) or depth.hint < _LEAST_DEPTH:
        return None
    longest = [max(reversed(axes), key=lambda axis: axis.hint) for axes in own]
    rows, columns = sorted(longest, key=order.index)
    if 2 * rows.hint * columns.hint < team:
        return None
    options = []
    for across in (1 << n for n in reversed(range(team.bit_length()))):
        lanes = team // across, across
        registers = _share(rows, lanes[0], side), _share(columns, lanes[1], side)
        product = Product(dot, rows, columns, depth, lanes, registers, 1)
        room = _STAGED_BYTES // (product.staged_size * max(dot.dtype.itemsize, 4))
        if room:
            slab = min(_SLAB, power_at_least(depth.hint), power_at_most(room))
            options.append(product._replace(slab=slab))
    return min(options, key=step_cost, default=None)


def _share(axis: Axis, lanes: int, side: int) -> int:
    return min(-(-axis.hint // lanes), side)


def step_cost(product: Product) -> float:
    """One invocation's instructions for each step along the depth, over the whole tile."""
    (height, width), (rows, columns) = product.block, product.registers
    blocks = -(-product.rows.hint // height) * -(-product.columns.hint // width)
    staging = _STAGING_COST * (height + width) / (product.lanes[0] * product.lanes[1])
    barriers = 16 / product.slab
    return blocks * (rows * columns + 2 * (rows + columns) + staging + barriers)
