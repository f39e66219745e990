"""Exact rational solutions of integer systems, by Dixon's p-adic lifting."""

from tunewright.exact.solving.dixon import solve

__all__ = ["solve"]
