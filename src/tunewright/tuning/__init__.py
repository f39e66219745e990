"""Checks, times and chooses among callables. It knows nothing of compilers.

Looking a record up is on the start-up path, so the code that measures is imported on first use.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from tunewright.tuning.candidate import Candidate
from tunewright.tuning.records.record import Benchmark, TuningRecord
from tunewright.tuning.tuner import Tuner

if TYPE_CHECKING:
    from tunewright.tuning.checking.compare import Verdict
    from tunewright.tuning.checking.validate import check
    from tunewright.tuning.timing.measure import median_ns
else:
    _LAZY = {
        "Verdict": "checking.compare",
        "check": "checking.validate",
        "median_ns": "timing.measure",
    }

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)


__all__ = ["Benchmark", "Candidate", "Tuner", "TuningRecord", "Verdict", "check", "median_ns"]
