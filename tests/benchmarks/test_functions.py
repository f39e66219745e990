import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.__main__ import main
from benchmarks.functions import contestants, scores
from benchmarks.functions.race import Outcome
from benchmarks.functions.report import Report
from benchmarks.functions.workloads import GROUPS, WORKLOADS
from benchmarks.harness.entries import Entry, WrongResult
from tunewright.backends.cpu.ceiling import Ceiling


def outcome(name, **seconds):
    entries = {key.replace("_", "-"): Entry(median_s=s) for key, s in seconds.items()}
    return Outcome(WORKLOADS[name], 10**9, entries)


def run(folder, *arguments):
    status = main(["functions", *arguments, "--results", str(folder)])
    (path,) = folder.glob("*.json")
    return status, json.loads(path.read_text())


@pytest.mark.parametrize(
    "spoil",
    [
        lambda y: y * np.float32(1.001),
        lambda y: np.where(np.arange(16) == 15, np.float32("nan"), y),
        lambda y: y.astype(np.float64),
        lambda y: y[None],
    ],
)
def test_check_refuses_a_wrong_result(spoil):
    workload = WORKLOADS["tiny"]
    inputs = workload.make_inputs()
    expected, got = workload.reference(inputs), workload.formula(*inputs)
    assert workload.check(inputs, expected, got) < 1e-6
    with pytest.raises(WrongResult):
        workload.check(inputs, expected, spoil(got))


def test_labels_may_differ_in_a_tie_only():
    inputs = [np.array([[0.0]]), np.array([[1.0], [-1.0], [2.0]])]
    check = WORKLOADS["kmeans"].check
    assert check(inputs, np.array([0]), np.array([1])) == 0
    for label in (2, 3, -3):
        with pytest.raises(WrongResult):
            check(inputs, np.array([0]), np.array([label]))


def test_score_is_against_the_fastest_peer_and_not_the_own_op():
    softmax = outcome("softmax", numpy=8, jax=4, torch_op=1, tuned=2, untuned=2.5)
    got = scores.scores(softmax, Ceiling(float32_gflops=100, read_gb_per_s=1))
    assert (got["tuned"], got["untuned"], got["untuned_over_tuned"]) == (2, 1.6, 1.25)
    assert got["tuned_share_of_ceiling"] == 0.5


def test_mean_needs_every_workload_of_its_group():
    names = GROUPS["formulas"]
    outcomes = [outcome(name, numpy=2**13 if name == "tiny" else 1, tuned=1) for name in names]
    means = scores.geometric_means(outcomes)
    assert list(means) == ["formulas"]
    assert means["formulas"]["tuned"] == pytest.approx(2)
    assert "geometric mean, formulas" in Report(outcomes).markdown()
    outcomes[0].entries["tuned"] = Entry(failure="wrong: the error is 1")
    assert scores.geometric_means(outcomes)["formulas"]["tuned"] is None
    assert "wrong" in Report(outcomes).markdown()


def test_contestant_is_disturbed_when_most_of_its_rounds_are():
    loads = {"numpy": [0.0, 1.0, -0.1], "eager": [0.9, 0.0, 1.0], "jax": []}
    entries = {name: Entry(round_busy_cores=busy) for name, busy in loads.items()}
    assert Outcome(WORKLOADS["tiny"], 0, entries).disturbed() == ["eager"]


def test_missing_peer_is_left_out_with_a_note(tmp_path, monkeypatch, capsys):
    absent = replace(contestants.CONTESTANTS["jax"], package="not_installed")
    monkeypatch.setitem(contestants.CONTESTANTS, "jax", absent)
    status, data = run(tmp_path, "-w", "tiny", "-c", "numpy,jax", "-s", "speed,ceiling", "-r", "2")
    ((name, entry),) = data["workloads"]["tiny"]["contestants"].items()
    assert (status, name, len(entry["round_medians_s"])) == (0, "numpy", 2)
    assert data["ceiling"]["float32_gflops"] > 0
    assert "jax.jit is left out" in capsys.readouterr().out


def test_wrong_result_is_not_timed(tmp_path, monkeypatch):
    # Only the reference changes: the contestant's process imports the real formula.
    monkeypatch.setitem(WORKLOADS, "tiny", replace(WORKLOADS["tiny"], formula=np.add))
    _, data = run(tmp_path, "-w", "tiny", "-c", "numpy", "-s", "speed")
    entry = data["workloads"]["tiny"]["contestants"]["numpy"]
    assert entry["failure"].startswith("wrong")
    assert (entry["round_medians_s"], entry["median_s"]) == ([], None)


def test_unknown_workload_is_a_usage_error(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["-w", "sofmax"])
    assert "'sofmax' is not one of gelu" in capsys.readouterr().err


@pytest.mark.slow
def test_tunewright_runs_every_section(tmp_path):
    arguments = ["-w", "matmul-small", "-c", "numpy,ours", "-s", "speed,memory,startup"]
    status, data = run(tmp_path, *arguments, "-r", "1", "--budget", "0.1")
    assert status == 0, data["notes"]
    assert data["workloads"]["matmul-small"]["scores"]["own_product_over_blas"] > 0
    assert (data["startup"]["compiles"], data["startup"]["tunings"]) == (0, 0)


def test_growth_times_both_sizes(tmp_path):
    assert main(["growth", "-w", "matmul-small", "-r", "1", "--results", str(tmp_path)]) == 0
    (path,) = tmp_path.glob("*.json")
    sizes = json.loads(path.read_text())["matmul-small"]
    assert [len(sizes[size]["round_medians_s"]) for size in ("usual", "grown")] == [1, 1]
