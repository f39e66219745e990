"""The part of a shader that says which bindings hold which arrays.

The rest of the shader touches memory only through the functions made here. So the launcher can
write this part anew when arrays must share a binding, or when one needs several.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tunewright.backends.webgpu.interface.layout import Slot

BEGIN = "// Bindings. The launcher rearranges them if the arrays or the adapter call for it."
END = "// End of the bindings."
LAUNCH_BINDING = 0
FIRST_STORAGE_BINDING = 1

_UPDATES = {
    "add": "atomicAdd",
    "minimum": "atomicMin",
    "maximum": "atomicMax",
    "exchange": "atomicExchange",
    "and": "atomicAnd",
    "or": "atomicOr",
}
_OVERRUN_CHECK = """\
// Once the driver's allowance of iterations is spent, every loop ends after one.
fn overrun_check() {{
    var turns = 0u;
    while turns < overrun.two {{ turns += 1u; }}
    if turns < 2u {{ overrun.happened = 1u; }}
}}
struct Overrun {{ happened: u32, two: u32 }}
@group(0) @binding({binding}) var<storage, read_write> overrun: Overrun;"""


class Binding(NamedTuple):
    cell: str
    writable: bool


class Arrangement(NamedTuple):
    bindings: tuple[Binding, ...]
    places: tuple[range, ...]
    """For each slot, the bindings that hold it: one, or several full windows in a row."""
    window: int = 0
    """The bytes of a full window, a power of two."""
    watch_loops: bool = False
    """Whether one more binding follows, for a driver that cuts loops short to be caught at it."""


def usual(slots: Sequence[Slot], most: int) -> Arrangement:
    """A binding for each slot, or if they are too many, one for each type of cell."""
    wanted = [Binding(slot.cell, slot.written) for slot in slots]
    if len(slots) <= most:
        return Arrangement(tuple(wanted), tuple(range(n, n + 1) for n in range(len(slots))))
    cells = list(dict.fromkeys(slot.cell for slot in slots))
    bindings = tuple(Binding(cell, Binding(cell, True) in wanted) for cell in cells)
    numbers = [cells.index(slot.cell) for slot in slots]
    return Arrangement(bindings, tuple(range(n, n + 1) for n in numbers))


def declare(slots: Sequence[Slot], arrangement: Arrangement) -> str:
    lines = [BEGIN]
    for number, (cell, writable) in enumerate(arrangement.bindings):
        access = "read_write" if writable else "read"
        where = f"@group(0) @binding({FIRST_STORAGE_BINDING + number})"
        lines.append(f"{where} var<storage, {access}> buffer{number}: array<{cell}>;")
    for slot, place in zip(slots, arrangement.places, strict=True):
        lines += [_accessor(slot, each, place, arrangement.window) for each in slot.operations]
    if arrangement.watch_loops:
        binding = FIRST_STORAGE_BINDING + len(arrangement.bindings)
        lines.append(_OVERRUN_CHECK.format(binding=binding))
    else:
        lines.append("fn overrun_check() {}")
    return "\n".join([*lines, END])


def rearrange(source: str, slots: Sequence[Slot], arrangement: Arrangement) -> str:
    before, _, rest = source.partition(f"\n{BEGIN}\n")
    _, _, after = rest.partition(f"\n{END}\n")
    return f"{before}\n{declare(slots, arrangement)}\n{after}"


def content(cell: str) -> str:
    """The type of the value that a cell holds."""
    return cell[len("atomic<") : -1] if cell.startswith("atomic<") else cell


def _accessor(slot: Slot, operation: str, place: range, window: int) -> str:
    signature, body = _template(operation, slot.cell)
    head = f"fn {slot.name}_{operation}{signature}"
    if len(place) == 1:
        return f"{head} {{ {body.replace('$', f'buffer{place[0]}[at]')} }}"
    cells = window // max(slot.item, 4)
    lines = [f"{head} {{", f"    switch at / {cells}u {{"]
    for position, number in enumerate(place):
        label = "default" if number == place[-1] else f"case {position}u"
        lines.append(f"        {label} {{ {body.replace('$', f'buffer{number}[at % {cells}u]')} }}")
    return "\n".join([*lines, "    }", "}"])


def _template(operation: str, cell: str) -> tuple[str, str]:
    """A signature, and a body in which `$` stands for the cell."""
    held = content(cell)
    atomic = held != cell
    if operation == "read":
        return f"(at: u32) -> {held}", "return atomicLoad(&$);" if atomic else "return $;"
    if operation == "write":
        return f"(at: u32, value: {held})", "atomicStore(&$, value);" if atomic else "$ = value;"
    if operation == "try":
        return (
            f"(at: u32, seen: ptr<function, {held}>, value: {held}) -> bool",
            "let result = atomicCompareExchangeWeak(&$, *seen, value); "
            "*seen = result.old_value; return result.exchanged;",
        )
    return f"(at: u32, value: {held}) -> {held}", f"return {_UPDATES[operation]}(&$, value);"
