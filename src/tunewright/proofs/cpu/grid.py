"""The claim that the tiles which a launch cuts at run time are as the other proofs take them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import z3

from tunewright.backends.cpu.emit.frame import Job
from tunewright.backends.cpu.emit.grid import cut_into_tiles, enter_tile
from tunewright.backends.cpu.groups import granule_of
from tunewright.backends.cpu.schedule.records import parallel_steps
from tunewright.ir.nodes import Loop, Span, Value, spans_of
from tunewright.proofs.claims import Case, Claim
from tunewright.proofs.cpu.tracing import TracedFrame
from tunewright.proofs.execution import Execution
from tunewright.proofs.symbols import Symbols
from tunewright.proofs.terms import Formula, least


class CpuGrid(NamedTuple):
    job: Job
    threads: int
    symbols: Symbols

    def granule(self, span: Span) -> int:
        return granule_of(span)

    def sizes(self, loop: Loop, run: Execution) -> Mapping[Span, Formula]:
        cuts = self._cuts(loop, run.formula, z3.IntVal(self.threads))
        return {span: size for span, (_, size) in cuts.items()}

    def _cuts(
        self, loop: Loop, scalar: Callable[[Value], Formula], threads: Formula
    ) -> dict[Span, tuple[Formula, Formula]]:
        (spans,) = (s.spans for s in parallel_steps(self.job.schedule.steps) if s.loop is loop)
        frame = TracedFrame(self.job, scalar, threads)
        return {
            span: (frame.fn.formula(cut.tiles), frame.fn.formula(cut.size))
            for span, cut in zip(spans, cut_into_tiles(frame, spans), strict=True)
        }

    def _ragged_edge(self, span: Span) -> Case:
        start, end, size = z3.Ints("start end size")
        frame = TracedFrame(self.job, lambda _: end)
        fn = frame.fn
        enter_tile(frame, span, fn.input(lambda: start), fn.input(lambda: size))
        stop, first, length = (
            fn.formula(frame.scalar(value)) for value in (span.end, span.start, span.axis.length)
        )
        wrong = z3.Or(first != start, length != least(stop - start, size))
        shown = {"start": start, "end": stop, "tile size": size, "length": length}
        violation = z3.And(start < stop, size > 0, wrong)
        return Case(f"a tile of {span.axis.name} has the wrong length", violation, shown)

    def claims(self) -> Iterator[Claim]:
        spans = spans_of(self.job.schedule.definition)
        if edges := [self._ragged_edge(span) for span in spans if span.axis.static is None]:
            yield Claim(
                "each tile is whole, or stops where its loop ends", edges, stands_alone=True
            )
        for step in parallel_steps(self.job.schedule.steps):
            ends: dict[Value, Formula] = defaultdict(lambda: self.symbols.fresh("end"))
            threads = self.symbols.fresh("threads")
            for span, (count, size) in self._cuts(step.loop, ends.__getitem__, threads).items():
                begin, end = (
                    ends[v] if v.known is None else v.known for v in (span.begin, span.end)
                )
                length = z3.IntVal(0) + end - begin
                shown = {"length": length, "threads": threads, "tiles": count, "tile size": size}
                faults = {
                    "the last tile ends early": count * size < length,
                    "a tile starts past the end": z3.And(count > 0, (count - 1) * size >= length),
                    "the tiles are too large": size > span.size,
                    "the tiles have no elements": size < 1,
                    "the tiles are not whole granules": size % granule_of(span) != 0,
                }
                cases = [Case(text, z3.And(threads > 0, f), shown) for text, f in faults.items()]
                text = f"tiles of at most {span.size} cover {span.axis.name}, with any thread count"
                yield Claim(text, cases, stands_alone=True)
