"""The windows that convolutions and pools slide over their images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tunewright.graph.tracing import emit
from tunewright.graph.tracing.arrays import fresh
from tunewright.graph.tracing.registry import dispatch


class Slide(NamedTuple):
    """How a window moves along one dimension."""

    length: int
    taps: int
    stride: int
    padding: int
    dilation: int = 1
    rounds_up: bool = False

    @property
    def reach(self) -> int:
        return self.dilation * (self.taps - 1) + 1

    @property
    def count(self) -> int:
        """A last window that hangs over the end must still start before the padding there."""
        room = self.length + 2 * self.padding - self.reach
        steps = -(-room // self.stride) if self.rounds_up else room // self.stride
        is_outside = self.rounds_up and steps * self.stride >= self.length + self.padding
        return steps + 1 - is_outside

    @property
    def margins(self) -> tuple[int, int]:
        """What the windows read before the start and after the end."""
        end = (self.count - 1) * self.stride + self.reach
        return self.padding, max(end - self.padding - self.length, 0)


def slides_over(
    lengths: Sequence[int], *settings: Sequence[int], rounds_up: bool = False
) -> list[Slide]:
    """The settings are `Slide`'s, and one number may stand for every dimension."""
    full = (list(each) * (len(lengths) // len(each)) for each in settings)
    rows = zip(lengths, *full, strict=True)
    return [Slide(*row)._replace(rounds_up=rounds_up) for row in rows]


def windows(padded: Any, slides: Sequence[Slide], first: int) -> Any:
    """The dimensions from `first` on count windows, and new last ones run within each."""
    axes = tuple(range(first, first + len(slides)))
    reaches = [slide.reach for slide in slides]
    every = dispatch("np.lib.stride_tricks.sliding_window_view", padded, reaches, axes)
    starts = (slice(0, slide.count * slide.stride, slide.stride) for slide in slides)
    taps = (slice(None, None, slide.dilation) for slide in slides)
    return every[(*[slice(None)] * first, *starts, ..., *taps)]


def kept(x: Any) -> Any:
    """The array in memory, in C order."""
    return fresh(emit.kept(x.node))
