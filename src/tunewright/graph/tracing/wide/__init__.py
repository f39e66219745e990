"""Halves and complex numbers, written in terms of the ops that the IR has.

What is left of them in a graph only moves, is cast (halves), or is joined and split (complex).
Programs without these dtypes never import this package.
"""

from tunewright.graph.tracing.wide.accumulation import accumulate
from tunewright.graph.tracing.wide.pointwise import apply, convert

__all__ = ["accumulate", "apply", "convert"]
