"""The windows that convolutions and pools slide over their images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tunewright.graph.tracing import emit
from tunewright.graph.tracing.registry import dispatch
from tunewright.graph.tracing.stand_ins.arrays import fresh
from tunewright.integrations.pytorch.ops.table import full

Sizes = Sequence[int]


class Slide(NamedTuple):
    """How a window moves along one dimension, and how many places it takes."""

    length: int
    taps: int
    stride: int
    padding: int
    dilation: int = 1
    places: int = 1

    @property
    def reach(self) -> int:
        return self.dilation * (self.taps - 1) + 1

    @property
    def margins(self) -> tuple[int, int]:
        """What the windows read before the start and after the end."""
        end = (self.places - 1) * self.stride + self.reach
        return self.padding, max(end - self.padding - self.length, 0)


def slides_over(lengths: Sizes, *settings: Sizes, rounds_up: bool = False) -> list[Slide]:
    """The settings are `Slide`'s, and one number may stand for every dimension."""
    spelt_out = (list(each) * (len(lengths) // len(each)) for each in settings)
    slides = (Slide(*row) for row in zip(lengths, *spelt_out, strict=True))
    return [slide._replace(places=_places(slide, rounds_up)) for slide in slides]


def _places(slide: Slide, rounds_up: bool) -> int:
    room = slide.length + 2 * slide.padding - slide.reach
    if not rounds_up:
        return room // slide.stride + 1
    # A last window that hangs over the end must still start before the padding there.
    steps = -(-room // slide.stride)
    return steps + (steps * slide.stride < slide.length + slide.padding)


def windows(padded: Any, slides: Sequence[Slide], first: int) -> Any:
    """The dimensions from `first` on count windows, and new last ones run within each."""
    axes, reaches = tuple(range(first, first + len(slides))), [slide.reach for slide in slides]
    every = dispatch("np.lib.stride_tricks.sliding_window_view", padded, reaches, axes)
    starts = (slice(0, slide.places * slide.stride, slide.stride) for slide in slides)
    taps = (slice(None, None, slide.dilation) for slide in slides)
    return every[(*[slice(None)] * first, *starts, ..., *taps)]


def kept(x: Any) -> Any:
    """The array in memory, in C order."""
    return fresh(emit.kept(x.node))


def padded_image(image: Any, slides: Sequence[Slide]) -> Any:
    """In memory, with channels last. Whatever makes the image writes it straight there."""
    if not any(any(slide.margins) for slide in slides):
        return kept(image)
    lengths = (slide.length + sum(slide.margins) for slide in slides)
    padded = full((len(image), *lengths, image.shape[-1]), 0, image.dtype)
    padded[(slice(None), *(slice(s.padding, s.padding + s.length) for s in slides))] = image
    return padded
