"""Turns a run of CPU launches into one: a graph of tile-level tasks, joined by counters.

`footprints` cuts each launch into parts and bounds the bytes that they touch. `workspace` places
the temporaries. `graph` orders what conflicts. `launch` writes that for the native scheduler.
"""
