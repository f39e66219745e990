"""Matrix products modulo a number of up to 63 bits."""

from tunewright.exact.modular.matmul import matmul_mod, product

__all__ = ["matmul_mod", "product"]
