"""Writes a schedule as WGSL."""
