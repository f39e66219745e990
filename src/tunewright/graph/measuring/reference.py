"""What a plan is held against: plain NumPy, or if that is too dear, a plan that matches it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tunewright.graph.call import Call
from tunewright.graph.measuring.estimates import nodes_of, numpy_is_affordable
from tunewright.graph.measuring.probing import run_with_jitter
from tunewright.graph.measuring.subject import Subject
from tunewright.graph.nodes import VIEWS, Node
from tunewright.graph.specialisation import Specialisation
from tunewright.graph.tracing import Trace, Unsupported, trace
from tunewright.runtime.devices import backend_for
from tunewright.runtime.execute import MISS, run_program
from tunewright.runtime.measuring.trial import run_spoilt
from tunewright.runtime.program import Program
from tunewright.support.errors import DeviceError, KernelFault, TuneError
from tunewright.tuning import Verdict, check
from tunewright.tuning.checking.amplified import AmplifiedExpectation
from tunewright.tuning.checking.copies import Copies
from tunewright.tuning.checking.spread import Jitter
from tunewright.tuning.checking.validate import Expectation

_REDUCED_EXTENT = 200
_SHALLOW = 24
"""Ops in a row, beyond which rounding may be amplified past any fixed tolerance."""
_HEAD_OUTPUTS = 4


class Mismatch(TuneError):
    """The compiled function does not give what the plain one gives."""


class Reference:
    """`spec` is the plan that stands in for NumPy, if one must."""

    def __init__(self, spec: Specialisation, subject: Subject) -> None:
        self._spec, self.subject = spec, subject
        # A plan may cut a long sum into several kernels, but the reference's error is the whole's.
        self.length = max([_longest_sum(spec.trace), *(c.reduction_length for c in spec.choices)])
        self.is_repeatable = not any(s.call.choices.depends_on_order for s in spec.steps if s.call)
        has_no_meaning = subject.writes_captured and bool(spec.trace.calls)
        self._is_affordable = numpy_is_affordable(spec.trace)
        self._is_plain = self._is_affordable and self.is_repeatable and not has_no_meaning
        self.is_numpy = self._is_plain and not subject.writes_captured
        """Whether its time is that of the user's own function."""

    @cached_property
    def run(self) -> Callable[..., Any]:
        """A function of the subject's arrays."""
        if self._is_plain:
            return self.subject.plain
        default = self._spec.program_with(self._spec.defaults)
        self.require_no_fault(default)
        if not self._is_affordable and not (verdict := self._check_cheaply(default)).ok:
            raise self.mismatch(verdict.reason)
        return self._runner(default)

    def mismatch(self, reason: str) -> Mismatch:
        return Mismatch(f"the compiled {self.subject.name} differs from plain NumPy: {reason}")

    def require_no_fault(self, program: Program) -> None:
        """An index or a kernel's own check may fail, in ways that are the caller's to see."""
        try:
            result = run_program(self.subject.fitted(program), self.subject.copied_leaves())
        except DeviceError:
            raise
        except Exception as problem:
            raise KernelFault(problem) from None
        if result is MISS:
            raise KernelFault(TuneError(f"{self.subject.name} runs in NumPy for these values"))

    def expectation(self, run: Callable[..., Any]) -> Expectation:
        """Calls `run`, which is the reference or a wrapper of it."""
        copies = Copies(self.subject.arrays, None)
        probes = self._jittered if self._is_affordable and not self._spec.trace.calls else None
        # Ranges of values, which explain a step, exist for NumPy's own real types alone.
        is_unordered = any(node.dtype.kind in "cV" for node in self._depths)
        is_deep = max(self._depths.values(), default=0) > _SHALLOW
        kind = AmplifiedExpectation if is_deep or is_unordered else Expectation
        return kind(run, copies, self.length, probes)

    def check(self, spec: Specialisation, program: Program) -> Verdict:
        run = self.subject.call.over_arrays(partial(run_spoilt, self.subject.fitted(program)))
        with np.errstate(all="ignore"):
            expectation = self._expectation
            verdict = expectation.check(run)
        return self.confirmed(verdict, expectation, spec)

    def confirmed(
        self, verdict: Verdict, expectation: Expectation, spec: Specialisation
    ) -> Verdict:
        """Where rounding has hidden much, the start of the graph must match closely as well."""
        if not (verdict.ok and expectation.allowed_amplification) or spec.trace.calls:
            return verdict
        if not (outputs := self._head()) or not self._is_affordable:
            return verdict
        head = replace(self.subject.trace, outputs=outputs, updates=(), finish=None)
        try:
            program = Specialisation(spec.name, head, spec.backend, spec.strategy).program
        except Unsupported:
            return verdict
        call = self.subject.call
        run = partial(run_spoilt, replace(program, watches=()))
        plain = partial(run_with_jitter, head, None)
        probes = partial(_jittered, call, head)
        found = check(
            call.over_arrays(run), call.over_arrays(plain), call.arrays, None, self.length, probes
        )
        return verdict if found.ok else found._replace(reason=f"early on, {found.reason}")

    @cached_property
    def _expectation(self) -> Expectation:
        return self.expectation(self.run)

    @cached_property
    def _depths(self) -> dict[Node, int]:
        depths: dict[Node, int] = {}
        for node in nodes_of(self._spec.trace):
            before = max((depths[operand] for operand in node.operands), default=0)
            depths[node] = before + (bool(node.operands) and node.op not in VIEWS)
        return depths

    def _head(self) -> tuple[Node, ...]:
        """The last real values that are computed before the graph gets deep."""
        depths = self._depths
        if max(depths.values()) <= _SHALLOW:
            return ()
        used = (o for node, depth in depths.items() if depth > _SHALLOW for o in node.operands)
        early = [n for n in dict.fromkeys(used) if 0 < depths[n] <= _SHALLOW and n.op != "host"]
        return tuple(sorted(early, key=depths.__getitem__)[-_HEAD_OUTPUTS:])

    def _jittered(self, jitter: Jitter | None, *arrays: Any) -> Any:
        return _jittered(self.subject.call, self.subject.trace, jitter, *arrays)

    def _runner(self, program: Program) -> Callable[..., Any]:
        fitted = self.subject.fitted(program)
        return self.subject.call.over_arrays(lambda *leaves: run_program(fitted, leaves))

    def _check_cheaply(self, default: Program) -> Verdict:
        """Against NumPy on a corner of the arguments, or else against the interpreter."""
        if verdict := self._check_corner():
            return verdict
        spec = self._spec
        slow = Specialisation(spec.name, self.subject.trace, backend_for("interpreter")).program
        run = self.subject.call.over_arrays(partial(run_spoilt, self.subject.fitted(default)))
        with np.errstate(all="ignore"):
            return self.expectation(self._runner(slow)).check(run)

    def _check_corner(self) -> Verdict | None:
        spec, call, corner = self._spec, self.subject.call, slice(_REDUCED_EXTENT)
        if self.subject.writes_captured:
            return None
        leaves = [
            x[(corner,) * x.ndim + (...,)] if type(x) is np.ndarray else x for x in call.leaves
        ]
        small = call._replace(leaves=leaves)
        try:
            reduced = Specialisation(spec.name, trace(*small), spec.backend, spec.strategy)
            if not numpy_is_affordable(reduced.trace):
                return None
            return Reference(reduced, Subject(reduced, small)).check(reduced, reduced.program)
        except DeviceError:
            raise
        except (Unsupported, Exception):  # It insists on its shapes, or an index no longer fits.
            return None


def _longest_sum(traced: Trace) -> int:
    lengths = [1]
    for node in nodes_of(traced):
        if node.op == "matmul":
            lengths.append(node.operands[0].shape[-1])
        elif node.op == "fold" and node.attribute[0].regroups:
            lengths.append(node.operands[0].shape[node.attribute[1]])
        elif node.op == "reduce" and node.attribute[0] in ("add", "multiply") and node.size:
            lengths.append(node.operands[0].size // node.size)
    return max(lengths)


def _jittered(call: Call, traced: Trace, jitter: Jitter | None, *arrays: Any) -> Any:
    return call.over_arrays(partial(run_with_jitter, traced, jitter))(*arrays)
