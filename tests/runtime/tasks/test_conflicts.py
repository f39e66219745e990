"""The shortcuts that keep planning linear must lose no dependency."""

import random

import pytest

from tunewright.runtime.tasks import ancestry, conflicts
from tunewright.runtime.tasks.ancestry import Ancestry
from tunewright.runtime.tasks.conflicts import Access, Conflicts


def clash(a, b):
    return a.memory == b.memory and (a.writes or b.writes) and a.low < b.high and b.low < a.high


@pytest.mark.parametrize("seed", range(40))
def test_just_the_conflicting_nodes_are_ordered(seed, monkeypatch):
    rng, is_forgetful = random.Random(seed), seed % 2
    if is_forgetful:
        monkeypatch.setattr(conflicts, "_MOST_RECORDS", 4)
        monkeypatch.setattr(ancestry, "_REMEMBERED", 8)
        monkeypatch.setattr(ancestry, "_MASK", 255)
    graph, ancestors, needed, earlier = Ancestry(), [], {}, []

    def add(after):
        kept = graph.add(set(after))
        ancestors.append(set(kept).union(*(ancestors[n] for n in kept)))
        assert is_forgetful or not any(a in ancestors[b] for a in kept for b in kept)
        return len(ancestors) - 1

    def access():
        low = rng.randrange(100)
        return Access(rng.randrange(2), low, low + rng.choice([1, 5, 40]), rng.random() < 0.3)

    tracker = Conflicts(add)
    for _ in range(40):
        parts = [[access(), access()] for _ in range(rng.randint(1, 3))]
        launch = [(add(tracker.before(part)), part) for part in parts]
        tracker.record(launch)
        for node, part in launch:
            direct = {n for n, other in earlier if any(clash(a, b) for a in part for b in other)}
            needed[node] = direct.union(*(needed[n] for n in direct))
            assert ancestors[node] >= needed[node]
            assert is_forgetful or ancestors[node] == needed[node]
        earlier += launch
