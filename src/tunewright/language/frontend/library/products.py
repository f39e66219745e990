"""Matrix products of tiles."""

from __future__ import annotations

from typing import Any

import numpy as np

from tunewright.ir.dtypes import BOOL
from tunewright.language.frontend.arithmetic import apply, as_tile, cast, promoted
from tunewright.language.frontend.context import Context
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.library.registry import lowers
from tunewright.language.frontend.values import Tile, show_dims


@lowers(np.matmul)
def matmul(cx: Context, a: Any, b: Any) -> Tile:
    left, right = as_tile(cx, a), as_tile(cx, b)
    if not left.dims or not right.dims:
        raise Mistake("`@` needs tiles, not scalars", "use `*`, or index with tile indices")
    shapes, dtype = (left.dims, right.dims), promoted([left, right])
    inner, other = left.dims[-1], right.dims[max(0, len(right.dims) - 2)]
    if inner and other:
        cx.axes.match(inner, other, shapes, cx.site)
        inner = cx.axes.common([(inner,), (other,)], cx.site)[0]
    elif inner or other:
        raise Mistake(
            f"the shapes {' and '.join(map(show_dims, shapes))} do not match for `@`",
            "give the left tile's last dimension to the right tile's first",
        )
    rows, columns = left.dims[-2:-1], right.dims[-1:] if len(right.dims) > 1 else ()
    batch = cx.axes.common([left.dims[:-2], right.dims[:-2]], cx.site)
    *kept, inner = cx.axes.distinct([*batch, *rows, *columns, inner])
    batch, rest = tuple(kept[: len(batch)]), kept[len(batch) :]
    first = cx.axes.along(cast(cx, left, dtype), (*batch, *rest[: len(rows)], inner))
    second = cx.axes.along(cast(cx, right, dtype), (*batch, inner, *rest[len(rows) :]))
    if inner and dtype != BOOL:
        return Tile(cx.builder.dot(first, second, [inner]), tuple(kept))
    value = cx.builder.op("bitwise_and" if dtype == BOOL else "multiply", first, second)
    return Tile(cx.builder.reduce("bitwise_or", value, [inner]) if inner else value, tuple(kept))


@lowers(np.dot, method="dot")
def _dot(cx: Context, a: Any, b: Any) -> Any:
    left, right = as_tile(cx, a), as_tile(cx, b)
    if not left.dims or not right.dims:
        return apply(cx, "multiply", left, right)
    if len(right.dims) > 2:
        raise Mistake("np.dot takes a right tile of two dimensions at most", "use `@` for batches")
    return matmul(cx, left, right)


@lowers(np.outer)
def _outer(cx: Context, a: Any, b: Any) -> Any:
    left, right = as_tile(cx, a), as_tile(cx, b)
    if len(left.dims) != 1 or len(right.dims) != 1:
        raise Mistake("np.outer takes tiles of one dimension", "multiply with new axes instead")
    return apply(cx, "multiply", Tile(left.value, (*left.dims, None)), right)
