"""Modular products beside python-flint and galois."""
