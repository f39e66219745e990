"""Arguments for random programs: small whole numbers, in any dtype and layout."""

import math

import numpy as np

DTYPES = ["f4", "f4", "f4", "f8", "f8", "i4", "i8", "i1", "u1", "i2", "?"]
TINY = [1, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17]
LONG = [3, 4, 24, 31, 33, 64, 65, 100, 130, 257, 600, 1025, 5000, 70_001]
MOST_ELEMENTS = 600_000


def random_array(rng, shape, dtypes):
    dtype = np.dtype(rng.choice(dtypes))
    values = np.random.default_rng(rng.getrandbits(32)).integers(-3, 4, shape)
    if dtype.kind == "c":
        values = values + 1j * np.flip(values)
    values = np.asarray(values > 0 if dtype.kind == "b" else values).astype(dtype)
    layout = rng.choice(["C", "C", "C", "permuted", "strided", "broadcast", "unaligned"])
    if layout == "broadcast":
        return np.broadcast_to(values[*(slice(rng.choice([1, None])) for _ in shape), ...], shape)
    if layout == "permuted":
        order = rng.sample(range(len(shape)), len(shape))
        values = values.transpose(order).copy().transpose(np.argsort(order))
    elif layout != "C":
        steps = [rng.choice([1, 1, -1, 2, -3]) if layout == "strided" else 1 for _ in shape]
        room = [length * abs(step) for length, step in zip(shape, steps, strict=True)]
        packed = [("pad", "u1", (int(layout == "unaligned"),)), ("value", dtype)]
        view = np.zeros(room, packed)["value"][*(slice(None, None, step) for step in steps), ...]
        view[...] = values
        values = view
    values.flags.writeable = rng.random() < 0.9
    return values


def random_arguments(rng):
    lengths = rng.choice([TINY, LONG, TINY + LONG])
    shape = [MOST_ELEMENTS]
    while math.prod(shape) >= MOST_ELEMENTS:
        shape = rng.choices(lengths, k=rng.choice([1, 2, 2, 2, 3, 3, 4]))
    if rng.random() < 0.04:
        shape[rng.randrange(len(shape))] = 0
    columns = rng.choice([n for n in lengths if n * shape[-1] < MOST_ELEMENTS])
    spread = [rng.choice([n, n, 1]) for n in shape[rng.randrange(len(shape) + 1) :]]
    other = rng.choice([shape, [shape[-1], columns]])
    dtypes = DTYPES + rng.choice([[], [], [], ["c8", "c16"] * 4, ["f2"] * 6])
    return [random_array(rng, tuple(each), dtypes) for each in (shape, spread, other)]


def duplicate(array):
    """A copy with the same strides, which is as writable."""
    spans = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    memory = np.zeros(sum(map(abs, spans)) + array.itemsize, np.uint8)
    offset = -sum(min(span, 0) for span in spans)
    copy = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
    copy[...] = array
    copy.flags.writeable = array.flags.writeable
    return copy
