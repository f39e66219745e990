"""A call of a kernel or a jit function as a task: guarded and bound now, and launched later.

The slot's arguments are `run_plan`, the plan, the control block, and the plan's bases or, if
there are too many, their address.
"""

from __future__ import annotations

from tunewright.backends.cpu.native.routines.call import (
    NO_ARENA,
    admit,
    bind,
    drop_outputs,
    make_outputs,
    make_result,
    run_steps,
)
from tunewright.backends.cpu.native.routines.guards import check_watches
from tunewright.backends.cpu.native.routines.objects import FAILED, YES, items_of
from tunewright.backends.cpu.native.routines.plan import FAULT_BYTES, SPECIAL_BASES, Slot
from tunewright.backends.cpu.native.subset import WORD, Word, acquire, address, c, each, stack
from tunewright.megakernel.cpu.routines.hall import announce
from tunewright.megakernel.cpu.routines.publish import NO_PLAN, RAISED, find_room, publish
from tunewright.megakernel.cpu.routines.reaping import add
from tunewright.megakernel.protocol import (
    ARGUMENT_WORDS,
    ARGUMENTS,
    EPOCH,
    NO_MEMORY,
    RESULT,
    SUCCESS,
    TAKEN,
)

FUNCTION, PLAN, CONTROL, BASES = range(4)
MOST_INLINE = ARGUMENT_WORDS - BASES


def run_plan(words: Word, index: Word) -> Word:
    """A failure leaves the step in the slot's result, and the fault record in its arguments."""
    plan = words[PLAN]
    control = words[CONTROL]
    if plan.releases_gil and acquire(address(control[EPOCH])) != acquire(address(control[TAKEN])):
        announce(True)
    bases = words[BASES]
    if plan.slot_count <= MOST_INLINE:
        bases = stack((SPECIAL_BASES + MOST_INLINE) * WORD) + SPECIAL_BASES * WORD
        for slot in range(plan.slot_count):
            bases[slot] = words[BASES + slot]
    fault = stack(FAULT_BYTES + WORD)
    failed = run_steps(plan, bases, fault, 0)
    if not failed:
        return SUCCESS
    if failed == NO_ARENA:
        return NO_MEMORY
    words[RESULT - ARGUMENTS] = failed
    c.memcpy(words, fault, FAULT_BYTES)
    return (fault + FAULT_BYTES)[0]


def publish_call(book: Word, draft: Word, entries: Word) -> Word:
    """The draft keeps the tuple of flat arguments. An entry is a tuple that starts with an array,
    whose element is a plan's address."""
    index = NO_PLAN
    position = 0
    while index == NO_PLAN and position < entries.length:
        entry = entries.items[position]
        plan = items_of(entry)[0].data[0]
        if plan.arity == draft.lodger_kept.length:
            c.Py_IncRef(entry)
            draft.lodger_entry = entry
            index = attempt(book, draft, plan)
            draft.draft_is_large = plan.releases_gil
            c.Py_DecRef(entry)
        position += 1
    return index


def attempt(book: Word, draft: Word, plan: Word) -> Word:
    words = stack((ARGUMENT_WORDS + MOST_INLINE) * WORD)
    words[FUNCTION] = run_plan
    words[PLAN] = plan
    words[CONTROL] = book.book_station.ring_control
    draft.lodger_launches = plan.steps[0]
    draft.lodger_block = 0
    if plan.slot_count <= MOST_INLINE:
        objects = address(words[ARGUMENT_WORDS])
        return attempt_in(book, draft, words, objects, address(words[BASES]))
    block = c.malloc((SPECIAL_BASES + 2 * plan.slot_count) * WORD)
    if not block:
        c.PyErr_NoMemory()
        return RAISED
    draft.lodger_block = block
    words[BASES] = address(block[SPECIAL_BASES])
    index = attempt_in(book, draft, words, address(words[BASES][plan.slot_count]), words[BASES])
    if index < 0:
        c.free(block)
    return index


def attempt_in(book: Word, draft: Word, words: Word, objects: Word, bases: Word) -> Word:
    plan = words[PLAN]
    verdict = admit(plan, objects, items_of(draft.lodger_kept))
    if verdict == YES and draft.draft_watched != plan:
        verdict = check_watches(plan)
    if verdict == YES:
        draft.draft_watched = plan
        verdict = bind(plan, objects, bases)
    if verdict == FAILED:
        return RAISED
    if verdict != YES:
        return NO_PLAN
    if plan.outputs[0]:  # They may be large, and must not be made in vain.
        index = find_room(book, draft.lodger_tenant)
        if index < 0:
            return index
    value = 0
    if make_outputs(plan, objects, bases):
        value = future_value(plan, objects)
    drop_outputs(plan, objects)
    values = draft.lodger_values
    index = RAISED
    # The list keeps the outputs alive, so they must be in it before a worker can start.
    if value and add(values, value):
        index = publish(book, draft, words, BASES + min(plan.slot_count, MOST_INLINE))
        if index < 0:
            c.PyList_SetSlice(values, values.length - 1, values.length, 0)
    c.Py_DecRef(value)
    return index


def future_value(plan: Word, objects: Word) -> Word:
    """The call's result, or a list of the function that makes it later and of its arguments."""
    if not plan.finish:
        return make_result(plan, objects)
    call = c.PyList_New(0)
    if not call:
        return 0
    is_whole = add(call, plan.finish)
    for slot in range(plan.arity):
        is_whole &= add(call, objects[slot])
    for kept in each(Slot, plan.results):
        is_whole &= add(call, objects[kept.slot])
    if is_whole:
        return call
    c.Py_DecRef(call)
    return 0
