"""Any order that a graph allows must give the program's result, and it must allow enough."""

import random
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_equal

import tunewright as tw
from tests.fuzz.checking import check
from tests.fuzz.programs import LARGE, case_of
from tests.runtime.tasks import programs
from tests.runtime.tasks.conftest import THREADS
from tests.runtime.tasks.programs import PROGRAMS, add_one, arguments, blur, outcome, through
from tunewright.runtime.tasks import conflicts, footprints, workspace


def as_tasks(function):
    return tw.jit(function, strategy="megakernel", strict=True)


@cache
def expected(program):
    return outcome(program)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("memory", ["ample", "scarce"])
def test_every_order_gives_the_result(program, memory, many_parts, run_in_order, monkeypatch):
    if memory == "scarce":
        monkeypatch.setattr(workspace, "_MOST_IDLE", 1)
    for pick in (max, random.Random(0).choice, random.Random(1).choice):
        run_in_order(pick)
        assert_equal(outcome(as_tasks(program)), expected(program))


@pytest.mark.parametrize("program", PROGRAMS)
def test_threads_give_the_result(program, many_parts):
    function = as_tasks(program)
    for seed in range(30):
        assert_equal(outcome(function, seed), outcome(program, seed))


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::tunewright.FallbackWarning")
@pytest.mark.parametrize("seed", range(100, 125))
def test_a_random_program_in_the_worst_order(seed, many_parts, run_in_order):
    run_in_order(max)
    check(case_of("numpy", seed, "cpu", LARGE)._replace(candidate=0, strategy="megakernel"))


@pytest.mark.parametrize(
    ("program", "missed"),
    [
        (programs.transposes, "reads"),
        (programs.overwritten_after_reading, "writes"),
        (programs.overwritten_twice, "writes"),
        (programs.stencil, "halo"),
    ],
)
def test_the_orders_expose_a_missed_dependency(
    program, missed, many_parts, run_in_order, monkeypatch
):
    before = conflicts.Conflicts.before
    kept = {
        "reads": lambda accesses: [a for a in accesses if a.writes],
        "writes": lambda accesses: [a for a in accesses if not a.writes],
        "halo": lambda accesses: [a._replace(low=a.low + 8) for a in accesses],
    }[missed]
    monkeypatch.setattr(conflicts.Conflicts, "before", lambda self, a: before(self, kept(a)))
    run_in_order(max)
    with pytest.raises(AssertionError):
        assert_equal(outcome(as_tasks(program)), expected(program))


@pytest.mark.parametrize("by_step", [False, True])
def test_independent_chains_are_one_task_each(by_step, graphs):
    def chains(*xs):
        xs = list(xs)
        turns = [(chain, step) for chain in range(len(xs)) for step in range(12)]
        for chain, _ in sorted(turns, key=lambda turn: turn[by_step]):
            add_one(xs[chain], out := np.empty_like(xs[chain]))
            xs[chain] = out
        return xs

    xs = [np.full(4000, n) for n in range(6)]
    assert_equal(as_tasks(chains)(*xs), [x + 12 for x in xs])
    (graph,) = graphs
    assert [(len(task.pieces), task.after) for task in graph.tasks] == [(12, ())] * 6
    assert len(graph.workspace.offsets) == 2 * 6


def test_checked_kernels_that_cannot_fail_change_arguments_side_by_side(many_parts, graphs):
    def both(a, b, c, d):
        blur(a, b)
        blur(c, d)

    as_tasks(both)(*(np.zeros(1000) for _ in range(4)))
    assert len(graphs[0].tasks) > 2 and not any(task.after for task in graphs[0].tasks)


def test_a_tile_goes_through_a_pointwise_chain_on_one_thread(many_parts, graphs):
    def chain(x):
        for _ in range(5):
            add_one(x, x := np.empty_like(x))
        return x

    assert_equal(as_tasks(chain)(np.zeros(960)), np.full(960, 5.0))
    tasks = graphs[0].tasks
    assert len(tasks) == 4 * THREADS and {task.home for task in tasks} == set(range(THREADS))
    assert all(len(task.pieces) == 5 and not task.after for task in tasks)


def test_a_stencil_waits_for_its_neighbours_alone(many_parts, graphs):
    def twice(x, y, z):
        blur(x, y)
        blur(y, z)

    as_tasks(twice)(*(np.zeros(962) for _ in range(3)))
    assert [len(task.after) for task in graphs[0].tasks] == [0] * 12 + [2, *[3] * 10, 2]


def test_little_work_stays_on_the_callers_thread(graphs):
    as_tasks(lambda x, y: (through(add_one, x), through(blur, y)))(np.ones(9), np.ones(7))
    assert (graphs[0].threads, len(graphs[0].tasks)) == (1, 1)


def test_independent_work_shares_memory_rather_than_outgrow_its_bound(graphs, monkeypatch):
    def tails(x):
        return [through(add_one, through(add_one, x[n:])[-5:]) for n in range(20)]

    monkeypatch.setattr(workspace, "_MODEST_BYTES", 0)
    x = np.arange(5000)
    assert_equal(as_tasks(tails)(x), tails(x))
    assert graphs[0].workspace.size < 2.5 * x.nbytes


def test_more_tasks_than_a_word_has_bits(many_parts, graphs):
    def fan(x, m):
        return [through(programs.mirror, x[n:]) for n in range(20)]

    function = as_tasks(fan)
    for seed in range(5):
        assert_equal(outcome(function, seed), outcome(fan, seed))
    assert sum(not task.after for task in graphs[0].tasks) > 64 * THREADS


def test_a_wrong_count_of_groups_is_an_error(many_parts, monkeypatch):
    cut = footprints.cut
    monkeypatch.setattr(footprints, "cut", lambda d, lengths, n: cut(d, [lengths[0] // 2], n))
    with pytest.raises(tw.Error, match="other groups"):
        as_tasks(programs.stencil)(*arguments())
