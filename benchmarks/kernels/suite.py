"""The numbered examples under tw.kernel, beside Numba, Warp, BLAS and PyTorch's attention."""

from __future__ import annotations

import argparse
import sys
import tempfile
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.harness.entries import Entry, time_rounds
from benchmarks.harness.options import add_selection
from benchmarks.harness.process import Worker
from benchmarks.harness.results import SuiteResult
from benchmarks.kernels import contestants, workloads
from benchmarks.kernels.contestants import CONTESTANTS, Contestant
from benchmarks.kernels.report import Report
from benchmarks.kernels.workloads import WORKLOADS, Workload


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser, ("-w", "--workloads"), list(WORKLOADS), workloads.GROUPS)
    add_selection(parser, ("-c", "--contestants"), list(CONTESTANTS), contestants.GROUPS)


def run(options: argparse.Namespace) -> SuiteResult:
    report, ok, present = Report(), True, []
    for contestant in (CONTESTANTS[name] for name in options.contestants):
        if find_spec(contestant.package):
            present.append(contestant)
        else:
            report.notes.append(
                f"{contestant.title} is left out: {contestant.package} is not installed."
            )
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tunewright-bench-")))
        race = _Race(present, scratch, stack, options)
        for number, name in enumerate(options.workloads, 1):
            print(f"[{number}/{len(options.workloads)}] {name}", file=sys.stderr)
            entries = report.entries[name] = race.run(WORKLOADS[name])
            if disturbed := ", ".join(key for key, entry in entries.items() if entry.disturbed):
                report.notes.append(f"{name} is unreliable: other programs ran beside {disturbed}.")
            for key, entry in entries.items():
                if entry.failure:
                    message = f"{name}, {CONTESTANTS[key].title}, {entry.failure}"
                    print(message, file=sys.stderr)
                    report.notes.append(message.splitlines()[0])
                    ok &= not CONTESTANTS[key].is_ours
    settings = {"rounds": options.rounds, "budget_s": options.budget}
    return SuiteResult(report.markdown(), settings | report.to_dict(), ok)


class _Race:
    """A peer keeps one process for all workloads, since its start is slow.

    Tunewright gets a new process and an empty cache for each, so its first call pays for all.
    """

    def __init__(
        self,
        entrants: list[Contestant],
        scratch: Path,
        stack: ExitStack,
        options: argparse.Namespace,
    ) -> None:
        self._entrants, self._scratch, self._stack, self._options = (
            entrants,
            scratch,
            stack,
            options,
        )
        self._peers: dict[str, Worker] = {}

    def run(self, workload: Workload) -> dict[str, Entry]:
        expected, result = workload.expected(), str(self._scratch / "result.npy")
        entries = {each.name: Entry() for each in self._entrants if each.enters(workload)}
        workers = {}
        with ExitStack() as stack:
            for name, entry in entries.items():
                contestant = CONTESTANTS[name]
                if contestant.is_ours:
                    workers[name] = stack.enter_context(self._start(contestant))
                else:
                    workers[name] = self._peer(contestant)
                with entry.noting_failure():
                    entry.first_call_s = workers[name].call(
                        "first_call",
                        contestant=name,
                        workload=workload.name,
                        budget=self._options.budget,
                        result=result,
                    )
                    workload.check(np.load(result), expected)
            time_rounds(workers, entries, self._options.rounds)
        return entries

    def _peer(self, contestant: Contestant) -> Worker:
        if contestant.name not in self._peers or not self._peers[contestant.name].alive:
            self._peers[contestant.name] = self._stack.enter_context(self._start(contestant))
        return self._peers[contestant.name]

    def _start(self, contestant: Contestant) -> Worker:
        cache = tempfile.mkdtemp(dir=self._scratch)
        env = {"TUNEWRIGHT_CACHE_DIR": cache, "WARP_CACHE_PATH": cache, **contestant.env}
        return Worker("benchmarks.kernels.worker:Entrant", env)
