"""Proofs about kernels and plans. Nothing here imports the solver until a proof is asked for."""
