"""Hands a kernel over to be written as an artifact, with all the sizes that its code serves."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from tunewright.artifacts.export import Draft
from tunewright.artifacts.interface import ArrayLeaf, Interface, Leaf, NumberLeaf, ValueLeaf
from tunewright.artifacts.launches import Whole
from tunewright.ir.nodes import Value, walk
from tunewright.language.call import KernelCall
from tunewright.language.frontend.records import ArrayType, Constant
from tunewright.language.source import KernelSource
from tunewright.language.variant import Variant
from tunewright.runtime.kernel import INT32_LIMIT
from tunewright.runtime.program import Number, View
from tunewright.runtime.signature import ARRAY_TYPES
from tunewright.runtime.size_classes import LARGEST_HINT, extent_class
from tunewright.support.errors import ArtifactError


def draft_of(source: KernelSource, values: Mapping[str, Any], target: str | None) -> Draft:
    prepared = KernelCall(source, values, target)
    choices, variant = prepared.choices, prepared.choices.variant
    if variant.shadows:
        raise ArtifactError("the mode 'validate' is for finding races; export it as 'checked'")
    if changed := variant.written & variant.captured.keys():
        raise ArtifactError(f"it changes {min(changed)}; pass that as an argument")
    slots = {name: slot for slot, name in enumerate([*values, *variant.captured])}

    def operand(name: str) -> Any:
        if (array := variant.captured.get(name)) is not None:
            return View(slots[name], array.dtype, 0, array.shape, array.strides)
        declared: Any = variant.signature.arguments[name]
        is_array = isinstance(declared, ArrayType)
        return Whole(slots[name]) if is_array else Number(slots[name], declared.dtype)

    call = choices.call(prepared.selected, tuple(map(operand, choices.operands)))
    # A size class only guides speed, except that it sets how reductions are blocked and scaled,
    # and the width of a shader's integers.
    statements = walk(call.kernel.definition.body)
    is_bounded = choices.backend.name != "cpu" or any(
        isinstance(each, Value) and each.over for each in statements
    )
    reach = INT32_LIMIT if call.kernel.address_type == "int32" else None
    parameters = inspect.signature(source.function, follow_wrapped=False).parameters.values()
    defaults = {
        p.name: source.operand(p.name, p.default) for p in parameters if p.default is not p.empty
    }
    interface = Interface(
        tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD),
        dict.fromkeys(values),
        tuple(_leaf(name, value, variant, is_bounded, reach) for name, value in values.items()),
        {name: value for name, value in defaults.items() if type(value) not in ARRAY_TYPES},
    )
    return Draft(
        interface,
        choices.backend,
        list(variant.captured.values()),
        [call],
        written=sorted(slots[name] for name in variant.written),
        same={slots[n]: slots[first] for n in values if (first := variant.original(n)) != n},
        is_kernel=True,
    )


def _leaf(name: str, value: Any, variant: Variant, is_bounded: bool, reach: int | None) -> Leaf:
    def limit(top: int) -> int | None:
        return top if is_bounded and top < LARGEST_HINT else None

    declared = variant.signature.arguments[name]
    if isinstance(declared, Constant):
        return ValueLeaf(name, declared.value)
    if not isinstance(declared, ArrayType):
        counts = variant.counts.get(name)
        return NumberLeaf(name, type(value), limit(counts[-1]) if counts else None)
    extents = list(zip(value.shape, declared.static, strict=True))
    return ArrayLeaf(
        name,
        value.dtype,
        tuple(extent if is_static else None for extent, is_static in extents),
        tuple(None if n is None else n * value.dtype.itemsize for n in declared.strides),
        tuple(
            None if is_static else limit(extent_class(extent, inner=n > 0))
            for n, (extent, is_static) in enumerate(extents)
        ),
        reach,
        value.size,
    )
