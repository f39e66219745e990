"""One traced signature of a function, and the strategy that serves it for now."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from tunewright.backends.protocol import Backend
from tunewright.graph.call import Call
from tunewright.graph.measuring import cost_model, plan_records
from tunewright.graph.measuring.estimates import warranted_bytes
from tunewright.graph.measuring.plan_key import plan_key
from tunewright.graph.specialisation import Specialisation
from tunewright.graph.strategies import DEFAULT_STRATEGY, NUMPY, POLICIES, Strategy, runs_as_tasks
from tunewright.graph.tracing import Trace, Unsupported
from tunewright.ir.contracts import Optimisation
from tunewright.runtime.program import Program
from tunewright.support import settings
from tunewright.tuning import TuningRecord

_WORTH_COMPARING_NS, _PER_STEP_NS = 50e6, 5e6
"""Planning every strategy pays only for a call that takes this long, and this much more a step."""
_CLEAR_GAIN = 0.8


@dataclass
class Terms:
    """What all the variants of one function have in common."""

    name: str
    pinned: str | None
    allows_numpy: bool
    blocked: Optimisation | None = None
    """The strategy that was asked for, if it is for another domain."""
    numpy_was_faster: dict[str, bool] = field(default_factory=dict)
    """By plan key, the outcome of the quick comparison that comes before any tuning."""


class Variant:
    def __init__(self, terms: Terms, call: Call, trace: Trace, backend: Backend) -> None:
        self.terms, self.trace, self.backend = terms, trace, backend
        self._plain = call.on_leaves()
        self.was_reused = False
        self.is_settled = False
        """Set when tuning has proved impossible."""
        self.record = None if settings.current().tune == "off" else self.stored()
        self._watches = (settings.watch(), *trace.watches)
        self.spec = self._planned()

    @cached_property
    def key(self) -> str:
        pinned = self.terms.pinned
        return plan_key(self.trace, self.backend) + (f" {pinned}" if pinned else "")

    @property
    def strategies(self) -> list[Strategy]:
        """Those that it may use. The first is the one to use without any measurement."""
        if pinned := self.terms.pinned:
            return [Strategy(pinned, POLICIES[pinned])]
        most_fused_first = (Strategy(*each) for each in reversed(POLICIES.items()))
        distinct = (
            each
            for each in most_fused_first
            if not each.policy.run_as_tasks or runs_as_tasks(each.policy, self.backend)
        )
        return list(dict.fromkeys([DEFAULT_STRATEGY, *distinct]))

    @property
    def allows_numpy(self) -> bool:
        return self.terms.allows_numpy and self.backend.memory() is None

    @property
    def runs_in_numpy(self) -> bool:
        if self.record:
            return self.record.selected == NUMPY and self.allows_numpy
        outcomes = self.terms.numpy_was_faster
        return bool(outcomes) and settings.current().tune == "auto" and bool(outcomes.get(self.key))

    @property
    def is_tuned(self) -> bool:
        if self.is_settled or self.record is None:
            return self.is_settled or not self.spec.steps
        untuned = plan_records.left_untuned(self.record)
        pairs = zip(self.spec.choices, self.spec.records, strict=True)
        return self.runs_in_numpy or all(c.is_final(r) or c.key in untuned for c, r in pairs)

    @property
    def program(self) -> Program:
        return self._plain_program if self.runs_in_numpy else self.spec.program

    @cached_property
    def _plain_program(self) -> Program:
        """Guards, and no launches: the function itself makes the result."""
        trace, function = self.trace, self._plain
        derived = trace.derive, trace.derived_count
        return Program(trace.guards, self._watches, trace.captured, *derived, (), (), (), function)

    def stored(self) -> TuningRecord | None:
        return plan_records.lookup(self.key, self.backend)

    def under(self, strategy: Strategy) -> Specialisation:
        if "spec" in vars(self) and self.spec.strategy == strategy:
            return self.spec
        return Specialisation(self.terms.name, self.trace, self.backend, strategy)

    def adopt(self, record: TuningRecord) -> None:
        self.spec, self.record = self.under(plan_records.strategy_of(record)), record

    def refresh(self) -> None:
        """Takes up the records that another function, thread or process has made meanwhile."""
        if not self.is_tuned:
            if record := self.stored():
                self.adopt(record)
            self.spec.refresh()

    def _planned(self) -> Specialisation:
        if self.record:
            with suppress(Unsupported):  # The record may be for another size of the class.
                return self.under(plan_records.strategy_of(self.record))
        return self._best_by_estimate(self.under(self.strategies[0]))

    def _best_by_estimate(self, default: Specialisation) -> Specialisation:
        """Only a model that measurements have corrected may overrule the default."""
        least_ns = _WORTH_COMPARING_NS + _PER_STEP_NS * len(default.steps)
        if sum(candidate.score for candidate in default.selected) < _WORTH_COMPARING_NS:
            return default
        if not (factors := cost_model.corrections(self.backend)):
            return default
        best, to_beat = default, _CLEAR_GAIN * cost_model.estimate(default.scores(), factors)
        # The model sums kernels, so it cannot tell what tasks would gain.
        rivals = [each for each in self.strategies[1:] if not each.policy.run_as_tasks]
        for strategy in rivals if to_beat > least_ns else ():
            with suppress(Unsupported):
                rival = self.under(strategy)
                estimate = cost_model.estimate(rival.scores(), factors)
                if estimate < to_beat and rival.peak_bytes() <= self.most_bytes(default):
                    best, to_beat = rival, estimate
        return best

    def most_bytes(self, default: Specialisation) -> int:
        """The memory that a rival of the default plan may need."""
        return max(warranted_bytes(self.trace), 2 * default.peak_bytes())
