"""Runs kernel IR on NumPy, a tile at a time. It is the reference for every other back end."""
