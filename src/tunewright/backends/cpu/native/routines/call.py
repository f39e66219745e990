"""The warm call: find a plan that applies, make its outputs, launch its kernels and return.

Functions that give a Python object give a new reference, or 0 with an exception set, or the
borrowed `c.MISS`. Any callback, and any launch without the GIL, may change the list of entries.
"""

from __future__ import annotations

from tunewright.backends.cpu.native.routines.guards import (
    check_guards,
    check_watches,
    check_written,
)
from tunewright.backends.cpu.native.routines.numbers import convert
from tunewright.backends.cpu.native.routines.objects import FAILED, NO, YES, call_with, items_of
from tunewright.backends.cpu.native.routines.plan import (
    ARENA,
    FAULT,
    FAULT_BYTES,
    FLAG_WORD,
    SPECIAL_BASES,
    ZERO,
    Conversion,
    Expectation,
    Offset,
    Shaped,
    Slot,
    Step,
)
from tunewright.backends.cpu.native.routines.workers import clock
from tunewright.backends.cpu.native.subset import WORD, Word, address, c, each, size_of, stack

OWNER, ENTRIES = 0, 1  # The items of a dispatcher's state.
HEAD = 1  # An item of an entry.
LARGEST_STACK_ARENA = 8 << 10
LARGEST_STACK_FRAME = 16 << 10
NO_ARENA = -1
BETWEEN_LOOKS_NS = 1_000_000


def dispatch(state: Word, arguments: Word, count: Word, keywords: Word) -> Word:
    """A built-in function of the kind METH_FASTCALL | METH_KEYWORDS."""
    if not keywords or not keywords.length:
        entries = state.items[ENTRIES]
        c.Py_IncRef(entries)
        result = c.MISS
        position = 0
        while result == c.MISS and position < entries.length:
            entry = entries.items[position]
            c.Py_IncRef(entry)
            head = items_of(entry)[HEAD].data
            result = 0
            if head.plan or prepare(entry):
                result = attempt(head.plan, arguments, count)
            if result and result != c.MISS:
                record_hit(entries, entry, head)
            c.Py_DecRef(entry)
            position += 1
        c.Py_DecRef(entries)
        if result != c.MISS:
            return result
    miss = c.PyObject_GetAttr(state.items[OWNER], c.miss_name)
    if not miss:
        return 0
    result = c.PyObject_Vectorcall(miss, arguments, count, keywords)
    c.Py_DecRef(miss)
    return result


def prepare(entry: Word) -> Word:
    """A profile that opens or closes meanwhile takes the plan away again."""
    done: Word = True
    while done and not items_of(entry)[HEAD].data.plan:
        done = call_with(c.prepare, entry)
        c.Py_DecRef(done)
    return done


def record_hit(entries: Word, entry: Word, head: Word) -> None:
    """Move the entry to the front, or drop it after its last call."""
    items = entries.items
    position = 0
    while position < entries.length and items[position] != entry:
        position += 1
    if position == entries.length:
        return
    while position:
        items[position] = items[position - 1]
        position -= 1
    items[0] = entry
    if head.calls_left > 0:
        head.calls_left -= 1
        if not head.calls_left:
            c.PySequence_DelItem(entries, 0)


def attempt(plan: Word, arguments: Word, count: Word) -> Word:
    if count != plan.arity:
        return c.MISS
    frame_bytes = (2 * plan.slot_count + SPECIAL_BASES) * WORD
    if frame_bytes <= LARGEST_STACK_FRAME:
        objects = stack(frame_bytes)
    else:
        objects = c.allocate(0, frame_bytes)
        if not objects:
            return c.PyErr_NoMemory()
    result = attempt_in(objects, plan, arguments, count)
    if frame_bytes > LARGEST_STACK_FRAME:
        c.give_back(0, objects, 0)
    return result


def attempt_in(objects: Word, plan: Word, arguments: Word, count: Word) -> Word:
    bases = objects + (plan.slot_count + SPECIAL_BASES) * WORD
    verdict = admit(plan, objects, arguments)
    if verdict == YES and plan.interpret:
        result = c.PyObject_Vectorcall(plan.interpret, arguments, count, 0)
        if result == c.MISS:
            c.Py_DecRef(result)
        return result
    if verdict == YES:
        verdict = check_watches(plan)
    if verdict == YES:
        verdict = bind(plan, objects, bases)
    if verdict == YES:
        return run(plan, objects, bases)
    if verdict == FAILED:
        return 0
    return c.MISS


def admit(plan: Word, objects: Word, arguments: Word) -> Word:
    for slot in range(plan.arity):
        objects[slot] = arguments[slot]
    for capture in each(Expectation, plan.captured):
        objects[capture.slot] = capture.expected
    return check_guards(plan, objects)


def bind(plan: Word, objects: Word, bases: Word) -> Word:
    verdict = YES
    if plan.written[0]:
        verdict = check_written(plan, objects)
    if verdict == YES and (plan.derive or plan.conversions[0]):
        verdict = bind_numbers(plan, objects, bases)
    return verdict


def bind_numbers(plan: Word, objects: Word, bases: Word) -> Word:
    derived = 0
    verdict = YES
    if plan.derive:
        derived = c.PyObject_Vectorcall(plan.derive, objects, plan.arity, 0)
        if not derived:
            return FAILED
        if derived == c.none:
            verdict = NO
        elif derived.type != c.PyTuple_Type or derived.length != plan.derived_count:
            c.PyErr_BadInternalCall()
            verdict = FAILED
        else:
            for position in range(derived.length):
                objects[plan.arity + plan.captured[0] + position] = items_of(derived)[position]
    for conversion in each(Conversion, plan.conversions):
        if verdict == YES:
            bits = address(bases[conversion.target])
            verdict = convert(conversion, objects[conversion.slot], bits)
            if verdict == YES:
                verdict = (bits[0] >= conversion.least_word) & (bits[0] <= conversion.most_word)
    c.Py_DecRef(derived)
    return verdict


def run(plan: Word, objects: Word, bases: Word) -> Word:
    result = 0
    if make_outputs(plan, objects, bases) and launch_all(plan, bases):
        result = make_result(plan, objects)
    drop_outputs(plan, objects)
    return result


def make_outputs(plan: Word, objects: Word, bases: Word) -> Word:
    """False if an exception is set. They must be dropped either way."""
    for given in each(Shaped, plan.arrays):
        bases[given.slot] = objects[given.slot].data
    ready = True
    for output in each(Shaped, plan.outputs):
        array: Word = 0
        if ready:
            array = new_output(output)
            ready = array
        if array:
            bases[output.slot] = array.data
        objects[output.slot] = array
    return ready


def drop_outputs(plan: Word, objects: Word) -> None:
    for output in each(Shaped, plan.outputs):
        c.Py_DecRef(objects[output.slot])


def new_output(output: Word) -> Word:
    if output.pooled:
        return c.new_array(c.handler, output.element, output.rank, output.geometry)
    c.Py_IncRef(output.element)  # NumPy takes this reference.
    shape = output.geometry
    strides = shape + output.rank * WORD
    return c.PyArray_NewFromDescr(c.ndarray, output.element, output.rank, shape, strides, 0, 0, 0)


def launch_all(plan: Word, bases: Word) -> Word:
    """False if an exception is set."""
    fault = stack(FAULT_BYTES + WORD)
    thread = 0
    flag = 0
    if plan.releases_gil:
        if c.PyThread_get_thread_ident() == c.listener.main_thread:
            if not listen():
                return False
            flag = address(c.listener.heard)
        thread = c.PyEval_SaveThread()
    failed = run_steps(plan, bases, fault, flag)
    if thread:
        c.PyEval_RestoreThread(thread)
    if not failed:
        c.launch_count[0] += plan.steps[0]
        return True
    if failed == NO_ARENA:
        return c.PyErr_NoMemory()
    c.launch_count[0] += (failed - plan.steps) // size_of(Step) + 1
    report = c.PyBytes_FromStringAndSize(fault, FAULT_BYTES + WORD)
    if report:
        call_with(failed.raise_failure, report)
        c.Py_DecRef(report)
    return False


def listen() -> Word:
    """Readies the flag that Ctrl-C sets. False if an exception is set."""
    listener = c.listener
    listener.heard = False
    now = clock(c.CLOCK_MONOTONIC)
    if now > listener.next_look:  # A look is a system call.
        listener.next_look = now + BETWEEN_LOOKS_NS
        if c.PyOS_getsig(c.SIGINT) != listener.own_handler:
            done = c.PyObject_CallNoArgs(c.install_handler)
            c.Py_DecRef(done)
            return done
    return True


def run_steps(plan: Word, bases: Word, fault: Word, flag: Word) -> Word:
    """Needs no GIL. Gives 0, NO_ARENA, or the step that failed, with its status after the fault
    record."""
    if plan.arena_bytes <= LARGEST_STACK_ARENA:
        arena = stack(plan.arena_bytes)
    else:
        arena = c.allocate(0, plan.arena_bytes)
        if not arena:
            return NO_ARENA
    words = stack(plan.most_words * WORD)
    c.memset(fault, 0, FAULT_BYTES)
    fault[FLAG_WORD] = flag
    bases[ZERO] = 0
    bases[ARENA] = arena
    bases[FAULT] = fault
    failed = 0
    for step in each(Step, plan.steps):
        if not failed:
            cursor = words
            for word in each(Offset, step.words):
                cursor[0] = bases[word.slot] + word.offset
                cursor += WORD
            status = step.entry(words)
            if status:
                (fault + FAULT_BYTES)[0] = status
                failed = step
    if plan.arena_bytes > LARGEST_STACK_ARENA:
        c.give_back(0, arena, 0)
    return failed


def make_result(plan: Word, objects: Word) -> Word:
    count = plan.results[0]
    if not plan.finish and count <= 1:
        result = c.none
        if count:
            result = objects[plan.results[1]]
        c.Py_IncRef(result)
        return result
    arguments = stack((plan.arity + count) * WORD)
    c.memcpy(arguments, objects, plan.arity * WORD)
    position = plan.arity
    for kept in each(Slot, plan.results):
        arguments[position] = objects[kept.slot]
        position += 1
    if plan.finish:
        return c.PyObject_Vectorcall(plan.finish, arguments, position, 0)
    result = c.PyTuple_New(count)
    if result:
        for position in range(count):
            c.Py_IncRef(arguments[plan.arity + position])
            c.PyTuple_SetItem(result, position, arguments[plan.arity + position])
    return result
