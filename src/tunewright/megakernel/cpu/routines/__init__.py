"""The ring's native side, in the subset of `backends/cpu/native/subset.py`."""
