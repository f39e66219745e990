"""Random programs against NumPy. Every float is a small whole number, so results must be equal.

`FUZZ_SEEDS=1000:1200 pytest tests/graph/test_random_programs.py` tries other seeds.
"""

import math
import os
import random
import re

import numpy as np
import pytest

import tunewright as tw

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:200").split(":")))
DTYPES = ["f4", "f4", "f4", "f8", "f8", "i4", "i8", "i1", "u1", "i2", "?"]
TINY = [1, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17]
LONG = [3, 4, 24, 31, 33, 64, 65, 100, 130, 257, 600, 1025, 5000, 70_001]
MOST_ELEMENTS = 600_000

STEPS = [
    *("{a} + {b}", "{a} * {b}", "{a} - {b}", "{a} * {b} + {c}", "{a} * n", "{a} > {b}", "-{a}"),
    *("np.maximum({a}, {b})", "np.where({a} > 0, {b}, {c})", "{a}.astype('{dtype}')", "{a} // 2"),
    *("np.rint(3 * np.exp(np.clip({a}.astype('f4'), -2, 2)))", "{a}.copy()", "{a} ** 2"),
    *("{a}.T", "{a}.transpose({order})", "{a}[{index}]", "{a}[{index}]", "{a}.reshape({shape})"),
    *("{a}.reshape({shape}) + 1", "np.broadcast_to({a}, (3, *{a}.shape))", "{a}.ravel()"),
    *("{a}[..., None] * {b}[..., None, :]", "{a}[:, None] - {a}", "{a}[1:] + {a}[:-1]"),
    *("{a}.sum({axes})", "{a}.sum({axes}, keepdims=True)", "({a} * {b}).sum({axes})"),
    *("{a}.max({axes})", "{a}.min({axes}, keepdims=True)", "{a}.any({axes})"),
    *("{a} - {a}.max({axes}, keepdims=True)", "{b} * {a}.sum({axes}, keepdims=True)"),
    *("{a}.argmax({axis})", "{a}.argmin({axis}, keepdims=True)", "{a}.argmax()"),
    *("{a} @ {b}", "{a} @ {b}.mT", "{a}.mT @ {b}", "{a} @ {b}", "{a} @ {b}.mT", "{a}.mT @ {b}"),
]


def random_array(rng, shape):
    dtype = np.dtype(rng.choice(DTYPES))
    values = np.random.default_rng(rng.getrandbits(32)).integers(-3, 4, shape)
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
    values.flags.writeable = rng.random() < 0.8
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
    return [random_array(rng, tuple(each)) for each in (shape, spread, other)]


def random_fields(rng, array):
    dimensions = range(array.ndim)
    shape, left = [], array.size
    for _ in range(rng.randrange(3)):
        shape.append(rng.choice([n for n in range(1, 66) if left % n == 0]))
        left //= shape[-1]
    parts = [":", ":", ":", "::-1", "1:", ":-1", "::2", "-2::-3", "0", "-1", "None, :"]
    return {
        "dtype": rng.choice(["f4", "f8", "i4", "i8", "?"]),
        "order": rng.sample(dimensions, array.ndim),
        "index": ", ".join([*rng.choices(parts, k=array.ndim), "..."]),
        "shape": rng.sample([*shape, left], len(shape) + 1),
        "axes": tuple(rng.sample(dimensions, min(array.ndim, rng.choice([1, 1, 1, 2, 4])))),
        "axis": rng.choice(dimensions or [None]),
    }


def is_modest(step, a, b, c):
    """Whether NumPy can try the step quickly."""
    if "@" in step:
        return max(a.size, b.size) * max(a.shape[-2:] + b.shape[-2:], default=1) < 5e7
    if "None]" in step:
        return max(a.size, b.size) * max(a.shape + b.shape, default=1) < 5e6
    used = [x.shape for name, x in zip("abc", (a, b, c), strict=True) if f"{{{name}}}" in step]
    return math.prod(np.broadcast_shapes(*used)) < MOST_ELEMENTS


def random_program(rng, arguments):
    values = dict(zip("xyz", arguments, strict=True))
    lines, length = [], rng.randrange(2, 9)
    while len(lines) < length:
        names, step = list(values), rng.choice(STEPS)
        a, b, c = rng.choice([*names[-2:], names[-1], *names[:1]]), *rng.choices(names, k=2)
        text = step.format(a=a, b=b, c=c, **random_fields(rng, values[a]))
        try:
            if not is_modest(step, values[a], values[b], values[c]):
                continue
            value = eval(text, {"np": np, "n": 2, **values})
        except (ValueError, TypeError, IndexError, AttributeError):
            continue
        largest = np.abs(value.astype("f8")).max(initial=0)
        if largest > 2**20 or value.size > MOST_ELEMENTS:
            continue
        if largest > 300:
            text, value = f"np.fmod({text}, 11)", np.fmod(value, 11)
        values[f"v{len(lines)}"] = value
        lines.append(f"v{len(lines)} = {text}")
    *earlier, last = list(values)[3:]
    returned = [last, *rng.sample(earlier, min(len(earlier), rng.choice([0, 1, 2, 4])))]
    if re.search("reshape|ravel", "".join(lines)):
        # Tracing refuses to return an array beside a reshape that may or may not be its view.
        returned = [name if values[name].base is None else f"{name}.copy()" for name in returned]
    source = "\n    ".join(["def f(x, y, z, n):", *lines, f"return {', '.join(returned)},"])
    scope = {"np": np}
    exec(source, scope)
    return scope["f"], source


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed, fenced, choose):
    rng = random.Random(seed)
    arguments = [fenced(each, rng.random() < 0.7) for each in random_arguments(rng)]
    function, source = random_program(rng, arguments)
    print(source, *((each.dtype, each.shape, each.strides) for each in arguments), sep="\n")
    if seed % 2:
        choose(rng.choice)
    compiled = tw.jit(function, device="interpreter" if seed % 10 == 0 else "cpu", strict=True)
    expected = function(*arguments, 2)
    for _ in range(3):  # The first call, the switch to the native path, and that path.
        for ours, theirs in zip(compiled(*arguments, 2), expected, strict=True):
            assert type(ours) is type(theirs)
            np.testing.assert_array_equal(ours, theirs, strict=True)
