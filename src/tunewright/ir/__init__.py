"""The kernel IR: typed, structured SSA over scalars and tiles with named axes."""
