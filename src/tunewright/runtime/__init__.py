"""Devices, the compile cache, launch candidates and dispatch."""
