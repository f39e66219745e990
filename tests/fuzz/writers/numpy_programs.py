"""NumPy programs. Every float is a small whole number, so results must be equal."""

import math
import re
import warnings

import numpy as np

from tests.fuzz.arrays import made, random_array
from tests.fuzz.case import Case
from tests.fuzz.plain import LARGEST_EXACT

NUMBER = 2
"""The argument `n`."""
DTYPES = ["f4", "f4", "f4", "f8", "f8", "i4", "i8", "i1", "u1", "i2", "?"]
RARE_DTYPES = [["c8", "c16"] * 4, ["f2"] * 6, ["bfloat16"] * 6, ["u2", "u4", "u8"] * 2]
TINY = [1, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17]
LONG = [3, 4, 24, 31, 33, 64, 65, 100, 130, 257, 600, 1025, 5000, 70_001]


def templates(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(";")]


FORMULAS = templates("""
{a} + {b}; {a} * {b}; {a} - {b}; {a} * {b} + {c}; {a} * n; {a} > {b}; -{a}; {a} // 2; {a} ** 2
np.maximum({a}, {b}); np.where({a} > 0, {b}, {c}); {a}.astype('{dtype}'); {a}.copy(); {a}.real
np.rint(3 * np.exp(np.clip({a}.real.astype('f4'), -2, 2))); {a}.conj() * {b}; {a}.T
{a}.transpose({order}); {a}[{index}]; {a}[{index}]; {a}.reshape({shape}); {a}.ravel()
{a}.reshape({shape}) + 1; np.broadcast_to({a}, (3, *{a}.shape)); {a}[1:] + {a}[:-1]
{a}[..., None] * {b}[..., None, :]; {a}[:, None] - {a}; {a}.sum({axes})
{a}.sum({axes}, keepdims=True); ({a} * {b}).sum({axes}); {a}.any({axes}); {a}.max({axes})
{a}.min({axes}, keepdims=True); {a} - {a}.max({axes}, keepdims=True)
{b} * {a}.sum({axes}, keepdims=True); {a}.argmax({axis}); {a}.argmin({axis}, keepdims=True)
{a}.argmax(); {a} @ {b}; {a} @ {b}.mT; {a}.mT @ {b}; {a} @ {b}; {a} @ {b}.mT; {a}.mT @ {b}
""")

LIBRARY = templates("""
np.concatenate([{a}, {b}], {axis}); np.concatenate([{a}[1:], {a}[:1] * 2, {a}])
np.stack([{a}, {b}], -1); np.stack([{a}, -{a}, {a}], {axis}); np.array([{a}.sum(), {b}.max(), n])
np.append({a}, {b}); np.pad({a}, ({small}, 1), '{mode}'); np.pad({a}, 1, constant_values=n)
np.roll({a}, {shift}, {axis}); np.roll({a}, 1, {axes}) + np.roll({a}, -1, {axes})
np.roll({a}, {shift}); np.flip({a}, {axes}); np.repeat({a}, {small}, {axis})
np.tile({a}, ({small}, 2)); np.rot90({a}); np.triu({a}, {shift}); np.tril({a})
np.diagonal({a}, {shift}); np.trace({a}); np.array_split({a}, 3, {axis})[1]
np.lib.stride_tricks.sliding_window_view({a}, {small}, {axis})
np.lib.stride_tricks.sliding_window_view({a}, 3, {axis}).sum(-1)
np.cumsum({a}, {axis}); np.cumsum({a}); np.maximum.accumulate({a}, {axis})
np.diff({a}, axis={axis}); np.cumprod(np.sign({a}.real) + ({a} == 0), {axis})
np.gradient(2 * {a}, axis={axis}); np.einsum('...i,...i', {a}, {b})
np.einsum('ij,kj,kl->li', {a} > 0, {b} > 0, ({c} > 0) * np.float32(2))
np.einsum('i...,i...->...', {a}, {b})
np.tensordot({a}, {b}, ({axis}, 0)); np.inner({a}, {b}); np.kron({a}[:3], np.eye(2, dtype='i1'))
np.subtract.outer({a}, np.arange(3)); np.nansum({a}, {axes})
np.convolve({a}.ravel(), {b}.ravel()[:{taps}], '{overhang}')
np.select([{a} > 1, {b} < 0], [{c}, n]); {a} + np.arange({a}.shape[-1]) % 5
{a} * np.eye(*{a}.shape[-2:]); np.ptp({a}, {axes})
{a} * np.linspace(0, n * len({a}.T) - n, len({a}.T)); np.indices({a}.shape).sum(0) - {a}
np.zeros({a}.shape, '{dtype}'); np.ones_like({a}); np.sort({a}, {axis})
""")

UFUNCS = templates("""
{a} // {b}; {a} % {b}; np.fmod({a}, {b}); np.divmod({a}, n)[1]; {a} << {small}; {a} >> abs({b})
{a} & {b}; {a} | {b}; {a} ^ n; ~{a}; abs({a}); np.sign({a}); np.square({a}); {a} ** {small}
np.minimum({a}, {b}); np.fmax({a}, {b}); np.fmin({a}, n); np.clip({a}, {b}, {c}); {a} <= {b}
{a} != {b}; {a} == n; {a} >= -1; np.logical_xor({a}, {b}); np.logical_not({a}); np.gcd({a}, {b})
np.lcm({a}, n); np.bitwise_count({a}); np.floor({a} / 2); np.ceil({a} / 4); np.round({a} / 2)
np.trunc({a} * 0.75); np.isnan({a}); np.isfinite({a}); np.isinf({a}); np.heaviside({a}, {b})
np.nan_to_num({a}, posinf=9, neginf=-9); np.ldexp({a}, {small}); np.frexp({a})[1]
np.modf({a} / 2)[1]; np.copysign({a}, n - 3); np.isclose({a}, {b}); {a}.astype('{narrow}')
np.add({a}, {b}, dtype='{dtype}', casting='unsafe'); np.sqrt({a} * {a}); {a}.imag
""")

REDUCTIONS = templates("""
np.nanmax({a}, {axes}); np.nanmin({a}); np.nancumsum({a}, {axis}); np.sign({a}).prod({axes})
{a}.all({axes}); np.count_nonzero({a}, {axes}); {a}.sum({axes}, where={b} > 0); {a}.sum()
{a}.max({axes}, initial=1); {a}.min({axes}, initial=n, where={b} != 0); {a}.sum({axes}, '{narrow}')
np.bitwise_xor.reduce({a}, {axis}); np.bitwise_and.reduce({a}, {axes}); np.fmin.reduce({a}, {axis})
np.logical_or.accumulate({a}, {axis}); np.minimum.accumulate({a}, {axis}); {a}[{a} < 1].max()
np.linalg.norm({a}, 1, {axis}); np.linalg.vector_norm({a}, ord=np.inf); np.vdot({a}, {a})
np.vecdot({a}, {b}); np.matvec({a}, {b}); np.dot({a}, {b}); np.linalg.matrix_power({a}, {small})
np.trapezoid(2 * {a}, axis={axis}); np.polyval([1, n, -1], {a}); np.cross({a}, {b})
np.correlate({a}.ravel(), {b}.ravel()[:{taps}], '{overhang}')
np.einsum('...ii->...i', {a}[..., None] - 2 * {a}[..., None, :])
""")

ARRANGING = templates("""
np.moveaxis({a}, {axis}, 0); np.swapaxes({a}, {axis}, -1); np.squeeze({a}); {a}.flatten()
np.expand_dims({a}, {axis}); np.ascontiguousarray({a})
np.hstack([{a}, {b}]); np.vstack([{a}, {b}, {a}]); np.dstack([{a}, {b}])
np.column_stack([{a}, {b}]); np.roll({a}, ({shift}, 1), (0, -1))
np.block([[{a}, {a}], [-{a}, {a}]]); np.unstack({a}, axis={axis})[-1]; np.fft.fftshift({a}, {axes})
np.diag({a}[:40], {shift}); np.meshgrid({a}.ravel()[:9], {b}.ravel()[:17])[{small} % 2]
np.choose({a} > 0, [{b}, {c}]); np.full_like({a}, n); np.r_[{a}.ravel(), n]; np.atleast_3d({a})
{a}[np.ix_({picks}, {last_picks})]; np.diff({a}, {small}, {axis}, prepend=n)
np.pad({a}, ({taps}, {small}), '{mode}'); np.repeat({a}, {small})
""")

INDEXING = templates("""
{a}[{picks}]; {a}[..., {last_picks}]; {a}[{picks}, ..., {last_picks}]; {a}[n]; {a}[..., -n]
{a}[n - 1 : n + 1]; {a}[np.arange(len({a}))[::-1]]; {a}[{b}.real.astype('i8') % len({a})]
np.take({a}, {b}.ravel()[:9].real.astype('i4'), {axis}, mode='{wrapping}'); {a}[{a} > 0].sum()
np.take_along_axis({a}, {a}.argmax({axis}, keepdims=True), {axis}); {a}[np.array({picks})[:, None]]
np.bincount({a}.ravel().real.astype('i8') % 7, minlength=7); np.eye(4)[{a}.real.astype('i8') % 4]
np.bincount({a}.ravel().real.astype('i8') % 5, {a}.ravel(), 5)
""")

WRITES = templates("""
{a}[{index}] = {b}; {a}[{index}] = n; {a}[{index}] += {b}; {a}[{index}] *= 2; {a}[...] = {b}
{a}[1:] = {a}[:-1]; {a}[:-1] += {a}[1:]; {a}[...] = {a}[::-1]; {a} += {a}.T; {a} -= {b}; {a} *= {b}
{a}[1:-1] = {a}[2:] - {a}[:-2]; {a}[..., ::2] = {a}[..., ::-2]; {a}[0] = {a}.sum(0); {a}.fill(n)
{a}[n] = {a}[0]; {a}[..., n - 1] += 1; {a}[n : n + 1] = {b}; {a}[{a} > 0] = n; {a}[{b} < 0] += 1
{a}[{picks}] = {b}; {a}[{picks}] += 1; {a}[..., {last_picks}] = n; np.add.at({a}, {picks}, 1)
np.add.at({a}, {b}.ravel()[:99].real.astype('i8') % len({a}), {a}[0]); np.fill_diagonal({a}, n)
np.maximum.at({a}, {picks}, {b}); np.add({b}, {c}, out={a}); np.negative({a}[::-1], out={a})
np.put({a}, {picks}, n); np.putmask({a}, {a} > 1, n); np.minimum.at({a}, (..., {last_picks}), 0)
np.put_along_axis({a}, {a}.argmin({axis}, keepdims=True), n, {axis}); np.clip({a}, 0, n, out={a})
np.multiply({a}, {b}, out={a}, where={c} < 1); np.matmul({b}, {c}, out={a}); {a} //= n; {a} |= {b}
np.cumsum({a}, {axis}, out={a}); np.copyto({a}, {b}, where={c} > 0); {a}.reshape({shape})[0] = 1
for i in range(9): {a}[1:-1] = np.fmod({a}[2:] - {a}[:-2] + i, 7)
for i in range(1, min(len({a}), 12)): {a}[i] = np.fmod({a}[i - 1] + {a}[i], 5)
for i in range(min({a}.shape[-1], 9)): {a}[..., i] -= {a}[..., :i].sum(-1, {a}.dtype) % 3
for i in range(8): {a}[...] = np.fmod(np.roll({a}, 1, {axis}) + {b}, 5)
for i in range(7): {a}[{index}] += np.sign({a}.max({axes}, keepdims=True) - {a})[{index}]
for i in range(6): {a}[i % 2 :: 2], {a}[n] = {a}[::-1][i % 2 :: 2] + 1, {a}[0] - i
""")

DECIDED_WRITES = templates("""
if {b}.real.max() > 1: {a}[{index}] += 1; if {a}.any(): {a}[...] = {a}[::-1]
""")
DECISIONS = [*DECIDED_WRITES, "{a} + int({b}.real.max())", "np.flatnonzero({a})[:99] % 9"]

MIXES = [
    FORMULAS,
    FORMULAS + LIBRARY * 2,
    FORMULAS + INDEXING * 3 + WRITES,
    FORMULAS + WRITES * 3,
    FORMULAS + UFUNCS * 3 + REDUCTIONS,
    FORMULAS + REDUCTIONS * 2 + ARRANGING * 2,
    FORMULAS + LIBRARY + UFUNCS + REDUCTIONS + ARRANGING + INDEXING + WRITES,
    FORMULAS + LIBRARY + INDEXING + WRITES,
    FORMULAS + LIBRARY + INDEXING + WRITES + DECISIONS * 12,
]
SCOPE = {"np": np}


def random_fields(rng, array):
    dimensions = range(array.ndim)
    shape, left = [], array.size
    for _ in range(rng.randrange(3)):
        shape.append(rng.choice([n for n in range(1, 66) if left % n == 0]))
        left //= shape[-1]
    parts = [":", ":", ":", "::-1", "1:", ":-1", "::2", "-2::-3", "0", "-1", "None, :"]
    first, last = (max(extent, 1) for extent in (array.shape[:1] + array.shape[-1:] or (1, 1)))
    count = rng.choice([1, 3, 9])
    return {
        "dtype": rng.choice(["f4", "f8", "i4", "i8", "?"]),
        "narrow": rng.choice(["i1", "i2", "f2", "f4"]),
        "order": rng.sample(dimensions, array.ndim),
        "index": ", ".join([*rng.choices(parts, k=array.ndim), "..."]),
        "shape": rng.sample([*shape, left], len(shape) + 1),
        "axes": tuple(rng.sample(dimensions, min(array.ndim, rng.choice([1, 1, 1, 2, 4])))),
        "axis": rng.choice(dimensions or [None]),
        "picks": rng.choices(range(-first, first), k=count),
        "last_picks": rng.choices(range(-last, last), k=count),
        "small": rng.choice([1, 2, 3]),
        "shift": rng.choice([-5, -1, 0, 1, 2]),
        "taps": rng.choice([1, 2, 5, 20]),
        "mode": rng.choice(["constant", "edge", "reflect", "symmetric", "wrap"]),
        "overhang": rng.choice(["full", "same", "valid"]),
        "wrapping": rng.choice(["wrap", "clip"]),
    }


def is_modest(step, a, b, c, most):
    """Whether NumPy can try the step quickly."""
    used = [x for name, x in zip("abc", (a, b, c), strict=True) if f"{{{name}}}" in step]
    if re.search("tensordot|inner|np.dot|ij,|% len", step):
        return math.prod(x.size for x in used) < 30 * most
    if re.search("@|matmul|np.dot|matrix_power", step):
        return max(a.size, b.size) * max(a.shape[-2:] + b.shape[-2:], default=1) < 80 * most
    if re.search(r"None]|triu|tril", step):
        return max(a.size, b.size) * max(a.shape + b.shape, default=1) < 8 * most
    if re.search(r"np.eye\(\*", step) and a.ndim < 2:
        return False
    if re.search(
        r"concat|append|convolve|correlate|meshgrid|stack|matvec|take\(|\] \S?= |\.at", step
    ):
        return True
    return math.prod(np.broadcast_shapes(*(x.shape for x in used))) < most


def is_defined(step, a, b):
    """Whether NumPy's result is a matter of definition, not of its loops, and can be compiled."""
    if re.search(r"\[\{[ab]\} [<>]", step) and not (a.shape and b.shape):
        return False
    if "copyto" in step and a is b:  # NumPy then does not look at the mask's shape.
        return False
    if "{b}" in step and step in WRITES and a.dtype.kind == "u" and b.dtype.kind in "fc":
        return False
    is_long = a.size > {"float16": 2000, "bfloat16": 60}.get(a.dtype.name, math.inf)
    return not (is_long and re.search("sum|@|inner|dot", step))


def largest_of(value):
    """Integers wrap, and NaN and infinity spread, alike in any order."""
    if value.dtype.kind in "iu" and np.abs(value.astype("f8")).max(initial=0) > 2**20:
        return 0
    return np.abs(value[np.isfinite(value)].astype("c16")).max(initial=0)


def try_formula(text, name, values, most):
    value = eval(text, SCOPE | values)
    largest = largest_of(value)
    if not largest <= LARGEST_EXACT.get(value.dtype.name, 2**20) or value.size > most:
        return []
    if value.dtype.kind in "fcV" and not np.array_equal(value, np.rint(value), equal_nan=True):
        return []
    if largest > 300:
        text, value = f"np.fmod({text}, 11)", np.fmod(value, 11)
    values[name] = value
    return [f"{name} = {text}"]


def try_write(text, name, values):
    target = values[name]
    if type(target) is not np.ndarray or not target.flags.writeable:
        return []
    before = target.copy()
    try:
        exec(text, SCOPE | values)
        if largest_of(target) > 300:
            raise ValueError("the values would soon be inexact")
    except Exception:
        target[...] = before
        raise
    return [text]


def random_lines(rng, arguments, most):
    """The statements of a function of `x`, `y`, `z` and `n`, and the names that it returns."""
    values = dict(zip("xyzn", made(arguments), strict=True))
    lines, length, steps = [], rng.randrange(2, 8), rng.choice(MIXES)
    while len(lines) < length:
        names, step = [name for name in values if name != "n"], rng.choice(steps)
        a, b, c = rng.choice([*names[-2:], names[-1], *names[:1]]), *rng.choices(names, k=2)
        text = step.format(a=a, b=b, c=c, **random_fields(rng, values[a]))
        try:
            if not is_modest(step, values[a], values[b], values[c], most):
                continue
            if not is_defined(step, values[a], values[b]):
                continue
            if step in WRITES + DECIDED_WRITES:
                lines += try_write(text, a, values)
            else:
                lines += try_formula(text, f"v{len(lines)}", values, most)
        except (ValueError, TypeError, IndexError, AttributeError, OverflowError, RuntimeWarning):
            continue
    *earlier, last = (name for name in values if name != "n")
    returned = [last, *rng.sample(earlier, min(len(earlier), rng.choice([0, 1, 2, 4])))]
    if re.search("reshape|ravel", "".join(lines)):
        # Tracing refuses to return an array beside a reshape that may or may not be its view.
        returned = [name if values[name].base is None else f"{name}.copy()" for name in returned]
    return lines, returned


def random_arguments(rng, most):
    lengths = rng.choice([TINY, LONG, TINY + LONG])
    shape = [most]
    while math.prod(shape) >= most:
        shape = rng.choices(lengths, k=rng.choice([1, 2, 2, 2, 3, 3, 4]))
    if rng.random() < 0.04:
        shape[rng.randrange(len(shape))] = 0
    columns = rng.choice([n for n in lengths if n * shape[-1] < most] or [1])
    spread = [rng.choice([n, n, 1]) for n in shape[rng.randrange(len(shape) + 1) :]]
    other = rng.choice([shape, [shape[-1], columns]])
    dtypes = DTYPES + rng.choice([[], [], [], *RARE_DTYPES])
    extremes = "c8" not in dtypes and rng.random() < 0.25
    shapes = shape, spread, other
    return *(random_array(rng, rng.choice(dtypes), s, extremes=extremes) for s in shapes), NUMBER


def write(rng, most):
    arguments = random_arguments(rng, most)
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "invalid value encountered in cast")
        lines, returned = random_lines(rng, arguments, most)
    source = "\n    ".join(["def f(x, y, z, n):", *lines, f"return {', '.join(returned)},"])
    return Case("jit", source, arguments)
