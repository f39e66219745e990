"""Turns a number into the bits of a dtype, as `execute.convert` does."""

from __future__ import annotations

from tunewright.backends.cpu.native.routines.objects import FAILED, NO, YES, call_with
from tunewright.backends.cpu.native.routines.plan import (
    BOOLEAN,
    DOUBLE,
    INTEGER,
    SINGLE,
    ScalarType,
)
from tunewright.backends.cpu.native.subset import (
    WORD,
    Word,
    c,
    c_int,
    double_of_int,
    double_of_single,
    each,
    single_of_double,
    single_of_int,
    stack,
)


def convert(conversion: Word, number: Word, bits: Word) -> Word:
    """Store the word at `bits`. Gives YES, NO if the number does not fit, or FAILED."""
    form = conversion.form
    if number.type == c.PyLong_Type or number.type == c.PyBool_Type:
        overflow = stack(WORD)
        value = c.PyLong_AsLongLongAndOverflow(number, overflow)
        if not c_int(overflow[0]):
            if form != INTEGER:  # NumPy rounds a Python integer to a double first.
                bits[0] = from_double(form, double_of_int(value))
                return YES
            bits[0] = value & conversion.mask
            return (value >= conversion.least) & (value <= conversion.most)
    for source in each(ScalarType, c.scalar_types):
        if source.scalar_type == number.type and cast(conversion, source, number.content, bits):
            return YES
    answer = call_with(conversion.in_python, number)
    if not answer:
        return FAILED
    verdict = NO
    if answer != c.none:
        bits[0] = c.PyLong_AsLongLong(answer)
        verdict = YES
    c.Py_DecRef(answer)
    return verdict


def cast(conversion: Word, source: Word, content: Word, bits: Word) -> Word:
    """False for the casts that are left to NumPy: float to integer, and huge uint64 to float."""
    form = conversion.form
    if source.form == SINGLE and form == SINGLE:
        bits[0] = content & conversion.mask
        return True
    if source.form == SINGLE:
        content = double_of_single(content)
    if source.form == SINGLE or source.form == DOUBLE:
        bits[0] = from_double(form, content)
        return form != INTEGER
    unused = source.unused_bits
    value = content << unused >> unused
    if unused and not source.signed:
        value &= (1 << 64 - unused) - 1
    if form == INTEGER:
        bits[0] = value & conversion.mask
        return True
    if form == SINGLE:
        bits[0] = single_of_int(value)
    else:
        bits[0] = from_double(form, double_of_int(value))
    return source.signed | (value >= 0)


def from_double(form: Word, double: Word) -> Word:
    if form == SINGLE:
        return single_of_double(double)
    if form == BOOLEAN:
        return double << 1 != 0
    return double
