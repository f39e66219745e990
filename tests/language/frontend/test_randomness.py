import numpy as np
import pytest

from tunewright.language import intrinsics as tw

# The known answers for Philox4x32-10 that Random123 publishes: counter, key and result.
VECTORS = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


@pytest.mark.parametrize(("counter", "key", "expected"), VECTORS)
def test_published_vectors(run, counter, key, expected):
    def block(seed, counter, out):
        words = tw.random(seed[0], (counter[0], counter[1]), dtype=np.uint32, count=4)
        out[0], out[1], out[2], out[3] = words

    out = np.zeros(4, np.uint32)
    run(block, np.array(key, "<u4").view("<i8"), np.array(counter, "<u4").view("<u8"), out)
    assert out.tolist() == expected


def by_tiles(out, draw, seed, count: tw.Const):
    for i in tw.tiles(out.shape[0]):
        for k, values in enumerate(draw(seed, i, dtype=out.dtype, count=count)):
            out[i, k] = values


@pytest.mark.parametrize(("dtype", "count"), [("f4", 4), ("f8", 2)])
def test_distributions(run, dtype, count):
    n = 40_000
    uniform, normal = np.zeros((2, n, count), dtype)
    run(by_tiles, uniform, tw.random, 1, count, size=n)
    run(by_tiles, normal, tw.normal, 1, count, size=n)
    assert 0 <= uniform.min() <= uniform.max() < 1
    five_sigma = 5 / n**0.5
    np.testing.assert_allclose(uniform.mean(0), 0.5, atol=five_sigma / 12**0.5)
    np.testing.assert_allclose(normal.mean(0), 0, atol=five_sigma)
    np.testing.assert_allclose(np.cov(normal.T), np.eye(count), atol=five_sigma * 2**0.5)


def test_points_and_tiles_draw_alike(run):
    def by_points(out, seed):
        for i in tw.grid(out.size):
            out[i] = tw.random(seed, i)

    tiled, points, other = np.zeros((9, 1), "f4"), np.zeros(9, "f4"), np.zeros(9, "f4")
    run(by_tiles, tiled, tw.random, 3, 1)
    run(by_points, points, 3)
    run(by_points, other, 4)
    assert tiled[:, 0].tolist() == points.tolist() != other.tolist()
