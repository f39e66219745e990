"""A kernel of a chain's own, over residues of up to 63 bits, which all stay in registers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.padic.pointwise.formulas import Chain, Element, apply_chain
from tunewright.exact.padic.pointwise.words import Word, Words
from tunewright.exact.padic.routines import Loaded
from tunewright.exact.padic.storage import fresh
from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import INT32, INT64, DType
from tunewright.support.system import thread_count

_Layout = tuple[int | None, ...]
"""An input's strides in elements, where they are 0 or 1."""

_TYPICAL_SIZE = 1 << 20
_DTYPES: tuple[DType, DType] = INT64, INT32
"""Of residues, and of counts of digits."""


def run(chain: Chain, arrays: Sequence[NDArray[Any]], shape: tuple[int, ...]) -> tuple[Any, Any]:
    """Takes each input's residues and perhaps its precision. Gives residues and counts, or None."""
    inputs = [each if each.shape == shape else np.broadcast_to(each, shape) for each in arrays]
    if all(each.flags.c_contiguous or not any(each.strides) for each in inputs):
        inputs = [each.reshape(-1) for each in inputs]
    layouts = tuple(tuple({0: 0, x.itemsize: 1}.get(step) for step in x.strides) for x in inputs)
    kernel, dtypes = _build(chain, layouts, thread_count())
    outputs = [None if dtype is None else fresh(shape, dtype) for dtype in dtypes]
    kernel.launch([*inputs, *(x.reshape(inputs[0].shape) for x in outputs if x is not None)])
    return outputs[0], outputs[1]


@lru_cache(maxsize=256)
def _build(
    chain: Chain, layouts: tuple[_Layout, ...], _threads: int
) -> tuple[Loaded, list[DType | None]]:
    builder, ndim = Builder("padic_chain"), len(layouts[0])
    words = Words(chain.modulus, builder)
    dtypes = [dtype for has in chain.inputs for dtype in _DTYPES[: 1 + has]]
    arrays = [
        builder.array(f"input{n}", dtype, layout, _TYPICAL_SIZE * dtype.itemsize)
        for n, (dtype, layout) in enumerate(zip(dtypes, layouts, strict=True))
    ]
    hints = [*[16] * (ndim - 1), _TYPICAL_SIZE if ndim == 1 else 1024]
    zero = builder.constant(0)
    spans = [builder.span(f"i{n}", zero, arrays[0].shape[n], hints[n]) for n in range(ndim)]
    with builder.loop(spans, kind="parallel"):
        place = [builder.coordinates(span) for span in spans]
        loaded = (
            builder.load(array, [zero if s == 0 else i for i, s in zip(place, steps, strict=True)])
            for array, steps in zip(arrays, layouts, strict=True)
        )
        given = (Word(builder, value).cast(words.dtype) for value in loaded)
        inputs = [Element(next(given), next(given) if has else None) for has in chain.inputs]
        results = list(zip(apply_chain(chain, words, inputs), _DTYPES, strict=True))
        for result, dtype in results:
            if result is not None:
                strides = (*[None] * (ndim - 1), 1)
                out = builder.array("result", dtype, strides, _TYPICAL_SIZE * dtype.itemsize)
                builder.store(out, place, result.cast(dtype).value)
    return Loaded(builder.finish()), [None if x is None else dtype for x, dtype in results]
