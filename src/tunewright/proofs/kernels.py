"""Gathers and discharges the claims about one compiled kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tunewright.backends.cpu.backend import CpuBackend
from tunewright.backends.cpu.emit.frame import Job
from tunewright.ir.nodes import Array, Definition, Value
from tunewright.ir.passes.tile_sizes import open_spans, set_tile_sizes
from tunewright.proofs.accesses import bounds_claims, race_claims
from tunewright.proofs.certificate import KernelProof
from tunewright.proofs.claims import Claim, discharge, joined
from tunewright.proofs.cpu.grid import CpuGrid
from tunewright.proofs.cpu.nests import nest_claims
from tunewright.proofs.execution import Code
from tunewright.proofs.preconditions import assume_preconditions, sample_claim
from tunewright.proofs.products import Sum, product_claims, sums_in
from tunewright.proofs.symbols import Symbols
from tunewright.proofs.unclaimed import unclaimed_in
from tunewright.runtime.program import KernelCall

_NARROW_BITS, _WIDE_BITS = 31, 56
_SCHEDULE_IS_EXACT = "the code that runs does just what the kernel's tiles say"
_Sizes = tuple[tuple[Value, int], ...]


class Subject(NamedTuple):
    """A kernel before and after its back end's passes."""

    calls: Sequence[KernelCall]
    """Its launches, with arrays or views and with numbers for arguments."""
    id: str
    compiled: Definition
    job: Job | None
    """The schedule, where the prover can read it."""
    by_hand: bool


def subject_of(calls: Sequence[KernelCall], *, by_hand: bool) -> Subject:
    kernel, backend, candidate, _ = calls[0]
    request = kernel.request(backend, candidate.options)
    if isinstance(backend, CpuBackend) and (job := backend.job(request)):
        return Subject(calls, request.id, job.schedule.definition, job, by_hand)
    definition, tile = kernel.definition, candidate.geometry.tile
    if len(tile) == len(open_spans(definition)):
        definition = set_tile_sizes(definition, tile)
    return Subject(calls, request.id, definition, None, by_hand)


def prove(subject: Subject, seconds: float) -> KernelProof:
    kernel, backend, candidate, _ = subject.calls[0]
    launches = dict.fromkeys(_sizes(kernel.definition, call.arguments) for call in subject.calls)
    samples = [dict((*extents, *numbers)) for extents, numbers in launches]
    symbols = Symbols(samples, _NARROW_BITS if kernel.address_type == "int32" else _WIDE_BITS)
    symbols.name_after_extents(kernel.definition)
    source = Code(kernel.definition, symbols)
    assume_preconditions(source)
    # Claims bring in the sizes that they need, so all are made before any is decided.
    sums = sums_in(source, by_hand=subject.by_hand)
    claims = joined(_claims(subject, source, sums))
    met = sample_claim(source, [extents for extents, _ in launches])
    findings = [discharge(met, symbols, subject.id, seconds)]
    if findings[0].status != "proved":
        # From preconditions that nothing meets, anything would follow.
        doubt = f"the preconditions were not shown to hold: {findings[0].reason}"
        claims = [each if each.stands_alone else each._replace(obstacle=doubt) for each in claims]
    findings += [discharge(claim, symbols, subject.id, seconds) for claim in claims]
    limit = 1 << symbols.limit_bits
    numbers = ((v, t) for v, t in symbols.sizes.items() if not symbols.dimension_of(v))
    bounded = [symbols.names[v] for v, t in numbers if t.high < limit]
    stated = (
        *symbols.preconditions,
        f"{', '.join(['extents', *bounded])} are below 2**{symbols.limit_bits} in magnitude",
        "what it writes overlaps neither itself nor another argument",
    )
    launch = f"{backend.name}:{backend.target}, {candidate.name}"
    unclaimed = unclaimed_in(source, sums)
    return KernelProof(kernel.name, subject.id, launch, stated, tuple(findings), unclaimed)


def _claims(subject: Subject, source: Code, sums: Sequence[Sum]) -> Iterator[Claim]:
    kernel, backend, candidate, _ = subject.calls[0]
    job, symbols = subject.job, source.symbols
    if not job and isinstance(backend, CpuBackend):
        yield Claim(_SCHEDULE_IS_EXACT, (), "this candidate is NumPy's BLAS")
        return
    grid = CpuGrid(job, candidate.geometry.threads, symbols) if job else None
    code = Code(subject.compiled, symbols, grid)
    yield from bounds_claims(code, is_checked=kernel.mode != "unchecked")
    yield from race_claims(code, "parallel")
    # Once points are lanes of one tile, they can no longer be told apart.
    yield from race_claims(source, "points")
    yield from product_claims(sums, code)
    if job and grid:
        yield from grid.claims()
        yield from nest_claims(job, code)
    elif backend.name != "interpreter":
        yield Claim(_SCHEDULE_IS_EXACT, (), "only the CPU's schedules are read below their tiles")


def _sizes(definition: Definition, arguments: Sequence[Any]) -> tuple[_Sizes, _Sizes]:
    """A launch's extents, and its integers."""
    extents: list[tuple[Value, int]] = []
    numbers = []
    for parameter, argument in zip(definition.parameters, arguments, strict=True):
        if isinstance(parameter, Array):
            extents += zip(parameter.shape, argument.shape, strict=False)
        elif parameter.dtype.kind in "biu":
            numbers.append((parameter, int(argument)))
    return tuple(extents), tuple(numbers)
