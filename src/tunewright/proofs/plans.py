"""Proves each kernel of a call, and what joins them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import z3

from tunewright.ir.nodes import Array
from tunewright.proofs.certificate import Certificate, KernelProof
from tunewright.proofs.claims import Case, Claim, discharge, subscripts
from tunewright.proofs.execution import Code
from tunewright.proofs.kernels import prove, subject_of
from tunewright.proofs.products import Sum, sums_in
from tunewright.proofs.symbols import Symbols
from tunewright.proofs.terms import Formula, every, some, within
from tunewright.runtime.inspection import Inspection
from tunewright.runtime.program import KernelCall, View
from tunewright.support.digest import digest


def prove_all(inspection: Inspection, seconds: float) -> Certificate:
    launches: dict[tuple[str, bool], list[KernelCall]] = defaultdict(list)
    for number, call in enumerate(inspection.calls):
        request = call.kernel.request(call.backend, call.candidate.options)
        launches[request.id, number in inspection.by_hand].append(call)
    proofs = [
        prove(subject_of(calls, by_hand=by_hand), seconds)
        for (_, by_hand), calls in launches.items()
    ]
    symbols = Symbols((), 0)
    if claims := list(_plan_claims(inspection, symbols)):
        plan_id = digest("plan", *(proof.id for proof in proofs))
        findings = tuple(discharge(claim, symbols, plan_id, seconds) for claim in claims)
        proofs.append(KernelProof("the plan", plan_id, "this call's shapes", (), findings))
    return Certificate(inspection.name, tuple(proofs))


def _plan_claims(inspection: Inspection, symbols: Symbols) -> Iterator[Claim]:
    for reason in inspection.uncompiled:
        yield Claim("all of the function is compiled", (), f"NumPy runs it: {reason}")
    if inspection.as_tasks:
        reason = "the kernels are proved one by one, and not as the one launch that joins them"
        yield Claim("each task waits for those whose memory it shares", (), reason)
    arguments = (argument for call in inspection.calls for argument in call.arguments)
    views = list(dict.fromkeys(a for a in arguments if type(a) is View))
    if views:
        cases = [_escape(view, *inspection.slots[view.slot], symbols) for view in views]
        yield Claim("each array that a kernel is given lies in the memory meant for it", cases)
        yield from _partial_sum_claims(inspection, symbols)


def _escape(view: View, name: str, memory: Any, symbols: Symbols) -> Case:
    reach = [stride * (n - 1) for n, stride in zip(memory.shape, memory.strides, strict=True)]
    low, high = (sum(pick(each, 0) for each in reach) for pick in (min, max))
    high = high + memory.dtype.itemsize if math.prod(memory.shape) else low
    indices, inside, byte = _element(view, symbols)
    outside = z3.Or(byte < low, byte + view.dtype.itemsize > high)
    return Case(f"a view leaves {name}", z3.And(inside, outside), subscripts(name, indices))


def _element(view: View, symbols: Symbols) -> tuple[list[Formula], Formula, Formula]:
    """Any element of the view: its indices, that they are in range, and its offset in bytes."""
    indices = [symbols.fresh("at") for _ in view.shape]
    byte = sum(map(lambda i, s: i * s, indices, view.strides), z3.IntVal(view.offset))
    return indices, every(map(within, indices, view.shape)), byte


def _partial_sum_claims(inspection: Inspection, symbols: Symbols) -> Iterator[Claim]:
    """A split sum is right if a later kernel adds up the very chunks that the first one wrote."""
    calls, seen = inspection.calls, set()
    sums: dict[str, list[Sum]] = {}
    for call in calls:
        if call.kernel.id not in sums:
            definition = call.kernel.definition
            sums[call.kernel.id] = sums_in(Code(definition, Symbols((), 0)), by_hand=False)
    for number, call in enumerate(calls):
        for split in sums[call.kernel.id] if number not in inspection.by_hand else ():
            letters, written = split.pattern.letters[0], _view(call, split.pattern.arrays[0])
            if "*" not in letters or not split.is_product or written in seen:
                continue
            seen.add(written)
            text = (
                f"each partial sum of {call.kernel.name} is added to its own element exactly once"
            )
            reader = next((c for c in calls[number + 1 :] if written.slot in c.slots), None)
            cases = [
                _mismatch(written, letters.index("*"), view, own.index(summed[0]), symbols)
                for each in (sums[reader.kernel.id] if reader else ())
                for array, own in zip(*(part[1:] for part in each.pattern[:2]), strict=True)
                if reader and (view := _view(reader, array)).slot == written.slot
                if len(summed := [x for x in own if x not in each.pattern.letters[0]]) == 1
            ]
            yield Claim(text, cases, "" if cases else "the prover cannot follow their next reader")


def _view(call: KernelCall, array: Array) -> View:
    parameters = call.kernel.definition.parameters
    view = call.arguments[parameters.index(array)]
    assert isinstance(view, View)
    return view


def _mismatch(written: View, chunks: int, read: View, summed: int, symbols: Symbols) -> Case:
    """Both views must have the same chunks, and the same bytes in each."""

    def first_chunk(view: View, dimension: int) -> View:
        shape = tuple(1 if n == dimension else extent for n, extent in enumerate(view.shape))
        return view._replace(shape=shape)

    one, other = first_chunk(written, chunks), first_chunk(read, summed)
    indices, inside, byte = _element(one, symbols)
    # The reader's indices for that byte, taking the longest strides first.
    rest, found = byte - other.offset, []
    for stride, extent in sorted(zip(other.strides, other.shape, strict=True), reverse=True):
        if extent > 1:
            found.append(within(rest / stride, extent))
            rest %= stride
    differ = [
        z3.IntVal(written.shape[chunks]) != read.shape[summed],
        z3.IntVal(written.strides[chunks]) != read.strides[summed],
        z3.IntVal(math.prod(one.shape)) != math.prod(other.shape),
        z3.Not(every([*found, rest == 0])),
    ]
    violation = z3.And(inside, some(differ))
    return Case("the partial sums are read amiss", violation, subscripts("partial sum", indices))
