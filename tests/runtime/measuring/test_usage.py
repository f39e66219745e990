"""When tuning falls due, on an injected clock."""

from types import SimpleNamespace

import pytest

import tunewright as tw
from tunewright.runtime.measuring import usage
from tunewright.runtime.program import Launch, Program


@pytest.fixture
def calls_until_due(monkeypatch):
    """Gives the calls made before tuning is due, if a loan is used to the given share."""

    def count(measured, estimated, share=1.0):
        now, lent = [0], []

        def launch(arguments, threads):
            now[0] += measured * 1e9

        def install(program, calls):
            lent.append(made := int(calls * share))
            return lambda: made

        monkeypatch.setattr(usage, "_clock", lambda: now[0])
        step = Launch(SimpleNamespace(launch=launch), (), 1, estimated * 1e9)
        program, counted = Program((), (), (), None, 0, (), (step,), (), None), usage.Usage(list)
        with tw.settings(tune="auto"):
            while not counted.is_due(program, False, float):
                counted.run(program, (), SimpleNamespace(_install=install), False)
            assert not counted.is_due(program, False, float)
        return len(lent) + sum(lent)

    return count


def test_tuning_is_due_after_about_a_second_of_calls(calls_until_due):
    assert calls_until_due(3.0, 1e-3) == 1
    assert 100 <= calls_until_due(0.01, 1e-3) <= 130


def test_a_short_call_counts_without_pythons_overhead(calls_until_due):
    assert 700_000 < calls_until_due(50e-6, 1e-6) < 1_000_000


def test_a_program_that_is_dropped_early_counts_only_the_calls_made(calls_until_due):
    assert 100 <= calls_until_due(0.01, 1e-3, share=0.1) <= 105
