"""Calls of ufuncs: NumPy's choice of loop, weak Python numbers, and `out`."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.arrays import ArrayTracer
from tunewright.graph.tracing.formulas import FORMULAS
from tunewright.graph.tracing.operands import example, is_weak, operand, result, to_node, writable
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.registry import dispatch, traces
from tunewright.graph.tracing.scalars import replay
from tunewright.graph.tracing.tape import fits
from tunewright.ir.dtypes import BOOL
from tunewright.ir.formulas import COMPARISONS, SCIPY_UFUNCS

PRODUCT_UFUNCS = ("matmul", "matvec", "vecmat", "vecdot")


def known_name(ufunc: np.ufunc) -> str:
    """The ufunc's name, once it is certain that it is no namesake from another library."""
    name = ufunc.__name__
    home = sys.modules.get("scipy.special" if name in SCIPY_UFUNCS else "numpy._core.umath")
    if getattr(home, name, None) is not ufunc and getattr(np, name, None) is not ufunc:
        refuse(f"the ufunc {name} is not compiled")
    return name


@traces("ufunc.__call__")
def call_ufunc(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Sequence[Any] | None = None,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    name = known_name(ufunc)
    outs = out or (None,) * ufunc.nout
    if name in PRODUCT_UFUNCS:
        if dtype is not None or casting != "same_kind":
            refuse(f"np.{name} is not compiled with a dtype or a casting rule")
        return dispatch(f"np.{name}", *inputs, out=outs[0])
    if name not in FORMULAS:
        refuse(f"the ufunc {name} is not compiled")
    if casting not in ("same_kind", "unsafe"):
        refuse(f"casting={casting!r} is not compiled")
    values = [operand(each) for each in inputs]
    given = (
        *(each.__class__ if is_weak(each) else each.dtype for each in values),
        *(None if each is None else writable(each).dtype for each in outs),
    )
    options: dict[str, Any] = {"casting": casting}
    if dtype is not None:
        options["signature"] = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    loop = [emit.supported(each) for each in ufunc.resolve_dtypes(given, **options)]

    nodes = _comparison_out_of_range(name, values)
    if nodes is None:
        operands = [to_node(*pair) for pair in zip(values, loop, strict=False)]
        if name == "power" and loop[1].kind == "i":
            _require_natural_exponent(inputs[1], values[1], operands[1])
        is_float_power = name == "power" and loop[1].kind == "f"
        nodes = (_float_power if is_float_power else FORMULAS[name])(*operands)
    results = tuple(
        result(emit.cast(node, loop_dtype), values, target)
        for node, loop_dtype, target in zip(
            nodes if isinstance(nodes, tuple) else (nodes,), loop[ufunc.nin :], outs, strict=True
        )
    )
    if len({each.shape for each in results}) > 1:
        refuse(f"np.{name} is not compiled with outputs of different shapes")
    return results if ufunc.nout > 1 else results[0]


def _comparison_out_of_range(name: str, values: list[Any]) -> Node | tuple[Node, ...] | None:
    """Integers compare with a Python integer of any size; all alike, if it is beyond them."""
    if name not in COMPARISONS:
        return None
    for position, (number, array) in enumerate((values, values[::-1])):
        if number.__class__ is not int or type(array) is not ArrayTracer:
            continue
        if array.dtype.kind in "iu" and not fits(example(number), array.dtype):
            replay(fits, number, array.dtype)
            side = 1 if number > 0 else -1
            outcome = COMPARISONS[name](*((0, side) if position else (side, 0)))
            return emit.full(array.shape, outcome, BOOL)
    return None


def _float_power(base: Node, exponent: Node) -> Node:
    """NumPy takes an array to a scalar power of 0.5 by `sqrt`, which differs at -inf and -0.0."""
    power = emit.pointwise("power", base, exponent)
    if exponent.shape or not base.shape or exponent.op == "constant":
        return power
    is_half = emit.pointwise("equal", exponent, 0.5)
    return emit.pointwise("where", is_half, emit.pointwise("sqrt", base), power)


def _require_natural_exponent(given: Any, value: Any, node: Node) -> None:
    """NumPy raises for an integer to a negative power, and a kernel cannot."""
    if type(given) is ArrayTracer:
        if given.dtype.kind in "bu" and np.can_cast(given.dtype, node.dtype):
            return
        refuse("an integer power whose exponent is a signed array is not compiled")
    if not is_weak(value) and not np.can_cast(value.dtype, node.dtype):
        refuse("an integer power whose exponent is narrowed is not compiled")
    if np.any(replay(operator.lt, given, 0) if np.isscalar(given) else np.less(given, 0)):
        raise ValueError("an integer cannot be raised to a negative power")
