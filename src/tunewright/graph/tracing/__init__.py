"""Runs a NumPy function on stand-ins for its arguments, and gives the graph of what it computes."""

from tunewright.graph.tracing import library  # noqa: F401  (it fills the tables)
from tunewright.graph.tracing.recording import MAX_STEPS, Unsupported
from tunewright.graph.tracing.structure import flatten
from tunewright.graph.tracing.tracer import Trace, compiled_names, trace

__all__ = ["MAX_STEPS", "Trace", "Unsupported", "compiled_names", "flatten", "trace"]
