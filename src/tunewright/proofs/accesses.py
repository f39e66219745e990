"""Claims about a kernel's arrays: indices are in range, and parallel work does not meet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations_with_replacement, product

import z3

from tunewright.ir.analysis import ancestors
from tunewright.ir.nodes import Array, Loop, LoopKind, Store, Value
from tunewright.proofs.claims import Case, Claim, subscripts
from tunewright.proofs.execution import Code, Site
from tunewright.proofs.terms import all_equal, every, some, within


def _by_array(code: Code) -> dict[Array, list[Site]]:
    sites = defaultdict(list)
    for site in code.sites:
        sites[site.array].append(site)
    return sites


def bounds_claims(code: Code, *, is_checked: bool) -> Iterator[Claim]:
    for array, sites in _by_array(code).items():
        text = f"every access to {array.name} is in bounds"
        from_data = [site for site in sites if _reads_data(site.access.indices)]
        if plain := [site for site in sites if site not in from_data and array.shape]:
            qualified = f"{text}, where its index is not read from memory" if from_data else text
            yield Claim(qualified, [_out_of_bounds(code, site) for site in plain])
        if from_data:
            checked = all(site.access.site for site in from_data) and is_checked
            note = "; it is checked at run time" if checked else ""
            yield Claim(text, (), f"an index depends on data{note}")


def _reads_data(indices: tuple[Value, ...]) -> bool:
    return any(value.op == "load" for value in ancestors(indices, lambda _: True))


def _out_of_bounds(code: Code, site: Site) -> Case:
    run, point = code.reach(site)
    indices = run.indices(site.access, point)
    inside = every(map(within, indices, map(run.formula, site.array.shape)))
    kind = "write" if isinstance(site.access, Store) else "read"
    fault = f"a {kind} is out of range" + (f", in {site.access.site}" if site.access.site else "")
    violation = z3.And(run.conditions, z3.Not(inside))
    return Case(fault, violation, subscripts(site.array.name, indices), run.realism)


def race_claims(code: Code, kind: LoopKind) -> Iterator[Claim]:
    """Atomics may meet each other."""
    units = "grid points" if kind == "points" else "parallel tiles"
    for array, sites in _by_array(code).items():
        stores = [site for site in sites if isinstance(site.access, Store)]
        loads = [site for site in sites if site not in stores]
        pairs = {
            "write the same element": combinations_with_replacement(stores, 2),
            "read and write the same element": product(loads, stores),
        }
        for what, candidates in pairs.items():
            cases = [
                _meeting(code, a, b, loop, f"two {units} {what}")
                for a, b in candidates
                if not (_is_atomic(a) and _is_atomic(b))
                for loop in a.loops
                if loop.kind == kind and loop.spans and loop in b.loops
            ]
            if cases:
                proviso = ", unless both do so atomically" if any(map(_is_atomic, sites)) else ""
                yield Claim(f"{units} never {what} of {array.name}{proviso}", cases)


def _is_atomic(site: Site) -> bool:
    return isinstance(site.access, Store) and site.access.atomic is not None


def _meeting(code: Code, first: Site, second: Site, loop: Loop, fault: str) -> Case:
    (a, here), (b, there) = code.reach(first), code.reach(second)
    indices = a.indices(first.access, here)
    same_element = all_equal(indices, b.indices(second.access, there))
    outer, pairs = first.loops[: first.loops.index(loop)], a.shared_tiles(b)
    together = every(x.variable == y.variable for x, y in pairs if x.loop in outer)
    apart = some(x.variable != y.variable for x, y in pairs if x.loop is loop)
    violation = z3.And(a.conditions, b.conditions, a.beside(b), together, apart, same_element)
    shown = subscripts(first.array.name, indices) | a.starts("first ") | b.starts("second ")
    return Case(fault, violation, shown, lambda: [*a.realism(), *b.realism()])
