"""Runs seeds on several workers, counts the outcomes, and keeps a shrunk case of each fault."""

import contextlib
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import tunewright as tw
from tests.fuzz import plain, programs
from tests.fuzz.checking import check
from tests.fuzz.shrinking import shrink
from tests.fuzz.worker import Worker

SHARES = {"numpy": 8, "writes": 1, "tiles": 8, "grid": 1, "rows": 1, "exits": 1}
SHRUNK_OF_A_KIND = 3


def outcome_of(case):
    """This runs in the worker."""
    try:
        return "agreed" if check(case) else "agreed, partly in NumPy"
    except Exception as error:
        if isinstance(error, tw.DeviceError) and "65,535" in str(error):
            return "too long for lavapipe"
        if not plain.defined(case):
            return "discarded as inexact"
        raise


class Campaign:
    def __init__(self, options):
        self.options, self.counts, self.faults = options, Counter(), Counter()
        self._seeds = iter(range(options.seed, options.seed + options.programs))
        self._end, self._lock = time.monotonic() + options.seconds, threading.Lock()

    def run(self):
        with ThreadPoolExecutor(self.options.jobs) as pool:
            try:
                for job in [pool.submit(self._work) for _ in range(self.options.jobs)]:
                    job.result()
            finally:
                self._end = 0

    def summary(self):
        rows = [f"{n:7} {' '.join(f'{k:12}' for k in key)}" for key, n in self._sorted_counts()]
        faults = [f"{n:7} {device}: {fault}" for (device, fault), n in self.faults.items()]
        total = f"{self.counts.total():7} in all, of which {self.faults.total()} failed"
        return "\n".join(line.rstrip() for line in [*rows, total, *faults])

    def _sorted_counts(self):
        return sorted(self.counts.items())

    def _work(self):
        with Worker(self.options.patience) as worker:
            while time.monotonic() < self._end and (seed := next(self._seeds, None)) is not None:
                self._try(worker, seed)

    def _try(self, worker, seed):
        options, rng = self.options, random.Random(seed)
        most = programs.LARGE if rng.random() < options.large else programs.SMALL
        (family,) = rng.choices(options.families, [SHARES[name] for name in options.families])
        device = rng.choice(options.devices)
        if device in options.simulated:
            most = programs.SMALL
        verdict = worker.call(programs.case_of, family, seed, device, most)
        if case := verdict.value:
            if device == "cpu":
                case = case._replace(cpu_target=rng.choice(options.cpu_targets))
            verdict = worker.call(outcome_of, case)
        with self._lock:
            self.counts[family, device, verdict.value or "FAILED"] += 1
            if not verdict.fault:
                return
            self.faults[device, verdict.fault] += 1
            is_fresh = self.faults[device, verdict.fault] <= SHRUNK_OF_A_KIND
        print(f"seed {seed} ({family} on {device}): {verdict.fault}", flush=True)
        if case:
            self._keep(
                f"{family}_{seed}_{device}".replace(":", ""), case, verdict, worker, is_fresh
            )
        else:
            print(verdict.details, flush=True)

    def _keep(self, name, case, verdict, worker, is_fresh):
        path = self.options.out / f"test_{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        end = min(self._end, time.monotonic() + self.options.shrink_seconds * is_fresh)

        def still_fails(trial):
            if time.monotonic() >= end:
                raise TimeoutError
            again = worker.call(check, trial)
            if again.fault == verdict.fault:
                write(trial, again)
            return again.fault == verdict.fault

        def write(case, verdict):
            notes = "".join(f"# {line}\n" for line in verdict.details.splitlines())
            path.write_text(f"{case.as_test(name)}\n\n{notes}")

        write(case, verdict)
        with contextlib.suppress(TimeoutError):
            shrink(case, still_fails)
        print(f"    kept as {path}", flush=True)
