"""Pointwise operations, which wait until a value is wanted and then run as one kernel."""
