"""Matrix products modulo a number of up to 63 bits."""

from tunewright.exact.modular.matmul import Multiplier, matmul_mod, product

__all__ = ["Multiplier", "matmul_mod", "product"]
