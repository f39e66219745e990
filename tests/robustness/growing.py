"""Prints, as JSON, how much this process grows over many calls or many functions."""

import contextlib
import gc
import json
import sys
from pathlib import Path

import numpy as np

import tunewright as tw

X, OUT = np.arange(8.0), np.zeros(8)
UFUNCS = np.negative, np.abs, np.floor, np.square, np.ceil, np.rint, np.sign, np.trunc


def size():
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    maps = Path("/proc/self/maps").read_text().splitlines()
    return {
        "resident_kb": pages * 4,
        "code_maps": sum("x" in line.split()[1] for line in maps),
        "objects": len(gc.get_objects()),
        "blocks": sys.getallocatedblocks(),
        "references": sum(map(sys.getrefcount, (X, OUT, X.dtype))),
        "files": len(list(Path("/proc/self/fd").iterdir())),
    }


def growth(warm_up, work):
    warm_up()
    before = size()
    work()
    return {name: now - before[name] for name, now in size().items()}


def calls():
    @tw.kernel
    def scale(x, out, factor):
        for i in tw.grid(x.size):
            assert factor >= 0
            out[i] = x[i] * factor

    plain, large = tw.jit(lambda x, n: x * n), np.ones(5000)
    nested = tw.jit(lambda pair, *, n: {"sum": (pair[0] + pair[1]).sum() + n})

    def run(rounds):
        for n in range(rounds):
            for _ in range(50):
                plain(X, n)
                scale(X, OUT, 2.0)
            with np.errstate(all="ignore"):
                plain(large, 0.5)
            nested((X, OUT), n=n)
            with contextlib.suppress(AssertionError):
                scale(X, OUT, -1.0)

    return growth(lambda: run(2000), lambda: run(10_000))


def use_function(number):
    def fill(x, out):
        out[0] = x[0] + number

    def chain(x):
        for digit in f"{number:o}":
            x = UFUNCS[int(digit)](x - 0.5)
        return x

    function = tw.kernel(fill) if number % 2 else tw.jit(chain)
    for _ in range(3):
        if number % 2:
            function(X, OUT)
            assert OUT[0] == number
        else:
            np.testing.assert_allclose(function(X), chain(X))


def functions():
    """The tables of loaded code have filled up before the thousand that count."""
    return growth(
        lambda: [use_function(number) for number in range(600)],
        lambda: [use_function(number) for number in range(600, 1600)],
    )


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
