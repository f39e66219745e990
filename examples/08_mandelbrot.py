"""The Mandelbrot set: scalar code with a `while` loop, and a helper function.

Each point leaves the loop after its own number of steps. Neighbouring points still run together in
the lanes of a vector, and those that have finished wait for the rest. A plain Python function that
a kernel calls is compiled into it.
"""

import numpy as np

import tunewright as tw


def escape_time(real, imaginary, limit):
    x = y = np.float32(0)
    steps = 0
    while steps < limit and x * x + y * y <= 4:
        x, y = x * x - y * y + real, 2 * x * y + imaginary
        steps += 1
    return steps


@tw.kernel
def mandelbrot(reals, imaginaries, limit, out):
    for row, column in tw.grid(out.shape):
        out[row, column] = escape_time(reals[column], imaginaries[row], limit)


def reference(reals, imaginaries, limit):
    x, y = np.zeros((2, len(imaginaries), len(reals)), np.float32)
    steps, inside = np.zeros(x.shape, np.int32), np.ones(x.shape, bool)
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(limit):
            inside &= x * x + y * y <= 4
            steps += inside
            x, y = x * x - y * y + reals, 2 * x * y + imaginaries[:, None]
    return steps


def make_arguments(height=1024, width=1024, limit=256):
    reals = np.linspace(-2, 1, width, dtype=np.float32)
    imaginaries = np.linspace(-1.5, 1.5, height, dtype=np.float32)
    return reals, imaginaries, limit, np.empty((height, width), np.int32)


def check(out, expected):
    """At the edge of the set, the rounding of one multiply-add changes the count."""
    differing = np.mean(out != expected)
    assert differing < 0.005, f"{differing:.2%} of the points differ"


if __name__ == "__main__":
    *inputs, out = make_arguments()
    mandelbrot(*inputs, out)
    check(out, reference(*inputs))
    for line in out[80:-80:32, ::14]:
        print("".join(" .:+#"[np.searchsorted([4, 8, 32, 255], steps)] for steps in line))
