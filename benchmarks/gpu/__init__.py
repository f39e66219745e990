"""The conformance run and the benchmarks on a GPU."""
