"""The variables of one kernel's proofs, and what is assumed of them.

Variables are numbered. The user's names appear only in comments and messages.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import count

import z3

from tunewright.ir.nodes import Array, Definition, Value
from tunewright.proofs.terms import Formula, Term, every, range_of, variables_in

Sample = Mapping[Value, int]
"""The extents and integer arguments of one launch."""

_OPAQUE = "any"


class Symbols:
    def __init__(self, samples: Sequence[Sample], limit_bits: int) -> None:
        self.samples = samples
        self.limit_bits = limit_bits
        self.sizes: dict[Value, Term] = {}
        self.names: dict[Value, str] = {}
        self._dimensions: dict[Value, tuple[Array, int]] = {}
        self.preconditions: dict[str, Formula] = {}
        self._numbers = count()

    def name_after_extents(self, definition: Definition) -> None:
        """The planner passes extents as numbers, whose own names mean nothing to the user."""
        for array in (each for each in definition.parameters if isinstance(each, Array)):
            for n, extent in enumerate(array.shape):
                if extent.op == "scalar":
                    self._dimensions.setdefault(extent, (array, n))

    def dimension_of(self, value: Value) -> tuple[Array, int] | None:
        """The array whose extent it is, and along which dimension."""
        return value.attribute if value.op == "extent" else self._dimensions.get(value)

    def fresh(self, kind: str) -> Formula:
        return z3.Int(f"{kind}{next(self._numbers)}")

    def opaque(self) -> Formula:
        """It stands for data, or for anything else that the formulas do not follow."""
        return self.fresh(_OPAQUE)

    def size(self, value: Value) -> Term:
        """An extent or an integer argument."""
        if value not in self.sizes:
            low, high = (0, 1) if value.dtype.kind == "b" else range_of(value.dtype)
            dimension = self.dimension_of(value)
            low = 0 if dimension else low
            limit = (1 << self.limit_bits) - 1
            if all(abs(sample.get(value, limit + 1)) <= limit for sample in self.samples):
                low, high = max(low, -limit), min(high, limit)
            self.sizes[value] = Term(self.fresh("size"), low, high)
            name = f"{dimension[0].name}.shape[{dimension[1]}]" if dimension else value.attribute
            while name in self.names.values():
                name += "'"
            self.names[value] = name
        return self.sizes[value]

    def assumptions(self) -> list[Formula]:
        ranges = (z3.And(size >= low, size <= high) for size, low, high in self.sizes.values())
        return [*ranges, *self.preconditions.values()]

    def at(self, sample: Sample) -> Formula:
        return every(term.formula == sample[v] for v, term in self.sizes.items() if v in sample)

    def holds_in_samples(self, formula: Formula) -> bool:
        for sample in self.samples:
            known = [
                (t.formula, z3.IntVal(sample[v])) for v, t in self.sizes.items() if v in sample
            ]
            if not z3.is_true(z3.simplify(z3.substitute(formula, *known))):
                return False
        return True


def is_opaque(*formulas: Formula) -> bool:
    return any(name.startswith(_OPAQUE) for name in variables_in(*formulas))
