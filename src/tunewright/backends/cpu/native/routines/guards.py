"""Decides whether a plan applies. Each function gives YES, NO or FAILED."""

from __future__ import annotations

from tunewright.backends.cpu.native.routines.objects import FAILED, NO, YES
from tunewright.backends.cpu.native.routines.plan import Expectation, Extent, Shaped, Watched
from tunewright.backends.cpu.native.subset import WORD, Word, c, c_int, each, stack

PY_EQ = 2


def check_guards(plan: Word, objects: Word) -> Word:
    for guard in each(Expectation, plan.types):
        if objects[guard.slot].type != guard.expected:
            return NO
    for guard in each(Shaped, plan.arrays):
        array = objects[guard.slot]
        rank = guard.rank
        if c_int(array.dimensions) != rank:
            return NO
        geometry = guard.geometry
        for axis in range(rank):
            if array.shape[axis] != geometry[axis] or array.strides[axis] != geometry[rank + axis]:
                return NO
        if array.dtype != guard.element:
            verdict = equal(array.dtype, guard.element)
            if verdict != YES:
                return verdict
    for guard in each(Expectation, plan.values):
        if objects[guard.slot] != guard.expected:
            verdict = same_value(objects[guard.slot], guard.expected)
            if verdict != YES:
                return verdict
    return YES


def check_watches(plan: Word) -> Word:
    for watch in each(Watched, plan.item_watches):
        found = c.PyDict_GetItemWithError(watch.holder, watch.key)
        if not found and c.PyErr_Occurred():
            return FAILED
        if found != watch.expected:
            return NO
    for watch in each(Watched, plan.cell_watches):
        if watch.holder.content != watch.expected:
            return NO
    value = stack(WORD)
    for watch in each(Watched, plan.context_watches):
        if c_int(c.PyContextVar_Get(watch.holder, 0, value)):
            return FAILED
        c.Py_DecRef(value[0])
        if value[0] != watch.expected.items[0]:
            verdict = ask(watch.key, 0, 0)
            if verdict != YES:
                return verdict
    for watch in each(Watched, plan.call_watches):
        verdict = ask(watch.holder, 0, 0)
        if verdict != YES:
            return verdict
    return YES


def check_written(plan: Word, objects: Word) -> Word:
    for mine in each(Extent, plan.written):
        array = objects[mine.slot]
        if array.flags & c.write_flags != c.writable:
            return NO
        for other in each(Extent, plan.extents):
            distance = objects[other.slot].data - array.data
            start = max(mine.low, distance + other.low)
            if other.original == mine.original:
                if distance:
                    return NO
            elif start < min(mine.high, distance + other.high):
                return NO
    return YES


def same_value(value: Word, expected: Word) -> Word:
    """The types are known to be the same."""
    if value.type == c.PyFloat_Type:
        return value.content == expected.content
    if value.type == c.PyLong_Type or value.type == c.PyUnicode_Type:
        return equal(value, expected)
    pair = stack(2 * WORD)
    pair[0] = value
    pair[1] = expected
    return ask(c.same_value, pair, 2)


def equal(first: Word, second: Word) -> Word:
    return c_int(c.PyObject_RichCompareBool(first, second, PY_EQ))


def ask(function: Word, arguments: Word, count: Word) -> Word:
    answer = c.PyObject_Vectorcall(function, arguments, count, 0)
    if not answer:
        return FAILED
    verdict = c_int(c.PyObject_IsTrue(answer))
    c.Py_DecRef(answer)
    return verdict
