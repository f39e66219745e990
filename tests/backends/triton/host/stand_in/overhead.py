"""The host's time for a warm call, beside that for a kernel written in Triton.

Both go through Triton's real launcher to a driver that does nothing. Run it as
`python -m tests.backends.triton.host.stand_in.overhead`.
"""

import tempfile
import timeit

import torch
import triton
import triton.language as tl

import tunewright as tw
from tests.backends.triton.host.stand_in.gpu import StandIn


@triton.jit
def by_hand(x, y, out, a, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


def triton_into(x, y, out, a):
    n = x.numel()
    by_hand[((n + 1023) // 1024,)](x, y, out, a, n, BLOCK=1024)


def triton_fresh(x, y, a):
    out = torch.empty_like(x)
    triton_into(x, y, out, a)
    return out


@tw.kernel
def into(x, y, out, a):
    for i in tw.tiles(out.shape[0]):
        out[i] = a * x[i] + y[i]


@tw.jit
def fresh(x, y, a):
    return a * x + y


def compare(name, ours, theirs):
    """The least of many short turns, in microseconds."""
    turns = [[timeit.timeit(call, number=10) for call in (ours, theirs)] for _ in range(1000)]
    mine, other = (1e6 * min(times) / 10 for times in zip(*turns, strict=True))
    print(f"{name:24} {mine:6.2f} us, Triton {other:6.2f} us, ratio {mine / other:.2f}")


def main():
    with tempfile.TemporaryDirectory() as folder, tw.settings(tune="off"):
        StandIn(folder).stop_observing()
        x, y, out = (torch.zeros(4096) for _ in range(3))
        rx, ry, rout = (tw.to_device(each.numpy(), "cuda") for each in (x, y, out))
        compare(
            "kernel, tensors", lambda: into(x, y, out, 2.0), lambda: triton_into(x, y, out, 2.0)
        )
        compare(
            "kernel, resident", lambda: into(rx, ry, rout, 2.0), lambda: triton_into(x, y, out, 2.0)
        )
        compare("jit, tensors", lambda: fresh(x, y, 2.0), lambda: triton_fresh(x, y, 2.0))
        compare("jit, resident", lambda: fresh(rx, ry, 2.0), lambda: triton_fresh(x, y, 2.0))


if __name__ == "__main__":
    main()
