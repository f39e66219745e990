"""Kernels and plans as files. Loading one must import neither the compiler nor the tuner."""
