"""Cuts small launches into many parts, and runs tasks in the orders that threads seldom find."""

from dataclasses import replace

import pytest

import tunewright as tw
from tunewright.backends.records import Geometry
from tunewright.runtime.measuring.launch_tuning import LaunchChoices
from tunewright.runtime.tasks import graph as graphs_module
from tunewright.runtime.tasks.graph import build_graph
from tunewright.runtime.tasks.records import Task

THREADS = 3


@pytest.fixture(autouse=True)
def threads():
    with tw.settings(threads=THREADS):
        yield


@pytest.fixture
def many_parts(monkeypatch):
    """Every kernel has threads, small tiles and a long estimate."""

    def chosen(self, record):
        best = self.candidates[0]
        geometry = Geometry(tuple(min(size, 16) for size in best.geometry.tile), THREADS)
        return replace(best, options=best.options._replace(geometry=geometry), score=4e4)

    monkeypatch.setattr(LaunchChoices, "chosen", chosen)


@pytest.fixture
def graphs(monkeypatch):
    """The graphs that are built from now on."""
    built = []

    def build(*args):
        built.append(build_graph(*args))
        return built[-1]

    monkeypatch.setattr(graphs_module, "build_graph", build)
    return built


@pytest.fixture
def run_in_order(monkeypatch):
    """Sets the rule that picks among the ready tasks. One thread then runs them in that order."""

    def set_rule(pick):
        def build(*args):
            graph = build_graph(*args)
            waiting, done, pieces = set(range(len(graph.tasks))), set(), []
            while waiting:
                task = pick(sorted(n for n in waiting if done.issuperset(graph.tasks[n].after)))
                waiting.remove(task)
                done.add(task)
                pieces += graph.tasks[task].pieces
            return graph._replace(tasks=[Task(pieces, (), None)], threads=1)

        monkeypatch.setattr(graphs_module, "build_graph", build)

    return set_rule
