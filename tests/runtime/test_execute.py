import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tunewright.ir.dtypes import FLOAT32, INT32, UINT64
from tunewright.runtime.arena import plan_arena
from tunewright.runtime.execute import MISS, convert, resolve, run_program
from tunewright.runtime.program import Allocation, Launch, Program, View
from tunewright.runtime.signature import guard_for


class Recorder:
    """Notes, at each launch, which of the arrays it has ever seen are alive."""

    native_entry = None

    def __init__(self):
        self.seen, self.alive = [], []

    def launch(self, arguments, threads):
        self.seen.append(weakref.ref(arguments[-1]))
        self.alive.append([reference() is not None for reference in self.seen])


def chain(kernel, sizes, uses):
    views = [View(slot, INT32, 0, (size,), (4,)) for slot, size in enumerate(sizes)]
    allocations = tuple(Allocation(INT32, (size,), (4,)) for size in sizes)
    launches = tuple(Launch(kernel, tuple(views[n] for n in slots), 1, 0) for slots in uses)
    return Program((), (), (), None, 0, allocations, launches, (), None)


def test_intermediates_die_after_their_last_launch():
    kernel = Recorder()
    assert run_program(chain(kernel, [5] * 3, [[0], [0, 1], [1, 2]]), ()) is None
    assert kernel.alive == [[True], [True, True], [False, True, True]]


def test_a_chain_needs_an_arena_of_two():
    uses = [[n, n + 1] for n in range(9)]
    assert plan_arena(chain(None, [160] * 10, uses))[1] == 2 * 640


@given(
    st.lists(st.integers(0, 200), min_size=8, max_size=8),
    st.lists(st.lists(st.integers(0, 7), max_size=3), max_size=10),
)
def test_live_intermediates_never_share_the_arena(sizes, uses):
    offsets, total = plan_arena(chain(None, sizes, uses))
    assert all(offset % 64 == 0 for offset in offsets.values())
    for step in range(len(uses)):
        owners = np.zeros(total, int)
        for slot in set().union(*uses[: step + 1]) & set().union(*uses[step:]):
            assert offsets[slot] + 4 * sizes[slot] <= total
            owners[offsets[slot] : offsets[slot] + 4 * sizes[slot]] += 1
        assert owners.max(initial=0) <= 1


def test_a_program_that_does_not_apply_gives_miss():
    program = Program((guard_for(1.5),), (), (), None, 0, (), (), (), lambda x: -x)
    assert run_program(program, [2.0]) == -2.0
    assert run_program(program, [2]) is MISS


@pytest.mark.parametrize("writable", [True, False])
def test_a_view_of_a_strided_unaligned_array(writable):
    base = np.frombuffer(bytearray(97), np.int32, offset=1).reshape(4, 6)
    base[:] = np.arange(24).reshape(4, 6)
    base = base[::-1, ::2]
    base.flags.writeable = writable
    view = resolve(View(0, INT32, -24, (3, 2), (8, -24)), [base])
    assert np.array_equal(view, base[1:3].T) and np.shares_memory(view, base)
    assert view.flags.writeable == writable


def test_python_numbers_must_fit_and_numpy_scalars_are_cast():
    assert convert(2**31, INT32) is None and convert(-1, UINT64) is None
    assert convert(10**400, FLOAT32) is None and convert(np.nan, INT32) is None
    assert convert(2**64 - 1, UINT64) == 2**64 - 1
    assert convert(1e300, FLOAT32) == np.inf
    assert convert(np.int64(2**32 + 5), INT32) == 5
