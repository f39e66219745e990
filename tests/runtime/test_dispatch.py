"""Each test of a dispatcher runs on the native path and on the Python path."""

import copy
import functools
import gc
import subprocess
import sys
import textwrap
import threading
import tracemalloc
import types
import weakref
from dataclasses import replace

import numpy as np
import pytest

from tunewright.backends.cpu.llvm import toolchain
from tunewright.backends.cpu.native import layouts
from tunewright.backends.cpu.native.kernel import NativeKernel
from tunewright.backends.cpu.native.subset import acquire, release
from tunewright.backends.cpu.native.translate import translate
from tunewright.backends.cpu.targets import host_target
from tunewright.ir.dtypes import DTYPES, INT64
from tunewright.runtime import native_call
from tunewright.runtime.dispatch import MAX_ENTRIES, Dispatcher
from tunewright.runtime.execute import convert
from tunewright.runtime.program import Allocation, Launch, Number, Program, View
from tunewright.runtime.signature import NumberGuard, ValueGuard, guard_for
from tunewright.support.counters import stats
from tunewright.support.watch import ABSENT, CallWatch, CellWatch, ItemWatch

MISSED = "missed"


def add_entry(words):
    """(x, number, out): out = x + number on int64 vectors. The number 13 is a fault."""
    if words[6] == 13:
        words[2][15] = 1313
        return 1
    return words[0](add_body, words, words[4], words[1], 0)


def add_body(words, begin, end, scratch):
    for n in range(begin, end):
        (words[7] + n * words[9])[0] = (words[3] + n * words[5])[0] + words[6]


def wait_entry(words):
    """(flags): raises the first flag, and waits for the second."""
    release(words[3], 1)
    for _ in range(20_000_000_000):
        if acquire(words[3] + 8):
            return 0
    return 1


def build(entry):
    text, _ = translate([entry], host_target().architecture)
    payload = toolchain.compile_object(text, host_target(), quick=True)
    return NativeKernel(payload, entry.__name__, lambda record: IndexError(record[15]))


adder = functools.cache(lambda: build(add_entry))


class PythonAdder:
    native_entry = None

    def launch(self, arguments, threads):
        x, number, out = arguments
        np.add(x, number, out=out)


class Function(Dispatcher):
    def _miss(self, /, *args, **kwargs):
        self.last_miss = (args, kwargs)
        return MISSED


def vector(slot, size, stride=8, offset=0):
    return View(slot, INT64, offset, (size,), (stride,))


def dense(size):
    return Allocation(INT64, (size,), (8,))


def add(source, number, target, kernel=None, threads=1):
    return Launch(kernel or adder(), (source, number, target), threads, 10.0 * source.shape[0])


def program(*guards, **changes):
    return replace(Program(guards, (), (), None, 0, (), (), (), None), **changes)


def adding(x, kernel=None, **changes):
    """(x, number) -> x + number"""
    size = len(x)
    launch = add(vector(0, size, x.strides[0]), Number(1, INT64), vector(2, size), kernel, 2)
    fields = {"allocations": (dense(size),), "launches": (launch,), "results": (2,)}
    return program(guard_for(x), NumberGuard(int), **fields | changes)


def answering(answer, *guards, **changes):
    return program(*guards, finish=lambda *args: answer, **changes)


def warm(*programs):
    function = Function()
    function._install(program(), calls=1)
    assert function() is None
    for each in programs:
        function._install(each)
    return function


@pytest.fixture(params=["native", "python"])
def make(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(native_call, "_definition", lambda: None)
    assert isinstance(warm().__call__, types.BuiltinFunctionType) == (request.param == "native")
    return warm


def run_script(body):
    prelude = f"import runpy\nglobals().update(runpy.run_path({__file__!r}))\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(body)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


X = np.arange(6)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "x",
    [
        X,
        X[::-2],
        X[:0],
        np.broadcast_to(np.int64(4), 5),
        np.frombuffer(b"\0" + X.tobytes(), np.int64, offset=1),
        np.arange(100_000),
    ],
)
@pytest.mark.parametrize("kernel", [None, PythonAdder()])
def test_a_result_is_fresh_and_right(make, x, kernel):
    function = make(adding(x, kernel))
    before = stats().launches
    first, second = function(x, 1), function(x, -2)
    assert stats().launches == before + 2
    assert np.array_equal(first, x + 1) and np.array_equal(second, x - 2)
    assert type(first) is np.ndarray and first.flags.owndata and first.flags.writeable
    assert function(x, 2**63) == MISSED


def test_large_results_are_aligned_and_their_memory_is_reused(make):
    x = np.arange(50_000)
    function = make(adding(x))
    addresses = {function(x, 1).ctypes.data for _ in range(5)}
    assert len(addresses) == 1 and addresses.pop() % 64 == 0


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        (X,),
        (X, 1, 2),
        (X, 1.0),
        (X, True),
        (X, np.int64(1)),
        (None, 1),
        (list(X), 1),
        (X[:5], 1),
        (X[::-1], 1),
        (X[None], 1),
        (np.array(1), 1),
        (X.astype(float), 1),
        (X.astype(">i8"), 1),
        (X.astype(object), 1),
        (X.view("M8[s]"), 1),
        (X.view("i4,i4"), 1),
        (np.ma.array(X), 1),
    ],
)
def test_other_arguments_reach_miss_unchanged(make, arguments):
    function = make(adding(X))
    assert function(*arguments) == MISSED
    assert list(map(id, function.last_miss[0])) == list(map(id, arguments))


def test_an_equal_dtype_hits_and_keywords_miss(make):
    function = make(adding(X))
    assert function(X.astype(np.longlong), 1, **{})[0] == 1
    assert function(X, 1, self=3) == MISSED
    assert function.last_miss[1] == {"self": 3}


@pytest.mark.parametrize(
    ("value", "same", "different"),
    [
        (0.0, float("0"), -0.0),
        (float("nan"), float("nan"), 1.0),
        (1, 1, True),
        (10**30, int("1" + "0" * 30), 10**31),
        ("ab", "".join("ab"), "ac"),
        ((1, 0.0), (1, float("0")), (1, -0.0)),
        (np.float32(0), np.float32(0), np.float32(-0.0)),
        ({"x": X}, {"x": X}, {"x": X + 1}),
        (X, X, X.copy()),
    ],
)
def test_value_guards(make, value, same, different):
    function = make(answering("hit", ValueGuard(value)))
    assert (function(value), function(same), function(different)) == ("hit", "hit", MISSED)


def test_watches(make):
    one, two = object(), object()
    names, cell, flags = {"a": one}, types.CellType(one), [True]
    watches = (
        ItemWatch(names, "a", one),
        ItemWatch(names, "b", ABSENT),
        CellWatch(cell, one),
        CallWatch(lambda: flags[0]),
    )
    function = make(answering("hit", watches=watches))
    for change in (
        lambda: names.update(a=two),
        names.clear,
        lambda: names.update(b=one),
        lambda: setattr(cell, "cell_contents", two),
        lambda: delattr(cell, "cell_contents"),
        lambda: flags.insert(0, False),
    ):
        assert function() == "hit"
        change()
        assert function() == MISSED
        names.clear()
        names["a"], cell.cell_contents, flags[:] = one, one, [True]
    flags.clear()
    with pytest.raises(IndexError):
        function()


def numbers():
    edges = [0, 1, -1, 127, 128, 255, 256, -129, 2**31, 2**32, 2**60 + 2**36 + 1]
    integers = [*edges, 2**63 - 1, 2**63, -(2**63), 2**64 - 1, 2**64, 10**400]
    floats = [0.0, -0.0, 1.5, -2.5, 1e-50, 1e300, 0.1, np.inf, np.nan]
    yield from (*integers, *floats, True, False, np.float16(1.5), np.longlong(-7))
    for dtype in DTYPES:
        with np.errstate(all="ignore"):
            yield from np.array(floats if dtype.kind == "f" else edges).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_numbers_convert_as_in_numpy(make, dtype):
    zero = np.zeros(1, np.int64)
    launch = add(vector(0, 1), Number(1, dtype), vector(2, 1))
    for number in numbers():
        guards = (guard_for(zero), NumberGuard(type(number)))
        result = make(adding(zero, launches=(launch,), guards=guards))(zero, number)
        expected = convert(number, dtype)
        if expected is None:
            assert result is MISSED, number
        else:
            assert result.tobytes() == expected.tobytes().ljust(8, b"\0"), number


def test_captured_arrays_derived_numbers_and_finish(make):
    captured = np.arange(6) * 10
    function = make(
        program(
            NumberGuard(int),
            captured=(captured,),
            derive=lambda n: None if n < 0 else (None, 100 // n),
            derived_count=2,
            allocations=(dense(3),),
            launches=(add(vector(1, 3, -16, 40), Number(3, INT64), vector(4, 3)),),
            results=(4,),
            finish=lambda n, result: (n, result.tolist()),
        )
    )
    assert function(50) == (50, [52, 32, 12])
    captured[5] = 0
    assert function(100) == (100, [1, 31, 11])
    assert function(-1) == MISSED
    with pytest.raises(ZeroDivisionError):
        function(0)
    captured.resize(1, refcheck=False)
    assert function(50) == MISSED


@pytest.mark.parametrize("size", [3, 20_000])
def test_intermediates_and_several_results(make, size):
    x = np.arange(size)
    steps = [(0, 1, 1), (1, 10, 2), (2, 100, 3), (3, 1000, 4), (1, 5, 5)]
    launches = tuple(add(vector(a, size), np.int64(n), vector(b, size)) for a, n, b in steps)
    allocations = (*[dense(size)] * 5, Allocation(np.dtype("f4"), (2, 3, 4), (4, 32, 8)))
    chain = program(guard_for(x), allocations=allocations, launches=launches, results=(4, 5, 4, 6))
    far, near, again, unused = make(chain)(x)
    assert np.array_equal(far, x + 1111) and np.array_equal(near, x + 6) and again is far
    assert (unused.shape, unused.strides) == ((2, 3, 4), (4, 32, 8))


def test_written_arguments_must_be_writable_and_apart(make):
    memory = np.arange(12)
    launch = add(vector(0, 4, -8), np.int64(100), vector(1, 4))
    guards = (guard_for(memory[3::-1]), guard_for(memory[:4]))
    function = make(program(*guards, launches=(launch,), written=(1,)))
    for start in range(1, 8):
        assert function(memory[7:3:-1], memory[start : start + 4]) == MISSED
    assert function(memory[7:3:-1], read_only(memory[:4])) == MISSED
    assert function(memory[7:3:-1], memory[:4]) is None
    assert function(read_only(memory[7:3:-1]), memory[8:]) is None
    assert memory.tolist() == [107, 106, 105, 104, 4, 5, 6, 7, 107, 106, 105, 104]


def test_a_fault_stops_the_later_launches(make):
    out = np.zeros(6, np.int64)
    first, later = adding(X).launches[0], add(vector(0, 6), np.int64(1), vector(0, 6))
    with pytest.raises(IndexError, match="1313"):
        make(adding(X, launches=(first, later)))(out, 13)
    assert not out.any()


@pytest.mark.parametrize("results", [(1, 2), (1,)])
def test_memory_that_cannot_be_had_is_a_memory_error(make, results):
    launch = add(vector(0, 6), np.int64(1), vector(2, 6))
    allocations = (dense(6), dense(2**57))
    huge = program(guard_for(X), allocations=allocations, launches=(launch,), results=results)
    with pytest.raises(MemoryError):
        make(huge)(X)


def test_the_latest_hit_is_tried_first(make):
    function = make(answering("any", NumberGuard(int)), answering("one", ValueGuard(1)))
    assert [function(n) for n in (1, 2, 1)] == ["one", "any", "any"]


def test_an_entry_retires_after_its_calls(make):
    function = make()
    function._install(answering("hit", ValueGuard(1)), calls=3)
    function._install(answering("never", ValueGuard(2)), calls=0)
    answers = [function(n) for n in (1, 2, 1, 1, 1)]
    assert answers == ["hit", MISSED, "hit", "hit", MISSED]


def test_entries_are_bounded_and_can_be_dropped(make):
    function = make(*(answering(n, ValueGuard(n)) for n in range(MAX_ENTRIES + 1)))
    assert [function(n) for n in (0, 1, MAX_ENTRIES)] == [MISSED, 1, MAX_ENTRIES]
    function._uninstall_all()
    assert function(1) == MISSED


def test_a_program_too_large_for_the_stack_still_runs(make):
    assert make(answering("hit", *[NumberGuard(int)] * 5000))(*range(5000)) == "hit"


def test_an_entry_outlives_its_launch_which_runs_without_the_gil(make):
    flags = np.zeros(2, np.int64)
    kernel = build(wait_entry)
    alive = weakref.ref(kernel)
    launches = (Launch(kernel, (vector(0, 2),), 1, 1e6),)
    function = make(answering("done", guard_for(flags), launches=launches))
    del kernel, launches
    answers = []
    thread = threading.Thread(target=lambda: answers.append(function(flags)))
    thread.start()
    while not flags[0]:
        pass
    function._uninstall_all()
    gc.collect()
    assert alive() is not None
    flags[1] = 1
    thread.join()
    assert answers == ["done"] and alive() is None
    assert function(flags) == MISSED


def test_threads_call_while_entries_come_and_go(make):
    class Installing(Dispatcher):
        def _miss(self, x, number):
            self._install(adding(x, watches=(CallWatch(self.churn),)), calls=20)
            return x + number

        def churn(self):
            if np.random.random() < 0.01:
                self._uninstall_all()
            return True

    function, right = Installing(), []

    def call_many(x):
        right.append(all(np.array_equal(function(x, -n), x - n) for n in range(400)))

    sizes = (3, 700, 700, 5000, 9000)
    threads = [threading.Thread(target=call_many, args=[np.arange(size)]) for size in sizes]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert right == [True] * len(sizes)


def test_a_subclass_is_an_ordinary_object(make):
    class Wrapper(Function):
        def __init__(self, function):
            functools.update_wrapper(self, function)

        def __get__(self, instance, owner):
            return types.MethodType(self, instance)

    class Owner:
        method = Wrapper(warm)

    wrapper = vars(Owner)["method"]
    wrapper._install(program(NumberGuard(Owner), finish=lambda owner: wrapper.__name__))
    assert [Owner().method() for _ in range(3)] == ["warm"] * 3
    alive = weakref.ref(wrapper)
    wrapper = Owner = None
    gc.collect()
    assert alive() is None


def test_a_copy_shares_no_entries(make):
    function = make(adding(X))
    function.name = "kept"
    assert function(X, 1)[0] == 1
    for twin in (copy.copy(function), copy.deepcopy(function)):
        assert (twin.name, twin(X, 1)) == ("kept", MISSED)


def test_endless_recursion_is_an_error(make):
    function = make()
    function._install(program(finish=function))
    with pytest.raises(RecursionError):
        function()


@pytest.mark.slow
def test_a_million_calls_leak_nothing():
    large, number, text = np.arange(5000), 2**40, "".join("ab")
    both = adding(X, results=(2, 2), guards=(guard_for(X), NumberGuard(float)))
    derived = answering(text, ValueGuard((number,)), derive=lambda _: (number,), derived_count=1)
    function = warm(adding(X), adding(large), adding(X[::2], PythonAdder()), both, derived)

    def call_all(times):
        for _ in range(times):
            for _ in range(500):
                function(X, number)
            function(large, 1), function(X, 1.0), function(X[::2], 1), function(X[::2], 2**70)
            function((number,)), function(X, 2**70), function(X, k=text)
            with pytest.raises(IndexError):
                function(X, 13)
        gc.collect()
        return [sys.getrefcount(value) for value in (X, large, number, text, INT64, function)]

    counts = call_all(10)
    nones = sys.getrefcount(None)
    assert call_all(2000) == counts
    assert abs(sys.getrefcount(None) - nones) < 500
    tracemalloc.start()
    call_all(200)
    sys._clear_type_cache()  # It holds on to some thousands of the names that NumPy looks up.
    growth = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert growth < 4000


def test_a_changed_layout_is_noticed(monkeypatch):
    assert layouts.layouts_hold()
    words = layouts._words
    monkeypatch.setattr(layouts, "_words", lambda address, count: words(address - 8, count))
    assert not layouts.layouts_hold()
    monkeypatch.setattr(native_call, "_definition", native_call._definition.__wrapped__)
    assert isinstance(warm().__call__, types.MethodType)


def test_a_second_process_translates_nothing_and_exits_amid_calls():
    assert run_script("x = np.arange(100_000); print(warm(adding(x))(x, 1)[0])") == ["1"]
    script = """
        from tunewright.backends.cpu.native import translate as translator
        adder()
        translator.translate = None
        x = np.arange(100_000)
        function = warm(adding(x))
        kept = function(x, 1)
        def forever():
            while True:
                function(x, 1)
        for _ in range(3):
            threading.Thread(target=forever, daemon=True).start()
        print(function(x, 2)[5], type(function.__call__).__name__)
    """
    assert run_script(script) == ["7", "builtin_function_or_method"]
