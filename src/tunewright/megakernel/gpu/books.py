"""The host's account of a GPU's tasks: which may be published, and what became of the others.

A task is a chain of steps, each of which takes a slot. The ring's lock must be held.
"""

from __future__ import annotations

import heapq
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from tunewright.megakernel import protocol as p
from tunewright.megakernel.gpu import layout
from tunewright.megakernel.gpu.jobs import Job
from tunewright.megakernel.gpu.routines import Routine
from tunewright.megakernel.gpu.steps import Work
from tunewright.megakernel.ring import Fault
from tunewright.megakernel.ticket import cancelled, skipped
from tunewright.support.errors import DeviceError

_FENCES = p.Opcode.FENCE, p.Opcode.SHUTDOWN


@dataclass(eq=False)
class Task:
    opcode: int
    tenant: int
    rank: int
    work: Work
    steps: list[Step] = field(default_factory=list)
    has_started: bool = False
    counter: int = 0
    """Where in the control block it is counted, if it has failed."""

    @property
    def last(self) -> Step:
        return self.steps[-1]


@dataclass(eq=False)
class Step:
    task: Task
    needs: Sequence[Step]
    flags: int = 0
    job: Job | None = None
    is_join: bool = False
    """It only gathers needs, for a step that has more than a slot holds."""
    dependants: list[Step] = field(default_factory=list)
    """Those that were added while it was not yet published or had not ended."""
    unpublished_needs: int = 0
    is_published: bool = False
    has_ended: bool = False
    error: BaseException | None = None
    origin: Task | None = None
    """The task that its error comes from."""

    @property
    def routine(self) -> Routine | None:
        return self.job.routine if self.job else None

    @property
    def tiles(self) -> int:
        return self.job.tiles if self.job else 1

    def uses(self) -> Iterable[tuple[Any, bool]]:
        """Its arrays, each with whether it is written."""
        return zip(self.job.arrays, self.job.routine.source.writes, strict=True) if self.job else ()


class Books:
    def __init__(self, slots: int) -> None:
        self.control = [0] * p.CONTROL_WORDS
        self.unfinished: dict[Task, None] = {}
        self.is_closed = False
        self.unasked: dict[weakref.ref[Task], Fault] = {}
        self.by_tenant: Counter[int] = Counter()
        self._rank_step, self._order = p.rank_step(slots), count()
        self._ready: list[tuple[int, int, Step]] = []
        self._parked: dict[int, list[Step]] = defaultdict(list)

    def add(
        self, opcode: int, work: Work, after: Iterable[Task], priority: int, tenant: int
    ) -> Task:
        task = Task(opcode, tenant, self.control[p.EPOCH] + priority * self._rank_step, work)
        needs = [each.last for each in dict.fromkeys(after)]
        if opcode in _FENCES:
            earlier = self._joined(task, [each.last for each in self.unfinished], layout.FORGIVING)
            needs.append(self._enter(Step(task, earlier, layout.FORGIVING, is_join=True)))
        steps = [Step(task, (), 0, job) for job in work.jobs]
        if work.failure or not steps:
            steps.append(Step(task, (), layout.DOOMED if work.failure else 0))
        task.steps = steps
        steps[0].flags |= layout.FIRST
        steps[-1].flags |= layout.LAST
        self.unfinished[task] = None
        self.by_tenant[tenant] += 1
        self.control[p.EPOCH] += 1
        for step in steps:
            step.needs = self._joined(task, needs, 0)
            needs = [self._enter(step)]
        return task

    def _joined(self, task: Task, needs: list[Step], flags: int) -> list[Step]:
        most = p.MOST_DEPENDENCIES
        needs = [each for each in needs if each.error or not each.has_ended]
        while len(needs) > most:
            parts = (needs[start : start + most] for start in range(0, len(needs), most))
            needs = [self._enter(Step(task, part, flags, is_join=True)) for part in parts]
        return needs

    def _enter(self, step: Step) -> Step:
        if cause := cause_of(step):
            self.end(step, cause)
            return step
        for need in step.needs:
            if not need.has_ended:
                need.dependants.append(step)
                step.unpublished_needs += not need.is_published
        if not step.unpublished_needs:
            self._offer(step)
        return step

    # Publishing

    def _offer(self, step: Step) -> None:
        heapq.heappush(self._ready, (step.task.rank, next(self._order), step))

    def peek(self) -> Step | None:
        """The most urgent of the steps whose needs have all been released."""
        while self._ready:
            step = self._ready[0][2]
            is_paused = self.control[p.PAUSED + step.task.tenant] and not step.task.has_started
            if not (step.has_ended or is_paused):
                return step
            heapq.heappop(self._ready)
            if not step.has_ended:
                self._parked[step.task.tenant].append(step)
        return None

    def take(self) -> Step:
        """The step that `peek` has given."""
        step = heapq.heappop(self._ready)[2]
        if step.flags & layout.FIRST:
            self._start(step.task)
        return step

    def release(self, step: Step) -> None:
        """What needs a step that was taken may now be published after it."""
        if step.task.opcode == p.Opcode.SHUTDOWN and not (step.is_join or step.has_ended):
            return  # They are going to be cancelled.
        step.is_published = True
        for dependant in step.dependants:
            dependant.unpublished_needs -= 1
            if not dependant.unpublished_needs:
                self._offer(dependant)

    def pause(self, tenant: int, paused: bool) -> None:
        self.control[p.PAUSED + tenant] = paused
        for step in self._parked.pop(tenant, ()):
            self._offer(step)

    def _start(self, task: Task) -> None:
        self.control[p.TAKEN] += not task.has_started
        task.has_started = True

    # Ending

    def cancel(self, task: Task) -> bool:
        if not task.has_started:
            task.counter = p.CANCELLATIONS
            self.end(task.steps[0], cancelled())
        return task.counter == p.CANCELLATIONS

    def cancel_all(self, tenant: int | None) -> None:
        for task in reversed(list(self.unfinished)):  # Newest first, so that none is skipped.
            if tenant in (None, task.tenant):
                self.cancel(task)

    def fail(self, steps: Iterable[Step], problem: BaseException) -> None:
        """For a failure that is not one task's own."""
        unknown = DeviceError("the megakernel was interrupted; the task may or may not have run")
        for step in steps:
            self.end(step, problem if isinstance(problem, Exception) else unknown)

    def end(self, step: Step, error: BaseException | None) -> None:
        """A failure also ends the dependants that have not been published."""
        ending = [(step, error)]
        while ending:
            step, error = ending.pop()
            if not step.has_ended:
                self._close(step, error)
                if error:
                    doomed = (each for each in step.dependants if not each.is_published)
                    ending += [(d, step.error) for d in doomed if not d.flags & layout.FORGIVING]
                if not step.is_published:
                    self.release(step)
                step.dependants = []

    def _close(self, step: Step, error: BaseException | None) -> None:
        task = step.task
        if error:
            cause = cause_of(step)
            step.origin = next(need.origin for need in step.needs if need.error) if cause else task
            if not (step.is_join or task.counter):
                task.counter, error = (p.SKIPS, skipped(cause)) if cause else (p.FAULTS, error)
                if not cause:
                    self._note_fault(task, error)
        step.has_ended, step.error, step.needs, step.job = True, error, (), None
        if step.is_join:
            return
        self._start(task)
        if step is task.last:
            done = [p.BY_OPCODE + task.opcode, p.BY_TENANT + task.tenant]
            for counter in (p.FINISHED, *([task.counter] if error else done)):
                self.control[counter] += 1
            self.by_tenant[task.tenant] -= 1
            del self.unfinished[task]
            task.work = Work() if error else Work(value=task.work.value)
            if task.opcode == p.Opcode.SHUTDOWN and not error:
                self.is_closed = True
                self.cancel_all(None)

    def _note_fault(self, task: Task, error: BaseException) -> None:
        """Nobody can ask about a task that is gone, so no later fault is the first unasked."""
        last = next(reversed(self.unasked), None)
        if last is None or last():
            self.unasked[weakref.ref(task)] = Fault(task.opcode, error)


def cause_of(step: Step) -> BaseException | None:
    """The failure of a need, for which the step must not run."""
    errors = (need.error for need in step.needs if need.error)
    return None if step.flags & layout.FORGIVING else next(errors, None)
