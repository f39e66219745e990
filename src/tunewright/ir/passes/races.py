"""Makes a kernel fail when an iteration of a parallel loop stores to an element that another uses.

Each array gets a shadow of its shape, in which a store swaps a tag for its iteration and its line.
Of two stores, whichever comes second then finds the other's tag. Tile sizes that are open become
one, so that a race is found if any size would have it. Loads leave the last and the first iteration
that read an element in two more shadows, which are held against the tags when the loop has ended.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tunewright.ir.dtypes import INT64
from tunewright.ir.nodes import Array, Definition, Fail, Loop, Span, Store, Value, walk
from tunewright.ir.rewriter import Rewriter

_SWEPT_AT_ONCE = 4096
_READERS = ("last_readers", "first_readers")
_TOP = 2**62
"""The first reader is kept as its distance from this, so that zero still stands for none."""


def report_races(definition: Definition) -> tuple[Definition, list[Array]]:
    """Also gives the arrays whose shadows, int64 and in C order, are the new last parameters."""
    rewriter = _Races(definition)
    return rewriter.run(), [array for array, _ in rewriter.shadows]


class _Races(Rewriter):
    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.shadows: dict[tuple[Array, str], Array] = {}
        self._loop: Loop | None = None
        self._sites: dict[Array, list[str]] = {}

    def tile_size(self, span: Span) -> int | None:
        loop = self._loop
        shared_out = loop is not None and loop.kind == "parallel" and span in loop.spans
        return span.size or (1 if shared_out else None)

    def span(self, old: Span) -> Span:
        span = super().span(old)
        span.tuned = span.size is None
        return span

    def loop(self, loop: Loop) -> None:
        if not loop.parallel:
            super().loop(loop)
            return
        for store in walk(loop.body):
            if isinstance(store, Store) and not store.atomic:
                sites = self._sites.setdefault(store.array, [])
                sites += [] if store.site in sites else [store.site]
        loads = (each for each in walk(loop.body) if isinstance(each, Value) and each.op == "load")
        loaded = {load.attribute for load in loads}
        for array in self._sites:
            with self._sweep(array) as indices:
                for role in ("writers", *(_READERS if array in loaded else ())):
                    self.builder.store(self._shadow(array, role), indices, self.builder.constant(0))
        self._loop = loop
        super().loop(loop)
        for array in filter(loaded.__contains__, self._sites):
            self._check_readers(array)
        self._loop, self._sites = None, {}

    def _shadow(self, array: Array, role: str) -> Array:
        if (array, role) not in self.shadows:
            strides = [None if n else 1 for n in reversed(range(len(array.shape)))]
            hint = array.hint // array.dtype.itemsize * INT64.itemsize
            name = f"{array.name}_{role}"
            self.shadows[array, role] = self.builder.array(name, INT64, strides, hint, array.shape)
        return self.shadows[array, role]

    @contextmanager
    def _sweep(self, array: Array) -> Iterator[list[Value]]:
        """Opens a loop over all elements, and gives their indices."""
        build, zero = self.builder, self.builder.constant(0)
        sizes = [1 if n else _SWEPT_AT_ONCE for n in reversed(range(len(array.shape)))]
        spans = [
            build.span("element", zero, self.new(extent), size, size)
            for extent, size in zip(array.shape, sizes, strict=True)
        ]
        with build.loop(spans, kind="parallel"):
            yield [build.coordinates(span) for span in spans]

    def _owner(self, loop: Loop) -> Value:
        """The present iteration's number. It counts from one, so that a tag is never zero."""
        compute = self.builder.pointwise
        offsets = [compute("subtract", self.new(s.start), self.new(s.begin)) for s in loop.spans]
        return compute("add", self._flatten(offsets, self._lengths(loop)), 1)

    def _lengths(self, loop: Loop) -> list[Value]:
        compute = self.builder.pointwise
        return [compute("subtract", self.new(s.end), self.new(s.begin)) for s in loop.spans]

    def value(self, value: Value) -> Value:
        fresh = super().value(value)
        if self._loop and value.op == "load" and value.attribute in self._sites:
            owner, indices = self._owner(self._loop), tuple(map(self.new, value.indices))
            marks = (owner, self.builder.pointwise("subtract", _TOP, owner))
            mask = value.mask and self.new(value.mask)
            for role, mark in zip(_READERS, marks, strict=True):
                shadow = self._shadow(value.attribute, role)
                self.builder.effect(Store(shadow, indices, mark, value.site, mask, "maximum"))
        return fresh

    def _check_readers(self, array: Array) -> None:
        build, compute, sites = self.builder, self.builder.pointwise, self._sites[array]
        with self._sweep(array) as indices:
            tag, last, first = (
                build.load(self._shadow(array, role), indices) for role in ("writers", *_READERS)
            )
            writer = compute("floor_divide", tag, len(sites))
            readers = (last, compute("subtract", _TOP, first))
            has_rival = compute("bitwise_or", *(compute("not_equal", r, writer) for r in readers))
            is_raced = compute("bitwise_and", has_rival, compute("not_equal", last, 0))
            raced = compute("where", is_raced, tag, 0)
            rival, extents = self._largest(raced), [self.new(extent) for extent in array.shape]
            with build.loop(kind="if", condition=compute("not_equal", rival, 0)):
                places = self._flatten(indices, extents)
                place = self._largest(compute("where", compute("equal", raced, rival), places, 0))
                numbers = tuple(self._unflatten(place, extents))
                for number, site in enumerate(sites):
                    is_other = compute("not_equal", compute("remainder", rival, len(sites)), number)
                    build.require(is_other, Fail("race", _read_texts(array, site), numbers))

    def store(self, store: Store) -> None:
        super().store(store)
        if self._loop is None or store.atomic:
            return
        build, sites, spans = self.builder, self._sites[store.array], self._loop.spans
        compute = build.pointwise
        starts = [self.new(span.start) for span in spans]
        begins = [self.new(span.begin) for span in spans]
        lengths, owner = self._lengths(self._loop), self._owner(self._loop)
        tag = compute("add", compute("multiply", owner, len(sites)), sites.index(store.site))

        written = self.renewed(store)
        shadow, mask = self._shadow(store.array, "writers"), written.mask
        found = build.atomic(Store(shadow, written.indices, tag, mask=mask, atomic="exchange"))
        is_own = compute("equal", compute("floor_divide", found, len(sites)), owner)
        harmless = compute("bitwise_or", is_own, compute("invert", mask)) if mask else is_own
        rivals = compute("where", harmless, 0, found)
        rival = self._largest(rivals)  # Negative for an empty tile.
        with build.loop(kind="if", condition=compute("greater", rival, 0)):
            extents = [self.new(extent) for extent in store.array.shape]
            places = self._flatten(written.indices, extents)
            place = self._largest(compute("where", compute("equal", rivals, rival), places, 0))
            other = compute("subtract", compute("floor_divide", rival, len(sites)), 1)
            theirs = zip(begins, self._unflatten(other, lengths), strict=True)
            numbers = (
                *self._unflatten(place, extents),
                *starts,
                *(compute("add", *pair) for pair in theirs),
            )
            for number, site in enumerate(sites):
                texts = _texts(store, site, len(spans))
                is_other = compute("not_equal", compute("remainder", rival, len(sites)), number)
                build.require(is_other, Fail("race", texts, numbers))

    def _largest(self, value: Value) -> Value:
        return self.builder.reduce("maximum", value, value.axes) if value.axes else value

    def _flatten(self, indices: Sequence[Value], extents: Sequence[Value]) -> Value:
        flat, compute = self.builder.constant(0), self.builder.pointwise
        for index, extent in zip(indices, extents, strict=True):
            flat = compute("add", compute("multiply", flat, extent), index)
        return flat

    def _unflatten(self, flat: Value, extents: Sequence[Value]) -> list[Value]:
        indices: list[Value] = []
        for extent in reversed(extents):
            indices.insert(0, self.builder.pointwise("remainder", flat, extent))
            flat = self.builder.pointwise("floor_divide", flat, extent)
        return indices


def _texts(store: Store, other_site: str, dimensions: int) -> tuple[str, ...]:
    gap = "\0"
    element = ", ".join(gap * len(store.indices)) or "()"
    iteration = f"iteration ({', '.join(gap * dimensions)})"
    message = (
        f"two writes race for {store.array.name}[{element}]:\n"
        f"  {store.site}, in {iteration}\n"
        f"  {other_site}, in {iteration}\n"
        "Give each element to one iteration, or use an atomic such as tw.atomic_add."
    )
    return tuple(message.split(gap))


def _read_texts(array: Array, site: str) -> tuple[str, ...]:
    gap = "\0"
    element = ", ".join(gap * len(array.shape)) or "()"
    message = (
        f"a read and a write race for {array.name}[{element}]. Another iteration reads what this "
        f"writes:\n  {site}\nWrite to a second array, or use `range`, which runs in order."
    )
    return tuple(message.split(gap))
