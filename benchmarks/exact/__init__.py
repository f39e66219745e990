"""Exact algebra beside python-flint and galois."""
