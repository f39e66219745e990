"""The stand-in for an array, or for a NumPy scalar computed from one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from tunewright.graph.nodes import Node, Shape
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.access.shaping import view_node
from tunewright.graph.tracing.memory import Buffer, dense_strides
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.registry import HANDLERS, PROPERTIES, dispatch, public_name
from tunewright.graph.tracing.stand_ins.numbers import power_shortcut
from tunewright.graph.tracing.stand_ins.scalars import pin
from tunewright.ir.dtypes import BOOL, DType
from tunewright.runtime.views import Strides, ViewStep

if TYPE_CHECKING:
    from tunewright.graph.tracing.access.regions import Region
    from tunewright.graph.tracing.stand_ins.selections import Selection


class ArrayTracer:
    """A buffer seen through view steps, so that a write to the buffer shows in every view."""

    __slots__ = ("_node", "_seen", "buffer", "is_scalar", "known_strides", "selection", "steps")
    __hash__ = None  # type: ignore[assignment]

    def __init__(
        self,
        buffer: Buffer,
        strides: Strides,
        steps: tuple[ViewStep, ...] | None = None,
        *,
        is_scalar: bool = False,
    ) -> None:
        self.buffer = buffer
        self.known_strides = strides
        self.steps = steps
        """None for the array that owns the buffer."""
        self.is_scalar = is_scalar
        self.selection: Selection | None = None
        """While it is set, the array's length is unknown, and it has no buffer."""
        self._seen = self._node = buffer.node

    @classmethod
    def selecting(cls, selection: Selection) -> ArrayTracer:
        lazy = object.__new__(cls)
        lazy.selection, lazy.is_scalar = selection, False
        return lazy

    @property
    def node(self) -> Node:
        self.require_certain()
        if self._seen is not self.buffer.node:
            node = self.buffer.node
            self._seen, self._node = node, reduce(view_node, self.steps or (), node)
        return self._node

    def viewed(self, *steps: ViewStep, read_only: bool = False) -> ArrayTracer:
        if read_only:
            steps = (*steps, ViewStep("broadcast", (steps[-1] if steps else self).shape))
        node, strides = self.node, self.known_strides
        for step in steps:
            node, strides = view_node(node, step), step.strides(node.shape, strides)
        # A scalar is immutable, so its views are of a copy.
        buffer = Buffer(self.buffer.node) if self.is_scalar else self.buffer
        view = ArrayTracer(buffer, strides, (*(self.steps or ()), *steps))
        view._node = node
        return view

    @property
    def is_read_only(self) -> bool:
        """By the views that lead to it. The array beneath is checked when the trace ends."""
        return any(step.is_read_only for step in self.steps or ())

    def overwrite(self, node: Node) -> None:
        value = emit.broadcast(emit.cast(node, self.dtype), self.shape)
        self._change(lambda region, base: region.assigned(base, value), value)

    def scatter(
        self, indices: Mapping[int, Node], shape: Shape, value: Node, combine: str | None
    ) -> None:
        """As `Region.scattered`."""
        self._change(
            lambda region, base: region.scattered(base, indices, shape, value, combine), value
        )

    def require_writable(self) -> None:
        if self.is_scalar:
            raise TypeError("a NumPy scalar cannot be changed")
        if self.is_read_only:
            raise ValueError("the array is a read-only view")
        if self.buffer.is_constant:
            refuse("a write to an array that was made from constants is not compiled")
        self.require_certain()

    def require_certain(self) -> None:
        if self.buffer.is_uncertain:
            refuse("a write to an array that may share memory with its reshape is not compiled")

    def _change(self, change: Callable[[Region, Node], Node], value: Node) -> None:
        from tunewright.graph.tracing.access.regions import changed_through

        self.require_writable()
        buffer = self.buffer
        # Even a write of nothing is one that a read-only array forbids.
        node = changed_through(buffer.node, self.steps or (), change) if value.size else buffer.node
        buffer.hold(emit.copy(node) if node.op in ("input", "written") else node)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.dtype.type if self.is_scalar else np.ndarray

    @property
    def shape(self) -> Shape:
        return self._node.shape

    @property
    def dtype(self) -> DType:
        return (self.selection.whole if self.selection else self._node).dtype

    @property
    def ndim(self) -> int:
        return self.selection.ndim if self.selection else len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __getattr__(self, name: str) -> Any:
        if name in ArrayTracer.__slots__ and self.selection:
            made = self.selection.made()
            ArrayTracer.__init__(self, made.buffer, made.known_strides)
            return getattr(self, name)
        if name.startswith("__array_") or not hasattr(self.__class__, name):
            raise AttributeError(f"{self.__class__.__name__} has no attribute {name!r}")
        if name in PROPERTIES or f"ndarray.{name}" not in HANDLERS:
            return dispatch(f"ndarray.{name}", self)
        return partial(dispatch, f"ndarray.{name}", self)

    real = property(lambda x: dispatch("ndarray.real", x), lambda x, v: _set_part(x, "real", v))
    imag = property(lambda x: dispatch("ndarray.imag", x), lambda x, v: _set_part(x, "imag", v))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return dispatch(f"ufunc.{method}", ufunc, *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(public_name(function), *args, **kwargs)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return dispatch("ndarray.__getitem__", self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        dispatch("ndarray.__setitem__", self, index, value)


def fresh(node: Node, *, c_order: bool = True, is_scalar: bool = False) -> ArrayTracer:
    """A new array, known to be in C order or else of an unknown layout."""
    known = c_order or sum(extent > 1 for extent in node.shape) < 2
    strides = dense_strides(node.shape, node.dtype.itemsize) if known else None
    return ArrayTracer(Buffer(node), strides, is_scalar=is_scalar)


def _set_part(array: ArrayTracer, name: str, value: Any) -> None:
    if array.is_scalar:
        raise AttributeError(f"the {name} part of a NumPy scalar cannot be set")
    getattr(array, name)[...] = value


def _operator(ufunc: np.ufunc, form: str = "") -> Callable[..., Any]:
    def method(self: ArrayTracer, *others: Any) -> Any:
        if self.is_scalar and any(isinstance(other, list | tuple) for other in others):
            refuse("an operator between a NumPy scalar and a sequence is not compiled")
        chosen, inputs = ufunc, (*others, self) if form == "r" else (self, *others)
        if ufunc is np.power and form != "r" and _squares_bools(self, others[0]):
            chosen, inputs = np.square, (self,)
        elif ufunc is np.power and form != "r" and (shortcut := _power_shortcut(self, others[0])):
            chosen, inputs = shortcut, (self,)
        if form == "i" and not self.is_scalar:
            return dispatch("ufunc.__call__", chosen, *inputs, out=(self,))
        return dispatch("ufunc.__call__", chosen, *inputs)

    return method


def _power_shortcut(base: ArrayTracer, exponent: Any) -> np.ufunc | None:
    return None if base.is_scalar else power_shortcut(base.dtype, exponent)


def _squares_bools(base: ArrayTracer, exponent: Any) -> bool:
    """NumPy's `** 2` is `square`, whose dtype differs from that of `power` for bools alone."""
    if base.dtype != BOOL or base.is_scalar or exponent.__class__ is not int:
        return False
    return bool((np.ones(1, BOOL) ** pin(exponent)).dtype == np.int8)


def _needing_values(name: str, reason: str) -> Callable[..., Any]:
    def method(self: ArrayTracer, /, *args: Any, **kwargs: Any) -> Any:
        if name not in HANDLERS:
            refuse(reason)
        return dispatch(name, self, *args, **kwargs)

    return method


_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "matmul": np.matmul,
}
_OTHER_OPERATORS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
    "divmod": np.divmod,
}
_NEEDS_VALUES = {
    "bool contains": "a branch on an array's values is not compiled",
    "int float complex index round trunc hash": "an array's value is needed as a Python number",
    "array": "an array is passed to an operation that is not compiled",
    "repr str format": "an array's values are needed as text",
}


def _define_operators() -> None:
    methods = {name: _operator(ufunc) for name, ufunc in _OTHER_OPERATORS.items()}
    methods["rdivmod"] = _operator(np.divmod, "r")
    for name, ufunc in _ARITHMETIC.items():
        methods |= {form + name: _operator(ufunc, form) for form in ("", "r", "i")}
    for names, reason in _NEEDS_VALUES.items():
        methods |= {name: _needing_values(f"ndarray.__{name}__", reason) for name in names.split()}
    for name, method in methods.items():
        setattr(ArrayTracer, f"__{name}__", method)


_define_operators()
