"""Several producers on a small ring."""

import random
from collections import deque
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest

import tunewright as tw
from tunewright.megakernel.protocol import PRIORITIES

PRODUCERS = 4


@tw.kernel
def stamp(runs, stamps, clock, task):
    tw.atomic_add(runs, task, 1)
    stamps[task] = tw.atomic_add(clock, 0, 1)


def produce(work):
    with ThreadPoolExecutor(PRODUCERS) as pool:
        return list(pool.map(work, range(PRODUCERS)))


@pytest.mark.slow
def test_a_million_tasks_run_once_each_and_in_order():
    total = 1_000_000
    share, (runs, stamps), clock = total // PRODUCERS, np.zeros((2, total), int), np.zeros(1, int)
    recent = deque(maxlen=64)  # Shared, so that tasks depend on other producers' too.

    def work(producer):
        rng, edges = random.Random(producer), []
        for task in range(producer * share, (producer + 1) * share):
            bits = rng.getrandbits(24)
            picks = (bits >> 8 & 63, bits >> 14 & 7, 0)[: bits & 3] if len(recent) == 64 else ()
            parents = [recent[-1 - pick] for pick in picks]
            options = {"after": [ticket for _, ticket in parents], "tenant": producer}
            if not bits & 0xFC:
                options["priority"] = PRIORITIES[task % 5]
            recent.append((task, mk.submit(stamp, runs, stamps, clock, task, **options)))
            edges += [(parent, task) for parent, _ in parents]
        return np.array(edges)

    with tw.Megakernel([stamp], slots=32) as mk:
        parents, children = np.concatenate(produce(work)).T
    assert (runs == 1).all() and len(parents) > total
    assert (stamps[parents] < stamps[children]).all()
    assert mk.report().by_tenant == dict.fromkeys(range(PRODUCERS), share)


@pytest.mark.parametrize("mode", ["persistent", "once"])
@pytest.mark.filterwarnings("ignore:a task of .* failed")
def test_faults_and_cancellations_reach_exactly_their_dependants(mode):
    share = 4000
    (runs, stamps), clock = np.zeros((2, PRODUCERS * share), int), np.zeros(1, int)

    def work(producer):
        rng, tasks = random.Random(producer), []
        for task in range(producer * share, (producer + 1) * share):
            parents = rng.sample(tasks[-12:], min(len(tasks), rng.choice([0, 0, 0, 1, 1, 10])))
            is_bad = rng.random() < 0.03
            after = [ticket for _, ticket, _ in parents]
            ticket = mk.submit(stamp, runs, stamps, clock, 10**9 if is_bad else task, after=after)
            is_bad |= rng.random() < 0.03 and ticket.cancel()
            tasks.append((task, ticket, is_bad or any(fails for *_, fails in parents)))
        return tasks

    with tw.Megakernel([stamp], slots=8, mode=mode) as mk:
        tasks = [task for part in produce(work) for task in part]
    for task, ticket, fails in tasks:
        assert runs[task] == (not fails)
        if fails:
            with pytest.raises((tw.BoundsError, CancelledError)):
                ticket.result()
        else:
            assert ticket.result() is None
    assert mk.report().done == runs.sum()
