"""The claim that the loop over one axis of a tile, with its vectors, copies and tails, is exact."""

from __future__ import annotations

from itertools import combinations_with_replacement
from typing import NamedTuple

import z3

from tunewright.backends.cpu.emit.frame import Job
from tunewright.backends.cpu.emit.loops import Position, steps
from tunewright.backends.cpu.schedule.records import Level
from tunewright.proofs.claims import Case, Claim
from tunewright.proofs.cpu.tracing import Counter, TracedFrame, TracedFunction
from tunewright.proofs.symbols import Symbols
from tunewright.proofs.terms import Formula, all_equal, every, some, within


class Pass(NamedTuple):
    """A level as the emitter uses it."""

    level: Level
    sums: bool
    """It belongs to a reduction."""
    may_repeat: bool
    """Copies in one step may compute the same element, since they all read before any writes."""

    def __str__(self) -> str:
        level = self.level
        if level.lanes > 1:
            manner = f"in vectors of {level.lanes} with tails of {level.tail_lanes}"
        else:
            manner = f"{level.copies} at a time" + (" far apart" if level.spread else "")
        manner += f", in blocks of {level.sum_block} steps" if level.sum_block else ""
        kind = "reduction" if self.sums else "loop"
        how = "in exactly one step" if self.may_repeat else "exactly once"
        return (
            f"the {kind} over {level.axis.name}, {manner}, takes each element {how}, and no other"
        )


class _Step(NamedTuple):
    counters: tuple[Counter, ...]
    runs: Formula
    pieces: list[tuple[Formula, Formula]]
    """The first element and the number of elements of each copy."""

    @property
    def trips(self) -> list[Formula]:
        return [counter.trip for counter in self.counters]

    def holders(self, element: Formula) -> list[Formula]:
        return [within(element - first, count) for first, count in self.pieces]


def active_lanes(fn: TracedFunction, at: Position) -> Formula:
    return fn.formula(at.valid or at.lanes)


def loop_claim(each: Pass, job: Job, symbols: Symbols) -> Claim:
    level, element = each.level, symbols.fresh("element")
    static = level.axis.static
    length = symbols.fresh("length") if static is None else z3.IntVal(static)
    frame = TracedFrame(job, lambda _: length)
    fn = frame.fn

    def trace(name: str) -> tuple[list[_Step], list[Formula]]:
        fn.trip_name, found, overfull = name, [], []
        for positions in steps(frame, level, (lambda: None) if each.sums else None):
            pieces = [(fn.formula(at.offset), active_lanes(fn, at)) for at in positions]
            found.append(_Step(fn.counters, every(fn.facts(fn.counters)), pieces))
            strays = (
                z3.Or(first < 0, first + count > length, count < 1, count > at.lanes)
                for (first, count), at in zip(pieces, positions, strict=True)
            )
            overfull.append(z3.And(found[-1].runs, some(strays)))
        return found, overfull

    (first, outside), (second, _) = trace("trip"), trace("other_trip")
    twice = []
    for m, n in combinations_with_replacement(range(len(first)), 2):
        a, b = first[m], second[n]
        distinct = z3.Not(all_equal(a.trips, b.trips)) if m == n else True
        twice.append(
            z3.And(a.runs, b.runs, distinct, *map(some, [s.holders(element) for s in (a, b)]))
        )
    for step in () if each.may_repeat else first:
        holders = [z3.If(holds, 1, 0) for holds in step.holders(element)]
        twice += [z3.And(step.runs, z3.Sum(holders) > 1)] if holders[1:] else []

    part = (length + level.copies - 1) / level.copies
    places = [element - n * part for n in range(level.copies)] if level.spread else [element]
    takes = [z3.And(step.runs, some(step.holders(element))) for step in first]
    pairs = list(zip(first, takes, strict=True))
    guessed = [_at_trips(fn, step, taken, place) for step, taken in pairs for place in places]
    never = [z3.ForAll(s.trips, z3.Not(taken)) if s.trips else z3.Not(taken) for s, taken in pairs]
    missed = z3.And(within(element, length), z3.Not(some(guessed)))
    shown = {"length": length, "element": element}
    cases = [
        Case("a step leaves the axis", z3.And(length >= 0, some(outside)), {"length": length}),
        Case("an element is taken twice", z3.And(length >= 0, some(twice)), shown),
        Case("an element is left out", missed, shown, lambda: never),
    ]
    return Claim(str(each), cases, stands_alone=True)


def _at_trips(fn: TracedFunction, step: _Step, formula: Formula, place: Formula) -> Formula:
    """The formula in the trips that should pass the place, which spares proofs a quantifier."""
    for counter in reversed(step.counters):
        trip = (place - fn.formula(counter.start)) / fn.formula(counter.step)
        formula = z3.substitute(formula, (counter.trip, trip))
    return formula
