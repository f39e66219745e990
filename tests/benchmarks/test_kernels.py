import json

import pytest

from benchmarks.__main__ import main
from benchmarks.harness.entries import Entry, WrongResult
from benchmarks.kernels.report import Report
from benchmarks.kernels.workloads import GROUPS, WORKLOADS, Workload

MEAN = "geometric mean of the examples"


def run(folder, *arguments):
    status = main(["kernels", *arguments, "-r", "1", "--budget", "0.1", "--results", str(folder)])
    (path,) = folder.glob("kernels-*.json")
    return status, json.loads(path.read_text())


def test_an_output_that_was_left_alone_is_wrong():
    workload = WORKLOADS["launch"]
    x, y, out = workload.make_arguments()
    workload.check(x + y, workload.expected())
    with pytest.raises(WrongResult):
        workload.check(out, workload.expected())


def test_the_mean_needs_every_example():
    def entries():
        return {"numba": Entry(median_s=6.0), "tuned": Entry(median_s=2.0)}

    report = Report({name: entries() for name in GROUPS["examples"]})
    assert report.ratios()[MEAN]["Numba / tuned"] == pytest.approx(3)
    report.entries["softmax"]["tuned"] = Entry(failure="wrong: too large")
    assert report.ratios()[MEAN]["Numba / tuned"] is None
    assert "wrong" in report.markdown()


def test_tunewright_runs_in_each_mode(tmp_path):
    status, data = run(tmp_path, "-w", "launch", "-c", "ours")
    assert status == 0, data["notes"]
    assert data["ratios"]["launch"]["tuned / unchecked"] > 0


def test_a_wrong_result_is_not_timed_and_fails_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(Workload, "expected", lambda self: 1e9)
    status, data = run(tmp_path, "-w", "launch", "-c", "untuned")
    entry = data["entries"]["launch"]["untuned"]
    assert (status, entry["median_s"], entry["failure"][:5]) == (1, None, "wrong")
