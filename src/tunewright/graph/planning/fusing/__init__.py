"""Decides which nodes share a kernel, and over which loops."""
