"""Takes the contestants through one workload: first call, check, timed rounds, memory."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.functions.contestants import Contestant
from benchmarks.functions.workload import Workload
from benchmarks.harness.entries import Entry, time_rounds
from benchmarks.harness.process import Worker


@dataclass
class Outcome:
    workload: Workload
    data_bytes: int  # Inputs and output.
    entries: dict[str, Entry]

    def disturbed(self) -> list[str]:
        """The contestants who shared the cores with other programs in most rounds."""
        return [name for name, entry in self.entries.items() if entry.disturbed]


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
        output_bytes = expected.size * np.dtype(workload.result_dtype or workload.dtype).itemsize
        entries = {c.name: Entry() for c in self._contestants if c.enters(workload)}
        workers: dict[Contestant, Worker] = {}

        with ExitStack() as stack:
            for contestant in (c for c in self._contestants if c.name in entries):
                with (entry := entries[contestant.name]).noting_failure():
                    if contestant.role == "ours":
                        worker = stack.enter_context(self._start(contestant, workload.name))
                    else:
                        worker = self._peer(contestant)
                    worker.call("load", workload=workload.name, inputs=paths)
                    seconds = worker.call("first_call", budget=self._budget, result=result_path)
                    entry.error = workload.check(inputs, expected, np.load(result_path))
                    entry.first_call_s, workers[contestant] = seconds, worker
            time_rounds({c.name: worker for c, worker in workers.items()}, entries, self._rounds)

        for contestant, worker in workers.items() if measure_memory else ():
            with (entry := entries[contestant.name]).noting_failure():
                growth = self._peak_growth(contestant, worker, workload, paths)
                entry.extra_bytes = None if growth is None else max(0, growth - output_bytes)
        return Outcome(workload, sum(array.nbytes for array in inputs) + output_bytes, entries)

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
