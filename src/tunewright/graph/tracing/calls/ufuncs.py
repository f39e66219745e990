"""Calls of ufuncs: NumPy's choice of loop, weak Python numbers, `out` and `where`."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.calls.formulas import FORMULAS
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.registry import HANDLERS, dispatch, traces
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.graph.tracing.stand_ins.numbers import example, is_weak
from tunewright.graph.tracing.stand_ins.operands import as_array, operand, result, to_node, writable
from tunewright.graph.tracing.stand_ins.scalars import replay
from tunewright.ir.dtypes import BOOL, DType, is_half, kind_of
from tunewright.ir.formulas import COMPARISONS, SCIPY_UFUNCS
from tunewright.runtime.host_ops import fits

PRODUCT_UFUNCS = ("matmul", "matvec", "vecmat", "vecdot")
_NEGATIVE_POWER = "Integers to negative integer powers are not allowed."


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
    where: Any = True,
) -> Any:
    outs = out or (None,) * ufunc.nout
    is_plain = dtype is None and casting == "same_kind" and where is True
    if is_plain and not out and (composite := _scipy_handler(ufunc)):
        return dispatch(composite, *inputs)
    name = known_name(ufunc)
    if name in PRODUCT_UFUNCS:
        if not is_plain:
            refuse(f"np.{name} is not compiled with a dtype, a casting rule or `where`")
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
    chosen = None if dtype is None else emit.supported(dtype)
    loop = _loop(ufunc, chosen, casting, *given)
    mask = mask_node(where)
    if mask and any(each is None for each in outs):
        refuse(f"np.{name} is not compiled with `where` and no `out`")

    nodes = _comparison_out_of_range(name, values)
    if nodes is None:
        operands = [to_node(*pair) for pair in zip(values, loop, strict=False)]
        if name == "power" and loop[1].kind == "i":
            operands[1] = _natural_exponent(inputs[1], values[1], operands[1], mask)
        is_float_power = name == "power" and kind_of(loop[1]) == "f"
        nodes = (_float_power if is_float_power else FORMULAS[name])(*operands)
    results = tuple(
        result(_masked(emit.cast(node, loop_dtype), mask, target), values, target)
        for node, loop_dtype, target in zip(
            nodes if isinstance(nodes, tuple) else (nodes,), loop[ufunc.nin :], outs, strict=True
        )
    )
    if len({each.shape for each in results}) > 1:
        refuse(f"np.{name} is not compiled with outputs of different shapes")
    return results if ufunc.nout > 1 else results[0]


def _scipy_handler(ufunc: np.ufunc) -> str | None:
    name = f"scipy.special.{ufunc.__name__}"
    home = sys.modules.get("scipy.special") if name in HANDLERS else None
    return name if getattr(home, ufunc.__name__, None) is ufunc else None


@lru_cache(1024, typed=True)
def _loop(ufunc: np.ufunc, dtype: DType | None, casting: str, *given: Any) -> list[DType]:
    options: dict[str, Any] = {"casting": casting}
    if dtype is not None:
        options["signature"] = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    return [emit.supported(each) for each in ufunc.resolve_dtypes(given, **options)]


def mask_node(where: Any) -> Node | None:
    """None if the argument `where` leaves nothing out."""
    if where is True:
        return None
    mask = as_array(where).node
    if mask.dtype != BOOL:
        refuse(f"`where` is not compiled with {mask.dtype} values")
    return mask


def _masked(node: Node, mask: Node | None, out: Any) -> Node:
    if mask is None:
        return node
    return emit.pointwise("where", mask, emit.cast(node, out.dtype), out.node)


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
    if is_half(base.dtype):
        if exponent.op != "constant" or exponent.attribute != 0.5:
            return power
        # Not for halves, though, so the planner's square root must be put right.
        ends = [emit.pointwise("equal", base, end) for end in (0, -math.inf)]
        differs = emit.pointwise("bitwise_or", *ends)
        return emit.pointwise("where", differs, emit.pointwise("absolute", base), power)
    if exponent.shape or not base.shape or exponent.op == "constant":
        return power
    is_root = emit.pointwise("equal", exponent, 0.5)
    return emit.pointwise("where", is_root, emit.pointwise("sqrt", base), power)


def _natural_exponent(given: Any, value: Any, node: Node, mask: Node | None) -> Node:
    """NumPy raises for an integer to a negative power, and a kernel cannot."""
    if type(given) is ArrayTracer:
        if given.dtype.kind in "bu" and np.can_cast(given.dtype, node.dtype):
            return node
        return _checked(emit.pointwise("where", mask, node, 0) if mask else node)
    if not is_weak(value) and not np.can_cast(value.dtype, node.dtype):
        refuse("an integer power whose exponent is narrowed is not compiled")
    if np.any(replay(operator.lt, given, 0) if np.isscalar(given) else np.less(given, 0)):
        raise ValueError(_NEGATIVE_POWER)
    return node


class _RejectNegative:
    """The function of a host step. It gives a zero, by which the power comes to depend on it."""

    results = (((), BOOL),)

    def __call__(self, least: Any) -> tuple[Any]:
        if least < 0:
            raise ValueError(_NEGATIVE_POWER)
        return (np.zeros((), BOOL),)

    def __str__(self) -> str:
        return "the check of an integer power's exponents"


_REJECT_NEGATIVE = _RejectNegative()


def _checked(exponents: Node) -> Node:
    if not exponents.size:
        return exponents
    axes, dtype = tuple(range(len(exponents.shape))), exponents.dtype
    least = emit.node("reduce", [exponents], (), dtype, ("minimum", axes)) if axes else exponents
    check = emit.node("host", [least], (), BOOL, _REJECT_NEGATIVE)
    return emit.pointwise(
        "add", exponents, emit.cast(emit.node("part", [check], (), BOOL, 0), dtype)
    )
