"""Kernels do in a ring what they do alone."""

import numpy as np
import pytest

import tunewright as tw

pytestmark = pytest.mark.parametrize("device", ["webgpu", "cuda"])


@tw.kernel
def matmul(a, b, out):
    for i, j in tw.tiles(out.shape, size=(16, 16)):
        total = tw.zeros((i, j), np.float32)
        for k in tw.tiles(a.shape[1]):
            total += a[i, k] @ b[k, j]
        out[i, j] = total


@tw.kernel
def chase(links, ends):
    for i in tw.grid(len(ends)):
        at = links[i]
        while links[at] != at:
            at = links[at]
        ends[i] = at


@tw.kernel
def smooth(x, spare, rounds):
    for _ in range(rounds):
        for i in tw.tiles(1, len(x) - 1, size=8):
            spare[i] = x[i - 1] + x[i + 1]
        for i in tw.tiles(1, len(x) - 1, size=8):
            x[i] = spare[i]


@tw.kernel
def row_sums(starts, values, out):
    for row in tw.grid(len(out)):
        out[row] = values[starts[row] : starts[row + 1]].sum()


@tw.jit
def centred(x, flags):
    return np.where(flags, x - x.max(), 0).astype(np.int8), x.sum(axis=0)


def calls():
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 40, 50)).astype(np.float32)
    links = np.maximum(np.arange(9, dtype=np.int32) - 1, 0)
    return [
        (matmul, a[:20], b.T[:, ::-1], np.zeros((20, 40), np.float32)),
        (chase, links, np.ones(9, np.int32)),
        (smooth, a[3].copy(), b[3].copy(), 3),
        (row_sums, np.array([0, 3, 3, 50], np.int32), a[4], np.ones(3, np.float32)),
        (centred, a, b > 0),
    ]


def test_one_ring_runs_them_all(device):
    ours, alone = calls(), calls()
    with tw.Megakernel([op for op, *_ in ours], device=device, mode="once") as mk:
        tickets = [mk.submit(*call) for call in ours]
    for ticket, call, (op, *args) in zip(tickets, ours, alone, strict=True):
        np.testing.assert_equal(ticket.result(), op(*args))
        np.testing.assert_equal(list(call[1:]), args)


@pytest.mark.filterwarnings("ignore:a task of .* failed")
def test_a_failure_ends_the_loops_around_it(device):
    links, ends = np.array([0, 2, 77], np.int32), np.full(3, -1, np.int32)
    with tw.Megakernel([chase], device=device, mode="once") as mk:
        bad, good = mk.submit(chase, links, ends.copy()), mk.submit(chase, links * 0, ends)
    with pytest.raises(tw.BoundsError, match="index 77"):
        bad.result()
    assert good.result() is None and not ends.any()
