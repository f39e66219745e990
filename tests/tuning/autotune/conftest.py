"""Autotuned functions on a clock that only their candidates move."""

from collections import Counter

import numpy as np
import pytest

import tunewright as tw
from tunewright.tuning.autotune.function import Autotuned
from tunewright.tuning.autotune.recipe import Recipe


class World:
    def __init__(self):
        self.now = 0
        self.slowdown = 1
        self.calls = Counter()
        self.seen = []

    def clock(self):
        return self.now

    def load(self, factor):
        self.slowdown = factor

    def spend(self, milliseconds):
        self.now += int(milliseconds * self.slowdown * 1e6)

    def costing(self, name, milliseconds, body=np.negative):
        def run(*args, **kwargs):
            self.calls[name] += 1
            self.seen.append((name, args[0]))
            self.spend(milliseconds)
            return body(*args, **kwargs)

        return run

    def pair(self, body=np.negative, fast_body=None):
        return {
            "slow": self.costing("slow", 40, body),
            "fast": self.costing("fast", 10, fast_body or body),
        }

    def autotune(self, candidates, name="f", **options):
        return Autotuned(Recipe(candidates, name=name, **options), self.clock)

    def served(self, argument):
        """Who was given this very object, and not a copy."""
        return [name for name, first in self.seen if first is argument]


@pytest.fixture
def world():
    return World()


@pytest.fixture(autouse=True)
def tuning(empty_cache):
    with tw.settings(tune="auto"):
        yield
