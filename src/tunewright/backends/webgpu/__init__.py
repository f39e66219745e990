"""Kernel IR to WGSL, run through wgpu."""
