"""The formulas of the ufuncs, over graph nodes."""

from tunewright.graph.tracing.emit import cast, copy, full, pointwise
from tunewright.ir.formulas import ufunc_formulas

FORMULAS = ufunc_formulas(pointwise, cast, copy, lambda x, fill, dtype: full(x.shape, fill, dtype))
