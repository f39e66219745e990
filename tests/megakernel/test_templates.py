from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.cpu.llvm import toolchain
from tunewright.backends.cpu.targets import named_target
from tunewright.megakernel import protocol as p
from tunewright.megakernel import template
from tunewright.megakernel.templates import CPU_OPTIONS
from tunewright.runtime.compile_cache import load_kernel
from tunewright.runtime.devices import backend_for


def test_every_part_of_the_key_counts():
    keys = [(8, 4), (16, 4), (8, 5), (8, 4, True), (8, 4, False, "once"), (8, 4, False, "report")]
    assert len({template(*key).kernel.id for key in keys}) >= len(keys) - 1
    assert len({id(template(*key)) for key in keys}) == len(keys)
    assert template(8, 4) is template(slot_count=np.int64(4), workgroup_size=8, io=0)
    with pytest.raises(AttributeError):
        template(8, 4).slot_count = 5


def test_the_least_recently_used_of_64_goes_first():
    first, second, *_ = (template(3, n) for n in range(1, 65))
    assert template(3, 1) is first
    template(3, 65)
    assert template(3, 1) is first and template(3, 2) is not second


def test_threads_get_one_object():
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda n: template(5, n % 4 + 1), range(200)))
    assert len(set(map(id, found))) == 4


@pytest.mark.parametrize("args", [(0, 4), (4, -1), (4, 1.0), (True, 4), (4, 4, False, "twice")])
def test_bad_keys(args):
    with pytest.raises(tw.ConfigError):
        template(*args)


def test_aarch64_acquires_and_releases():
    source = template(64, 16).compile("cpu:aarch64").source
    mnemonics = set(toolchain.assembly(source, named_target("aarch64")).split())
    assert {"ldar", "ldapr"} & mnemonics and "stlr" in mnemonics
    assert {"casa", "ldaxr"} & mnemonics


@pytest.mark.parametrize("device", ["interpreter", "cpu"])
@pytest.mark.parametrize("mode", ["persistent", "once", "report"])
def test_the_program_is_an_ordinary_kernel(device, mode):
    """The slots are written by hand, out of order, and two workers each start in their shard."""
    op, heap = p.Opcode, np.zeros(6, np.int64)
    tasks = [
        (op.STORE, [8, 0, 5], []),
        (op.ATOMIC_ADD, [8, 0, 2], [5]),
        (99, [], []),
        (op.STORE, [8, 1, 1], [3]),
        (op.FENCE, [], []),
        (op.COPY, [8, 3, 0, 3], [1]),
    ]
    slots, control = np.zeros((6, p.SLOT_WORDS), np.int64), np.zeros(p.CONTROL_WORDS, np.int64)
    for n, (slot, (opcode, arguments, after)) in enumerate(zip(slots[::-1], tasks, strict=True)):
        slot[[p.STATUS, p.OPCODE]] = n << p.STATE_BITS | p.PUBLISHED, opcode
        slot[p.ARGUMENTS :][: len(arguments)] = arguments
        slot[p.DEPENDENCY_COUNT], slot[p.DEPENDENCIES :][: len(after)] = len(after), after
    control[p.EPOCH] = len(tasks)
    rows = np.zeros((2, p.WORKER_WORDS), np.int64)
    rows[1, p.CURSOR] = 3
    heaps = heap, np.zeros(1, np.int32), np.zeros(1, np.int8)
    kernel = load_kernel(template(2, 6, mode=mode).kernel, backend_for(device), CPU_OPTIONS)
    kernel.launch([slots, control, rows, *heaps, *np.array([0, 2, 100, 1])], 2)
    assert heap.tolist() == [7, 0, 0, 7, 0, 0] and slots[4, p.RESULT] == 5
    assert slots[::-1, p.CODE].tolist() == [0, 0, p.UNKNOWN_OPCODE, p.DEPENDENCY_FAILED, 0, 0]
    assert control[[p.TAKEN, p.FINISHED, p.FAULTS, p.SKIPS]].tolist() == [6, 6, 1, 1]
