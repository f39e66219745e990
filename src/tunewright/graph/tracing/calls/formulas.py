"""The formulas of the ufuncs, over graph nodes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tunewright.graph.nodes import Node
from tunewright.graph.tracing.emit import cast, copy, full, pointwise
from tunewright.ir.dtypes import is_wide
from tunewright.ir.formulas import ufunc_formulas

Formula = Callable[..., Node | tuple[Node, ...]]


def _of_any_dtype(name: str, formula: Formula, *operands: Node) -> Node | tuple[Node, ...]:
    if not is_wide(operands[0].dtype):
        return formula(*operands)
    from tunewright.graph.tracing import wide

    return wide.apply(name, formula, operands)


_PLAIN = ufunc_formulas(pointwise, cast, copy, lambda x, fill, dtype: full(x.shape, fill, dtype))
FORMULAS: dict[str, Formula] = {
    name: partial(_of_any_dtype, name, formula) for name, formula in _PLAIN.items()
}
