"""Streams a file of any size through a reduction, in a few megabytes of memory.

    python examples/stream_file.py [FILE]

The file holds raw float32 values; without one, a small sample is made. A few buffers take turns.
Each chunk's read waits for the task that last used its buffer, and each reduction waits for its
read, so reading overlaps computing. Python only queues tasks and adds up their results.
"""

import os
import sys
import tempfile
import time
from collections import deque
from typing import NamedTuple

import numpy as np

import tunewright as tw

CHUNK = 1 << 18  # In values. A chunk is still in the cache when it is reduced.
BUFFERS = 8
QUEUED_CHUNKS = 64


class Summary(NamedTuple):
    count: int = 0
    total: float = 0.0
    least: float = np.inf
    most: float = -np.inf

    def joined(self, count, total, least, most):
        least, most = np.minimum(self.least, least), np.maximum(self.most, most)
        return Summary(self.count + count, self.total + total, least, most)


@tw.jit
def summarise(values):
    return values.size, values.sum(dtype=np.float64), values.min(), values.max()


def stream(path, chunk=CHUNK):
    count, spare = divmod(os.path.getsize(path), 4)
    if spare:
        raise ValueError(f"{path} does not hold a whole number of float32 values")
    buffers = np.empty((BUFFERS, chunk), np.float32)
    last_users = [()] * BUFFERS
    summary, queued = Summary(), deque()
    with tw.Megakernel([summarise], io=True) as mk:
        for number, start in enumerate(range(0, count, chunk)):
            turn = number % BUFFERS
            values = buffers[turn, : count - start]
            filled = mk.read(path, values, offset=4 * start, after=last_users[turn])
            last_users[turn] = mk.submit(summarise, values, after=filled)
            queued.append(last_users[turn])
            if len(queued) > QUEUED_CHUNKS:
                summary = summary.joined(*queued.popleft().result())
        for ticket in queued:
            summary = summary.joined(*ticket.result())
    return summary


def show(path):
    started = time.perf_counter()
    count, total, least, most = stream(path)
    seconds = time.perf_counter() - started
    print(f"{count:,} values in {seconds:.2f} s: sum {total:.6g}, from {least:.6g} to {most:.6g}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        show(sys.argv[1])
    else:
        with tempfile.NamedTemporaryFile() as sample:
            np.random.default_rng(0).random(10_000_000, np.float32).tofile(sample.name)
            show(sample.name)
