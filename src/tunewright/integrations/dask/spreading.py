"""Has each job tuned once on each kind of machine, with one task at a time on each host.

A job's candidates all race on one worker, and its records name that worker's environment, so
times from different machines never meet.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import distributed
from distributed.comm import get_address_host, get_address_host_port

from tunewright.integrations.dask import worker
from tunewright.integrations.dask.jobs import Job, Setup
from tunewright.support.errors import TuneError
from tunewright.tuning import TuningRecord
from tunewright.tuning.records import archive, bundle

PATIENCE = 30.0
"""Seconds to wait, with nothing else to do, for a worker of the kind that is needed."""
MOST_LOSSES = 3
_POLL, _FETCHING = 0.1, 10.0


class Outcome(NamedTuple):
    """It has either the `record` or the `problem`."""

    job: Job
    environment: str = ""
    worker: str = ""
    record: TuningRecord | None = None
    problem: str | None = None


@dataclass
class _Task:
    job: Job
    environment: str
    losses: int = 0


class _Flight(NamedTuple):
    """Without a task, the worker is being asked what kind of machine it is."""

    address: str
    future: Any
    task: _Task | None


def connect(address: str) -> Any:
    try:
        # A client finds these faults too, but only after a minute.
        if not 0 < get_address_host_port(address)[1] < 2**16:
            raise ValueError("a port is from 1 to 65535")
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as problem:
        raise TuneError(f"cannot reach the scheduler {address}: {problem}") from None


def spread(client: Any, jobs: Sequence[Job], patience: float = PATIENCE) -> Iterator[Outcome]:
    """Each outcome's records are in the cache by the time that it is given."""
    yield from (Outcome(job, problem=job.problem) for job in jobs if job.problem)
    if sendable := [job for job in jobs if not job.problem]:
        yield from _Spreading(client, sendable).run(patience)


def _records_for(environment: str) -> list[TuningRecord]:
    """A job's own libraries may add facts to those that its worker has told."""
    records = archive.all_records()
    return [each for each in records if f"{each.environment}; ".startswith(f"{environment}; ")]


class _Spreading:
    def __init__(self, client: Any, jobs: Sequence[Job]) -> None:
        self._client, self._jobs = client, jobs
        self._kinds: dict[str, dict[Setup, str]] = {}
        self._planned: set[tuple[Job, str]] = set()
        self._waiting: list[_Task] = []
        self._flights: dict[str, _Flight] = {}
        self._arrived: list[TuningRecord] = []
        self._unfit = ""

    def run(self, patience: float) -> Iterator[Outcome]:
        last_busy, cause = time.monotonic(), "no worker was there for it"
        try:
            while time.monotonic() - last_busy <= patience:
                workers = self._workers()
                yield from self._land(workers)
                self._launch(workers)
                if self._flights:
                    last_busy = time.monotonic()
                elif workers and not self._waiting:
                    break
                time.sleep(_POLL)
        except (OSError, distributed.CancelledError) as problem:
            cause = f"the connection to the cluster failed: {problem}"
        flying = (flight.task for flight in self._flights.values() if flight.task)
        for task in (*flying, *self._waiting):
            yield Outcome(task.job, task.environment, problem=cause)
        served = {job for job, _ in self._planned}
        yield from (Outcome(j, problem=cause + self._unfit) for j in self._jobs if j not in served)

    def _workers(self) -> list[str]:
        if self._client.status != "running":
            raise ConnectionError("the scheduler has gone")
        return sorted(self._client.nthreads())

    def _launch(self, workers: list[str]) -> None:
        for address in sorted(workers, key=lambda each: each in self._kinds):
            if (host := get_address_host(address)) in self._flights:
                continue
            if address not in self._kinds:
                setups = list({job.setup for job in self._jobs})
                future = self._submit(address, worker.environments, setups)
                self._flights[host] = _Flight(address, future, None)
                continue
            kinds = self._kinds[address]
            fitting = (t for t in self._waiting if kinds.get(t.job.setup) == t.environment)
            if task := next(fitting, None):
                job = task.job
                known = _records_for(task.environment)
                arguments = job.file.read_bytes(), job.setup, job.budget, known
                future = self._submit(address, worker.tune, *arguments)
                self._flights[host] = _Flight(address, future, task)
                self._waiting.remove(task)

    def _submit(self, address: str, function: Any, *arguments: Any) -> Any:
        # Scattering, which Dask advises, would wait for a worker that has just been lost.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            whole = partial(function, *arguments)  # Dask would take the tuples apart.
            return self._client.submit(whole, workers=[address], pure=False)

    def _land(self, workers: list[str]) -> Iterator[Outcome]:
        for host, (address, future, task) in list(self._flights.items()):
            if address in workers and not future.done():
                continue
            try:
                result = future.result(_POLL if address not in workers else _FETCHING)
            except (TimeoutError, distributed.KilledWorker, distributed.CancelledError):
                outcome = self._after_loss(address, task)
            except Exception as problem:
                reason = f"{type(problem).__name__}: {problem}"
                outcome = self._after_failure(address, task, reason)
            else:
                outcome = self._after_success(address, task, result)
            del self._flights[host]
            future.cancel()
            if outcome:
                yield outcome

    def _after_loss(self, address: str, task: _Task | None) -> Outcome | None:
        self._kinds.pop(address, None)  # Another worker may take its port.
        if task is None:
            return None
        task.losses += 1
        if task.losses < MOST_LOSSES:
            self._waiting.append(task)
            return None
        problem = f"{MOST_LOSSES} workers were lost while they tuned it"
        return Outcome(task.job, task.environment, address, problem=problem)

    def _after_failure(self, address: str, task: _Task | None, reason: str) -> Outcome | None:
        if task:
            return Outcome(task.job, task.environment, address, problem=reason)
        self._kinds[address], self._unfit = {}, f"; {address} raised {reason}"
        warnings.warn(f"the worker {address} cannot tune: {reason}", RuntimeWarning, stacklevel=1)
        return None

    def _after_success(self, address: str, task: _Task | None, result: Any) -> Outcome | None:
        if task is None:
            self._kinds[address] = result
            offered = [(job, result[job.setup]) for job in self._jobs if job.setup in result]
            self._waiting += [_Task(*each) for each in offered if each not in self._planned]
            self._planned.update(offered)
            return None
        # Two hosts of one kind may both have tuned a kernel that their functions share.
        self._arrived = bundle.merged([*self._arrived, *result.stored])
        places = {each.place for each in result.stored}
        for record in self._arrived:
            if record.place in places:
                archive.save_cached(record)
        return Outcome(task.job, task.environment, address, result.record)
