"""Launch candidates for the CPU: a few structures, each with the tiles that the model likes best,
and then the neighbours of the best, in which the model is most likely to be wrong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from tunewright.backends.cpu.cost_model import CYCLES_PER_NS, CostModel
from tunewright.backends.cpu.knobs import Knobs
from tunewright.backends.cpu.lane_counts import lane_counts
from tunewright.backends.cpu.schedule.chains import chained_axis
from tunewright.backends.cpu.schedule.turning import turnable_products
from tunewright.backends.cpu.targets import Target
from tunewright.backends.records import Boundedness, Geometry, LaunchCandidate, Options
from tunewright.ir.analysis import written_arrays
from tunewright.ir.nodes import Definition, Loop, Span, Value, walk
from tunewright.ir.passes.block_reductions import blockable_reductions, blocked_axis
from tunewright.ir.passes.paired_dots import narrow_products
from tunewright.ir.passes.tile_sizes import open_spans
from tunewright.ir.products import bare_product
from tunewright.support.system import cache_sizes

_UNMODELLED = 1.02
"""A choice that the model cannot judge is expected to be a little worse than the rule's."""
_FEW_ROWS = 64
"""Up to here, packing a product's operand may cost more than it saves."""
_VERY_FEW_ROWS = 16
_ROWS_AHEAD = 16
_WORTH_THREADS_NS = 100_000
_SOFTMAX_BLOCKS = (256, 96)
"""Whole vectors where the block lies along the lanes, and whole register tiles where across."""


def rank_candidates(
    definition: Definition, target: Target, threads: int, blas: bool
) -> list[LaunchCandidate]:
    lanes = lane_counts(definition, target)
    fixed = [sizes[0] if sizes else None for sizes in lanes]
    ruled = Knobs() if any(fixed) else _chain_knobs(definition, target)
    if ruled.softmax_block:
        fixed = [1 if _is_batch(span, definition) else None for span in open_spans(definition)]
    paired = int(target.multiplies_pairs and bool(narrow_products(definition)))
    plain = _Structure(definition, target, ruled._replace(paired=paired), threads, fixed)
    others = [
        _Structure(definition, target, knobs._replace(paired=paired), threads, fixed)
        for knobs in (() if ruled.changed() else _structures(definition, plain.model))
    ]
    best, *rest = sorted([plain, *others], key=lambda structure: structure.best.score)
    turned = next((each for each in rest if each.knobs.turned), None)
    if turned and turned.model.turned_rows <= _VERY_FEW_ROWS:
        # The model does not see that the others wait for each line of the large matrix.
        turned.best = replace(turned.best, score=best.best.score / _UNMODELLED)
        best, rest = turned, [best, *(each for each in rest if each is not turned)]
    found = [best.best, *best.neighbours()]
    for knobs in _variations(definition, target, best):
        options = Options(best.best.geometry, knobs.changed())
        found.append(replace(best.best, options=options, score=best.best.score * _UNMODELLED))
    tile, best_threads = best.best.geometry
    for position, sizes in enumerate(lanes):
        for size in sizes[1:]:
            geometry = Geometry((*tile[:position], size, *tile[position + 1 :]), best_threads)
            options = best.best.options._replace(geometry=geometry)
            found.append(replace(best.best, options=options, score=best.best.score * _UNMODELLED))
    found += [structure.best for structure in rest]
    if blas and bare_product(definition):
        options = Options(Geometry((), threads), Knobs(blas=1).changed())
        score = best.best.score * _UNMODELLED
        found.append(replace(best.best, options=options, score=score, only_alone=True))
    unique = {candidate.name: candidate for candidate in found} | {best.best.name: best.best}
    return sorted(unique.values(), key=lambda candidate: candidate.score)


def _chain_knobs(definition: Definition, target: Target) -> Knobs:
    """For two products with a softmax between them, which the rules know better than the model."""
    statements = list(walk(definition.body))
    if not any(isinstance(s, Value) and s.op == "exp" for s in statements):
        return Knobs()
    from tunewright.ir.passes.running_maximum import weighted_sums

    chained = int(chained_axis(definition, target) is not None)
    longest = max((match.axis.hint for match in weighted_sums(definition).values()), default=0)
    if longest > _SOFTMAX_BLOCKS[chained] // 2:
        return Knobs(softmax_block=_SOFTMAX_BLOCKS[chained], chained=chained)
    carried = (c.following for s in statements if isinstance(s, Loop) for c in s.carries)
    accumulates = any(o.op == "dot" for following in carried for o in following.operands)
    return Knobs(chained=chained * accumulates)


def _is_batch(span: Span, definition: Definition) -> bool:
    """Whether no operand of any product is shared along it, so that a tile of it saves nothing."""
    dots = (s for s in walk(definition.body) if isinstance(s, Value) and s.op == "dot")
    return all(span.axis in operand.axes for dot in dots for operand in dot.operands)


def _structures(definition: Definition, plain: CostModel) -> Iterator[Knobs]:
    longest = max((blocked_axis(r).hint for r in blockable_reductions(definition)), default=0)
    if turnable_products(definition):
        yield Knobs(turned=1)
    if plain.has_register_tile:
        if plain.product_rows <= _FEW_ROWS or longest <= 256:
            yield Knobs(in_place=1)
        sizes = (256, 512) if longest > 1024 else (256,)
        if not open_spans(definition):
            sizes = (128, 256)  # The tile cannot shrink to fit the cache, so the block may.
        yield from (Knobs(reduction_block=size) for size in sizes if longest > size)
    if plain.reduces_across_rows and longest > 64 and plain.product_rows <= _FEW_ROWS:
        # A few rows at a time, so that memory is read in long runs.
        yield from (Knobs(reduction_block=size, in_place=1) for size in (8, 16))


def _variations(definition: Definition, target: Target, best: _Structure) -> Iterator[Knobs]:
    knobs = Knobs(**dict(best.best.options.knobs))
    if knobs.prefetch:
        yield knobs._replace(prefetch=0)
    if knobs.paired:
        yield knobs._replace(paired=0)
    if best.fixed:
        return
    if knobs.softmax_block or knobs.chained:
        yield from (Knobs(), knobs._replace(chained=0))
        yield from (knobs._replace(softmax_block=knobs.softmax_block * n // 2) for n in (1, 4))
    if best.model.has_register_tile:
        yield knobs._replace(vector_outer=1)
        yield from (knobs._replace(rows=rows) for rows in (4, target.product_tile[0]))
        return
    written = sum(array.hint for array in written_arrays(definition.body))
    if target.architecture == "x86_64" and written > 4 * cache_sizes()[1]:
        yield knobs._replace(stream=1)
    yield from (knobs._replace(unroll=unroll) for unroll in (2, 4, 8, 1))


class _Structure:
    def __init__(
        self,
        definition: Definition,
        target: Target,
        knobs: Knobs,
        threads: int,
        fixed: Sequence[int | None],
    ) -> None:
        self.knobs = knobs
        self.fixed = bool(fixed) and all(fixed)
        self.model = CostModel(definition, target, knobs, fixed)
        self._threads = threads
        if knobs.reduction_block and self.model.multiplies_far_rows(2 * cache_sizes()[1]):
            self.knobs = knobs._replace(prefetch=_ROWS_AHEAD)
        self._prefetches = self.model.pipelines_rows(cache_sizes()[1])
        spans = open_spans(definition)
        self._ladders = [
            [size] if size else _ladder(span.hint, granule)
            for span, granule, size in zip(spans, self.model.granules(), fixed, strict=True)
        ]
        self.best = self._candidate(self._descend(threads), threads)
        if threads > 1 and self.best.score < _WORTH_THREADS_NS and _work_is_known(definition):
            alone = self._candidate(self._descend(1), 1)
            self.best = min(alone, self.best, key=lambda candidate: candidate.score)

    def _descend(self, threads: int) -> list[int]:
        tile = [min(ladder, key=lambda size: abs(size - 64)) for ladder in self._ladders]
        cost = cache(lambda *sizes: self.model.estimate(sizes, threads).cycles)
        cycles = cost(*tile)
        while True:
            moves = [(cost(*moved), moved) for moved in self._moves(tile, True)]
            better, moved = min(moves, default=(cycles, tile))
            if better >= cycles:
                return tile
            cycles, tile = better, moved

    def _moves(self, tile: Sequence[int], far: bool) -> Iterator[list[int]]:
        """One or two rungs along a ladder; with `far` also four, or up one and down another."""

        def moved(sizes: Sequence[int], position: int, rungs: int) -> list[int]:
            ladder = self._ladders[position]
            rung = min(max(ladder.index(sizes[position]) + rungs, 0), len(ladder) - 1)
            return [*sizes[:position], ladder[rung], *sizes[position + 1 :]]

        for position in range(len(tile)):
            yield from (
                moved(tile, position, rungs) for rungs in (-1, 1, -2, 2, -4, 4)[: 6 if far else 4]
            )
            others = [other for other in range(len(tile)) if far and other != position]
            yield from (moved(moved(tile, position, 1), other, -1) for other in others[-2:])

    def neighbours(self) -> Iterator[LaunchCandidate]:
        tile, threads = self.best.geometry
        moves = [self._candidate(moved, threads) for moved in self._moves(tile, False)]
        moves += [self._candidate(tile, count) for count in {1, self._threads} - {threads}]
        close = (move for move in moves if move.score < 2 * self.best.score)
        # Where the model sees no difference, the best must still come first.
        return (replace(c, score=max(c.score, self.best.score)) for c in close)

    def _candidate(self, tile: Sequence[int], threads: int) -> LaunchCandidate:
        estimate = self.model.estimate(tile, threads)
        knobs = self.knobs
        if self._prefetches and tile:
            knobs = knobs._replace(
                prefetch=tile[-1]
            )  # The next tile arrives while this one computes.
        boundedness: Boundedness = "balanced"
        if estimate.compute > 2 * estimate.memory:
            boundedness = "compute-bound"
        elif estimate.memory > 2 * estimate.compute:
            boundedness = "memory-bound"
        return LaunchCandidate(
            Options(Geometry(tuple(tile), threads), knobs.changed()),
            round(estimate.cycles / CYCLES_PER_NS, 1),
            round(estimate.bytes / estimate.groups),
            round(estimate.ops / estimate.groups),
            boundedness,
        )


def _work_is_known(definition: Definition) -> bool:
    """If the data decides how long a loop runs, a few points may be a great deal of work."""
    loops = [statement for statement in walk(definition.body) if isinstance(statement, Loop)]
    counted = all(
        span.end.op in ("constant", "extent")
        for loop in loops
        if not loop.parallel
        for span in loop.spans
    )
    return counted and not any(loop.kind == "while" for loop in loops)


def _ladder(hint: int, granule: int) -> list[int]:
    sizes = [granule]
    while sizes[-1] < hint:
        sizes.append(2 * sizes[-1])
    return sizes
