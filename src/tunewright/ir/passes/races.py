"""Makes a kernel fail when two iterations of a parallel loop store to one element.

Each array gets a shadow of its shape, in which a store swaps a tag for its iteration and its line.
Of two stores, whichever comes second then finds the other's tag. Tile sizes that are open become
one, so that a race is found if any size would have it.
"""

from __future__ import annotations

from collections.abc import Sequence

from tunewright.ir.dtypes import INT64
from tunewright.ir.nodes import Array, Definition, Fail, Loop, Span, Store, Value, walk
from tunewright.ir.rewriter import Rewriter

_CLEARED_AT_ONCE = 4096


def report_races(definition: Definition) -> tuple[Definition, list[Array]]:
    """Also gives the arrays whose shadows, int64 and in C order, are the new last parameters."""
    rewriter = _Races(definition)
    return rewriter.run(), list(rewriter.shadows)


class _Races(Rewriter):
    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.shadows: dict[Array, Array] = {}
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
        for array in self._sites:
            self._clear(self._shadow(array), array)
        self._loop = loop
        super().loop(loop)
        self._loop, self._sites = None, {}

    def _shadow(self, array: Array) -> Array:
        if array not in self.shadows:
            strides = [None if n else 1 for n in reversed(range(len(array.shape)))]
            hint = array.hint // array.dtype.itemsize * INT64.itemsize
            name = f"{array.name}_writers"
            self.shadows[array] = self.builder.array(name, INT64, strides, hint, array.shape)
        return self.shadows[array]

    def _clear(self, shadow: Array, array: Array) -> None:
        build, zero = self.builder, self.builder.constant(0)
        sizes = [1 if stride is None else _CLEARED_AT_ONCE for stride in shadow.strides]
        spans = [
            build.span("element", zero, self.new(extent), size, size)
            for extent, size in zip(array.shape, sizes, strict=True)
        ]
        with build.loop(spans, kind="parallel"):
            build.store(shadow, [build.coordinates(span) for span in spans], zero)

    def store(self, store: Store) -> None:
        super().store(store)
        if self._loop is None or store.atomic:
            return
        build, sites, spans = self.builder, self._sites[store.array], self._loop.spans
        compute = build.pointwise
        starts = [self.new(span.start) for span in spans]
        begins = [self.new(span.begin) for span in spans]
        lengths = [compute("subtract", self.new(s.end), self.new(s.begin)) for s in spans]
        offsets = [compute("subtract", *pair) for pair in zip(starts, begins, strict=True)]
        # Owners count from one, so that a tag is never zero.
        owner = compute("add", self._flatten(offsets, lengths), 1)
        tag = compute("add", compute("multiply", owner, len(sites)), sites.index(store.site))

        written = self.renewed(store)
        shadow, mask = self.shadows[store.array], written.mask
        found = build.atomic(Store(shadow, written.indices, tag, mask=mask, atomic="exchange"))
        is_own = compute("equal", compute("floor_divide", found, len(sites)), owner)
        harmless = compute("bitwise_or", is_own, compute("invert", mask)) if mask else is_own
        rivals = compute("where", harmless, 0, found)
        rival = self._largest(rivals)
        with build.loop(kind="if", condition=compute("not_equal", rival, 0)):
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
