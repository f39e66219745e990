"""Convolution, as a product of the weights with windows of the image.

Channels go last in memory, so that vectors run along them whatever the image's size. The result
only looks like PyTorch's: the ops that follow keep its layout, and become the product's epilogue.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tunewright.integrations.pytorch.ops import winograd
from tunewright.integrations.pytorch.ops.table import along, lowers
from tunewright.integrations.pytorch.ops.windows import (
    Sizes,
    Slide,
    kept,
    padded_image,
    slides_over,
    windows,
)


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
    image = np.moveaxis(x, 1, -1)
    slides = slides_over(x.shape[2:], weight.shape[2:], stride, padding, dilation)
    if side := winograd.best_side(image, weight, slides):
        y = winograd.in_tiles(image, weight, slides, side)
    else:
        y = _direct(image, weight, slides, groups)
    y = np.moveaxis(y, -1, 1)
    return y if bias is None else y + bias.reshape(along(1, y.ndim))


def _direct(image: Any, weight: Any, slides: Sequence[Slide], groups: int) -> Any:
    """Of the windows and the weights, the smaller is rearranged to suit the other."""
    overlaps = any(slide.taps > 1 or slide.padding for slide in slides)
    patches = windows(padded_image(image, slides) if overlaps else image, slides, 1)
    pixels, (outputs, *terms) = patches.shape[: 1 + len(slides)], weight.shape
    count, rows = math.prod(pixels), weight.reshape(outputs, -1)
    if groups == 1 and count <= outputs:
        # An epilogue that wrote into a padded image would cut the few rows into fewer still.
        return kept(kept(patches).reshape(count, rows.shape[1]) @ rows.T).reshape(*pixels, outputs)
    # A plain transposition is fast. The second move lets channels be the innermost loop.
    factors = kept(np.moveaxis(kept(rows.T).reshape(*terms, groups, -1), 0, -3))
    patches = patches.reshape(*pixels, groups, *terms)
    patches = np.moveaxis(patches, (len(pixels), len(pixels) + 1), (-1, -2))
    summed = tuple(range(len(pixels), len(pixels) + len(terms)))
    return (patches[..., None] * factors).sum(summed, image.dtype).reshape(*pixels, outputs)
