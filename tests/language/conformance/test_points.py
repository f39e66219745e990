"""Control flow that differs between points, against Python's own run of the same function.

The arrays lie against pages that cannot be touched, so in `unchecked` mode a lane that is masked
off, and loads or stores all the same, ends the process.
"""

import numpy as np
import pytest

import tunewright as tw

FAR = 1 << 28
CASES = []


def case(function):
    CASES.append(function)
    return function


@case
def collatz(x, out):
    for i in tw.grid(len(x)):
        n, count = abs(x[i]) + 1, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            count += 1
        out[i] = count


@case
def branches(x, out):
    for i in tw.grid(len(x)):
        if x[i] > 5:
            value = 1
        elif x[i] > 0:
            if i % 2:
                continue
            value = 2
        else:
            value = 3 if x[i] % 2 or i > 20 else 4
        out[i] = value


@case
def break_and_continue(x, out):
    for i in tw.grid(len(x)):
        total = 0
        for j in range(i, len(x)):
            if x[j] < 0:
                continue
            if x[j] > 7:
                break
            total += x[j]
        out[i] = total


@case
def nested_loops(x, out):
    for i in tw.grid(len(x)):
        total, rounds = 0, 0
        while True:
            rounds += 1
            for j in range(x[i], rounds):
                if (i + j) % 5 == 0:
                    break
                total += j * rounds
            if rounds > i % 4:
                break
        out[i] = total * 10 + rounds


def _find(x, start, wanted):
    if wanted < -5:
        return -2, 0
    for j in range(start, len(x)):
        if x[j] == wanted:
            return j, j - start
    return -1, 0


@case
def early_returns(x, out):
    for i in tw.grid(len(x)):
        place, distance = _find(x, i + 1, x[i])
        out[i] = 100 * place + distance


@case
def swaps(x, out):
    for i in tw.grid(len(x)):
        a, b = abs(x[i]) * 6, i
        while b:
            a, b = b, a % b
        out[i] = a


@case
def counter_read_after_its_loop(x, out):
    for i in tw.grid(len(x)):
        last, previous = -1, -2
        for j in range(x[i]):
            previous, last = last, j
        out[i] = 100 * previous + last


@case
def steps_known_at_run_time(x, out):
    for i in tw.grid(len(x)):
        total = 0
        if x[i]:
            for j in range(i - 30, 5, x[i]):
                total = total * 3 % 1009 + j
        out[i] = total


@case
def short_circuits_guard_loads(x, out):
    for i in tw.grid(len(x)):
        rises = i + 1 < len(x) and x[i + 1] > x[i]
        falls = i == 0 or x[i - 1] > x[i]
        out[i] = (x[i + 9] if i + 9 < len(x) else 0) + (100 if rises and not falls else 0)


@case
def idle_lanes_point_far_away(x, out):
    for i in tw.grid(len(x)):
        place = i if x[i] > 0 else i + FAR
        if place < len(x):
            out[place] = x[place] + 1


@case
def grid_wider_than_the_arrays(x, out):
    for i in tw.grid(-20, len(x) + 20):
        if 0 <= i < len(x):
            out[i] = x[i] * 2


@case
def branch_that_no_point_takes(x, out):
    for i in tw.grid(len(x)):
        out[i] = 0
        if x[i] > 100:
            out[i] = x[len(x) + 3]
            tw.atomic_add(out, len(x) + 3, 1)
            j = 0
            while x[j] != 1000:
                j += 1
            for k in range(FAR):
                out[i] += x[k] + j


@case
def search_that_stops_at_the_edge(x, out):
    for i in tw.grid(len(x)):
        up = down = i
        while up < len(x) and x[up] > -8:
            up += 1
        while down >= 0 and x[down] < 8:
            down -= 1
        out[i] = 100 * up + down


@case
def idle_lanes_divide_by_zero(x, out):
    for i in tw.grid(len(x)):
        if x[i] != 0:
            out[i] = 100 // x[i] + 100 % x[i]


@case
def stores_in_a_loop(x, out):
    for i in tw.grid(len(x)):
        out[i] = x[i]
        while out[i] < 7:
            out[i] += 3
        for _ in range(3):
            if out[i] % 2:
                out[i] = out[i] * 3 + 1


@case
def loop_of_one_length_under_a_branch(x, out):
    for i in tw.grid(len(x)):
        total = 5
        if x[i] % 3 == 0:
            for j in range(len(x)):
                total += x[j] * j
        out[i] = total


@case
def one_point_writes_a_shared_element(x, out):
    for i in tw.grid(len(x)):
        if i == 41:
            out[0] = x[i]
        if x[i] == 100:
            out[1] = 1
        if x[i] > 5:
            out[2] = 1


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_like_python(like_python, numbers, function):
    x, out = numbers(67, dtype=np.int64), np.full(67, 77)
    like_python(function, x, out, mode="unchecked", every=function in CASES[:4])
    like_python(function, x, out)  # No check may raise a false alarm.


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float16", "float32", "float64"])
def test_masked_accesses_of_each_width(like_python, numbers, dtype):
    def move(x, sources, out):
        for i in tw.grid(len(x) + 5):
            if i < len(x) and sources[i] >= 0:
                out[i, 0] = x[i]
                out[i, 1] = x[sources[i]]

    sources = numbers(37, dtype=np.int32, low=-30, high=37)
    x = numbers(37, dtype=dtype, low=0)
    like_python(move, x, sources, np.ones((37, 2), dtype), mode="unchecked")


@pytest.mark.parametrize("bounds", [(88, -1, -8), (0, 10, -1), (10, 0, 3), (3, 40, 7), (5, 4, -9)])
def test_step_passed_at_run_time(like_python, bounds):
    def walk(start, stop, step, out):
        for i in tw.grid(len(out)):
            for j in range(start, stop, step):
                out[i] += 1000 + j * i

    like_python(walk, *bounds, np.zeros(19, np.int64))


@pytest.mark.parametrize("points", [3, 6])
def test_a_loop_in_fewer_points_than_lanes(like_python, points):
    def count_up(x, out):
        for i in tw.grid(len(x)):
            n, count = x[i], 0
            while n != 0 and count < 50:
                n -= 1
                count += 1
            out[i] = count * 100 + n

    like_python(count_up, np.arange(points) + 20, np.zeros(points, np.int64))


def test_sorting_each_row_in_place(like_python, numbers):
    def insertion_sort(x):
        for row in tw.grid(len(x)):
            for i in range(1, x.shape[1]):
                j = i
                while j > 0 and x[row, j - 1] > x[row, j]:
                    x[row, j - 1], x[row, j] = x[row, j], x[row, j - 1]
                    j -= 1

    like_python(insertion_sort, numbers(37, 9), every=True)


def test_triangle_in_two_dimensions(like_python, numbers):
    def triangle(x, out):
        for i, j in tw.grid((1, 2), out.shape):
            if j >= i:
                for k in range(i, j):
                    out[i, j] += x[k]

    like_python(triangle, numbers(21), numbers(7, 21), every=True)


def test_tiles_of_a_length_for_each_point(gives, numbers):
    def segment_sums(x, starts, out):
        for i in tw.grid(len(out)):
            total = np.float32(0)
            for k in tw.tiles(starts[i], starts[i + 1]):
                total += x[k].sum()
            out[i] = total + x[starts[i] : starts[i + 1]].sum()

    x, starts = numbers(90), np.array([0, 0, 1, 20, 20, 53, 90])
    gives([2 * part.sum() for part in np.split(x, starts[1:-1])], segment_sums, x, starts)
