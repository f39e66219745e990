"""Modules written by hand, so that the host is tested apart from the emitter."""

import numpy as np

from tunewright.backends.records import CompiledKernel, Geometry
from tunewright.backends.triton.launch_record import Function, Launch, Parameter

TYPES = {
    "bool": "i1",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "uint8": "u8",
    "uint16": "u16",
    "uint32": "u32",
    "uint64": "u64",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "float64": "fp64",
}
EXTREME_SCALARS = [
    np.True_,
    np.int8(-128),
    np.int16(-3),
    np.int32(1),
    np.int64(-(2**63)),
    np.uint8(255),
    np.uint16(65535),
    np.uint32(2**32 - 1),
    np.uint64(2**64 - 1),
    np.float32(0.1),
    np.float64(0.1),
]
TILE = 512


def compiled(payload, language="triton", entrypoint="sample"):
    return CompiledKernel(
        "", "sample", entrypoint, language, Geometry((), 1), "int64", "", "", payload
    )


def _module(text, script, *functions):
    header = "import triton\nimport triton.language as tl\n\n"
    return compiled(header + text + Launch(script, (functions,)).to_source())


def _zero(slot):
    return ["constant", slot, "int64", bytes(8).hex()]


_MAP = """
@triton.jit
def {name}(x, x_stride, out, out_stride, n, factor, tiles, whole: tl.constexpr):
    tile = tl.program_id(0).to(tl.int64)
    while tile < tiles:
        i = tile * {tile} + tl.arange(0, {tile})
        inside = (i < n) | whole
        value = tl.load(x + i * x_stride, inside)
        tl.store(out + i * out_stride, {result}, inside)
        tile += tl.num_programs(0)
"""


def _map_function(name, dtype, per_processor=0, limits=()):
    pointer = f"*{TYPES[dtype]}"
    parameters = (
        Parameter("x", "pointer", pointer, 0),
        Parameter("x_stride", "stride", "i64", 0, 0),
        Parameter("out", "pointer", pointer, 1),
        Parameter("out_stride", "stride", "i64", 1, 0),
        Parameter("n", "index", "i64", 2),
        Parameter("factor", "scalar", "fp32", 3),
        Parameter("tiles", "tiles", "i64", 0, 0),
        Parameter("whole", "divides", "constexpr", 2, TILE),
    )
    return Function(name, parameters, limits, 4, 1, per_processor)


def _map_script(*steps):
    """The arguments are `x`, `out` and a float64."""
    start = [_zero(3), ["extent", 4, 0, 0], ["compute", 5, "float32", "cast", [2]]]
    return [*start, *(steps or [dispatch(0, 1)])]


def dispatch(source, target):
    return ["dispatch", 0, [source, target, 4, 5], [[3, 4, TILE]], []]


def scale(*steps, dtype="float32", result="value * factor", per_processor=0):
    text = _MAP.format(name="scale", tile=TILE, result=result)
    return _module(text, _map_script(*steps), _map_function("scale", dtype, per_processor))


def scale_twice():
    return scale(["allocate", 6, "float32", [4]], dispatch(0, 6), dispatch(6, 1))


def scale_short_negate_long(longest):
    short = _MAP.format(name="short", tile=TILE, result="value * factor")
    long = _MAP.format(name="long", tile=TILE, result="-value")
    functions = (
        _map_function("short", "float32", 0, ((2, longest),)),
        _map_function("long", "float32"),
    )
    return _module(short + long, _map_script(), *functions)


def store_scalars(scalars):
    """The arguments are an array for each scalar, and then the scalars."""
    count, types = len(scalars), [TYPES[scalar.dtype.name] for scalar in scalars]
    parameters = [Parameter(f"out{n}", "pointer", f"*{t}", n) for n, t in enumerate(types)]
    parameters += [Parameter(f"x{n}", "scalar", t, count + n) for n, t in enumerate(types)]
    lines = [f"@triton.jit\ndef store({', '.join(p.name for p in parameters)}):\n"]
    for n in range(count):
        lines.append(f"    tl.static_assert(x{n}.dtype == out{n}.dtype.element_ty)\n")
        lines.append(f"    tl.store(out{n}, x{n})\n")
    script = [["dispatch", 0, list(range(2 * count)), [], []]]
    return _module("".join(lines), script, Function("store", tuple(parameters), (), 1, 1, 0))


_PRODUCT = """
@triton.jit
def product(a, b, out, steps):
    i, k = tl.arange(0, 128), tl.arange(0, 64)
    total = tl.zeros((128, 128), tl.float32)
    for step in range(steps):
        left = tl.load(a + step * 8192 + i[:, None] * 64 + k[None, :])
        right = tl.load(b + step * 8192 + k[:, None] * 128 + i[None, :])
        total = tl.dot(left, right, total)
    tl.store(out + i[:, None] * 128 + i[None, :], total)
"""


def product(stages=2):
    parameters = (
        Parameter("a", "pointer", "*bf16", 0),
        Parameter("b", "pointer", "*bf16", 1),
        Parameter("out", "pointer", "*fp32", 2),
        Parameter("steps", "index", "i32", 3),
    )
    script = [["dispatch", 0, [0, 1, 2, 3], [], []]]
    return _module(_PRODUCT, script, Function("product", parameters, (), 8, stages, 0))
