"""Checks, times and chooses among callables. It knows nothing of compilers.

Looking a record up is on the start-up path, so the code that measures is imported on first use.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from tunewright.tuning.candidate import Candidate
from tunewright.tuning.record import Benchmark, TuningRecord
from tunewright.tuning.tuner import Tuner

if TYPE_CHECKING:
    from tunewright.tuning.compare import Verdict
    from tunewright.tuning.measure import median_ns
    from tunewright.tuning.validate import check
else:
    _LAZY = {"Verdict": "compare", "check": "validate", "median_ns": "measure"}

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)


__all__ = ["Benchmark", "Candidate", "Tuner", "TuningRecord", "Verdict", "check", "median_ns"]
