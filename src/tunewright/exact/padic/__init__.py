"""Arrays of p-adic integers at a fixed precision."""

from tunewright.exact.padic.array import PadicArray
from tunewright.exact.padic.products import matmul
from tunewright.exact.padic.ring import Padic
from tunewright.exact.padic.skip.checker import check_certificate

__all__ = ["Padic", "PadicArray", "check_certificate", "matmul"]
