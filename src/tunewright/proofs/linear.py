"""Takes products of two unknowns out of a case, since solvers are erratic with those.

Each becomes a variable, of which just one law is known. That law is itself a case of the claim.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import permutations

import z3

from tunewright.proofs.claims import Case
from tunewright.proofs.terms import Formula, parts_of


def _monotony(x: Formula, xs: Formula, y: Formula, ys: Formula, s: Formula) -> Formula:
    """Of `xs == x * s` and `ys == y * s`."""
    return z3.And(z3.Implies(x == y, xs == ys), z3.Implies(z3.And(x < y, s >= 0), xs + s <= ys))


def linearised(case: Case) -> list[Case]:
    found = parts_of(z3.Z3_OP_MUL, case.violation)
    products = [z3.ArithRef(f.as_ast()) for f in found if f.num_args() == 2]
    hard = [f for f in products if not any(map(z3.is_int_value, f.children()))]
    if not hard:
        return [case]
    factors = {factor.get_id(): factor for f in hard for factor in f.children()}
    multiples: dict[int, list[tuple[Formula, Formula]]] = defaultdict(list)
    for product in products:
        for count, factor in permutations(product.children()):
            multiples[factor.get_id()].append((count, product))
    laws = [
        _monotony(*a, *b, factor)
        for key, factor in factors.items()
        for a, b in permutations([(0, 0), (1, factor), *multiples[key]], 2)
        if not (isinstance(a[0], int) and isinstance(b[0], int))
    ]
    names = [(product, z3.Int(f"product{n}")) for n, product in enumerate(hard)]
    violation = z3.substitute(z3.And(case.violation, *laws), *names)
    x, gap, s = z3.Ints("x gap s")
    law = z3.simplify(_monotony(x, x * s, x + 1 + gap, (x + 1 + gap) * s, s), som=True)
    return [
        Case("multiplication is not monotone", z3.And(gap >= 0, z3.Not(law)), {}),
        case._replace(
            violation=violation, realism=lambda: [*case.realism(), *(p == n for p, n in names)]
        ),
    ]
