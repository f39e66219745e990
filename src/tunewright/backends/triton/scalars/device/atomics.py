"""Atomic updates that Triton lacks. Each gives what the element held, and orders nothing else."""

import triton
import triton.language as tl

from tunewright.backends.triton.scalars.device.floats import tw_bits
from tunewright.backends.triton.scalars.device.integers import tw_any


@triton.jit
def tw_atomic_exchange(pointer, value, mask):
    # Given a base and an offset, Triton 3.6 picks an AMD instruction that does not exist.
    bits = tw_bits(value)
    opaque = pointer.to(tl.int64).to(tl.pointer_type(bits.dtype))
    found = tl.atomic_xchg(opaque, bits, mask, sem="relaxed")
    return found.to(value.dtype, bitcast=True)


@triton.jit
def tw_atomic_extreme(pointer, value, mask, largest: tl.constexpr):
    # Positive floats are ordered as their signed bits, and negative ones against their unsigned
    # bits. A NaN is given the sign with which it wins.
    width: tl.constexpr = value.dtype.primitive_bitwidth
    unsigned: tl.constexpr = tl.uint64 if width == 64 else tl.uint32
    bits = tw_bits(value)
    sign = tl.full((), 1, bits.dtype) << (width - 1)
    bits = tl.where(value != value, bits & ~sign if largest else bits | sign, bits)
    as_signed = pointer.to(tl.pointer_type(bits.dtype))
    as_unsigned = pointer.to(tl.pointer_type(unsigned))
    if largest:
        above = tl.atomic_max(as_signed, bits, mask & (bits >= 0), sem="relaxed")
        below = tl.atomic_min(as_unsigned, bits.to(unsigned), mask & (bits < 0), sem="relaxed")
    else:
        above = tl.atomic_min(as_signed, bits, mask & (bits >= 0), sem="relaxed")
        below = tl.atomic_max(as_unsigned, bits.to(unsigned), mask & (bits < 0), sem="relaxed")
    found = tl.where(bits >= 0, above, below.to(bits.dtype)).to(value.dtype, bitcast=True)
    # A NaN of the other sign, which the array held beforehand, is put back.
    tw_atomic_exchange(pointer, found, mask & (found != found))
    return found


@triton.jit
def tw_swap_together(address, expected, value, mask):
    # Triton's compare-and-swap has no mask. Idle lanes turn to the word of a busy one, and swap
    # it for itself.
    busy = tl.where(mask, address, 0)
    if len(address.shape) > 0:
        busy = tl.max(busy)
    found = expected
    if busy != 0:
        pointer = tl.where(mask, address, busy).to(tl.pointer_type(expected.dtype))
        found = tl.atomic_cas(pointer, expected, tl.where(mask, value, expected), sem="relaxed")
    return found


@triton.jit
def tw_swap_in_turn(address, expected, value, mask):
    # For AMD, Triton 3.6 cannot compile the swap of a tile with several elements to a thread.
    lanes = tl.reshape(tl.arange(0, address.numel), address.shape)
    found = expected
    while tw_any(mask):
        chosen = lanes == tl.max(tl.where(mask, lanes, 0))
        pointer = tl.sum(tl.where(chosen, address, 0)).to(tl.pointer_type(expected.dtype))
        old, new = tl.sum(tl.where(chosen, expected, 0)), tl.sum(tl.where(chosen, value, 0))
        found = tl.where(chosen, tl.atomic_cas(pointer, old, new, sem="relaxed"), found)
        mask &= ~chosen
    return found


@triton.jit
def tw_swap_words(address, expected, value, mask, in_turn: tl.constexpr):
    mask = tl.broadcast(mask, address)[0]
    expected = tl.broadcast(expected, address)[0]
    if in_turn and len(address.shape) > 0:
        return tw_swap_in_turn(address, expected, value, mask)
    else:
        return tw_swap_together(address, expected, value, mask)


@triton.jit
def tw_atomic_cas(pointer, value, mask, expected, in_turn: tl.constexpr = False):
    found = tw_swap_words(pointer.to(tl.int64), tw_bits(expected), tw_bits(value), mask, in_turn)
    return found.to(value.dtype, bitcast=True)


@triton.jit
def tw_atomic_narrow(
    pointer, value, mask, expected, kind: tl.constexpr, in_turn: tl.constexpr = False
):
    # An 8- or 16-bit element is updated by swapping the 32-bit word that holds it.
    address, pending = tl.broadcast(pointer.to(tl.int64), mask)
    shift = (address & 3).to(tl.uint32) * 8
    field = tl.full((), 2**value.dtype.primitive_bitwidth - 1, tl.uint32) << shift
    word = tl.full(address.shape, 0, tl.uint32)
    while tw_any(pending):
        old = (word >> shift).to(value.dtype)
        if kind == "add":
            new = old + value
        elif kind == "maximum":
            new = tl.maximum(old, value)
        elif kind == "minimum":
            new = tl.minimum(old, value)
        elif kind == "cas":
            new = tl.where(old == expected, value, old)
        else:
            new = value
        wanted = word ^ ((word ^ (new.to(tl.uint32) << shift)) & field)
        found = tw_swap_words(address & -4, word, wanted, pending, in_turn)
        pending &= found != word
        word = tl.where(pending, found, word)
    return (word >> shift).to(value.dtype)
