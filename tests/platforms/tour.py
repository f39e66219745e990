"""Uses each part that touches the operating system, as if on the system that is named.

It prints, as JSON, what was native, and why something was refused.
"""

import json
import sys
import types
from pathlib import Path

import numpy as np

from tests.platforms.elsewhere import pretend


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def refusal(action):
    try:
        action()
    except tw.Error as error:
        return str(error)
    return None


def through_a_ring():
    out = np.zeros_like(x)
    with tw.Megakernel([function], io=True) as ring:
        result = ring.submit(function, x).result(timeout=120)
        ring.read(folder / "x", out, after=[ring.write(folder / "x", result)]).result(timeout=120)
    np.testing.assert_allclose(out, expected, rtol=1e-5)


def tune(**options):
    candidates = {"quick": np.sort, "stable": lambda x: np.sort(x, kind="stable")}
    sort = tw.autotune(candidates, name=f"sort{len(options)}", **options)
    assert sort.tune(x[0], budget=0.2).winner.name in candidates


if __name__ == "__main__":
    pretend(sys.argv[1])
    import tunewright as tw
    from tunewright.backends.cpu.native.pool import pool_routines

    folder = Path(sys.argv[2])
    x = np.random.default_rng(0).random((1000, 500), np.float32)
    expected, function = softmax(x), tw.jit(softmax)
    with tw.settings(threads=2, cache_dir=folder / "cache"):
        function.export(folder / "softmax.twa", x)
        loaded = tw.load(folder / "softmax.twa")
        with tw.profile() as profile:
            for call in [function, loaded] * 3:
                np.testing.assert_allclose(call(x), expected, rtol=1e-5)
        assert sum(kernel.launches for kernel in profile.kernels) == 6
        assert all(kernel.total_ns > 0 for kernel in profile.kernels)
        tune()
        found = {
            "warm call": isinstance(loaded.__call__, types.BuiltinFunctionType),
            "workers": bool(pool_routines()),
            "megakernel": refusal(through_a_ring),
            "isolation": refusal(lambda: tune(isolate=True)),
        }
    print(json.dumps(found))
