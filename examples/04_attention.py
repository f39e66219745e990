"""Attention with an online softmax: several values carried through a loop.

The scores of all queries against all keys are never stored. For a tile of queries, the kernel goes
through the keys a tile at a time, keeping the highest score so far, the sum of the weights and the
weighted sum of the values. When the highest score rises, both sums are scaled down to match.

`size=(1, None)` fixes a tile at one head, and leaves the number of queries to the tuner.

A GPU's tensor cores take a product whose operands are both float16 or both bfloat16. So the scale
is applied after the first product, and the weights take the values' dtype before the second.
"""

import numpy as np

import tunewright as tw


@tw.kernel
def attention(q, k, v, scale, out):
    for head, i in tw.tiles(q.shape[:2], size=(1, None)):
        queries = q[head, i, :]
        highest = tw.full((head, i, 1), -np.inf, np.float32)
        total = tw.zeros((head, i, 1), np.float32)
        acc = tw.zeros((head, i, v.shape[2]), np.float32)
        for j in tw.tiles(k.shape[1]):
            scores = queries @ k[head, j, :].mT * scale
            new_highest = np.maximum(highest, scores.max(axis=2, keepdims=True))
            weights = np.exp(scores - new_highest)
            shrink = np.exp(highest - new_highest)
            total = total * shrink + weights.sum(axis=2, keepdims=True)
            acc = acc * shrink + weights.astype(v.dtype) @ v[head, j, :]
            highest = new_highest
        out[head, i, :] = acc / total


def reference(q, k, v, scale):
    scores = q @ k.mT * scale
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    return weights / weights.sum(axis=2, keepdims=True) @ v


def make_arguments(heads=12, length=1024, width=64):
    q, k, v = np.random.default_rng(0).standard_normal((3, heads, length, width), np.float32)
    return q, k, v, width**-0.5, np.empty_like(q)


def check(out, expected):
    np.testing.assert_allclose(out, expected, atol=1e-5)


if __name__ == "__main__":
    *inputs, out = make_arguments()
    attention(*inputs, out)
    check(out, reference(*inputs))
    print(f"Attention over {len(out)} heads agrees with NumPy's.")
