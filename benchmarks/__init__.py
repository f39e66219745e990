"""Benchmarks: `harness` runs and times contestants, and every other package is one suite."""
