"""The targets of assignments: names, tuples, elements of arrays, and parts of local values."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from tunewright.language.frontend import expressions
from tunewright.language.frontend.arithmetic import cast
from tunewright.language.frontend.context import Context
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.indexing import updated_tile, write_array
from tunewright.language.frontend.operators import binary
from tunewright.language.frontend.sequences import elements, require_static_key, subscript
from tunewright.language.frontend.values import ArrayView, Tile, TileIndex, Wide, describe


def assign(cx: Context, target: ast.expr, value: Any) -> None:
    with cx.at(target):
        match target:
            case ast.Name(name):
                old = cx.variables.get(name)
                if isinstance(old, ArrayView) and not isinstance(value, ArrayView):
                    cx.rebound.setdefault(name, cx.place)
                cx.bind(name, value)
            case ast.Tuple(parts) | ast.List(parts):
                _unpack(cx, parts, value)
            case ast.Subscript():
                _assign_item(cx, target, lambda _: value)
            case _:
                raise Mistake(
                    "only variables and array elements can be assigned in a kernel",
                    "store the value in an array that is passed in",
                )


def augment(cx: Context, node: ast.AugAssign) -> None:
    def combined(old: Any) -> Any:
        operand = expressions.evaluate(cx, node.value)
        new = binary(cx, node.op, old, operand)
        if not isinstance(old, Tile) or not old.dims or isinstance(old, TileIndex):
            return new
        # In place, a NumPy array keeps its dtype and its shape.
        is_wide = isinstance(operand, Wide) or (isinstance(operand, Tile) and operand.wide)
        was_widened = is_wide and old.dtype.kind == "u" and new.dtype.kind == "i"
        if not was_widened and not np.can_cast(new.dtype, old.dtype, "same_kind"):
            raise Mistake(
                f"the result is {new.dtype}, which would change the type of {describe(old)}",
                "start it with its final dtype, or convert the operand with .astype",
            )
        return Tile(cx.axes.fitted(cast(cx, new, old.dtype), old.dims, cx.site), old.dims)

    if isinstance(node.target, ast.Subscript):
        _assign_item(cx, node.target, lambda read: combined(read()))
        return
    old = expressions.evaluate(cx, node.target)
    if isinstance(old, ArrayView):
        write_array(cx, old, ..., combined(subscript(cx, old, ...)))
    else:
        _refuse_write_to_slice(old)
        assign(cx, node.target, combined(old))


def _refuse_write_to_slice(target: Any) -> None:
    if isinstance(target, Tile) and target.slice_of:
        raise Mistake(
            f"this changes a slice of `{target.slice_of}`, which in a kernel is a copy, so the "
            "array would not change as it does in NumPy",
            f"assign to `{target.slice_of}[...]` itself, or take the slice with .copy()",
        )


def _unpack(cx: Context, parts: list[ast.expr], value: Any) -> None:
    if isinstance(value, Tile) and (isinstance(value, TileIndex) or not value.dims):
        items: list[Any] = [value]
    else:
        items = elements(cx, value)
    for n, part in enumerate(parts):
        if isinstance(part, ast.Starred) and len(items) >= len(parts) - 1:
            rest = slice(n, n + len(items) - len(parts) + 1)
            items[rest] = [items[rest]]
    if len(items) != len(parts) or any(item is value for item in items):
        raise Mistake(
            f"{describe(value)} cannot be unpacked into {len(parts)} names",
            "give one name for each item, or for each dimension of the loop",
        )
    for part, item in zip(parts, items, strict=True):
        assign(cx, part.value if isinstance(part, ast.Starred) else part, item)


def _assign_item(cx: Context, target: ast.Subscript, new: Callable[[Any], Any]) -> None:
    """`new` is given a way to read the old value."""
    owner, key = expressions.owner_and_key(cx, target)
    value = new(lambda: subscript(cx, owner, key))
    if isinstance(owner, ArrayView):
        write_array(cx, owner, key, value)
        return
    root = target.value
    while isinstance(root, ast.Subscript):
        if isinstance(expressions.evaluate(cx, root.value), ArrayView):
            raise Mistake("this assigns to a loaded copy", "use one subscript, as in a[i, j] = ...")
        root = root.value
    is_local = isinstance(root, ast.Name) and root.id in cx.frame.local_names
    if not is_local or not isinstance(owner, Tile | list):
        raise Mistake(
            f"the items of {describe(owner)} cannot be assigned here",
            "assign to an array, or to a tile or list that this function made",
        )
    if isinstance(root, ast.Name) and root.id not in cx.frame.assignments:
        raise Mistake(
            f"`{root.id}` is passed by value, so the caller would not see this assignment",
            "return the new value, or pass an array",
        )
    _refuse_write_to_slice(owner)
    # Tiles and lists are values: the variable gets a changed copy.
    if isinstance(owner, Tile):
        assign(cx, target.value, updated_tile(cx, owner, key, value))
    else:
        require_static_key(owner, key)
        changed = list(owner)
        changed[key] = value
        assign(cx, target.value, changed)
