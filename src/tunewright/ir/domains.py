"""What the op table's ops provide on bools, on wrapping integers and on floats.

A law is "proved" only if the tests have a solver prove it, for each dtype of the domain. In a law
of floats all NaNs count as equal, and so do the two zeros, between which NumPy chooses freely too.
"""

from __future__ import annotations

from functools import cache

from tunewright.ir.contracts import Contract, Domain, Guarantee
from tunewright.ir.dtypes import DType
from tunewright.ir.ops import POINTWISE, REDUCTIONS, Law, PointwiseOp

UP_TO_ROUNDING = "up to rounding"

_PROVED, _TESTED = Guarantee("proved"), Guarantee("tested")
_ROUNDED = frozenset(
    {"add", "subtract", "multiply", "divide", "sqrt", "fma", "ldexp", "floor_divide", "remainder"}
)
_TOO_DEEP_TO_PROVE = frozenset({"gcd"})


def domain_of(dtype: DType) -> Domain:
    return _domain("b" if dtype.kind == "b" else "i" if dtype.kind in "iu" else "f")


@cache
def _domain(kind: str) -> Domain:
    name, kinds = {"b": ("bools", "b"), "i": ("wrapping integers", "iu"), "f": ("floats", "f")}[
        kind
    ]
    ops = (op for op in POINTWISE.values() if not set(kinds).isdisjoint(op.kinds))
    found = {(op.name, c): given for op in ops for c, given in _provided(op, kind == "f").items()}
    return Domain(name, found)


def _provided(op: PointwiseOp, on_floats: bool) -> dict[Contract, Guarantee]:
    error = _error(op) if on_floats else None
    found = {
        Contract.LOCAL: _TESTED,
        Contract.DETERMINISTIC: _TESTED,
        Contract.APPROXIMATE if error else Contract.EXACT: _TESTED,
        Contract.KEEPS_PRECISION: Guarantee("tested", error),
    }
    exactly = _TESTED if op.name in _TOO_DEEP_TO_PROVE else _PROVED
    regrouped = Guarantee("tested", UP_TO_ROUNDING) if error else exactly
    for law in op.laws:
        found[Contract[str(law.name)]] = regrouped if law is Law.ASSOCIATIVE else exactly
    if op.name in REDUCTIONS:
        found[Contract.IDENTITY] = exactly
    if op.name == "multiply":
        found[Contract.DISTRIBUTIVE] = regrouped
    return found


def _error(op: PointwiseOp) -> str | None:
    if op.name in _ROUNDED:
        return UP_TO_ROUNDING
    return "within 4 ULP" if op.is_elementary else None
