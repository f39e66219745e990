"""Writes a scheduled phase as a Triton function."""
