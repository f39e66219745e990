"""Follows a stored value back to the sums that it holds, and those to their terms."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tunewright.ir.analysis import ancestors, is_fixed
from tunewright.ir.nodes import Carry, Loop, Value
from tunewright.ir.ops import POINTWISE
from tunewright.proofs.execution import Code

_ADDITIVE = ("add", "subtract", "cast", "broadcast")
_MOST_ADDENDS = 256


class Route(NamedTuple):
    """The way from a term to its sum."""

    term: Value
    """A dot, a sum over axes, or a product that a loop adds up."""
    factors: tuple[Value, ...]
    loops: tuple[Loop, ...] = ()
    last_only: tuple[Loop, ...] = ()
    """Those in which each iteration replaces the sum."""
    renames: tuple[Value, ...] = ()
    """What gives the sum other axes on its way to the store, outermost first."""
    is_rescaled: bool = False
    """A loop gives the term a weight, which may differ from other terms'."""

    @property
    def loads(self) -> list[Value]:
        found = (v for factor in self.factors for v in ancestors([factor], _is_elementwise))
        return [value for value in found if value.op == "load"]

    @property
    def is_plain_product(self) -> bool:
        return [_bare(factor).op for factor in self.factors] == ["load", "load"]


class Addends(NamedTuple):
    parts: list[Value]
    rescales: bool = False
    """The running sum is multiplied or negated."""


def _bare(factor: Value) -> Value:
    """Without casts, and without weights that are the same for every term."""
    varying = [each for each in factor.operands if not is_fixed(each)]
    is_wrapped = factor.op in ("cast", "broadcast", "multiply") and len(varying) == 1
    return _bare(varying[0]) if is_wrapped else factor


def _is_elementwise(value: Value) -> bool:
    return value.op in POINTWISE or value.op in _ADDITIVE


def _passes_on(value: Value) -> bool:
    """A choice that is made by position drops the sums of some elements, whatever they hold."""
    if value.op == "where":
        test = ancestors(value.operands[:1], lambda _: True)
        return any(part.op == "load" or (part.op == "bound" and part.axes) for part in test)
    return _is_elementwise(value) or value.op == "rename"


def routes_to(stored: Value, code: Code) -> Iterator[list[Route]]:
    """Each sum that goes into the value, whatever elementwise work follows it."""
    roots: list[tuple[Value, tuple[Value, ...]]] = [(stored, ())]
    done = set(roots)
    # The loops around the store may add these up in memory.
    yield [route for route in products_added_in(stored, code) if route.is_plain_product]
    for root, renames in roots:
        parts = ancestors([root], lambda value: value.op in _ADDITIVE)
        leaves = [part for part in parts if part.op not in _ADDITIVE]
        routes = (route for leaf in leaves for route in _routes(leaf, code, in_loop=False))
        yield [route._replace(renames=renames) for route in routes]
        for leaf in leaves:
            passed = (*renames, leaf) if leaf.op == "rename" else renames
            for operand in leaf.operands if _passes_on(leaf) else ():
                roots += [] if (operand, passed) in done else [(operand, passed)]
                done.add((operand, passed))


def products_added_in(total: Value, code: Code) -> list[Route]:
    """Those of single elements, as often as it holds each."""
    parts = (addends_of(total, None, code) or Addends([])).parts
    return [Route(part, part.operands[:2]) for part in parts if part.op in ("multiply", "fma")]


def _paired_routes(dot: Value) -> list[Route]:
    """Each word holds two factors, as `low & 0xFFFF | high << 16`."""
    words = [word.operands for word in dot.operands if word.op == "bitwise_or"]
    shapes = [[(half.op, half.operands[-1].known) for half in word] for word in words]
    if shapes != 2 * [[("bitwise_and", 0xFFFF), ("left_shift", 16)]]:
        return []
    return [Route(dot, tuple(word[n].operands[0] for word in words)) for n in range(2)]


def _routes(value: Value, code: Code, *, in_loop: bool) -> list[Route]:
    if value.op == "dot":
        return _paired_routes(value) if value.attribute else [Route(value, value.operands)]
    if value.op == "reduce" and value.attribute == "add":
        (term,) = value.operands
        return [Route(value, term.operands if term.op == "multiply" else (term,))]
    if in_loop and value.op in ("multiply", "fma"):
        route = Route(value, value.operands[:2])
        if route.is_plain_product:
            return [route]
        scaled = [_routes(factor, code, in_loop=True) for factor in route.factors]
        varies = not any(map(is_fixed, route.factors))
        return [] if all(scaled) else _rescaled(scaled[0] + scaled[1], varies)
    loop, carry = code.carries.get(value, (None, None))
    if not loop or not carry or value is not carry.final or loop.kind not in ("tiles", "if"):
        return []
    running = _running(loop, carry, code)
    addends = addends_of(carry.following, running, code)
    if addends is None:
        return []
    kept = running in addends.parts
    initial = addends_of(carry.initial, carry.current, code) or Addends([])
    before = [route for part in initial.parts for route in _routes(part, code, in_loop=in_loop)]
    # Another carry may hand the sum on.
    carried = sources_of(carry.following, code).intersection(c.current for c in loop.carries)
    if not kept and (before or carried or loop.kind == "if"):
        return []
    inside = [
        route._replace(loops=(loop, *route.loops), last_only=route.last_only + (loop,) * (not kept))
        for addend in addends.parts
        if addend is not running
        for route in _routes(addend, code, in_loop=True)
    ]
    return _rescaled([*before, *inside], addends.rescales)


def _running(loop: Loop, carry: Carry, code: Code) -> Value:
    """The carry as the body knows it. A branch runs at most once, so it may use the first value."""
    is_named = loop.kind != "if" or carry.current in sources_of(carry.following, code)
    return carry.current if is_named else carry.initial


def _rescaled(routes: list[Route], are_rescaled: bool) -> list[Route]:
    return [route._replace(is_rescaled=route.is_rescaled or are_rescaled) for route in routes]


def addends_of(root: Value, current: Value | None, code: Code) -> Addends | None:
    """The parts of a running sum, which may be rescaled. None if it is something else."""

    def holds_sum(value: Value) -> bool:
        return current is not None and current in sources_of(value, code)

    addends, pending, running, rescales = [], [root], 0, False
    while pending:
        value = pending.pop()
        loop, carry = code.carries.get(value, (None, None))
        if value.op in _ADDITIVE:
            pending += value.operands
            rescales |= value.op == "subtract" and holds_sum(value.operands[1])
        elif value.op in ("multiply", "fma") and sum(map(holds_sum, value.operands[:2])) == 1:
            pending += [*filter(holds_sum, value.operands[:2]), *value.operands[2:]]
            rescales = True
        elif value.op == "fma" and not any(map(holds_sum, value.operands[:2])):
            addends.append(value)
            pending.append(value.operands[2])
        elif value is current or not holds_sum(value):
            addends.append(value)
            running += value is current
        elif current and loop and carry and _routes(value, code, in_loop=True):
            # An inner loop that carries the sum on.
            start = addends_of(carry.initial, current, code) or Addends([])
            inner = _running(loop, carry, code)
            onward = addends_of(carry.following, inner, code) or Addends([])
            handed_on = current in start.parts and inner in onward.parts
            rescales |= start.rescales or onward.rescales
            addends += [value, current] if handed_on else [value]
            running += handed_on
        else:
            return None
        if len(addends) + len(pending) > _MOST_ADDENDS:
            return None
    return Addends(addends, rescales) if running <= 1 else None


def sources_of(value: Value, code: Code) -> set[Value]:
    """What it is made from, also through the start of an inner loop."""
    found = set(ancestors([value], lambda _: True))
    for part in list(found):
        _, carry = code.carries.get(part, (None, None))
        if carry and part is carry.final:
            found |= sources_of(carry.initial, code)
    return found
