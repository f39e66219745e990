"""Passes from kernel IR to kernel IR. Each back end puts those that it needs in order."""

from __future__ import annotations

from tunewright.ir.nodes import Definition


def canonicalise(definition: Definition) -> Definition:
    """Brings what a user wrote into the form that the planner gives its own kernels."""
    from tunewright.ir.passes.dead_values import remove_dead_values
    from tunewright.ir.passes.fusion import fuse_multiply_adds, reduce_before_atomics
    from tunewright.ir.passes.whole_dots import make_dots_whole
    from tunewright.ir.pipeline import run_passes
    from tunewright.ir.rewriter import Rewriter

    return run_passes(
        definition,
        {
            # Fusing counts uses, so equal values must be one, and dead uses gone.
            "shared values": lambda given: remove_dead_values(Rewriter(given).run()),
            "fused multiply-adds": fuse_multiply_adds,
            "whole dots": make_dots_whole,  # Fusing has made dots of sums of products.
            "reduced atomics": reduce_before_atomics,
            "dead values": remove_dead_values,
        },
    )
