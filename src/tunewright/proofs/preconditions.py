"""Finds the relations between sizes that a kernel relies on, such as extents that must be equal.

They are read from the kernel as it was written, so that no fault of a later pass can excuse itself.
Only those that the sample meets are assumed. A wrong guess can cost a proof, but not fake one.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence

import z3

from tunewright.ir.analysis import ancestors, is_fixed
from tunewright.ir.nodes import Array, Fail, Loop, Value, defined_in, spans_of
from tunewright.ir.passes.index_ranges import Form, form_of, range_in_tile, range_over, weighted
from tunewright.proofs.claims import Case, Claim
from tunewright.proofs.execution import Code, Execution, Site, guard_of, sites_in
from tunewright.proofs.solver import insist
from tunewright.proofs.symbols import Symbols, is_opaque
from tunewright.proofs.terms import Formula, every

_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "floor_divide": "//", "remainder": "%"}
_SIGNS |= {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_SIGNS |= {"equal": "==", "not_equal": "!=", "bitwise_and": "&", "bitwise_or": "|"}
_ONE: Form = {None: 1}
_TIDYING_SECONDS = 0.2


def chunk_length(index: Value) -> int | None:
    """If the index numbers the chunks of a loop, their length."""
    divides = index.op == "floor_divide" and index.operands[0].op == "bound"
    length = index.operands[1].known if divides else None
    return length if length and length > 0 else None


def assume_preconditions(source: Code) -> None:
    symbols, run = source.symbols, Execution(source)
    for array in source.definition.parameters:
        if isinstance(array, Array):
            extents = [run.formula(extent) for extent in array.shape]
            if any(symbols.dimension_of(e) != (array, n) for n, e in enumerate(array.shape)):
                shape = ", ".join(_spelt(extent, symbols) for extent in array.shape)
                text = f"{array.name} has shape ({shape}{',' * (len(extents) == 1)})"
                known = symbols.preconditions.get(text, True)
                symbols.preconditions[text] = z3.And(known, every(e >= 0 for e in extents))
    shapes = set(symbols.preconditions)
    for statement in source.definition.body:
        if any(sites_in([statement])):
            break
        guard = guard_of(statement)
        if guard and is_fixed(guard) and not is_opaque(run.formula(guard)):
            assert isinstance(statement, Loop)
            kind = next(each.error for each in statement.body if isinstance(each, Fail))
            holds = _spelt(guard.operands[0], symbols) if guard.op == "invert" else None
            text = f"{holds or 'not ' + _spelt(guard, symbols)}, by the kernel's {kind} check"
            symbols.preconditions[text] = z3.Not(run.formula(guard))
    for site in source.sites:
        for index, extent in zip(site.access.indices, site.array.shape, strict=True):
            symbols.preconditions |= _needs(site, index, extent, run)
    _drop_what_follows(symbols, shapes)


def _drop_what_follows(symbols: Symbols, kept: Container[str]) -> None:
    for text in reversed([text for text in symbols.preconditions if text not in kept]):
        formula = symbols.preconditions[text]
        others = [fact for fact in symbols.assumptions() if fact is not formula]
        if insist([*others, z3.Not(formula)], _TIDYING_SECONDS).status == "proved":
            del symbols.preconditions[text]


def sample_claim(source: Code, shapes: Sequence[Sequence[tuple[Value, int]]]) -> Claim:
    """With it proved, the preconditions can be met, and so no other proof is vacuous.

    `shapes` has, for each sample, the arrays' extents as the kernel has them and as they are.
    """
    symbols, run, cases = source.symbols, Execution(source), []
    shown = {symbols.names[value]: term.formula for value, term in symbols.sizes.items()}
    for sample, extents in zip(symbols.samples, shapes, strict=True):
        met = every([*symbols.assumptions(), *(run.formula(v) == length for v, length in extents)])
        broken = z3.And(symbols.at(sample), z3.Not(met))
        cases.append(Case("the arguments break a precondition", broken, shown))
    return Claim("these arguments meet the preconditions", cases, stands_alone=True)


def _needs(site: Site, index: Value, extent: Value, run: Execution) -> dict[str, Formula]:
    symbols, spans = run.code.symbols, [span for loop in site.loops for span in loop.spans]
    options: list[Iterable[tuple[str, Formula]]] = []
    for span in spans:
        if (
            (chunk := chunk_length(index))
            and index.operands[0] is span.start
            and is_fixed(span.end)
        ):
            text = f"{_spelt(extent, symbols)} == ceil({_spelt(span.end, symbols, True)} / {chunk})"
            count = (run.formula(span.end) + chunk - 1) / chunk
            options.append([(text, run.formula(extent) == count)])
    found = range_in_tile(index, site.access.axes, {s.axis for s in spans_of(run.code.definition)})
    for loop in reversed(site.loops):
        found = found and range_over(loop, found, defined_in(loop))
    if found and all(is_fixed(term) for term in (*found.least, *found.greatest) if term):
        end = weighted((found.greatest, 1), (_ONE, 1))
        options += [_relations(form_of(extent), end, run), _relations(found.least, {}, run)]
    else:
        # No range is known, but a stride or a block's length is seldom meant to be negative.
        sources = ancestors([index, *(span.begin for span in spans)], lambda v: v.op != "load")
        numbers = (v for v in sources if v.op == "scalar" and v.dtype.kind == "i")
        options += [_relations({number: 1}, {}, run) for number in numbers]
    met = (next((o for o in each if symbols.holds_in_samples(o[1])), None) for each in options)
    return dict(filter(None, met))


def _relations(larger: Form, smaller: Form, run: Execution) -> Iterator[tuple[str, Formula]]:
    """Ways to say that the first is at least the second, the most natural first."""
    room = weighted((larger, 1), (smaller, -1))
    if all(weight > 0 and (not term or term.op == "extent") for term, weight in room.items()):
        return
    left, right = ({t: s * w for t, w in room.items() if s * w > 0} for s in (1, -1))
    # A size that bounds a rounded form of itself would assume away a ragged edge.
    for side, other in ((left, right), (right, left)):
        if not side.keys().isdisjoint(ancestors(list(filter(None, other)), lambda _: True)):
            return
    texts = [_spelt_form(side, run.code.symbols) for side in (left, right)]
    if len(room) == 2 and all(t and t.op == "extent" and abs(w) == 1 for t, w in room.items()):
        yield " == ".join(sorted(texts)), _sum(room, run) == 0
    yield " >= ".join(texts), _sum(room, run) >= 0


def _sum(form: Form, run: Execution) -> Formula:
    return sum((w * run.formula(term) if term else w for term, w in form.items()), z3.IntVal(0))


def _spelt_form(form: Form, symbols: Symbols) -> str:
    parts = [("" if w == 1 else f"{w} * ") + _spelt(t, symbols, True) for t, w in form.items() if t]
    return " + ".join([*parts, str(form[None])] if None in form else parts) or "0"


def _spelt(value: Value, symbols: Symbols, inner: bool = False) -> str:
    if value.op == "constant":
        return str(value.known)
    if not value.operands:
        symbols.size(value)
        return symbols.names[value]
    if value.op in _SIGNS:
        text = f" {_SIGNS[value.op]} ".join(_spelt(o, symbols, True) for o in value.operands)
        return f"({text})" if inner else text
    operands = ", ".join(_spelt(o, symbols) for o in value.operands if o.dtype.kind in "biu")
    return f"{value.dtype if value.op == 'cast' else value.op}({operands})"
