"""Runs many scalar expressions in one shader, over arrays.

Lavapipe computes more exactly than WGSL promises, so a shader can be rewritten to take the
liberties that a GPU may.
"""

import re
from dataclasses import replace
from functools import cache

import numpy as np

from tunewright.backends.webgpu import adapter
from tunewright.backends.webgpu.scalars import Scalars
from tunewright.ir.ops import POINTWISE

SHADER = """
@group(0) @binding(0) var<storage, read> inputs: array<u32>;
@group(0) @binding(1) var<storage, read_write> outputs: array<u32>;
{functions}
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
{body}
}}
"""
FUSED = """
fn fused_f32(a: f32, b: f32, c: f32) -> f32 { return f32(f64(a) * f64(b) + f64(c)); }
"""
FLUSH = """
fn flushed_f{width}(x: f{width}) -> f{width} {{
    let bits = bitcast<u{width}>(x);
    let sign = (bits >> {last}u) << {last}u;
    return bitcast<f{width}>(select(bits, sign, bits - sign < {least_normal}));
}}
"""
NARROW, WIDE = adapter.portable(), adapter.Capabilities(f64=True, int64=True)


def roughen(code):
    """Each quotient and root is off by 2 to 4 ULP, up and down in turn."""
    signs = iter([1, -1] * len(code))

    def skew(found):
        return f"{found[0]} * {1 + next(signs) * 2.0 ** (-22 if found[1] == '32' else -51)}"

    return re.sub(r"tw_rounded_f(\d+)\((\S+ / \S+|sqrt\(\S+\))\)(?=;)", skew, code)


def fuse(code):
    """For float32 alone."""
    return code.replace("fma(", "fused_f32(") + FUSED


def flush(code):
    for width, least_normal in ((32, "0x800000u"), (64, "0x10000000000000lu")):
        if f"tw_rounded_f{width}" in code:
            code = code.replace(
                f"min(bitcast<u{width}>(x)", f"min(bitcast<u{width}>(flushed_f{width}(x))"
            )
            code += FLUSH.format(width=width, last=width - 1, least_normal=least_normal)
    return code


@cache
def device_for(capabilities):
    """It has no feature but those asked for, so a shader that needs another is rejected."""
    features = [*adapter.FEATURES["f64"]] if capabilities.f64 else []
    return adapter.handle().request_device_sync(required_features=features)


def dispatch(capabilities, code, inputs, output_words):
    device = device_for(capabilities)
    module = device.create_shader_module(code=code)
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
    source = device.create_buffer_with_data(data=inputs, usage="STORAGE")
    result = device.create_buffer(size=4 * len(inputs) * output_words, usage="STORAGE|COPY_SRC")
    entries = [{"binding": n, "resource": {"buffer": b}} for n, b in enumerate([source, result])]
    group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
    encoder = device.create_command_encoder()
    commands = encoder.begin_compute_pass()
    commands.set_pipeline(pipeline)
    commands.set_bind_group(0, group)
    commands.dispatch_workgroups(len(inputs) // 64)
    commands.end()
    device.queue.submit([encoder.finish()])
    return np.frombuffer(device.queue.read_buffer(result), np.uint64).reshape(len(inputs), -1)


def run(compute, *arrays, liberties=()):
    """`compute(scalars, *operands)` gives a dict of (expression, dtype); this gives their arrays.

    Every value takes two words. A shader without 64-bit values runs on a device without them.
    With liberties, the code is that for a GPU.
    """
    size, software = len(arrays[0]), adapter.present().software and not liberties
    scalars, lines = Scalars(replace(WIDE, software=software)), []
    for n, x in enumerate(arrays):
        words = [f"inputs[id.x * {2 * len(arrays)}u + {2 * n + word}u]" for word in range(2)]
        lines.append(f"let x{n} = {scalars.from_words(words, x.dtype)};")
    results = compute(scalars, *(f"x{n}" for n in range(len(arrays))))
    for n, (text, dtype) in enumerate(results.values()):
        lines.append(f"let y{n}: {scalars.type(dtype)} = {text};")
        for word, bits in enumerate(scalars.to_words(f"y{n}", dtype)):
            lines.append(f"outputs[id.x * {2 * len(results)}u + {2 * n + word}u] = {bits};")
    code = SHADER.format(functions=scalars.functions(), body="\n".join(lines))
    for rewrite in liberties:
        code = rewrite(code)
    dtypes = [*(x.dtype for x in arrays), *(dtype for _, dtype in results.values())]
    capabilities = WIDE if fuse in liberties or any(d.itemsize == 8 for d in dtypes) else NARROW
    columns = [np.resize(x.view(f"u{x.itemsize}"), size + -size % 64) for x in arrays]
    inputs = np.stack(columns, axis=1).astype(np.uint64)
    outputs = dispatch(capabilities, code, inputs, 2 * len(results))[:size]
    return {
        name: outputs[:, n].astype(f"u{dtype.itemsize}").view(dtype)
        for n, (name, (_, dtype)) in enumerate(results.items())
    }


def run_ops(cases, liberties=()):
    """Each case is an op and its operands: arrays are loaded, and NumPy scalars become literals."""
    arrays = {id(x): x for _, *operands in cases for x in operands if x.ndim}
    arrays = arrays or {0: np.zeros(1, np.uint32)}

    def compute(scalars, *names):
        loaded, results = dict(zip(arrays, names, strict=True)), {}
        for n, (op, *operands) in enumerate(cases):
            texts = [loaded[id(x)] if x.ndim else scalars.literal(x) for x in operands]
            dtype = POINTWISE[op].result_dtype([x.dtype for x in operands])
            results[n] = scalars.pointwise(op, operands[-1].dtype, texts), dtype
        return results

    return list(run(compute, *arrays.values(), liberties=liberties).values())
