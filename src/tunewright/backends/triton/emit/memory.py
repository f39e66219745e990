"""Loads, stores and atomics, and the barriers that order them among a group's threads."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from tunewright.backends.triton.emit.frame import Frame
from tunewright.backends.triton.scalars import atom
from tunewright.backends.triton.schedule.blocks import accesses
from tunewright.backends.triton.schedule.messages import MAILBOX
from tunewright.ir.nodes import Array, Axis, Block, Store, Value, joined_axes
from tunewright.support.errors import InternalError

Touch: TypeAlias = tuple[Array, str]
"""An array, and how it is accessed."""

_UNORDERED = ("load", "add", "minimum", "maximum")
"""Two accesses of the same one of these kinds may happen in either order."""
_BARRIER = "tl.debug_barrier()"
_STAND_INS = {"load": "add", "store": "exchange"}
"""Triton compiles the addition of zero to an atomic load."""
_ORDERED = {"add": "add", "minimum": "min", "maximum": "max", "exchange": "xchg", "cas": "cas"}
_SCOPES = {"device": "gpu", "system": "sys"}


def touches(block: Block) -> set[Touch]:
    def touch(access: Value | Store) -> Touch:
        if isinstance(access, Value):
            return access.attribute, "load"
        return access.array, access.atomic if access.atomic and not access.previous else "store"

    # No word of the mailbox is both stored and read, or stored twice.
    return {found for found in map(touch, accesses(block)) if found[0] is not MAILBOX}


def conflict(earlier: Iterable[Touch], later: set[Touch]) -> bool:
    return any(
        array is other and not (kind == other_kind and kind in _UNORDERED)
        for array, kind in earlier
        for other, other_kind in later
    )


class Barriers:
    """Triton chooses which thread takes which element, so any two accesses may be by different
    threads."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.pending: set[Touch] = set()

    def before(self, coming: set[Touch]) -> None:
        if conflict(self.pending, coming):
            self._frame.writer.line(_BARRIER)
            self.pending = set()


def emit_load(frame: Frame, load: Value) -> None:
    """Padding and masked elements are zero."""
    array = load.attribute
    pointers = _pointers(frame, array, load.indices, load.axes)
    mask = _mask(frame, load)
    masked = f", {mask}, other=0" if mask else ""
    frame.texts[load] = frame.writer.define(array.name, f"tl.load({pointers}{masked})")


def emit_store(frame: Frame, store: Store) -> None:
    pointers, mask = _pointers(frame, store.array, store.indices, store.axes), _mask(frame, store)
    value = frame.along(store.value, store.axes)
    if not store.atomic:
        return frame.writer.line(f"tl.store({pointers}, {value}{f', {mask}' if mask else ''})")
    kind, dtype = _STAND_INS.get(store.atomic, store.atomic), store.array.dtype
    value = frame.full((), 0, dtype) if store.atomic == "load" else value
    expected = frame.along(store.expected, store.axes) if store.expected else None
    if store.ordering == "relaxed":
        call = frame.scalars.atomic(kind, dtype, pointers, value, mask, expected)
    else:
        call = _ordered(store, kind, [pointers, *filter(None, [expected]), value], mask)
    # One thread makes the access for its group, so barriers extend the order to the others.
    if store.ordering in ("release", "acq_rel"):
        frame.writer.line(_BARRIER)
    if store.previous:
        frame.texts[store.previous] = frame.writer.variable("found", call)
    else:
        frame.writer.line(call)
    if store.ordering in ("acquire", "acq_rel"):
        frame.writer.line(_BARRIER)


def _ordered(store: Store, kind: str, operands: list[str], mask: str | None) -> str:
    dtype = store.array.dtype
    if dtype.kind not in "iu" or dtype.itemsize < 4 or (mask and kind == "cas"):
        raise InternalError(f"Triton has no {store.ordering} {kind} of this kind on {dtype}")
    given = ", ".join([*operands, *filter(None, [mask])])
    scope = _SCOPES[store.scope]
    return f'tl.atomic_{_ORDERED[kind]}({given}, sem="{store.ordering}", scope="{scope}")'


def _mask(frame: Frame, access: Value | Store) -> str | None:
    masks = frame.masks_of(access.axes, access.axes)
    masks += [atom(frame.along(access.mask, access.axes))] if access.mask else []
    return " & ".join([*masks, *filter(None, [frame.alive])]) or None


def _pointers(frame: Frame, array: Array, indices: Sequence[Value], axes: Sequence[Axis]) -> str:
    indexed, terms = joined_axes(list(indices)), []
    for dimension, (index, stride) in enumerate(zip(indices, array.strides, strict=True)):
        term = frame.dimensions.lined_up(frame.low(index), index.axes, indexed)
        if stride != 1:
            term += f" * {frame.signature.stride(array, dimension) if stride is None else stride}"
        if frame.low(index) != "0":
            terms.append(term)
    base = frame.pointers.get(array) or frame.signature.pointer(array)
    offset = " + ".join(terms)
    pointers = f"{base} + ({offset})" if len(terms) > 1 else " + ".join([base, *terms])
    if frame.dimensions.of(indexed) == frame.dimensions.of(axes):
        return pointers
    return frame.dimensions.spread(atom(pointers), indexed, axes)
