"""The running state of a scan at one point of its other axes."""

from __future__ import annotations

from tunewright.backends.cpu.emit.frame import Frame
from tunewright.backends.cpu.llvm.types import Reg, constant
from tunewright.backends.cpu.math import lower_pointwise, register_type
from tunewright.ir.nodes import Value
from tunewright.ir.ops import REDUCTIONS


class Running:
    """`lanes` is more than one where the vector lies across the scanned axis."""

    def __init__(self, frame: Frame, scan: Value, lanes: int) -> None:
        self._frame = frame
        self._dtype = scan.dtype
        self._reduction = REDUCTIONS[scan.attribute[0]]
        identity = self._reduction.identity(scan.dtype)
        self._identity = -0.0 if scan.dtype.kind == "f" and identity == 0 else identity
        start = constant(self._identity, register_type(scan.dtype).times(lanes))
        self._so_far = frame.fn.variable(start)

    def _join(self, earlier: Reg, later: Reg) -> Reg:
        fn, target, combine = self._frame.fn, self._frame.job.target, self._reduction.combine
        return lower_pointwise(fn, target, combine, self._dtype, [earlier, later])

    def take(self, term: Reg) -> Reg:
        self._so_far.set(self._join(self._so_far.get(), term))
        return self._so_far.get()

    def take_along(self, terms: Reg, lanes: int) -> Reg:
        """Consecutive terms. Each round joins every lane with one twice as far back as the last."""
        fn, distance = self._frame.fn, 1
        terms = fn.splat(terms, lanes)
        nothing = constant(self._identity, terms.type)
        while distance < lanes:
            back = range(lanes - distance, 2 * lanes - distance)
            terms = self._join(fn.shuffle(nothing, terms, back), terms)
            distance *= 2
        before = self._so_far.get()
        self._so_far.set(self._join(before, fn.extract(terms, lanes - 1)))
        return self._join(before, terms)
