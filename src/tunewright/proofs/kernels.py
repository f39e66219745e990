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
from tunewright.proofs.products import product_claims, sums_in
from tunewright.proofs.symbols import Symbols
from tunewright.runtime.program import KernelCall

_NARROW_BITS, _WIDE_BITS = 31, 56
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
    source = Code(kernel.definition, symbols)
    assume_preconditions(source)
    # Claims bring in the sizes that they need, so all are made before any is decided.
    claims = joined(_claims(subject, source))
    claims.insert(0, sample_claim(source, [extents for extents, _ in launches]))
    findings = [discharge(claim, symbols, subject.id, seconds) for claim in claims]
    limit = 1 << symbols.limit_bits
    bounded = [
        symbols.names[v] for v, t in symbols.sizes.items() if v.op == "scalar" and t.high < limit
    ]
    stated = (
        *symbols.preconditions,
        f"{', '.join(['extents', *bounded])} are below 2**{symbols.limit_bits} in magnitude",
        "what it writes overlaps neither itself nor another argument",
    )
    launch = f"{backend.name}:{backend.target}, {candidate.name}"
    launch += "" if subject.job else " (down to its tiles; the code below them is trusted)"
    return KernelProof(kernel.name, subject.id, launch, stated, tuple(findings))


def _claims(subject: Subject, source: Code) -> Iterator[Claim]:
    kernel, _, candidate, _ = subject.calls[0]
    job, symbols = subject.job, source.symbols
    grid = job and CpuGrid(job, candidate.geometry.threads, symbols)
    code = Code(subject.compiled, symbols, grid)
    yield from bounds_claims(code, is_checked=kernel.mode != "unchecked")
    yield from race_claims(code, "parallel")
    # Once points are lanes of one tile, they can no longer be told apart.
    yield from race_claims(source, "points")
    yield from product_claims(sums_in(source, by_hand=subject.by_hand), code)
    if job and grid:
        yield from grid.claims()
        yield from nest_claims(job, code)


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
