"""Pure functions that NumPy runs as one step of a plan."""
