"""Gives each loop the tile sizes of a launch candidate.

Needs one size for each of `open_spans`. Guarantees that every tiled axis has a limit.
"""

from __future__ import annotations

from collections.abc import Sequence

from tunewright.ir.nodes import Definition, Span, spans_of
from tunewright.ir.rewriter import Rewriter


def open_spans(definition: Definition) -> list[Span]:
    """The loop dimensions whose tile size is the tuner's to choose, in program order."""
    return [span for span in spans_of(definition) if span.size is None]


def set_tile_sizes(definition: Definition, sizes: Sequence[int]) -> Definition:
    return _Sizer(definition, sizes).run()


class _Sizer(Rewriter):
    def __init__(self, definition: Definition, sizes: Sequence[int]) -> None:
        super().__init__(definition)
        self._sizes = dict(zip(open_spans(definition), sizes, strict=True))

    def tile_size(self, span: Span) -> int | None:
        return self._sizes.get(span, span.size)
