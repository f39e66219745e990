"""From a traced graph to kernels: rewrite it, cut it into fused groups, and lower each to IR."""
