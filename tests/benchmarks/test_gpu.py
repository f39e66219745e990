"""The GPU command, tried at tiny sizes, and its figures, drawn from made-up times."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.gpu import report
from benchmarks.gpu.__main__ import FIGURES, main
from benchmarks.gpu.race import Runner, race
from benchmarks.gpu.workloads import LARGE
from benchmarks.harness.entries import WrongResult

ROOT = Path(__file__).parents[2]
NOT_NEEDED = ("llvmlite", "typer", "platformdirs")


def saved(folder):
    (path,) = folder.glob("gpu-*.json")
    return json.loads(path.read_text())


@pytest.mark.parametrize("device", ["cuda", "webgpu"])
def test_a_tiny_run_from_a_bare_checkout(device, tmp_path):
    hide = f"import sys; sys.modules.update(dict.fromkeys({NOT_NEEDED}))"
    (tmp_path / "sitecustomize.py").write_text(hide)
    steps = ["conformance", *FIGURES, "softmax", "tasks-chains"]
    command = [sys.executable, "-m", "benchmarks.gpu", "--tiny", "--device", device]
    command += ["--steps", ",".join(steps), "--results", tmp_path]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), "src"])}
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # platformdirs has one.
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    document = saved(tmp_path)
    assert [report.failures(document["steps"][step]) for step in steps] == [{}] * len(steps)
    assert done.returncode == 0
    assert "say nothing of a GPU" in done.stdout
    assert document["steps"]["tasks-chains"]["entries"]["once"]["median_s"] > 0
    assert document["steps"]["conformance"]["passed"] > 0
    assert document["figures"]["matmul_over_cublas"] > 0
    assert document["figures"]["attention_over_flash"] > 0
    assert document["figures"]["geometric_mean"] is None


@pytest.mark.gpu("cuda")
def test_json_is_written_when_the_time_runs_out(tmp_path, capsys):
    assert main(["--steps", "copy,gelu", "--seconds", "0.001", "--results", str(tmp_path)]) == 1
    assert saved(tmp_path)["steps"]["gelu"] == {"failure": "no time was left"}
    assert "gelu: no time was left" in capsys.readouterr().out


def test_a_missing_package_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    assert main(["--steps", "copy", "--results", str(tmp_path)]) == 1
    assert "ml_dtypes" in saved(tmp_path)["steps"]["copy"]["failure"].split()


def test_a_wrong_or_failing_contestant_gets_no_time():
    def check(result):
        if result != 1:
            raise WrongResult("it is not 1")
        return 0.0

    calls = {"right": lambda: 1, "wrong": lambda: 2, "broken": lambda: 1 / 0}
    entries = race({name: Runner(call, lambda: None) for name, call in calls.items()}, check, 1)
    assert [name for name, entry in entries.items() if entry["median_s"]] == ["right"]
    assert entries["wrong"]["failure"] == "wrong: it is not 1"
    assert entries["broken"]["failure"].startswith("failed: ZeroDivisionError")


def test_figures():
    def step(moved=0, **seconds):
        return {"bytes": moved, "entries": {k: {"median_s": s} for k, s in seconds.items()}}

    steps = {name: step(90, tuned=1, eager=3, compile=2) for name in LARGE}
    steps["jacobi"]["bytes"] = 80
    steps |= {"copy": step(200, copy=2), "launch": step(untuned=2, triton=3)}
    figures = report.summarise("cuda", False, steps, 0).data["figures"]
    assert figures["least_share_of_copy"] == pytest.approx(0.8)
    assert figures["geometric_mean"] == pytest.approx(2)
    assert figures["launch_over_triton"] == 1.5
    assert figures["matmul_over_cublas"] is None

    steps["gelu"]["entries"]["compile"] = {"failure": "failed: no compiler"}
    result = report.summarise("cuda", False, steps, 0)
    assert result.ok
    assert result.data["figures"]["geometric_mean"] is None
