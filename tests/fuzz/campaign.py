"""Runs seeds on several workers, counts the outcomes, and keeps a shrunk case of each fault."""

import contextlib
import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import tunewright as tw
from tests.fuzz import checking, plain, programs
from tests.fuzz.files import readers
from tests.fuzz.shrinking import shrink
from tests.fuzz.worker import Worker

SHARES = {"numpy": 30, "floats": 6, "writes": 1, "tiles": 14, "grid": 1, "rows": 2, "exits": 2}
SHARES |= {"artifacts": 3, "bundles": 3}
SHRUNK_OF_A_KIND = 3
LIMITS_OF_DEVICES = "65,535|strides are not multiples of its item size|to be computed in one pass"


def outcome_of(case):
    """This runs in the worker, and raises for a fault."""
    if isinstance(case, readers.Damaged):
        return "accepted" if readers.check(case) else "refused"
    try:
        return "agreed" if checking.check(case) else "agreed, partly in NumPy"
    except Exception as error:
        if isinstance(error, tw.Error) and re.search(LIMITS_OF_DEVICES, str(error)):
            return "past a limit of the device"
        if not plain.defined(case):
            return "discarded as undefined"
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
        rows = [f"{n:7} {a:10} {b:12} {c}" for (a, b, c), n in sorted(self.counts.items())]
        faults = [f"{n:7} {device}: {fault}" for (device, fault), n in self.faults.items()]
        total = f"{self.counts.total():7} in all, of which {self.faults.total()} failed"
        return "\n".join([*rows, total, *faults])

    def _work(self):
        with Worker(self.options.patience) as worker:
            while time.monotonic() < self._end and (seed := next(self._seeds, None)) is not None:
                self._try(worker, seed)

    def _written(self, worker, seed):
        """A seed's family and device, and the verdict of writing its case."""
        options, rng = self.options, random.Random(seed)
        (family,) = rng.choices(options.families, [SHARES[name] for name in options.families])
        if family in readers.SAMPLES:
            return family, "cpu", worker.call(readers.damaged_file, family, seed)
        is_large, device = rng.random() < options.large, rng.choice(options.devices)
        most = programs.LARGE if is_large and device not in options.simulated else programs.SMALL
        target = rng.choice(options.cpu_targets) if device == "cpu" else "auto"
        recipe = family, seed, device, most, target, options.detours
        return family, device, worker.call(programs.case_of, *recipe)

    def _try(self, worker, seed):
        family, device, verdict = self._written(worker, seed)
        if case := verdict.value:
            verdict = worker.call(outcome_of, case)
        with self._lock:
            self.counts[family, device, verdict.value or "FAILED"] += 1
            if not verdict.fault:
                return
            self.faults[device, verdict.fault] += 1
            is_fresh = self.faults[device, verdict.fault] <= SHRUNK_OF_A_KIND
        where = verdict.details
        if case:
            name = f"{family}_{seed}_{device.replace(':', '')}"
            where = self._keep(name, case, verdict, worker, self.options.shrink_seconds * is_fresh)
        print(f"seed {seed} ({family} on {device}): {verdict.fault}\n    {where}", flush=True)

    def _keep(self, name, case, verdict, worker, seconds):
        """Writes the case as a test, and again whenever it has shrunk."""
        path = self.options.out / f"test_{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        end = time.monotonic() + seconds

        def write(case, verdict):
            notes = "".join(f"# {line}\n" for line in verdict.details.splitlines())
            path.write_text(f"{case.as_test(name)}\n\n{notes}", errors="backslashreplace")

        def still_fails(trial):
            if time.monotonic() >= min(end, self._end):
                raise TimeoutError
            again = worker.call(outcome_of, trial)
            if again.fault == verdict.fault:
                write(trial, again)
            return again.fault == verdict.fault

        write(case, verdict)
        with contextlib.suppress(TimeoutError):
            shrink(case, still_fails)
        return path
