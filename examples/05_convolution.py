"""A 2-D convolution: tiles with an offset.

`image[i + down, j + right]` is the tile moved by that many rows and columns. This is how every
stencil is written. As in neural networks, the filter is not flipped.

Indices are checked: give the kernel an output that is too large for the image, and it raises
`tw.BoundsError` without reading past the end.
"""

import numpy as np

import tunewright as tw


@tw.kernel
def convolution(image, weights, out):
    for i, j in tw.tiles(out.shape):
        acc = tw.zeros((i, j), out.dtype)
        for down in range(weights.shape[0]):
            for right in range(weights.shape[1]):
                acc += weights[down, right] * image[i + down, j + right]
        out[i, j] = acc


def reference(image, weights):
    windows = np.lib.stride_tricks.sliding_window_view(image, weights.shape)
    return np.einsum("ijkl,kl->ij", windows, weights)


def make_arguments(height=2048, width=2048, taps=5):
    rng = np.random.default_rng(0)
    image = rng.standard_normal((height, width), np.float32)
    weights = rng.standard_normal((taps, taps), np.float32)
    return image, weights, np.empty((height - taps + 1, width - taps + 1), np.float32)


def check(out, expected):
    np.testing.assert_allclose(out, expected, atol=1e-4)


if __name__ == "__main__":
    image, weights, out = make_arguments()
    convolution(image, weights, out)
    check(out, reference(image, weights))
    print("The convolution agrees with NumPy's.")
    try:
        convolution(image, weights, np.empty_like(image))
    except tw.BoundsError as error:
        print(f"With an output that is too large: {error}")
