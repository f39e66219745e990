"""The megakernel: small tasks, chains of small kernels, and a whole decoder."""
