"""Convolution, as a product of the weights with windows of the image, which are never built.

Channels go last in memory, so that vectors run along them whatever the image's size. The result
only looks like PyTorch's: the ops that follow keep its layout, and become the product's epilogue.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tunewright.integrations.pytorch.ops.table import along, full, lowers
from tunewright.integrations.pytorch.ops.windows import Slide, kept, slides_over, windows

Sizes = Sequence[int]


def _is_forward(node: Any) -> bool:
    weight, is_transposed = node.args[1].meta["val"], node.args[6]
    return not is_transposed and all(type(n) is not int or n for n in weight.shape)


@lowers("convolution", accepts=_is_forward)
def convolution(
    x: Any,
    weight: Any,
    bias: Any,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Any:
    slides = slides_over(x.shape[2:], weight.shape[2:], stride, padding, dilation)
    y = np.moveaxis(_direct(np.moveaxis(x, 1, -1), weight, slides, groups), -1, 1)
    return y if bias is None else y + bias.reshape(along(1, y.ndim))


def _direct(image: Any, weight: Any, slides: Sequence[Slide], groups: int) -> Any:
    if any(slide.taps > 1 or slide.padding for slide in slides):
        image = _padded(image, slides)
    patches = windows(image, slides, 1)
    pixels, (outputs, *terms) = patches.shape[: 1 + len(slides)], weight.shape
    products = patches.reshape(*pixels, groups, 1, *terms) * weight.reshape(groups, -1, *terms)
    return products.sum(tuple(range(-len(terms), 0)), image.dtype).reshape(*pixels, outputs)


def _padded(image: Any, slides: Sequence[Slide]) -> Any:
    """In memory, with channels last. Whatever makes the image writes it straight there."""
    if not any(any(slide.margins) for slide in slides):
        return kept(image)
    lengths = (slide.length + sum(slide.margins) for slide in slides)
    padded = full((len(image), *lengths, image.shape[-1]), 0, image.dtype)
    padded[(slice(None), *(slice(s.padding, s.padding + s.length) for s in slides))] = image
    return padded
