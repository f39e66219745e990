"""Takes the contestants through one workload: first call, check, timed rounds, memory."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.functions.contestants import Contestant
from benchmarks.functions.workloads import Workload, WrongResult
from benchmarks.harness.process import Worker, WorkerError
from benchmarks.harness.timing import alternate

_ROUND_SECONDS = 0.08
_QUIET = 0.3  # Cores. The system counts in ticks of 10 ms, so less is noise.


@dataclass
class Entry:
    """One contestant on one workload. None is a figure that was not measured."""

    failure: str | None = None
    error: float | None = None
    first_call_s: float | None = None
    round_medians_s: list[float] = field(default_factory=list)
    round_busy_cores: list[float] = field(default_factory=list)  # Used by other programs.
    median_s: float | None = None
    extra_bytes: int | None = None


@dataclass
class Outcome:
    workload: Workload
    data_bytes: int  # Inputs and output.
    entries: dict[str, Entry]

    def disturbed(self) -> list[str]:
        """The contestants who shared the cores with other programs in most rounds."""
        loads = {name: entry.round_busy_cores for name, entry in self.entries.items()}
        return [name for name, busy in loads.items() if busy and statistics.median(busy) > _QUIET]


class Race:
    """A peer keeps one process for all workloads, since its start is slow and is shown apart.

    Tunewright gets a new process and an empty cache for each, so its first call pays for all.
    """

    def __init__(
        self, contestants: Sequence[Contestant], scratch: Path, budget: float, rounds: int
    ) -> None:
        self._contestants, self._scratch = contestants, scratch
        self._budget, self._rounds = budget, rounds
        self._peers: dict[str, Worker] = {}
        self.very_first_compile_s: dict[str, float] = {}

    def close(self) -> None:
        for worker in self._peers.values():
            worker.close()

    def run(self, workload: Workload, measure_memory: bool) -> Outcome:
        inputs = workload.make_inputs()
        expected = workload.reference(inputs)
        paths = [str(self._scratch / f"input{index}.npy") for index in range(len(inputs))]
        for path, array in zip(paths, inputs, strict=True):
            np.save(path, array)
        result_path = str(self._scratch / "result.npy")
        output_bytes = expected.size * (8 if expected.dtype.kind == "i" else inputs[0].itemsize)
        entries = {c.name: Entry() for c in self._contestants if c.enters(workload)}
        workers: dict[Contestant, Worker] = {}

        with ExitStack() as stack:
            for contestant in (c for c in self._contestants if c.name in entries):
                with _noting_failure(entry := entries[contestant.name]):
                    if contestant.role == "ours":
                        worker = stack.enter_context(self._start(contestant, workload.name))
                    else:
                        worker = self._peer(contestant)
                    worker.call("load", workload=workload.name, inputs=paths)
                    seconds = worker.call("first_call", budget=self._budget, result=result_path)
                    entry.error = workload.check(inputs, expected, np.load(result_path))
                    entry.first_call_s, workers[contestant] = seconds, worker
            self._time(workers, entries)

        for contestant, worker in workers.items() if measure_memory else ():
            with _noting_failure(entry := entries[contestant.name]):
                growth = self._peak_growth(contestant, worker, workload, paths)
                entry.extra_bytes = None if growth is None else max(0, growth - output_bytes)
        return Outcome(workload, sum(array.nbytes for array in inputs) + output_bytes, entries)

    def _time(self, workers: dict[Contestant, Worker], entries: dict[str, Entry]) -> None:
        for contestant in alternate(list(workers), self._rounds):
            if (entry := entries[contestant.name]).failure is None:
                with _noting_failure(entry):
                    median, busy_cores = workers[contestant].call("round", seconds=_ROUND_SECONDS)
                    entry.round_medians_s.append(median)
                    entry.round_busy_cores.append(busy_cores)
        # Each round has one vote: a quiet moment gives more samples, and must not count for more.
        for entry in entries.values():
            if entry.round_medians_s and entry.failure is None:
                entry.median_s = statistics.median(entry.round_medians_s)

    def _peak_growth(
        self, contestant: Contestant, worker: Worker, workload: Workload, paths: list[str]
    ) -> int | None:
        if contestant.role != "ours":
            return worker.call("peak_growth")
        # A warm call would draw on pooled buffers, unseen. A new process has the code cached and
        # the pool empty.
        with self._start(contestant, workload.name) as second:
            second.call("prime")
            second.call("load", workload=workload.name, inputs=paths)
            return second.call("peak_growth")

    def _peer(self, contestant: Contestant) -> Worker:
        name = contestant.name
        if name in self._peers and not self._peers[name].alive:
            self._peers.pop(name).close()
        if name not in self._peers:
            self._peers[name] = self._start(contestant, "all")
            if contestant.peer_compiler:
                self.very_first_compile_s.setdefault(name, self._peers[name].call("prime"))
        return self._peers[name]

    def _start(self, contestant: Contestant, cache_name: str) -> Worker:
        folder = self._scratch / f"{contestant.name}-{cache_name}"
        folder.mkdir(exist_ok=True)
        env = {
            "TUNEWRIGHT_CACHE_DIR": str(folder / "tunewright"),
            "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
            "TMPDIR": str(folder),  # Inductor keeps its precompiled headers there.
        }
        worker = Worker("benchmarks.functions.worker:Entrant", env)
        try:
            worker.call("start", contestant=contestant.name)
        except BaseException:
            worker.close()
            raise
        return worker


@contextmanager
def _noting_failure(entry: Entry) -> Iterator[None]:
    try:
        yield
    except WorkerError as error:
        entry.failure = entry.failure or f"failed: {error}"
    except WrongResult as error:
        entry.failure = f"wrong: {error}"
