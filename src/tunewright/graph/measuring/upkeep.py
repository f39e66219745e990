"""Decides when a call of a function is the occasion to measure it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from tunewright.graph import fallback
from tunewright.graph.call import Call
from tunewright.graph.fallback import Refusal
from tunewright.graph.measuring.estimates import least_numpy_ns
from tunewright.graph.variant import Variant
from tunewright.runtime.measuring import reports
from tunewright.runtime.measuring.usage import CONFIRMING_BUDGET, Usage, in_trial
from tunewright.support import settings
from tunewright.support.errors import CompileError, DeviceError, KernelFault, TuneError
from tunewright.tuning import TuningRecord


class Upkeep:
    """`forget` makes the function drop its programs."""

    def __init__(self, forget: Callable[[], None]) -> None:
        self._forget = forget
        self.usage = Usage(forget)

    def before_call(self, variant: Variant, call: Call, is_new: bool) -> Variant | Refusal:
        def measure() -> float:
            from tunewright.graph.measuring.timing import time_plan

            return time_plan(variant.spec, call, CONFIRMING_BUDGET)

        now = settings.current()
        if now.compare_all and not in_trial():
            from tunewright.graph.measuring.plan_tuning import compare_candidates

            compare_candidates(variant.spec, call)
        try:
            if not is_new and now.tune in ("auto", "explore"):
                variant.refresh()
            is_tuned = variant.is_tuned
            if self.usage.is_due(variant.program, is_tuned, measure):
                self.tune(variant, call, now.budget)
            elif not is_new and now.tune == "auto" and not is_tuned:
                self._compare_with_numpy(variant, call)
        except KernelFault:
            pass  # The caller's own run raises the kernel's error.
        except DeviceError as problem:  # There may be room for the call, but not for its copies.
            from tunewright.language.tuning import warn_untuned

            warn_untuned(problem)
            variant.is_settled = True
        except (TuneError, CompileError) as problem:
            # Otherwise NumPy has run with a global that another thread has just rebound.
            if all(watch.holds() for watch in variant.trace.watches):
                return fallback.refusal_of_layouts(call, str(problem))
        return variant

    def tune(self, variant: Variant, call: Call, budget: float) -> TuningRecord:
        from tunewright.graph.measuring.plan_tuning import tune_plan

        record = tune_plan(variant, call, budget)
        if record.source == "measured":
            self._forget()  # Other shapes may share its plan or its kernels.
        return record

    def _compare_with_numpy(self, variant: Variant, call: Call) -> None:
        """Long before tuning is due, and only if NumPy could be faster, which bounds the cost."""
        outcomes = variant.terms.numpy_was_faster
        if not variant.allows_numpy or variant.record or variant.key in outcomes or in_trial():
            return
        if (quickest_ns := self.usage.quickest_ns(variant.program)) is None:
            return
        outcomes[variant.key] = False
        if quickest_ns > least_numpy_ns(variant.trace):
            from tunewright.graph.measuring.timing import numpy_is_faster

            with suppress(Exception):  # If the call is at fault, its own run says so.
                outcomes[variant.key] = numpy_is_faster(variant.spec, call, CONFIRMING_BUDGET)


def report(name: str, variant: Variant | Refusal, call: Call) -> None:
    if not reports.wanted() or in_trial():
        return
    if isinstance(variant, Refusal):
        reason = str(variant.fallback)
        reports.publish(reports.FunctionReport(name, call.describe(), (), None, fallback=reason))
        return
    from tunewright.graph.describing.explaining import outline_of, record_of
    from tunewright.graph.measuring import timing

    record = variant.record and record_of(variant, variant.record, call.describe())
    with suppress(Exception):  # If the call is at fault, its own run says so.
        timed = timing.report(variant.spec, call, record and record._replace(kernels=()))
        reports.publish(timed._replace(outline=outline_of(variant)))
