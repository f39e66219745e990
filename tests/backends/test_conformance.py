"""Every op and dtype, on every device, against NumPy. A new back end joins by adding to `DEVICES`.

Kernels are built as IR, so that no rewrite can stand in for the op under test. The interpreter is
one of the devices: all are held to the same values, and so to each other.
"""

import itertools
import math
from importlib.util import find_spec

import numpy as np
import pytest

import tunewright as tw
from tests.harnesses.fences import SIDES, fenced, fenced_outputs
from tunewright.backends.arrays import DeviceArray
from tunewright.backends.cpu.targets import runnable_targets
from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import BOOL, DTYPES, INTEGERS
from tunewright.ir.nodes import Axis
from tunewright.ir.ops import POINTWISE, REDUCTIONS
from tunewright.runtime.compile_cache import candidates_for, load_kernel
from tunewright.runtime.devices import backend_for
from tunewright.runtime.kernel import Kernel

# A machine that is only there for its GPU may lack LLVM.
CPU_TARGETS = runnable_targets() if find_spec("llvmlite") else []
DEVICES = {
    "interpreter": ("interpreter", {}),
    **{f"cpu-{t.name}": ("cpu", {"cpu_target": t.name}) for t in CPU_TARGETS},
    "cuda": ("cuda", {}),
    "webgpu": ("webgpu", {}),
}
LENGTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 255, 257, 1031]
EXACT_DIVISIONS = ("floor_divide", "remainder", "fmod")
SPARE = 70

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.parametrize("dtype", DTYPES, ids=str),
]


@pytest.fixture(params=DEVICES)
def backend(request):
    device, settings = DEVICES[request.param]
    with tw.settings(**settings):
        return backend_for(device)


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.smallest_normal, 0.3, 0.5, 1, 2.5, 3, 7, 100]
        positive = np.array([*sizes, 2.0**31, info.max, np.inf, np.nan], dtype)
        return np.concatenate([positive, -positive])
    info = np.iinfo(dtype)
    modest = [1, 2, 3, 7, info.bits - 1, info.bits, 100]
    numbers = [0, *modest, *(-n for n in modest), info.max, info.min + 1, info.min]
    return np.array([n % 2**64 for n in numbers], np.uint64).astype(dtype)


def bytes_behind(x):
    """All the memory that a view is part of, so that a write past its end shows."""
    return (x if x.base is None else x.base).ravel("K").view(np.uint8)


def on_device(memory, x):
    data = bytes_behind(x)
    buffer = memory.allocate(data.size)
    memory.write(buffer, 0, data)
    return DeviceArray(
        memory, buffer, x.dtype, x.shape, x.strides, x.ctypes.data - data.ctypes.data
    )


def compiled(backend, builder):
    kernel = Kernel(builder.finish(), "int32")
    options = candidates_for(kernel, backend)[0].options
    loaded = load_kernel(kernel, backend, options)
    memory = backend.memory()

    def launch(*arguments):
        for at_end in SIDES if backend.name == "cpu" else ():
            copies = [fenced(x, at_end) if x.ndim else x for x in arguments]
            with fenced_outputs(lambda at_end=at_end: at_end):
                loaded.launch(copies, options.geometry.threads)
        given = [on_device(memory, x) if memory and x.ndim else x for x in arguments]
        loaded.launch(given, options.geometry.threads)
        for x, copy in zip(arguments, given, strict=True):
            if copy is not x:
                data = bytes_behind(x)
                data[:] = memory.read(copy.buffer, 0, data.size)

    return launch


def run_elementwise(backend, inputs, compute):
    """Gives each named value for all elements, having checked that any shorter run agrees."""
    build = Builder("elementwise")
    length = build.scalar("length", np.dtype("i8"))
    arrays = [build.array("x", x.dtype, [1], 4096, [length]) for x in inputs]
    span = build.span("i", build.constant(0), length, 1024)
    with build.loop([span], kind="parallel"):
        at = [build.coordinates(span)]
        values = compute(build, *(build.load(array, at) for array in arrays))
        for name, value in values.items():
            build.store(build.array(name, value.dtype, [1], 4096, [length]), at, value)
    launch, size = compiled(backend, build), len(inputs[0])

    def run(n):
        outputs = {name: np.ones(n + SPARE, value.dtype) for name, value in values.items()}
        launch(np.int64(n), *(x[:n] for x in (*inputs, *outputs.values())))
        assert all((output[n:] == 1).all() for output in outputs.values())
        return {name: output[:n] for name, output in outputs.items()}

    whole = run(size)
    for n in (n for n in [0, *LENGTHS] if n < size):
        for name, part in run(n).items():
            assert np.array_equal(part, whole[name][:n], equal_nan=True), (name, n)
    return whole


def assert_equal(got, expected, name, signed_zeros=True):
    np.testing.assert_array_equal(got, expected, err_msg=name, strict=True)
    if signed_zeros and expected.dtype.kind == "f":
        assert (np.signbit(got) == np.signbit(expected))[expected == 0].all(), name


def assert_within_4_ulp(got, meaning, operands, name):
    wide = np.float64 if name == "erf" else np.longdouble
    expected = meaning(*(x.astype(wide) for x in operands)).astype(got.dtype)
    finite = np.isfinite(expected)
    assert_equal(got[~finite], expected[~finite], name)
    error = np.abs(got[finite] - expected[finite])
    unit = np.abs(expected)
    if name.startswith("logaddexp"):  # They end in a sum that can cancel, whose terms set the unit.
        larger = np.maximum(*operands)
        unit = np.fmax(unit, np.fmax(np.abs(larger), np.abs(expected - larger)))
    below = np.nextafter(unit[finite], 0)
    assert (error <= 4 * np.spacing(below)).all(), name


def test_pointwise_ops(backend, dtype):
    rng = np.random.default_rng(0)
    pairs = rng.permutation(np.array(list(itertools.product(edges(dtype), repeat=2)), dtype))
    a, b = np.resize(pairs, (1100, 2)).T.copy()
    small = [rng.integers(0, 9, a.size).astype(dtype) for _ in range(2)]
    inputs = {"a": a, "b": b, "mask": rng.random(a.size) < 0.5, "m": small[0], "n": small[1]}
    # Where an op's domain is narrower than its dtype, or it may round in two ways.
    special = {"where": ["mask", "a", "b"], "fma": ["m", "n", "b"], "ldexp": ["a", "n"]}
    if dtype.kind != "f":
        special["power"] = ["a", "n"]
    ops = {
        name: special.get(name, ["a", "b"][: op.arity])
        for name, op in POINTWISE.items()
        if dtype.kind in op.kinds
    }

    def compute(build, *loaded):
        values = dict(zip(inputs, loaded, strict=True))
        return {op: build.pointwise(op, *map(values.get, names)) for op, names in ops.items()}

    for name, got in run_elementwise(backend, list(inputs.values()), compute).items():
        op, operands = POINTWISE[name], [inputs[each] for each in ops[name]]
        if dtype.kind == "f" and op.cost >= 18 and name not in EXACT_DIVISIONS:
            assert_within_4_ulp(got, op.meaning, operands, name)
        else:
            # Which of two zeros these give differs between NumPy's own builds.
            ties = name in ("maximum", "minimum", "fmax", "fmin")
            assert_equal(got, op.meaning(*operands), name, signed_zeros=not ties)


def test_casts(backend, dtype):
    x = np.resize(edges(dtype), 300)
    inputs = dict.fromkeys(DTYPES, x)
    for to in INTEGERS if dtype.kind == "f" else ():  # NumPy leaves the rest undefined.
        info, whole = np.iinfo(to), np.trunc(x.astype("f8"))
        inputs[to] = np.where((whole >= info.min) & (whole < info.max + 1), x, 0)

    def compute(build, *loaded):
        return {str(to): build.cast(value, to) for to, value in zip(DTYPES, loaded, strict=True)}

    for name, got in run_elementwise(backend, list(inputs.values()), compute).items():
        assert_equal(got, inputs[got.dtype].astype(name), name)


def rows_for(dtype, length):
    """Rows whose sums and products are exact in any order, with extremes at telling places."""
    rng = np.random.default_rng(length)
    if dtype.kind == "f":
        choices, extremes = np.array([1, -1], dtype), [np.nan, np.inf, -np.inf, 0, 4]
    else:
        choices = edges(dtype) | dtype.type(1)
        extremes = [0, 1] if dtype == BOOL else [0, np.iinfo(dtype).min, np.iinfo(dtype).max]
    rows = [np.full(length, extreme, dtype) for extreme in extremes]
    for extreme, places in itertools.product(extremes, ([0], [-1], [length // 2, -1])):
        rows.append(rng.choice(choices, length))
        rows[-1][places] = extreme
    return np.array(rows)


@pytest.mark.parametrize("order", "CF")
def test_reductions(backend, dtype, order):
    names = [name for name, r in REDUCTIONS.items() if dtype.kind in POINTWISE[r.combine].kinds]
    build = Builder("reductions")
    x = build.array("x", dtype, [None, 1] if order == "C" else [1, None], 1 << 16)
    span, along = build.span("i", build.constant(0), x.shape[0], 64), Axis("j", x.shape[1], 256)
    with build.loop([span], kind="parallel"):
        at = build.coordinates(span)
        terms = build.load(x, [at, build.iota(along)])
        values = [build.reduce(name, terms, [along]) for name in names]
        if dtype != BOOL:
            names.append("dot")
            values.append(build.dot(terms, terms, [along]))
        for name, value in zip(names, values, strict=True):
            build.store(build.array(name, value.dtype, [1], 512, x.shape[:1]), [at], value)
    launch = compiled(backend, build)
    for length in LENGTHS:
        rows = np.asarray(rows_for(dtype, length), order=order)
        outputs = [np.ones(len(rows), value.dtype) for value in values]
        launch(rows, *outputs)
        for name, got in zip(names, outputs, strict=True):
            if name == "dot":
                expected = np.add.reduce(rows * rows, 1, dtype)
            elif REDUCTIONS[name].locates:
                expected = getattr(np, name)(rows, 1)
            else:
                expected = getattr(np, name).reduce(rows, 1, dtype)
            assert_equal(got, expected, f"{name} of {length}")


def test_strided_copies(backend, dtype):
    shape = (19, 37)
    values = np.resize(edges(dtype), math.prod(shape) * 6).reshape(38, 111)
    function = tw.jit(lambda x, y: np.where(y, x, x[::-1]), device=backend.name, strict=True)
    mask = np.random.default_rng(0).random(shape) < 0.5
    with tw.settings(**({"cpu_target": backend.target} if backend.name == "cpu" else {})):
        views = values[::2, ::3], values[:19, :37][:, ::-1], values.T[:19, :37]
        for x, at_end in itertools.product(views, SIDES):
            got = function(fenced(x, at_end), fenced(mask, at_end))
            assert_equal(got, np.where(mask, x, x[::-1]), str(x.strides))
