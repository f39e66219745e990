"""Launch candidates for WebGPU: the tiles, workgroup size and register block that the model likes
best, and then their neighbours, in which it is most likely to be wrong."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from tunewright.backends.gpu.phases import split_phases
from tunewright.backends.records import Boundedness, Geometry, LaunchCandidate, Options
from tunewright.backends.webgpu.adapter import Capabilities
from tunewright.backends.webgpu.cost_model import estimate
from tunewright.backends.webgpu.knobs import Knobs
from tunewright.backends.webgpu.schedule import make_schedule
from tunewright.ir.analysis import power_at_least
from tunewright.ir.nodes import Definition, Value, walk
from tunewright.ir.passes.dead_values import remove_dead_values
from tunewright.ir.passes.tile_sizes import open_spans, set_tile_sizes

_MOST_CANDIDATES = 8
_LONGEST_TILE = 4096
_WORKGROUPS = (64, 128, 256, 512, 1024)
_REGISTERS = (2, 4, 8)

_Choice = tuple[int, ...]
"""A size for each open span, then the workgroup's, then the register block's."""


def rank_candidates(definition: Definition, capabilities: Capabilities) -> list[LaunchCandidate]:
    search = _Search(definition, capabilities)
    best = search.descend()
    top = search.candidate(best)
    others = sorted(map(search.candidate, search.moves(best)), key=lambda each: each.score)
    # An equal score is a choice that the schedule does not use.
    close = [each for each in others if top.score < each.score < 3 * top.score]
    return [top, *close][:_MOST_CANDIDATES]


class _Search:
    def __init__(self, definition: Definition, capabilities: Capabilities) -> None:
        self._definition, self._capabilities = definition, capabilities
        has_dot = any(isinstance(s, Value) and s.op == "dot" for s in walk(definition.body))
        longest = [min(power_at_least(span.hint), _LONGEST_TILE) for span in open_spans(definition)]
        self._ladders = [[1 << n for n in range(size.bit_length())] for size in longest]
        self._ladders.append([size for size in _WORKGROUPS if size <= capabilities.invocations])
        self._ladders.append([*_REGISTERS] if has_dot else [Knobs().registers])
        self.candidate = cache(self._candidate)

    def descend(self) -> _Choice:
        spans = len(self._ladders) - 2
        wanted = [*[1] * spans, *([32, 64] if spans > 1 else [256])][-spans:] if spans else []
        choice = tuple(
            min(ladder, key=lambda size: abs(size - near))
            for ladder, near in zip(self._ladders, [*wanted, 256, Knobs().registers], strict=True)
        )
        while True:
            moves = [*self.moves(choice), *self._far_moves(choice)]
            moved = min(moves, key=lambda each: self.candidate(each).score, default=choice)
            if self.candidate(moved).score >= self.candidate(choice).score:
                return choice
            choice = moved

    def _moved(self, choice: _Choice, position: int, rungs: int) -> _Choice:
        ladder = self._ladders[position]
        rung = min(max(ladder.index(choice[position]) + rungs, 0), len(ladder) - 1)
        return (*choice[:position], ladder[rung], *choice[position + 1 :])

    def moves(self, choice: _Choice) -> list[_Choice]:
        found = (self._moved(choice, n, rungs) for n in range(len(choice)) for rungs in (-1, 1))
        return [each for each in dict.fromkeys(found) if each != choice]

    def _far_moves(self, choice: _Choice) -> Iterator[_Choice]:
        """Three rungs at once, or a tile together with the workgroup that covers it."""
        workgroup = len(choice) - 2
        for position in range(workgroup):
            for rungs in (-1, 1):
                yield self._moved(choice, position, 3 * rungs)
                yield self._moved(self._moved(choice, position, rungs), workgroup, rungs)

    def _candidate(self, choice: _Choice) -> LaunchCandidate:
        *tile, invocations, registers = choice
        knobs, capabilities = Knobs(registers), self._capabilities
        _, phases = split_phases(remove_dead_values(set_tile_sizes(self._definition, tile)))
        estimates = [
            estimate(
                phase.loop, make_schedule(phase, invocations, knobs), invocations, capabilities
            )
            for phase in phases
        ]
        options = Options(Geometry(tuple(tile), invocations), knobs.changed())
        if not estimates:
            return LaunchCandidate(options, 0, 0, 0, "balanced")
        score = sum(each.ns for each in estimates)
        if capabilities.loop_limit:
            # Such a launch would end in an error. Sizes may be larger than their hints.
            excess = 4 * max(each.iterations for each in estimates) / capabilities.loop_limit
            score *= max(excess, 1) ** 2
        main = max(estimates, key=lambda each: each.ns)
        boundedness: Boundedness = "balanced"
        if main.compute_ns > 2 * main.memory_ns:
            boundedness = "compute-bound"
        elif main.memory_ns > 2 * main.compute_ns:
            boundedness = "memory-bound"
        sizes = round(main.bytes_per_group), round(main.ops_per_group)
        return LaunchCandidate(options, round(score, 1), *sizes, boundedness)
