"""Maps the positional dimensions that users see to the IR's named axes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tunewright.ir.analysis import ancestors
from tunewright.ir.dtypes import INT64
from tunewright.ir.nodes import Axis, Fail, Span, Value
from tunewright.ir.ops import POINTWISE
from tunewright.language.frontend.emitter import Emitter, is_arithmetic
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.values import Dims, Tile, show_dims
from tunewright.runtime.size_classes import extent_class

_UNKNOWN_LENGTH = 64
_LEAST_HINT = 16
_SHORT_AXIS = 256
_DEEPEST_SUM = 12


class Axes:
    def __init__(self, builder: Emitter) -> None:
        self._builder = builder
        self.samples: dict[Value, Any] = {}
        """This call's extents and scalars."""
        self.inner_extents: set[Value] = set()
        self._by_length: dict[Value, Axis] = {}
        self._tiled: set[Axis] = set()
        # A tile cannot lie along one axis twice, so an axis has twins of the same length.
        self._twins: dict[Axis, list[Axis]] = {}

    def sample(self, value: Value) -> int | None:
        """What an integer is in this call, if it depends on the arguments alone."""
        found: dict[Value, Any] = {}
        for part in ancestors([value], is_arithmetic):
            operands = [found.get(operand) for operand in part.operands]
            with np.errstate(all="ignore"):
                if part.op == "constant":
                    found[part] = part.attribute
                elif part in self.samples:
                    found[part] = np.asarray(self.samples[part]).astype(part.dtype)
                elif part.op == "cast":
                    found[part] = np.asarray(operands[0]).astype(part.dtype)
                elif part.op in POINTWISE:
                    found[part] = POINTWISE[part.op].meaning(*operands)
                else:
                    return None
        return int(found[value])

    def distance(self, begin: Value, end: Value) -> Value:
        """`end - begin`, with the terms that they share cancelled."""
        terms: Counter[Value | None] = Counter()
        _add_terms(end, 1, terms)
        _add_terms(begin, -1, terms)
        total = self._builder.constant(np.uint64(terms.pop(None, 0) % 2**64))
        for term, weight in terms.items():
            if term and weight:
                total = self._builder.op("add", self._builder.op("multiply", term, weight), total)
        return total

    def hint(self, length: Value) -> int:
        if length.known is not None:
            return max(1, int(length.known))
        sample = self.sample(length)
        if sample is None:
            return _UNKNOWN_LENGTH
        is_inner = self.inner_extents.intersection(ancestors([length], is_arithmetic))
        return max(_LEAST_HINT, extent_class(sample, inner=bool(is_inner)))

    def span(self, name: str, begin: Value, end: Value, size: int | None) -> Span:
        span = self._builder.span(name, begin, end, self.hint(self.distance(begin, end)), size)
        self._tiled.add(span.axis)
        if span.axis.static is None:
            self._by_length[span.axis.length] = span.axis
        return span

    def of_length(self, length: Value) -> Axis | None:
        if length.known == 1:
            return None
        if length not in self._by_length:
            known, name = length.known, "slice"
            if known is not None:
                name = str(known)
            elif length.op == "extent":
                name = f"{length.attribute[0].name}.shape[{length.attribute[1]}]"
            elif length.op == "scalar":
                name = length.attribute
            limit = max(known, 1) if known is not None and known <= _SHORT_AXIS else None
            self._by_length[length] = Axis(name, length, self.hint(length), limit)
        return self._by_length[length]

    def counted(self, length: Value) -> Axis | None:
        """An axis for a length that may come out negative, and is then empty."""
        if length.op != "extent" and length not in self._by_length:
            length = self._builder.op("maximum", length, 0)
        return self.of_length(length)

    def is_tiled(self, axis: Axis | None) -> bool:
        return axis in self._tiled

    def unused(self, axis: Axis, taken: Collection[Axis | None]) -> Axis:
        """The axis, or else a twin of it that is not taken."""
        family = self._twins.setdefault(axis, [axis])
        twin = next((each for each in (axis, *family) if each not in taken), None)
        if twin is None:
            twin = Axis(axis.name, axis.length, axis.hint, axis.limit)
            family.append(twin)
            self._twins[twin] = family
            self._tiled.update([twin] if axis in self._tiled else [])
        return twin

    def distinct(self, dims: Sequence[Axis | None]) -> Dims:
        result: list[Axis | None] = []
        for axis in dims:
            result.append(
                axis and (self.unused(axis, [*dims, *result]) if axis in result else axis)
            )
        return tuple(result)

    def common(self, shapes: Sequence[Dims], site: str) -> Dims:
        """The dimensions that tiles broadcast to, by NumPy's rule."""
        rank = max(map(len, shapes))
        dims = []
        for column in zip(
            *((None,) * (rank - len(shape)) + shape for shape in shapes), strict=True
        ):
            axes = sorted(dict.fromkeys(filter(None, column)), key=self._preference)
            for other in axes[1:]:
                self.match(axes[0], other, shapes, site)
            dims.append(axes[0] if axes else None)
        return self.distinct(dims)

    def _preference(self, axis: Axis) -> tuple[bool, bool, bool]:
        return axis not in self._tiled, axis.static is None, self.sample(axis.length) is None

    def match(self, first: Axis, second: Axis, shapes: Sequence[Dims], site: str) -> None:
        """Makes sure that two axes are equally long, in this call and in any other."""
        if first.length is second.length:
            return
        problem = f"the shapes {' and '.join(map(show_dims, shapes))} do not match"
        if self._tiled & {first, second}:
            raise Mistake(
                f"{problem}: {first.name} and {second.name} are different dimensions",
                "index both sides with the same tile, or line them up with .T or [:, None]",
            )
        lengths = (first.length, second.length)
        one, other = map(self.sample, lengths)
        texts = (f"{site}: {problem}: their lengths are ", " and ", "")
        if one is None or other is None:
            self._builder.require(
                self._builder.op("equal", *lengths), Fail("shape", texts, lengths)
            )
        elif one == other:
            self._builder.require_at_entry(*lengths, texts)
        else:
            raise Mistake(
                f"{problem}: their lengths are {one} and {other}",
                "pass arrays whose lengths agree, or line the tiles up with .T or [:, None]",
            )

    def along(self, tile: Tile, dims: Dims) -> Value:
        """The tile's value along dimensions that it is known to broadcast to."""
        pairs = zip(reversed(tile.dims), reversed(dims), strict=False)
        names = {old: new for old, new in pairs if old and new and old is not new}
        return self._builder.rename(tile.value, names) if names else tile.value

    def fitted(self, tile: Tile, dims: Dims, site: str) -> Value:
        """The tile's value broadcast to exactly these dimensions."""
        surplus = max(0, len(tile.dims) - len(dims))
        pairs = list(zip(reversed(tile.dims), reversed(dims), strict=False))
        if any(tile.dims[:surplus]) or any(own and not wanted for own, wanted in pairs):
            raise Mistake(
                f"a tile of shape {show_dims(tile.dims)} does not fit shape {show_dims(dims)}",
                "reduce the tile first, or index the target with the same tiles",
            )
        for own, wanted in pairs:
            if own and wanted:
                self.match(wanted, own, (dims, tile.dims), site)
        return self.along(tile, dims)


def _add_terms(value: Value, weight: int, terms: Counter[Value | None], depth: int = 0) -> None:
    if value.known is not None:
        terms[None] += weight * value.known
        return
    parts: list[tuple[Value, int]] = []
    if value.dtype == INT64 and depth < _DEEPEST_SUM and len(value.operands) == 2:
        left, right = value.operands
        if value.op in ("add", "subtract"):
            parts = [(left, 1), (right, 1 if value.op == "add" else -1)]
        elif value.op == "multiply":
            parts = [(a, b.known) for a, b in ((left, right), (right, left)) if b.known is not None]
    for part, factor in parts:
        _add_terms(part, weight * factor, terms, depth + 1)
    if not parts:
        terms[value] += weight
