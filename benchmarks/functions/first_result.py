"""A user's smallest program, which the start-up section times up to its first line of output."""

import numpy as np

import tunewright as tw


@tw.jit(strict=True)
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


if __name__ == "__main__":
    x = np.linspace(-4, 4, 256 * 256, dtype=np.float32).reshape(256, 256)
    y = softmax(x)
    stats = tw.stats()
    print(stats.compiles, stats.tunings, flush=True)
    weights = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(y, weights / weights.sum(axis=-1, keepdims=True), rtol=1e-5)
