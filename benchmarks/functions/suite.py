"""NumPy functions under tw.jit, beside NumPy, PyTorch eager, torch.compile and jax.jit."""

from __future__ import annotations

import argparse
import sys
import tempfile
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from benchmarks.functions import contestants, startup, workloads
from benchmarks.functions.race import Race
from benchmarks.functions.report import Report
from benchmarks.harness.options import add_selection
from benchmarks.harness.process import WorkerError
from benchmarks.harness.results import SuiteResult
from tunewright.backends.cpu import ceiling

_SECTIONS = ["speed", "memory", "ceiling", "startup"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for flags, names, groups in (
        (("-w", "--workloads"), list(workloads.WORKLOADS), workloads.GROUPS),
        (("-c", "--contestants"), list(contestants.CONTESTANTS), contestants.GROUPS),
        (("-s", "--sections"), _SECTIONS, {"all": _SECTIONS}),
    ):
        add_selection(parser, flags, names, groups)


def run(options: argparse.Namespace) -> SuiteResult:
    report, ok = Report(), True
    with tempfile.TemporaryDirectory(prefix="tunewright-bench-") as folder:
        if "ceiling" in options.sections:
            report.ceiling = ceiling.measure()
        if {"speed", "memory"} & set(options.sections):
            ok &= _race(options, Path(folder), report)
        if "startup" in options.sections:
            try:
                report.startup = startup.measure(Path(folder), 3 * options.rounds)
            except WorkerError as error:
                _note_failure(report, f"Start-up failed: {error}")
                ok = False
    settings = {"rounds": options.rounds, "budget_s": options.budget}
    return SuiteResult(report.markdown(), settings | report.to_dict(), ok)


def _race(options: argparse.Namespace, scratch: Path, report: Report) -> bool:
    chosen = [contestants.CONTESTANTS[name] for name in options.contestants]
    present = [contestant for contestant in chosen if find_spec(contestant.package)]
    report.notes += [
        f"{contestant.title} is left out: {contestant.package} is not installed."
        for contestant in chosen
        if contestant not in present
    ]
    rounds, ok = options.rounds if "speed" in options.sections else 0, True
    with closing(Race(present, scratch, options.budget, rounds)) as race:
        for number, name in enumerate(options.workloads, 1):
            print(f"[{number}/{len(options.workloads)}] {name}", file=sys.stderr)
            outcome = race.run(workloads.WORKLOADS[name], "memory" in options.sections)
            report.outcomes.append(outcome)
            if disturbed := ", ".join(outcome.disturbed()):
                report.notes.append(f"{name} is unreliable: other programs ran beside {disturbed}.")
            for contestant in (c for c in present if c.name in outcome.entries):
                if failure := outcome.entries[contestant.name].failure:
                    _note_failure(report, f"{name}, {contestant.title}, {failure}")
                    ok &= contestant.role != "ours"
        report.very_first_compile_s = race.very_first_compile_s
    return ok


def _note_failure(report: Report, message: str) -> None:
    print(message, file=sys.stderr)
    report.notes.append(message.splitlines()[0])
