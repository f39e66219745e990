"""The fuzzer must notice faults that are planted, and lay each at the right seed's door."""

import os
import runpy
import signal
import time
from dataclasses import replace

import numpy as np
import pytest

import tunewright as tw
from tests.fuzz import campaign, plain
from tests.fuzz.__main__ import main
from tests.fuzz.arrays import Array
from tests.fuzz.case import Case
from tests.fuzz.checking import check
from tests.fuzz.files import readers
from tests.fuzz.programs import WRITERS, case_of
from tests.fuzz.shrinking import shrink
from tests.fuzz.worker import Worker
from tunewright.artifacts import container
from tunewright.ir.ops import POINTWISE

X = Array("f4", (33, 9), steps=(2, -1))


def fails(case):
    try:
        check(case)
    except (AssertionError, tw.CompileError) as error:
        return isinstance(error, AssertionError)
    return False


@pytest.fixture
def wrong_minimum(monkeypatch, empty_cache):
    """The interpreter takes the maximum for it."""
    monkeypatch.setitem(POINTWISE, "minimum", replace(POINTWISE["minimum"], meaning=np.maximum))


@pytest.mark.parametrize("family", ["numpy", "tiles"])
def test_a_planted_fault_is_found_and_shrunk(family, wrong_minimum, tmp_path):
    cases = (case_of(family, seed, "interpreter") for seed in range(2000))
    found = next(case for case in cases if "np.minimum(" in case.source and fails(case))
    small = shrink(found._replace(variation=0), fails)
    assert "minimum" in small.source and len(small.source) < len(found.source)
    assert len(small.source.splitlines()) <= 5
    assert all(each.make().size <= 20 for each in small.arguments if isinstance(each, Array))
    (path := tmp_path / "kept.py").write_text(small.as_test("kept"))
    with pytest.raises(AssertionError, match="not equal"):
        runpy.run_path(str(path))["test_kept"]()


@pytest.mark.parametrize(
    ("theirs", "complaint"),
    [
        ("return x[::-1] + 1,", "result 0"),
        ("return x.astype('f8'),", "a dtype differs"),
        ("return x.copy(),", "the aliases differ"),
        ("y = x.copy(); x[0] += 1; return y,", "argument 0"),
    ],
)
def test_each_kind_of_difference_is_seen(theirs, complaint, monkeypatch):
    other = plain.run(Case("jit", f"def f(x): {theirs}", (X,)))
    monkeypatch.setattr(plain, "run", lambda case: other)
    with pytest.raises(AssertionError, match=complaint):
        check(Case("jit", "def f(x): return x[:],", (X,), "interpreter"))


@pytest.mark.parametrize(
    "body", ["x[i, :] = x[i, :] * 1e9", "x[i, :] = x[i, :].sum()", "while 1 < 2: pass"]
)
def test_programs_with_no_one_result_are_known(body, monkeypatch):
    monkeypatch.setattr(plain, "MOST_STEPS", 100)
    source = "def f(x):\n for i in tw.tiles(len(x)):\n  "
    assert plain.defined(Case("kernel", source + "x[i, :] = x[i, :] * 2", (X,)))
    assert not plain.defined(Case("kernel", source + body, (X,)))


@pytest.mark.parametrize("family", WRITERS)
def test_a_seed_gives_one_case_and_its_text_gives_it_again(family):
    case = case_of(family, 1, "cpu")
    assert case == case_of(family, 1, "cpu") != case_of(family, 2, "cpu")
    assert repr(eval(repr(case))) == repr(case)


@pytest.mark.parametrize("family", readers.SAMPLES)
def test_damaged_files(family):
    accepted = [readers.check(readers.damaged_file(family, seed)) for seed in range(60)]
    assert 0 < sum(accepted) < 45


def test_a_reader_that_lets_damage_through_is_caught(monkeypatch):
    file = readers.Damaged("layer", splices=(("splice", 30, 4, b"oops"),))
    assert not readers.check(file)
    monkeypatch.setattr(container, "_checksum", lambda *_: readers.bytes_of(file)[24:56])
    with pytest.raises(AssertionError, match="damage went unseen"):
        readers.check(file)


@pytest.mark.slow
def test_a_worker_outlives_crashes_and_hangs():
    with Worker(patience=60) as worker:
        assert worker.call(signal.raise_signal, signal.SIGKILL).fault == "crash"
        first = worker.call(os.getpid).value
        worker.patience = 0.1
        assert worker.call(time.sleep, 600).fault == "hang"
        worker.patience = 60
        assert worker.call(os.getpid).value not in (None, first)


@pytest.mark.slow
def test_the_command_names_the_seed_of_a_crash(monkeypatch, tmp_path, capsys):
    call, doomed = Worker.call, case_of("rows", 41, "cpu")

    def crashing(worker, function, *arguments):
        if function is campaign.outcome_of and arguments == (doomed,):
            return call(worker, signal.raise_signal, signal.SIGKILL)
        return call(worker, function, *arguments)

    monkeypatch.setattr(Worker, "call", crashing)
    options = "--families rows --seed 40 --programs 4 --jobs 2 --shrink-seconds 0 --out"
    assert main([*options.split(), str(tmp_path)]) == 1
    printed = capsys.readouterr().out
    assert "seed 41 (rows on cpu): crash" in printed and "4 in all, of which 1 failed" in printed
    assert (tmp_path / "test_rows_41_cpu.py").exists()


@pytest.mark.slow
def test_a_short_campaign_finds_nothing(tmp_path):
    options = "--seed 5000 --programs 150 --devices cpu cpu interpreter --out"
    assert main([*options.split(), str(tmp_path)]) == 0
