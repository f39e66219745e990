"""Runs a log's tasks again, on memory laid out like theirs, and finds the first to differ."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tunewright.megakernel.cpu.ring import CpuRing
from tunewright.megakernel.replay.records import Entry, Event, Input, Output, Replay
from tunewright.megakernel.replay.snapshots import element_of
from tunewright.megakernel.replay.steps import Mismatch, NeedsPython
from tunewright.megakernel.ring import Ring
from tunewright.runtime.overlap import may_overlap
from tunewright.support.errors import Error
from tunewright.tuning.checking.compare import Verdict, compare
from tunewright.tuning.checking.copies import mirrored_layouts
from tunewright.tuning.checking.values import Array, leaves


def rerun(events: Sequence[Event], views: list[Array]) -> Replay:
    for event in events:
        if isinstance(event, Entry) and event.has_run and event.step.run is None:
            raise _refusal(event)
    ring = CpuRing([], 4, 1, "once", False)
    try:
        found = _Rerun(events, views, ring).differences()
        # An array may be seen only after later tasks, so the first found need not be the first.
        return min(found, key=lambda pair: pair[0], default=(0, Replay()))[1]
    finally:
        ring.close(None)


class _Rerun:
    def __init__(self, events: Sequence[Event], views: list[Array], ring: Ring) -> None:
        self._events, self._ring = events, ring
        self._mirrors = dict(zip(map(id, views), mirrored_layouts(views), strict=True))

    def differences(self) -> Iterator[tuple[int, Replay]]:
        """Each with the position of the task that is to blame."""
        for position, event in enumerate(self._events):
            if isinstance(event, Input):
                event.snapshot.restore(self._mirrors[id(event.snapshot.view)])
            elif isinstance(event, Output):
                yield from self._check(event, position)
            elif event.has_run and (reason := self._run(event)):
                yield position, Replay(event.task, f"{event.task}: {reason}")

    def _run(self, entry: Entry) -> str:
        """How its outcome differs, if it does."""
        assert entry.step.run
        values = [self._mirrors.get(id(value), value) for value in entry.step.values]
        logged = entry.task.error
        try:
            result = entry.step.run(self._ring, values)
        except Mismatch as mismatch:
            return str(mismatch)
        except NeedsPython:
            raise _refusal(entry) from None
        except Exception as error:
            # Of several points that fault, any may be the one reported.
            if type(error) is type(logged):
                return ""
            return f"it raises {error!r}, but " + (f"raised {logged!r}" if logged else "did not")
        if logged is not None:
            return f"it succeeds, but raised {logged!r}"
        found = dict(leaves(result, "result"))
        for path, expected in entry.result.items():
            if not (verdict := _compare(found.get(path), expected, path, entry)).ok:
                return verdict.reason
        return ""

    def _check(self, output: Output, position: int) -> Iterator[tuple[int, Replay]]:
        snapshot, owner, name = output
        mirror = self._mirrors[id(snapshot.view)]
        verdict = _compare(mirror, snapshot.expected(mirror), name, owner)
        if verdict.element is None:
            return
        writers = self._writers(element_of(snapshot.view, verdict.element), position)
        if any(entry.task.error and entry.step.may_stop_anywhere for _, entry in writers):
            return
        (position, last), *earlier = writers or [(position, owner)]
        reason = f"{last.task}: {verdict.reason}"
        if last is not owner:
            reason += f", where {name} is that of {owner.task}"
        if earlier:
            reason += f"; it was last seen before {earlier[-1][1].task}, which may also write it"
        yield position, Replay(last.task, reason)

    def _writers(self, element: Array, end: int) -> list[tuple[int, Entry]]:
        """The tasks that may have written it since it was last seen, the latest first."""
        found = []
        for position in reversed(range(end)):
            event = self._events[position]
            if isinstance(event, Input):
                if event.snapshot.settled is True and may_overlap(event.snapshot.view, element):
                    break
            elif isinstance(event, Entry) and event.may_have_written(element):
                found.append((position, event))
        return found


def _refusal(entry: Entry) -> Error:
    return Error(
        f"{entry.task} cannot be replayed: it falls back to Python or takes arrays on a device, "
        "so it cannot be kept to copies"
    )


def _compare(got: object, expected: object, path: str, entry: Entry) -> Verdict:
    """Sums may be grouped otherwise in another run, so floats get the tuner's tolerance."""
    largest = max((view.size for view in entry.views), default=1)
    return compare(got, expected, path, largest // max(getattr(expected, "size", 1), 1))
