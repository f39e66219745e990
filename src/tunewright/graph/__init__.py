"""`@jit`: tracing, rewrites, the planner and lowering to kernel IR."""
