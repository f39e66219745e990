"""The vocabulary of the Python subset that the native runtime is written in.

Every value is a signed 64-bit word. There are assignments, `if`, `while`, `for` over `range` or
`each`, `return`, and calls with positional arguments. `//` and `%` truncate as in C. `p[n]` is the
n-th word at address `p`, and `p.field` is the word that a `layout` gives that name. A function's
name is its address. A module's integers are constants.

The primitives here are never run by Python: `translate` gives them their meaning.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias, TypeVar

Word: TypeAlias = Any
Layout = TypeVar("Layout", bound=type[tuple[Any, ...]])

WORD = 8
FIELDS: dict[str, int] = {}


class Primitive:
    """A word made by LLVM instructions. `{0}` is the first argument, and `%t` a temporary."""

    def __init__(self, *instructions: str) -> None:
        self.instructions = instructions

    def __call__(self, *arguments: Word) -> Word:
        raise TypeError("the native runtime's routines cannot be run by Python")


class Static(NamedTuple):
    size: int


def layout(record: Layout) -> Layout:
    """Name the words of a record. Words have no types, so one name has one position everywhere."""
    for position, name in enumerate(record._fields):  # type: ignore[attr-defined]
        if FIELDS.setdefault(name, position) != position:
            raise TypeError(f"another layout has the field {name!r} at another position")
    return record


def size_of(record: Any) -> int:
    return len(record._fields) * WORD


def static(size: int) -> Word:
    """The address of so many zeroed bytes, on their own cache line. Private to their module."""
    return Static(size)


# `c.name` is a word supplied when the code is loaded: by default, the address of that C symbol.
c: Word = Primitive()
# `address(p.field)` or `address(p[n])`.
address = Primitive()
# `stack(size)` is the address of so many bytes, which last until the function returns.
stack = Primitive()
# `for record in each(Layout, p)` walks the records that follow their count at `p`.
each: Callable[[Any, Word], Iterable[Word]] = Primitive()
# Tells the core that this is a spin loop.
relax = Primitive()
# `prefetch(p)` fetches the cache line at `p`, to be written soon.
prefetch = Primitive()

_POINTER = "%t0 = inttoptr i64 {0} to ptr"
acquire = Primitive(_POINTER, "load atomic i64, ptr %t0 acquire, align 8")
release = Primitive(_POINTER, "store atomic i64 {1}, ptr %t0 release, align 8", "add i64 0, 0")
fence = Primitive("fence seq_cst", "add i64 0, 0")
# `increase(p, n)` gives what the word at `p` was.
increase = Primitive(_POINTER, "atomicrmw add ptr %t0, i64 {1} seq_cst, align 8")
# `replace(p, old, new)` is true if the word at `p` was `old`, and has thereby become `new`.
replace = Primitive(
    _POINTER,
    "%t1 = cmpxchg ptr %t0, i64 {1}, i64 {2} seq_cst seq_cst, align 8",
    "%t2 = extractvalue {{ i64, i1 }} %t1, 1",
    "zext i1 %t2 to i64",
)

# The value of a C `int`, whose upper half is undefined.
c_int = Primitive("%t0 = trunc i64 {0} to i32", "sext i32 %t0 to i64")

# Floats are held as their bits.
_SINGLE_BITS = ("%t2 = bitcast float %t1 to i32", "zext i32 %t2 to i64")
double_of_int = Primitive("%t0 = sitofp i64 {0} to double", "bitcast double %t0 to i64")
single_of_int = Primitive("%t1 = sitofp i64 {0} to float", *_SINGLE_BITS)
single_of_double = Primitive(
    "%t0 = bitcast i64 {0} to double", "%t1 = fptrunc double %t0 to float", *_SINGLE_BITS
)
double_of_single = Primitive(
    "%t0 = trunc i64 {0} to i32",
    "%t1 = bitcast i32 %t0 to float",
    "%t2 = fpext float %t1 to double",
    "bitcast double %t2 to i64",
)
