"""The conformance run and the benchmarks on one GPU, within a time limit.

    PYTHONPATH=src python -m benchmarks.gpu

It needs NumPy, PyTorch, Triton and ml_dtypes. The conformance run needs pytest, and uses
pytest-xdist if it is there. The JSON file is written again after every step, so a step that fails
or runs out of time costs only its own figures.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from time import monotonic
from typing import Any

from benchmarks.gpu import conformance, report
from benchmarks.gpu.workloads import LARGE, TASKS
from benchmarks.harness import results
from benchmarks.harness.options import add_selection, positive
from benchmarks.harness.process import Worker, WorkerError

FIGURES = ("copy", "launch", "matmul-bfloat16", "attention-bfloat16")
STEPS = ("conformance", *FIGURES, *LARGE, *TASKS)

_REQUIREMENTS = ("torch", "triton", "ml_dtypes")
_CONFORMANCE_SHARE = 0.35  # Of the time limit, if there are benchmarks to run after it.
_TUNING_SHARE, _LONGEST_TUNING = 0.35, 20.0  # Of a step's fair share of the time left; seconds.
_OVERRUN = 4  # A step may take this many fair shares.


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    started, now = monotonic(), datetime.now(UTC)
    steps: dict[str, Any] = {name: {"failure": "it was not reached"} for name in options.steps}
    with tempfile.TemporaryDirectory(prefix="tunewright-gpu-") as folder:
        for name, outcome in _run(options, Path(folder), started + options.seconds):
            steps[name] = outcome
            elapsed = monotonic() - started
            result = report.summarise(options.device, options.tiny, steps, elapsed)
            path = results.save("gpu", result, options.results, now)
            print(f"{elapsed:4.0f} s  {name}", file=sys.stderr)
    print(f"{results.describe_machine()}\n\n{result.markdown}")
    print(f"Saved {path}", file=sys.stderr)
    return 0 if result.ok else 1


def _run(options: argparse.Namespace, folder: Path, end: float) -> Iterator[tuple[str, Any]]:
    """Each step's name and outcome."""
    if missing := [package for package in _REQUIREMENTS if not find_spec(package)]:
        failure = f"packages are missing: pip install {' '.join(missing)}"
        yield from ((name, {"failure": failure}) for name in options.steps)
        return
    environment = {"TUNEWRIGHT_CACHE_DIR": str(folder / "cache")}
    if "PYTHONPATH" in os.environ:  # The other processes start in the checkout's root.
        environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    waiting = [name for name in options.steps if name != "conformance"]
    if "conformance" in options.steps:
        seconds = options.seconds * (_CONFORMANCE_SHARE if waiting else 0.95)
        outcome = conformance.run(options.device, options.tiny, seconds, folder, environment)
        yield "conformance", outcome
    while waiting:
        # A fault may leave the GPU unusable for its process, so each failure starts a new one.
        with Worker("benchmarks.gpu.steps:Steps", environment) as worker:
            while waiting:
                left = end - monotonic()
                outcome = _benchmark(worker, options, waiting[0], left, left / len(waiting))
                yield waiting.pop(0), outcome
                if left > 0 and report.failures(outcome):
                    break


def _benchmark(
    worker: Worker, options: argparse.Namespace, name: str, left: float, share: float
) -> Any:
    if left <= 0:
        return {"failure": "no time was left"}
    worker.timeout = min(left, _OVERRUN * share)
    budget = 0.2 if options.tiny else min(_TUNING_SHARE * share, _LONGEST_TUNING)
    try:
        return worker.call(
            "run", step=name, device=options.device, tiny=options.tiny, budget=budget
        )
    except WorkerError as error:
        return {"failure": str(error)}


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.gpu",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--device", choices=["cuda", "webgpu"], default="cuda")
    parser.add_argument(
        "--tiny",
        action="store_true",
        help="small sizes and a few tests, to try the command under TRITON_INTERPRET=1 or on a "
        "software adapter; the times mean nothing",
    )
    groups = {"all": STEPS, "benchmarks": STEPS[1:], "megakernel": tuple(TASKS)}
    add_selection(parser, ["--steps"], STEPS, groups)
    parser.add_argument(
        "--seconds", type=positive(float), default=465.0, help="the time limit (default: 465)"
    )
    parser.add_argument(
        "--results",
        type=Path,
        default=Path(__file__).parents[1] / "results",
        metavar="FOLDER",
        help="where the JSON goes (default: benchmarks/results)",
    )
    return parser.parse_args(arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
