"""Counter-based random numbers: Philox4x32-10 of Salmon, Moraes, Dror and Shaw (SC 2011).

The seed is the key. The counter fills the four counter words: one integer the first two, and a
pair of integers all four. Low words come first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tunewright.ir.dtypes import FLOAT32, FLOAT64, INT32, DType
from tunewright.ir.nodes import Value
from tunewright.language import intrinsics
from tunewright.language.frontend.arithmetic import aligned, as_tile
from tunewright.language.frontend.context import Context
from tunewright.language.frontend.emitter import Emitter
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.library.registry import lowers
from tunewright.language.frontend.values import Tile, as_dtype, static_integer

_UINT32 = np.dtype(np.uint32)
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_ROUNDS = 10


def _words(builder: Emitter, number: Value) -> list[Value]:
    return [builder.cast(part, _UINT32) for part in (number, builder.op("right_shift", number, 32))]


def _philox(builder: Emitter, key: Sequence[Value], block: Sequence[Value]) -> Sequence[Value]:
    op = builder.op
    for _ in range(_ROUNDS):
        pairs = list(zip(block[::2], _MULTIPLIERS, strict=True))
        high = [op("multiply_high", *pair) for pair in pairs]
        low = [op("multiply", *pair) for pair in pairs]
        block = (
            op("bitwise_xor", high[1], op("bitwise_xor", block[1], key[0])),
            low[1],
            op("bitwise_xor", high[0], op("bitwise_xor", block[3], key[1])),
            low[0],
        )
        key = [op("add", *pair) for pair in zip(key, _KEY_STEPS, strict=True)]
    return block


def _uniform(builder: Emitter, block: Sequence[Value], dtype: DType) -> list[Value]:
    """As many of the leading bits as the dtype holds exactly."""

    def fraction(word: Value, bits: int, scale: int) -> Value:
        # Processors convert signed integers faster.
        leading = builder.cast(builder.op("right_shift", word, 32 - bits), INT32)
        return builder.op("multiply", builder.cast(leading, dtype), 2.0**-scale)

    if dtype == FLOAT32:
        return [fraction(word, 24, 24) for word in block]
    if dtype == FLOAT64:
        pairs = zip(block[::2], block[1::2], strict=True)
        return [builder.op("add", fraction(a, 27, 27), fraction(b, 26, 53)) for a, b in pairs]
    return list(block)


def _normal(builder: Emitter, uniform: Sequence[Value]) -> list[Value]:
    """By the Box-Muller transform."""
    op, draws = builder.op, []
    for first, second in zip(uniform[::2], uniform[1::2], strict=True):
        radius = op("sqrt", op("multiply", op("log", op("subtract", 1, first)), -2))
        angle = op("multiply", second, 2 * math.pi)
        draws += [op("multiply", radius, op(name, angle)) for name in ("cos", "sin")]
    return draws


def _draw(
    normal: bool, cx: Context, seed: Any, counter: Any, *, dtype: Any = FLOAT32, count: Any = None
) -> Any:
    builder, kind = cx.builder, as_dtype(dtype)
    allowed = (FLOAT32, FLOAT64) if normal else (FLOAT32, FLOAT64, _UINT32)
    if kind not in allowed:
        raise Mistake(f"there are no such draws of {kind}", f"use {' or '.join(map(str, allowed))}")
    counters = counter if isinstance(counter, tuple) else (counter,)
    tiles = [as_tile(cx, each) for each in (seed, *counters)]
    if len(counters) not in (1, 2) or any(tile.dtype.kind not in "iu" for tile in tiles):
        raise Mistake(
            "the seed must be an integer, and the counter an integer or a pair of them",
            "number the draws, as in tw.random(seed, i) or tw.random(seed, (i, step))",
        )
    values, dims = aligned(cx, tiles)
    words = [word for value in values for word in _words(builder, value)]
    words += [builder.constant(0, _UINT32)] * (6 - len(words))
    draws = _uniform(builder, _philox(builder, words[:2], words[2:]), kind)
    results = tuple(Tile(draw, dims) for draw in (_normal(builder, draws) if normal else draws))
    if count is None:
        return results[0]
    if not 1 <= static_integer(count, "count") <= len(results):
        raise Mistake(
            f"one counter gives 1 to {len(results)} draws of {kind}, not {count}",
            "draw again with another counter",
        )
    return results[:count]


lowers(intrinsics.random)(partial(_draw, False))
lowers(intrinsics.normal)(partial(_draw, True))
