"""Says that no execution of a statement is at given coordinates.

That quantifies over all executions. But only one tile of a loop can hold a coordinate, and only one
position in it, so most variables are solved for, and the formula seldom needs a quantifier.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import z3

from tunewright.proofs.execution import Execution
from tunewright.proofs.terms import Formula, OutOfReach, every, variables_in, within


def unreached(
    run: Execution, coordinates: Mapping[str, Formula], target: Mapping[str, Formula]
) -> Formula:
    unknowns = [*(t.variable for t in run.tiles), *(at for _, at in run.positions), *run.witnesses]
    free = {str(variable): variable for variable in unknowns}
    reached = every([*run.facts, *(index == target[x] for x, index in coordinates.items())])
    given, solved = list(run.given), []
    for letter, index in coordinates.items():
        steps = ((axis, at, _step(index, at, free)) for axis, at in reversed(run.positions))
        axis, at, step = next((each for each in steps if each[2]), (None, None, 0))
        if step:
            index = z3.substitute(index, (at, z3.IntVal(0)))
            solved.append((free.pop(str(at)), (target[letter] - index) / step))
        for tile in reversed(run.tiles):
            is_fixed = isinstance(tile.size, int)
            fits = tile.span.axis is axis and step == 1 if step else is_fixed and tile.size == 1
            if fits and _step(index, tile.variable, free) == (tile.size if is_fixed else 1):
                place = z3.simplify(target[letter] - index + tile.start, som=True)
                del free[str(tile.variable)]
                if is_fixed:
                    solved.append((tile.variable, (place - tile.begin) / tile.size))
                else:
                    holds = z3.And(within(place - tile.start, tile.size), tile.start >= tile.begin)
                    given.append(z3.Implies(z3.And(place >= tile.begin, place < tile.end), holds))
                break
    assumed = every(given)
    for _ in solved:  # One solution may mention another's variable.
        reached, assumed = z3.substitute(reached, *solved), z3.substitute(assumed, *solved)
    loose = any(not isinstance(t.size, int) and str(t.variable) in free for t in run.tiles)
    if loose or not variables_in(assumed).isdisjoint(free):
        raise OutOfReach("its tiles, whose size is chosen at run time, do not index the arrays")
    if not free:
        return z3.And(assumed, z3.Not(reached))
    # The instance follows from the quantifier, and spares the solver the search for it.
    guesses = list(_guesses(run, coordinates, target, free))
    likely = reached
    for _ in guesses:
        for pairs in (guesses, *[solved] * len(solved)):
            likely = z3.substitute(likely, *pairs)
    return z3.And(assumed, z3.Not(likely), z3.ForAll(list(free.values()), z3.Not(reached)))


def _guesses(
    run: Execution,
    coordinates: Mapping[str, Formula],
    target: Mapping[str, Formula],
    free: Mapping[str, Formula],
) -> Iterator[tuple[Formula, Formula]]:
    """For each tile that is still free, the one that should hold the coordinate which it moves."""
    for n, tile in enumerate(run.tiles):
        moved = [x for x, index in coordinates.items() if str(tile.variable) in variables_in(index)]
        if str(tile.variable) in free and moved:
            inner = [*(t.variable for t in run.tiles[n + 1 :]), *(at for _, at in run.positions)]
            first, second = (
                z3.substitute(coordinates[moved[0]], *((v, z3.IntVal(k)) for v, k in values))
                for number in (0, 1)
                if (values := [(tile.variable, number), *((v, 0) for v in inner)])
            )
            step = z3.simplify(second - first, som=True)
            if z3.is_int_value(step) or (z3.is_const(step) and tile.size == 1):
                yield tile.variable, (target[moved[0]] - first) / step
            else:
                yield tile.variable, (target[moved[0]] - tile.begin) / tile.size


def _step(index: Formula, variable: Formula, free: Mapping[str, Formula]) -> int:
    """By how much the index grows with a variable that is still free, if by a constant. Else 0."""
    growth = z3.simplify(z3.substitute(index, (variable, variable + 1)) - index, som=True)
    return int(growth.as_long()) if str(variable) in free and z3.is_int_value(growth) else 0
