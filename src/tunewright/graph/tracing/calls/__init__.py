"""Traces calls of ufuncs, of NumPy's basic functions and of kernels."""
