"""Moves vectors to and from memory at any stride. No lane outside the axis touches memory."""

from __future__ import annotations

from tunewright.backends.cpu.emit.loops import Position
from tunewright.backends.cpu.emit.strided import (
    load_strided,
    masked_load,
    masked_store,
    store_strided,
)
from tunewright.backends.cpu.llvm.builder import Function
from tunewright.backends.cpu.llvm.types import (
    I1,
    I32,
    I64,
    VOID,
    Reg,
    Type,
    constant,
    constant_vector,
)
from tunewright.backends.cpu.schedule.records import is_near
from tunewright.backends.cpu.targets import Target


def can_mask(target: Target, element: Type) -> bool:
    narrowest = target.narrowest_masked_lane
    return narrowest is not None and element.bits >= 8 * narrowest


def _lane_pointers(fn: Function, pointer: Reg, stride: Reg, at: Position) -> list[Reg]:
    """In a tail, the lanes past the end point at the last element."""
    last = fn.sub(at.valid, 1) if at.valid else None
    lanes = [fn.intrinsic("smin", last, lane) if last else lane for lane in range(1, at.lanes)]
    return [pointer, *(fn.offset(pointer, fn.mul(stride, lane)) for lane in lanes)]


def load_lanes(
    fn: Function,
    target: Target,
    element: Type,
    pointer: Reg,
    stride: Reg,
    step: int | None,
    at: Position,
) -> Reg:
    """`stride` is in bytes; `step` is the same in elements, if it is known."""
    type = element.times(at.lanes)
    if step == 0:
        return fn.load(element, pointer)
    if step and is_near(step) and (at.valid is None or can_mask(target, element)):
        return load_strided(fn, type, pointer, step, at)
    if at.valid is None:
        if step == 1:
            return fn.load(type, pointer)
        if step == -1:
            lowest = fn.offset(pointer, (1 - at.lanes) * element.bits // 8)
            return fn.shuffle(fn.load(type, lowest), None, range(at.lanes - 1, -1, -1))
    elif step == 1 and can_mask(target, element):
        return masked_load(fn, type, pointer, at.mask(fn))
    vector = Reg("poison", type)
    for lane, place in enumerate(_lane_pointers(fn, pointer, stride, at)):
        vector = fn.insert(vector, fn.load(element, place), lane)
    return vector


def load_square(fn: Function, element: Type, first: Reg, stride: Reg, at: Position) -> list[Reg]:
    """The columns of a square: its off-diagonal quarters swap, then each quarter's, and so on."""
    count = at.lanes
    rows = [fn.load(element.times(count), row) for row in _lane_pointers(fn, first, stride, at)]
    half = count // 2
    while half:
        upper = [count + lane - half if lane & half else lane for lane in range(count)]
        lower = [count + lane if lane & half else lane + half for lane in range(count)]
        for top in (row for row in range(count) if not row & half):
            pair = rows[top], rows[top + half]
            rows[top], rows[top + half] = fn.shuffle(*pair, upper), fn.shuffle(*pair, lower)
        half //= 2
    return rows


def store_lanes(
    fn: Function,
    target: Target,
    vector: Reg,
    pointer: Reg,
    stride: Reg,
    step: int | None,
    at: Position,
) -> None:
    if at.valid is None and step == 1:
        fn.store(vector, pointer)
    elif at.valid is None and step == -1:
        lowest = fn.offset(pointer, (1 - at.lanes) * vector.type.bits // 8)
        fn.store(fn.shuffle(vector, None, range(at.lanes - 1, -1, -1)), lowest)
    elif step == 1 and can_mask(target, vector.type):
        store_some_lanes(fn, target, vector, pointer, stride, step, at.mask(fn))
    elif step and is_near(step) and target.has_mask_registers:
        store_strided(fn, vector, pointer, step, at)
    else:
        places = list(enumerate(_lane_pointers(fn, pointer, stride, at)))
        # In a tail the last element's own lane must be the last to write it.
        for lane, place in reversed(places) if at.valid else places:
            fn.store(fn.extract(vector, lane), place)


def store_some_lanes(
    fn: Function,
    target: Target,
    vector: Reg,
    pointer: Reg,
    stride: Reg,
    step: int | None,
    mask: Reg,
) -> None:
    if step == 1 and target.has_mask_registers:
        return masked_store(fn, vector, pointer, mask)
    # Some cores take tens of cycles over a masked store, even with every lane on.
    count, some_off = vector.type.lanes, fn.any(fn.invert(mask))
    with fn.when(fn.invert(some_off)):
        store_lanes(fn, target, vector, pointer, stride, step, Position(constant(0, I64), count))
    with fn.when(some_off), fn.when(fn.any(mask)):
        if step == 1 and can_mask(target, vector.type):
            masked_store(fn, vector, pointer, mask)
        else:
            offsets = fn.mul(stride, constant_vector(range(count), I64))
            scatter(fn, vector, fn.offset(pointer, offsets), mask)


def stream_lanes(fn: Function, vector: Reg, pointer: Reg) -> None:
    """A contiguous store that bypasses the caches, which the processor offers if it is aligned."""
    size = min(16, vector.type.lanes * vector.type.bits // 8)  # NumPy aligns arrays to no more.
    address = fn.cast("ptrtoint", pointer, I32)
    aligned = fn.compare("eq", fn.binary("and", address, size - 1), 0)
    with fn.when(aligned):
        fn.do(f"store {vector}, {pointer}, align {size}, !nontemporal !{{i32 1}}")
    with fn.when(fn.invert(aligned)):
        fn.store(vector, pointer)


def redirected(fn: Function, pointers: Reg, mask: Reg | None) -> Reg:
    """Lanes that are off point at a spare slot, which is quicker than a branch for each."""
    return (
        fn.select(fn.splat(mask, pointers.type.lanes), pointers, fn.allocate("i64", 8))
        if mask
        else pointers
    )


def gather(fn: Function, element: Type, pointers: Reg, mask: Reg | None) -> Reg:
    type, pointers = pointers.type.of(element), redirected(fn, pointers, mask)
    name = f"llvm.masked.gather.{type.mangled}.{pointers.type.mangled}"
    return fn.call(name, type, pointers, constant(1, type.of(I1)), Reg("poison", type))


def gather_singly(fn: Function, element: Type, base: Reg, offsets: Reg) -> Reg:
    """One load a lane, which beats the gather instruction of most processors.

    The offsets pass through memory, since a load is cheaper than taking a lane from a register.
    """
    lane_type, slots = offsets.type.times(1), fn.allocate(str(offsets.type), 64)
    fn.do(f"store volatile {offsets}, {slots}, align 1")
    vector = Reg("poison", offsets.type.of(element))
    for lane in range(offsets.type.lanes):
        slot = fn.offset(slots, lane * lane_type.bits // 8)
        offset = fn.emit(lane_type, f"load volatile {lane_type}, {slot}, align 1")
        vector = fn.insert(vector, fn.load(element, fn.offset(base, offset)), lane)
    return vector


def scatter(fn: Function, vector: Reg, pointers: Reg, mask: Reg | None) -> None:
    """Where lanes name the same element, the last one stays."""
    name = f"llvm.masked.scatter.{vector.type.mangled}.{pointers.type.mangled}"
    fn.call(name, VOID, vector, redirected(fn, pointers, mask), constant(1, vector.type.of(I1)))


def prefetch(fn: Function, pointer: Reg) -> None:
    read, keep_near, data = (constant(flag, I32) for flag in (0, 2, 1))
    fn.call("llvm.prefetch.p0", VOID, pointer, read, keep_near, data)
