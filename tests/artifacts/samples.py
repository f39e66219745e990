"""What the stored samples were exported from, and a way to rewrite a file's manifest."""

import hashlib
import json
from pathlib import Path

import numpy as np

import tunewright as tw
from tunewright.artifacts import container

FIXTURES = Path(__file__).parents[1] / "fixtures" / "artifacts"
WEIGHTS = np.linspace(-1, 1, 24 * 8, dtype=np.float32).reshape(24, 8)
ROWS = np.sin(np.arange(40 * 24, dtype=np.float32)).reshape(40, 24)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer(x, state, *, rate):
    y = np.tanh(x @ WEIGHTS)
    state["total"] += y.sum(axis=0) * (1 - rate)
    return {"y": y, "first": y.T[0], "largest": y.max(), "rate": rate / 2}


@tw.kernel
def gather(values, places, out, scale=1.0):
    for i in tw.grid(out.shape[0]):
        out[i] = values[places[i]] * scale


def write_samples(folder):
    """Run once for each version of the format. The files of earlier versions stay as they are."""
    name, targets = f"v{container.VERSION}.twa", ["cpu:sse", "cpu:neon"]
    state = {"total": np.zeros(8, np.float32)}
    tw.jit(layer).export(folder / f"layer-{name}", ROWS, state, rate=0.5, target=targets)
    targets = ["cpu:sse", "cuda:sm_80", "webgpu:portable"]
    values, places = np.ones(100, np.float32), np.zeros(100, np.int32)
    gather.export(folder / f"gather-{name}", values, places, values.copy(), target=targets)


def parts(data):
    size = container.HEADER.unpack_from(data)[2]
    end = container.MANIFEST_AT + size
    return json.loads(data[container.MANIFEST_AT : end]), data[end:]


def sealed(manifest, rest, version=container.VERSION):
    """A file whose sizes and checksum are right, whatever its manifest says."""
    text = manifest if isinstance(manifest, bytes) else json.dumps(manifest).encode()
    size = container.MANIFEST_AT + len(text) + len(rest)
    header = container.HEADER.pack(container.MAGIC, version, len(text), size)
    return header + hashlib.sha256(header + text).digest() + text + rest
