"""Ranks the ways to run a kernel on a GPU."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tunewright.backends.gpu.phases import Phase, split_phases
from tunewright.backends.records import Boundedness, Geometry, LaunchCandidate, Options
from tunewright.backends.triton.cost_model import LAUNCH_NS, estimate
from tunewright.backends.triton.knobs import Knobs, Plan
from tunewright.backends.triton.lowering import lower
from tunewright.backends.triton.schedule.splitting import SHORTEST_PIECE, splittable_reductions
from tunewright.backends.triton.targets import MOST_RESIDENT_GROUPS
from tunewright.backends.triton.tilings import Choice, Tilings
from tunewright.ir.analysis import power_at_most
from tunewright.ir.nodes import Definition
from tunewright.ir.passes.block_reductions import blocked_axis
from tunewright.ir.products import bare_product

_MOST_CANDIDATES, _MOST_OF_A_TILE, _VARIED = 14, 3, 3
_BAND, _GROUPS_WANTED = 8, 4
_BLAS_SHARE = 0.9
"""The vendor's kernels are expected to be a little faster than our best."""


def rank_candidates(
    definition: Definition, plan: Plan, *, blas: bool, interpreted: bool
) -> list[LaunchCandidate]:
    ranker, tilings = _Ranker(definition, plan), Tilings(definition, plan)
    if interpreted:
        first = tilings.for_interpreter()
        best = ranker.candidate(first)
        # Nothing is faster there, but the other forms of a kernel should be able to run.
        found = [best, *(ranker.candidate(c, best.score) for c in ranker.variations(first))]
    else:
        choices = sorted(dict.fromkeys(tilings.for_device()), key=ranker.score)
        # Tiles that are too few by themselves may be the best once they are split.
        splits = [split for choice in _spaced(choices) for split in ranker.splits(choice)]
        choices = sorted([*choices, *splits], key=ranker.score)
        varied = [other for choice in choices[:_VARIED] for other in ranker.variations(choice)]
        choices = sorted(
            dict.fromkeys([*_spaced(choices)[:_MOST_CANDIDATES], *varied]), key=ranker.score
        )
        found = [ranker.candidate(choice) for choice in choices]
    if blas and bare_product(definition, halves=True):
        best, options = found[0], Options(Geometry((), 1), Knobs(blas=1).changed())
        score = found[-1].score if interpreted else best.score * _BLAS_SHARE
        figures = best.bytes_per_group, best.ops_per_group, best.boundedness
        found.append(LaunchCandidate(options, score, *figures))
    return sorted(found, key=lambda candidate: candidate.score)


def _spaced(choices: list[Choice]) -> list[Choice]:
    """The model is rough, so no one tile may crowd out the others."""
    return [
        choice
        for n, choice in enumerate(choices)
        if sum(tile == choice[0] for tile, _ in choices[:n]) < _MOST_OF_A_TILE
    ]


class _Ranker:
    def __init__(self, definition: Definition, plan: Plan) -> None:
        self._definition, self._plan = definition, plan
        self._lowered: dict[Choice, list[Phase]] = {}
        self._candidates: dict[Choice, LaunchCandidate] = {}
        lengths = (blocked_axis(each).hint for each in splittable_reductions(definition))
        self._most_pieces = min(lengths, default=0) // SHORTEST_PIECE

    def score(self, choice: Choice) -> float:
        return self.candidate(choice).score

    def candidate(self, choice: Choice, score: float | None = None) -> LaunchCandidate:
        if choice not in self._candidates:
            tile, knobs = choice
            plan = self._plan._replace(knobs=knobs)
            estimates = [estimate(phase, plan) for phase in self._phases(choice)]
            _, moved, ops, share = max(estimates, default=(0, 0, 0, 1))
            bound: Boundedness = (
                "memory-bound" if share > 0.6 else "compute-bound" if share < 0.4 else "balanced"
            )
            score = score or max(sum(each.nanoseconds for each in estimates), LAUNCH_NS)
            options = Options(Geometry(tile, plan.threads), knobs.changed())
            self._candidates[choice] = LaunchCandidate(options, score, moved, ops, bound)
        return self._candidates[choice]

    def splits(self, choice: Choice) -> Iterator[Choice]:
        wanted = _GROUPS_WANTED * self._plan.target.processors // self._groups(choice)
        pieces = power_at_most(min(wanted, self._most_pieces))
        if pieces > 1:
            yield choice[0], choice[1]._replace(split=pieces)

    def variations(self, choice: Choice) -> Iterator[Choice]:
        """The same tiles in another order, in a persistent grid, or split."""
        tile, knobs = choice
        loops = [phase.loop for phase in self._phases(choice) if phase.loop]
        grids = [[math.ceil(s.hint / (s.size or 1)) for s in loop.spans] for loop in loops]
        if knobs.stages > 1 and any(len(grid) > 1 and min(grid[-2:]) > 1 for grid in grids):
            knobs = knobs._replace(band=_BAND)
            yield tile, knobs
        threads = knobs.warps * self._plan.target.warp_size
        fitting = min(self._plan.target.resident_threads // threads, MOST_RESIDENT_GROUPS)
        resident = 1 if knobs.stages > 1 else fitting
        if self._groups(choice) > resident * self._plan.target.processors:
            yield tile, knobs._replace(persistent=resident)
        if not knobs.split:
            yield from self.splits(choice)

    def _groups(self, choice: Choice) -> int:
        grids = (phase.loop.spans for phase in self._phases(choice) if phase.loop)
        counts = (math.prod(math.ceil(s.hint / (s.size or 1)) for s in spans) for spans in grids)
        return max([1, *counts])

    def _phases(self, choice: Choice) -> list[Phase]:
        tile, knobs = choice
        key = tile, Knobs(split=knobs.split, softmax_block=knobs.softmax_block)
        if key not in self._lowered:
            self._lowered[key] = split_phases(*lower(self._definition, *key))[1]
        return self._lowered[key]
