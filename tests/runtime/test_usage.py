from tunewright.runtime.program import Launch, Program
from tunewright.runtime.usage import Usage


def calls_until_due(measured, estimated):
    usage, calls = Usage(), 0
    program = Program((), (), (), None, 0, (), (Launch(None, (), 1, estimated * 1e9),), (), None)
    while not usage.is_due(program):
        calls += 1 + usage.record(program, measured)
    assert not usage.is_due(program)
    return calls


def test_tuning_is_due_after_about_a_second_of_calls():
    assert calls_until_due(3.0, 1e-3) == 1
    assert 100 <= calls_until_due(0.01, 1e-3) <= 130


def test_a_short_call_counts_without_pythons_overhead():
    assert 700_000 < calls_until_due(50e-6, 1e-6) < 1_000_000
