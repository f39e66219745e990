"""The suite of expected errors. `# here` marks the line that each must point at."""

import inspect
import re
import traceback

import numpy as np
import pytest

from tunewright.language import intrinsics as tw
from tunewright.support.errors import CompileError

CASES = []
FROZEN = np.broadcast_to(np.zeros(1), 8)


def expect(message):
    def register(function):
        CASES.append(pytest.param(function, message, id=function.__name__))

    return register


@expect("`try` is not supported")
def try_statement(x, m):
    try:  # here
        x[0] = 1
    finally:
        pass


@expect("expression \\(Dict\\) is not supported")
def dictionary(x, m):
    x[0] = {1: 2}[1]  # here


@expect("`total` changes its type .* float32 to .* float64")
def type_changes(x, m):
    total = x[0]
    for k in range(x.size):
        total = total + np.float64(k)  # here
    x[0] = total


@expect("would change the type")
def type_changes_in_place(x, m):
    for i in tw.tiles(x.size):
        acc = tw.zeros(i, np.int32)
        acc += x[i]  # here


@expect("`acc` changes its shape")
def shape_changes(x, m):
    for i in tw.tiles(m.shape[0]):
        acc = tw.zeros((i, 1), np.float32)
        for k in tw.tiles(m.shape[1]):
            acc = acc + m[i, k]  # here
        x[i] = acc[:, 0]


@expect("`acc` changes its shape")
def scalar_becomes_a_tile(x, m):
    for i in tw.tiles(m.shape[0]):
        acc = 0.0
        for k in tw.tiles(m.shape[1]):
            acc += m[i, k].sum(1)  # here
        x[i] = acc


@expect("`m` changes .* from the array m to the array x")
def arrays_swapped_at_run_time(x, m):
    for _ in range(x.size):
        x, m = m, x  # here


@expect("`y` is set on only one side")
def unset_on_one_branch(x, m):
    for i in tw.grid(x.size):
        if x[i] > 0:
            y = 1
        x[i] = y  # here


@expect("`y` is set only inside the loop .* may not run")
def unset_if_the_loop_is_empty(x, m):
    for k in range(x.size):
        y = k
    x[0] = y  # here


@expect("`y` is not set at the `break`")
def unset_at_one_break(x, m):
    while True:
        x[0] += 1
        if x[0] > 9:
            break
        y = x[0]
        if y > 5:
            break
    x[1] = y  # here


@expect("`total` would be carried between the iterations.*\n(.*\n)*.*atomic_add")
def carried_between_parallel_iterations(x, m):
    total = 0.0
    for i in tw.tiles(x.size):
        total += x[i].sum()  # here


@expect("`last` would be carried")
def read_after_a_parallel_loop(x, m):
    last = 0
    for i in tw.grid(x.size):
        last = i  # here
    x[0] = last


@expect("cannot be left early")
def break_from_a_parallel_loop(x, m):
    for i in tw.grid(x.size):
        if x[i]:
            break  # here


@expect(r"shapes \(i, j\) and \(j, i\) do not match")
def transposed_operand(x, m):
    for i, j in tw.tiles(m.shape):
        m[i, j] = m[i, j] + m[j, i]  # here


@expect("lengths are 8 and 6")
def slices_of_different_lengths(x, m):
    for i in tw.tiles(x.size):
        x[i] = (x[:] * m[i, :]).sum(1)  # here


@expect("i and j are different dimensions|j and i are different dimensions")
def product_over_different_tiles(x, m):
    for i, j in tw.tiles(m.shape):
        m[i, j] = m[i, j] @ m[i, j]  # here


@expect("does not fit shape")
def tile_stored_in_one_element(x, m):
    for i in tw.tiles(x.size):
        x[0] = x[i]  # here


@expect("no single truth value")
def branch_on_a_tile(x, m):
    for i in tw.tiles(x.size):
        if x[i] > 0:  # here
            x[i] = 0


@expect("too many indices: the array x has 1 dimension")
def too_many_indices(x, m):
    x[0, 0] = 1  # here


@expect("an index must be one integer")
def float_index(x, m):
    x[x[0]] = 1  # here


@expect("cannot be indexed by a tile of bool")
def mask_index(x, m):
    x[x > 0] = 1  # here


@expect("cannot be unpacked into 2 names")
def too_many_loop_variables(x, m):
    for i, j in tw.tiles(x.size):  # here
        m[i, j] = 0


@expect("one to 4 dimensions, not 5")
def five_dimensions(x, m):
    for _ in tw.tiles((2, 2, 2, 2, 2)):  # here
        pass


@expect("a size must be a compile-time integer")
def run_time_tile_size(x, m):
    for _ in tw.tiles(x.size, size=x.size):  # here
        pass


@expect("wrong arguments for `zeros`")
def wrong_arguments_of_an_intrinsic(x, m):
    tw.zeros(3, dtyp=np.float32)  # here


@expect("wrong arguments for `lambda`: missing")
def wrong_arguments_of_a_helper(x, m):
    x[0] = (lambda a, b: a)(1)  # here


@expect("`sort` cannot be called")
def unsupported_function(x, m):
    x[:] = np.sort(x[:])  # here


@expect("cannot be called")
def impure_function(x, m):
    x[0] = np.random.rand()  # here


@expect("no attribute `reshape`")
def unsupported_method(x, m):
    x[:].reshape(2, 4)  # here


@expect("`missing` is not defined")
def undefined_name(x, m):
    x[0] = missing  # here  # noqa: F821


@expect("ZeroDivisionError")
def fault_in_a_constant(x, m):
    x[0] = 1 / 0  # here


@expect("300 does not fit uint8")
def constant_out_of_range(x, m):
    x[0] = x[0].astype(np.uint8) + 300  # here


@expect("bitwise_and does not take float32")
def wrong_dtype(x, m):
    x[0] = x[0] & 1  # here


@expect("no dtype complex64")
def complex_dtype(x, m):
    x[0].astype(np.complex64)  # here


@expect("axis 2 is out of range")
def wrong_axis(x, m):
    m[:].sum(2)  # here


@expect("a kernel returns nothing")
def returns_a_value(x, m):
    return x[0]  # here


@expect("calls itself")
def recursion(x, m):
    def down(n):
        return down(n - 1) if n else 0  # here

    down(x[0])


@expect("gives a value on one side and None on the other")
def helper_falls_off_its_end(x, m):
    def positive(v):
        if v > 0:
            return v

    x[0] = positive(x[0])  # here


@expect("cannot be indexed by a run-time")
def run_time_index_of_a_tuple(x, m):
    x[0] = (1, 2)[int(x[0])]  # here


@expect("passed by value")
def helper_assigns_to_a_tile(x, m):
    def clear(t):
        t[0] = 0  # here

    clear(x[:])


@expect("FROZEN is read-only")
def read_only_global(x, m):
    FROZEN[0] = 1  # here


@expect("an atomic updates an array")
def atomic_on_an_element(x, m):
    tw.atomic_add(x[0], 0, 1)  # here


@expect("the seed must be an integer")
def float_seed(x, m):
    tw.random(0.5, 1)  # here


def error_of(translation, function):
    with pytest.raises(CompileError) as caught:
        translation(function, np.zeros(8, np.float32), np.zeros((8, 6), np.float32))
    return caught.value


@pytest.mark.parametrize(("function", "message"), CASES)
def test_expected_error(translation, function, message):
    error = error_of(translation, function)
    *_, heading, line, carets, cure = str(error).splitlines()
    lines, first = inspect.getsourcelines(function)
    (marked,) = [n for n, text in enumerate(lines) if "# here" in text]
    assert re.search(message, str(error))
    assert f"{__file__}:{first + marked}," in heading
    assert line.strip() == lines[marked].strip()
    assert set(carets.strip()) == {"^"}
    assert cure.startswith("To mend it")
    frames = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
    assert frames[-2:] == ["translated", "translate"]
    assert error.__context__ is None


def test_the_chain_of_inlined_calls_is_shown(translation):
    def inner(é):
        return é + é.oops

    def outer(v):
        return 2 * inner(v)

    def kernel(x, m):
        x[0] = outer(x[1])

    lines = str(error_of(translation, kernel)).splitlines()[1:-1]
    assert [line.rpartition(" ")[2] for line in lines[::3]] == ["kernel", "outer", "inner"]
    pairs = zip(lines[1::3], lines[2::3], strict=True)
    marked = [text[carets.index("^") : len(carets)] for text, carets in pairs]
    assert marked == ["outer(x[1])", "inner(v)", "é.oops"]


def test_intrinsics_refuse_to_run_outside_a_kernel():
    with pytest.raises(CompileError, match="only inside a kernel"):
        tw.tiles(4)
