"""Other arguments for a function, which the code that is already compiled may not fit."""

import random

import numpy as np

from tests.fuzz.arrays import Array, Same, random_array

ODD_NUMBERS = [-1, -3, 3, 5, 300, 2**40, 2.0, -0.5, True, np.int8(2), np.uint8(1), np.float32(2)]


def varied(case):
    rng, arguments = random.Random(case.variation), list(case.arguments)
    n = rng.randrange(len(arguments))
    old, is_jit = arguments[n], case.front == "jit"
    how = rng.choice(["extent", "extent", "layout", *["dtype", "alias", "rank"] * is_jit])
    if not isinstance(old, Array):
        arguments[n] = rng.choice([0, 1, *ODD_NUMBERS * is_jit])
    elif how == "extent" and old.shape:
        extent = rng.choice(old.shape)
        return case.resized({extent: max(extent - rng.choice([1, 1, 2, extent // 4, extent]), 0)})
    elif how == "alias" and n and isinstance(arguments[0], Array):
        arguments[n] = Same(0, flipped=rng.random() < 0.5)
    elif how == "dtype" and not case.tolerance:
        arguments[n] = old._replace(dtype=rng.choice(["f4", "f8", "i2", "i8", "?"]))
    else:
        shape = old.shape[1:] if how == "rank" else old.shape
        arguments[n] = random_array(rng, old.dtype, shape, written=not is_jit, values=old.values)
    return case._replace(arguments=tuple(arguments))
