"""NumPy programs as in models and statistics: smooth, so that rounding cannot change much."""

import math
import warnings

import numpy as np

from tests.fuzz.arrays import made, random_array
from tests.fuzz.case import Case, indented
from tests.fuzz.writers.numpy_programs import templates

LENGTHS = [1, 2, 3, 5, 8, 16, 17, 24, 32, 33, 48, 64, 70, 128, 200, 300, 520, 1100]
STEPS = templates("""
np.tanh({a}); np.exp(-{a} * {a}); np.sqrt({a} * {a} + 1); np.log1p(abs({a})); 1 / (1 + np.exp(-{a}))
np.maximum({a}, 0); np.sin({a}) * {b}; np.logaddexp({a}, {b}); np.hypot({a}, {b}); {a} * rate + {b}
{a} / (1 + {b} ** 2); {a} - {a}.mean({axis}, keepdims=True); {a}.var({axis}, keepdims=True) + {b}
({a} - {a}.mean({axis}, keepdims=True)) / np.sqrt({a}.var({axis}, keepdims=True) + 1); {a}.mT
{a} / (1 + np.linalg.norm({a}, axis={axis}, keepdims=True)); {a}.std({axis}); {a}.mean({axis})
np.log(np.exp({a} - {a}.max({axis}, keepdims=True)).sum({axis})); softmax({a}, {axis})
np.cumsum({a}, {axis}) / {a}.shape[{axis}]; {a} @ {b} / 8; {a} @ {b}.mT / 8; {a}.mT @ {a} / 64
{a} @ {a}.mT / 16; np.tanh({a} @ {b}.mT + 1) @ {b} / 8; {a}.mT @ np.tanh({a} @ {b}[..., 0, :, None])
softmax({a} @ {b}.mT * rate, -1) @ {c}; softmax({a} @ {b}.mT, -1) @ {b}; softmax({a}, -1) @ {b}
softmax(causal({a} @ {b}.mT / 4), -1) @ {c}; softmax(causal({a} @ {a}.mT), -1) @ {a}
softmax({a} @ {b}.mT / 4, -2) @ {b}; {b}.mT @ softmax({a} @ {b}.mT, -1).mT; softmax(causal({a}), -1)
softmax(np.where({b}[..., None, :, 0] > -2, {a} @ {b}.mT / 4, -np.inf), -1) @ {c}
np.concatenate([{a}[..., 1::2], -{a}[..., ::2]], -1) * np.cos({b}); np.cov({a}[:40]) + rate
np.average({a}, {axis}, np.exp(np.tanh({a}))); np.nanstd({a}, {axis}); np.arctan({a} - {b})
""")
HELPERS = {
    "softmax": "def softmax(s, axis):\n    e = np.exp(s - s.max(axis, keepdims=True))\n"
    "    return e / e.sum(axis, keepdims=True)",
    "causal": "def causal(s):\n    return np.where(np.tri(*s.shape[-2:], dtype=bool), s, -np.inf)",
}


def _arguments(rng, most):
    batch, rows, others, width = (), most, most, most
    while math.prod(batch) * max(rows * others, rows * width, others * width) > most:
        batch = rng.choice([(), (), (2,), (3, 2)])
        rows, others, width = rng.choices(LENGTHS, k=3)
    shared = rng.choice([batch, batch, ()])
    last = rng.choice([(others, width), (width, others), (others, rng.choice(LENGTHS[:12]))])
    dtypes = rng.choice([["f4"], ["f4"], ["f8"], ["f4", "f8"]])
    shapes = (*batch, rows, width), (*shared, others, width), (*shared, *last)
    return *(random_array(rng, rng.choice(dtypes), shape) for shape in shapes), 0.25


def write(rng, most):
    arguments, scope = _arguments(rng, most // 4), {"np": np}
    exec("\n".join(HELPERS.values()), scope)
    scope |= dict(zip(["x", "y", "z", "rate"], made(arguments), strict=True))
    names, lines, length = ["x", "y", "z"], [], rng.randint(1, 4)
    while len(lines) < length:
        a, b, c = rng.choice([names[-1], names[-1], "x"]), *rng.choices(names, k=2)
        text = rng.choice(STEPS).format(a=a, b=b, c=c, axis=rng.choice([-1, -1, -2, 0]))
        shapes = scope[a].shape, scope[b].shape
        if max(map(math.prod, shapes)) * max(*shapes[0], *shapes[1], 1, 1) > 100 * most:
            text = f"np.tanh({a})"
        try:
            with warnings.catch_warnings(action="error"):
                value = eval(text, scope)
        except (ValueError, TypeError, IndexError, AttributeError, RuntimeWarning):
            continue
        if value.size <= most and abs(value).max(initial=0) < 100:
            names.append(f"v{len(lines)}")
            scope[names[-1]] = value
            lines.append(f"{names[-1]} = {text}")
    returned = ", ".join(dict.fromkeys([names[-1], rng.choice(names[3:])]))
    body = "\n".join(["def f(x, y, z, rate):", *indented([*lines, f"return {returned},"])])
    helpers = [text for name, text in HELPERS.items() if name in body]
    return Case("jit", "\n".join([*helpers, body]), arguments, tolerance=2e-4)
