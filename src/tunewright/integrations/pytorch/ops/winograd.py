"""Winograd's convolution for 3 x 3 windows, which takes up to four times fewer multiplications.

Tiles of the image and the weights are evaluated, as polynomials, at a few points. At each point the
convolution is one matrix product over the channels, and the tile's results are interpolated.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tunewright.graph.tracing.stand_ins.operands import as_array
from tunewright.integrations.pytorch.ops.windows import Slide, kept, padded_image, windows
from tunewright.ir.dtypes import DType

_TAPS = 3
_SIDES = (2, 4)
"""Of a tile of results. Larger tiles lose a digit more."""
_POINTS = (0, 1, -1, 0.5, -2)
"""Infinity is always the last."""
_FEWEST_CHANNELS = 16
_TRANSFORM_COST = 2
"""Of a multiplication in a transform, which is short, against one in a long product."""
_WORTHWHILE = 0.75


def best_side(image: Any, weight: Any, slides: Sequence[Slide]) -> int | None:
    """The side of the tiles that save most, if any save enough."""
    outputs, inputs = weight.shape[:2]
    forms = [(slide.taps, slide.stride, slide.dilation) for slide in slides]
    is_plain = forms == [(_TAPS, 1, 1)] * 2 and inputs == image.shape[-1]
    if not is_plain or image.dtype.kind != "f" or min(inputs, outputs) < _FEWEST_CHANNELS:
        return None

    def cost(side: int) -> int:
        reach = side + _TAPS - 1
        tiles = len(image) * math.prod(-(-slide.places // side) for slide in slides)
        of_tile = 2 * reach**3 * inputs + side * reach * (side + reach) * outputs
        transforms = tiles * of_tile + (reach * _TAPS) ** 2 * inputs * outputs
        return int(tiles * reach**2 * inputs * outputs + _TRANSFORM_COST * transforms)

    direct = len(image) * math.prod(slide.places for slide in slides) * weight.size
    side = min(_SIDES, key=cost)
    return side if cost(side) < _WORTHWHILE * direct else None


@cache
def _transforms(side: int, dtype: DType) -> list[Any]:
    """For the image, along one dimension; for the weights, along both; and for the results."""
    reach = side + _TAPS - 1

    def powers(count: int) -> Any:
        finite = np.vander(np.array(_POINTS[: reach - 1], float), count, increasing=True)
        return np.vstack([finite, np.eye(count)[-1]])

    matrices = np.linalg.inv(powers(reach)).T, np.kron(powers(_TAPS), powers(_TAPS)), powers(side).T
    return [np.ascontiguousarray(matrix, dtype) for matrix in matrices]


def in_tiles(image: Any, weight: Any, slides: Sequence[Slide], side: int) -> Any:
    """The image and the result have their channels last."""
    of_image, of_weights, of_results = map(as_array, _transforms(side, image.dtype))
    (outputs, inputs), reach = weight.shape[:2], len(of_image)
    # An edge is padded for whole tiles, whose surplus results are dropped.
    tiling = [
        Slide(slide.length, reach, side, slide.padding, places=-(-slide.places // side))
        for slide in slides
    ]
    tiles = np.moveaxis(windows(padded_image(image, tiling), tiling, 1), 3, -1)
    grid = tiles.shape[:3]
    halfway = (of_image[:, :, None, None] * tiles[:, :, :, None]).sum(4)
    values = kept((of_image @ halfway).transpose(3, 4, 0, 1, 2, 5))

    taps = kept(weight.reshape(outputs, -1).T).reshape(inputs, -1, outputs)
    factors = kept((of_weights @ taps).swapaxes(0, 1))
    products = kept((values.reshape(reach**2, -1, inputs) @ factors).swapaxes(0, 1))

    products = products.reshape(*grid, reach, reach, outputs)
    results = (of_results @ (of_results @ products).swapaxes(3, 4)).transpose(0, 1, 4, 2, 3, 5)
    whole = results.reshape(grid[0], grid[1] * side, grid[2] * side, outputs)
    return whole[:, : slides[0].places, : slides[1].places]
