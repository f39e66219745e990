"""Random tasks, transfers and host changes on overlapping views agree with a model, and replay."""

import random

import numpy as np
import pytest

import tunewright as tw

SIZE, LENGTH = 128, 8


@tw.kernel
def mix(x, y):
    for i in tw.tiles(x.shape[0]):
        y[i] = 3 * y[i] + x[i]


class Run:
    """Each task depends on just those that it conflicts with. The model ends with the file."""

    def __init__(self, mk, path, rng):
        self.mk, self.path, self.rng, self.tasks = mk, path, rng, []
        self.memory, self.model = np.arange(SIZE), np.arange(2 * SIZE)
        self.model[SIZE:].tofile(path)

    def view(self):
        start, step = self.rng.randrange(16, SIZE - 16), self.rng.choice([1, 1, 2, -1])
        return slice(start, start + LENGTH * step, step)

    def file_range(self):
        start = self.rng.randrange(SIZE - LENGTH)
        return slice(SIZE + start, SIZE + start + LENGTH), start * self.model.itemsize

    def conflicts(self, reads, writes):
        return [ticket for ticket, r, w in self.tasks if w & (reads | writes) or r & writes]

    def queue(self, method, *args, source, target):
        reads, writes = places(source), places(target)
        after, priority = self.conflicts(reads, writes), self.rng.randrange(5)
        self.tasks.append((method(*args, after=after, priority=priority), reads, writes))

    def compute(self):
        x, y = self.view(), self.view()
        if not places(x) & places(y):
            self.queue(self.mk.submit, mix, self.memory[x], self.memory[y], source=x, target=y)
            self.model[y] = 3 * self.model[y] + self.model[x]

    def read(self):
        view, (part, offset) = self.view(), self.file_range()
        self.queue(self.mk.read, self.path, self.memory[view], offset, source=part, target=view)
        self.model[view] = self.model[part]

    def write(self):
        view, (part, offset) = self.view(), self.file_range()
        self.queue(self.mk.write, self.path, self.memory[view], offset, source=view, target=part)
        self.model[part] = self.model[view]

    def change(self):
        view = self.view()
        for ticket in self.conflicts(set(), places(view)):
            ticket.result(30)
        self.memory[view] = self.model[view] = self.rng.randrange(99)


def places(part):
    return set(range(2 * SIZE)[part])


@pytest.mark.parametrize("slots", [1, 3, 64])
@pytest.mark.parametrize("mode", ["persistent", "once"])
@pytest.mark.parametrize("seed", range(3))
def test_a_random_graph(seed, mode, slots, tmp_path):
    rng = random.Random(f"{seed}{mode}{slots}")
    with tw.Megakernel([mix], slots, mode=mode, io=True, replay=True) as mk:
        run = Run(mk, tmp_path / "file", rng)
        for act in rng.choices([run.compute, run.read, run.write, run.change], [4, 2, 2, 1], k=80):
            act()
    outcome = mk.log.replay()
    assert outcome.ok and len(mk.log) == len(run.tasks), outcome.reason
    np.testing.assert_array_equal([*run.memory, *np.fromfile(run.path, int)], run.model)
