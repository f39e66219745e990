"""Lanes that lie a few elements apart, moved as whole vectors and sorted by shuffles."""

from __future__ import annotations

from collections.abc import Sequence

from tunewright.backends.cpu.emit.loops import Position
from tunewright.backends.cpu.llvm.builder import Function
from tunewright.backends.cpu.llvm.types import I32, VOID, Reg, Type, constant, constant_vector


def masked_load(fn: Function, type: Type, pointer: Reg, mask: Reg) -> Reg:
    return fn.call(f"llvm.masked.load.{type.mangled}.p0", type, pointer, mask, constant(0, type))


def masked_store(fn: Function, vector: Reg, pointer: Reg, mask: Reg) -> None:
    if not vector.type.is_float and vector.type.bits < 64:
        # LLVM 22 folds a truncation into the store, and drops it if the mask is one constant lane.
        slot = fn.allocate(str(vector.type), 64)
        fn.do(f"store volatile {vector}, {slot}, align 1")
        vector = fn.emit(vector.type, f"load volatile {vector.type}, {slot}, align 1")
    fn.call(f"llvm.masked.store.{vector.type.mangled}.p0", VOID, vector, pointer, mask)


def _inside(fn: Function, lanes: Sequence[int], at: Position) -> Reg:
    """For each of these lane numbers, whether the position has that lane."""
    count = fn.cast("trunc", at.valid, I32) if at.valid else constant(at.lanes, I32)
    return fn.compare("slt", constant_vector(list(lanes), I32), count)


def _owners(first: int, step: int, lanes: int) -> list[int]:
    """The lane that owns each element of a vector's worth, or one past the last for a gap."""
    return [lanes if n % step else n // step for n in range(first, first + lanes)]


def load_strided(fn: Function, type: Type, pointer: Reg, step: int, at: Position) -> Reg:
    """No load passes the last element. A tail needs a target that has masked loads."""
    lanes, span = type.lanes, (type.lanes - 1) * step + 1
    vector = Reg("poison", type)
    for first in range(0, span, lanes):
        start = min(first, span - lanes)
        place = fn.offset(pointer, start * type.bits // 8)
        if at.valid:
            piece = masked_load(fn, type, place, _inside(fn, _owners(start, step, lanes), at))
        else:
            piece = fn.load(type, place)
        inside = range(first, first + lanes)
        picks = [lanes + n * step - start if n * step in inside else n for n in range(lanes)]
        vector = fn.shuffle(vector, piece, picks)
    return vector


def store_strided(fn: Function, vector: Reg, pointer: Reg, step: int, at: Position) -> None:
    """Leaves the gaps alone, with masked stores."""
    lanes = at.lanes
    for first in range(0, (lanes - 1) * step + 1, lanes):
        spread = fn.shuffle(vector, None, [n // step for n in range(first, first + lanes)])
        place = fn.offset(pointer, first * vector.type.bits // 8)
        masked_store(fn, spread, place, _inside(fn, _owners(first, step, lanes), at))


def store_interleaved(fn: Function, vectors: Sequence[Reg], pointer: Reg, at: Position) -> None:
    """Every vector's first lane, then every second. A tail needs masked stores."""
    lanes, step, whole = at.lanes, len(vectors), fn.joined(vectors)
    for first in range(0, lanes * step, lanes):
        elements = range(first, first + lanes)
        piece = fn.shuffle(whole, None, [n % step * lanes + n // step for n in elements])
        place = fn.offset(pointer, first * piece.type.bits // 8)
        if at.valid:
            masked_store(fn, piece, place, _inside(fn, [n // step for n in elements], at))
        else:
            fn.store(piece, place)
