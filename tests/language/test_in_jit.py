"""A kernel that a jit function calls is a step of its plan."""

import numpy as np
import pytest

import tunewright as tw

WEIGHTS = np.arange(40.0)


@tw.kernel
def axpy(a, x, out):
    for i in tw.tiles(out.shape[0]):
        out[i] += a * x[i]


@tw.kernel
def reverse(x, out):
    for i in tw.grid(x.shape[0]):
        out[x.shape[0] - 1 - i] = x[i]


@tw.kernel
def gather(x, index, out):
    for i in tw.tiles(index.shape[0]):
        out[i] = x[index[i]]


@tw.kernel
def weigh(out, n, power: tw.Const = 1):
    for i in tw.grid(n):
        out[i] *= WEIGHTS[i] ** power


def between_fused_code(x, y):
    out = np.empty_like(x)
    reverse(np.abs(x) * 2 + y, out)
    return out * out - y


def returned_as_it_is(x, y):
    out = np.empty(x.shape)
    reverse(x[::-1], out)
    return out


def into_zeros(x, y):
    out = np.zeros(40)
    axpy(2.0, x, out)
    axpy(3, y, out)
    return out


def into_an_argument(x, y):
    axpy(2.0, x, y)


def old_values_survive(x, y):
    before, alias = y * 2, np.empty_like(y)
    alias[:] = y
    axpy(2.0, x, y)
    middle = y.copy()
    axpy(1.0, alias, y)
    return before + y, alias, middle, y


def restored(x, y):
    axpy(2.0, x, y)
    saved = np.empty_like(y)
    saved[:] = y
    axpy(2.0, x, y)
    y[:] = saved


def changed_before_and_after(x, y):
    y += 1
    axpy(2.0, x, y)
    y *= x


def through_views(x, y):
    out = np.ones((2, 40))
    reverse(x, out[1])
    reverse(out[1, :20] + 1, y[::2])
    return out.T


def under_two_names(x, y):
    t = x + y
    axpy(2.0, t, t)
    return t


def with_a_computed_scalar(x, y):
    axpy(x.max(), x, y)
    return y.sum()


def with_a_shared_reduction(x, y):
    centred, out = x - x.sum(), np.empty_like(x)
    reverse(centred + 1, out)
    return out + centred


def with_a_global_and_a_constant(x, y):
    weigh(y, 30, power=2)


KERNEL_COUNTS = {
    between_fused_code: 3,
    returned_as_it_is: 1,
    into_zeros: 3,
    into_an_argument: 1,
    under_two_names: 2,
    with_a_global_and_a_constant: 1,
}
FUNCTIONS = [
    *KERNEL_COUNTS,
    old_values_survive,
    restored,
    changed_before_and_after,
    through_views,
    with_a_computed_scalar,
    with_a_shared_reduction,
]


def assert_same_as_plain(compiled, function):
    for seed in range(3):
        ours, theirs = (np.random.default_rng(seed).integers(-9, 9, (2, 40)) * 1.0 for _ in "ab")
        np.testing.assert_equal(compiled(*ours), function(*theirs))
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("device", ["cpu", "interpreter"])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_results_are_those_without_jit(function, device):
    assert_same_as_plain(tw.jit(function, device=device, strict=True), function)


@pytest.mark.parametrize(("function", "count"), KERNEL_COUNTS.items())
def test_nothing_is_copied_or_filled_needlessly(function, count):
    assert len(tw.jit(function).plan(np.ones(40), np.ones(40)).kernels) == count


def test_the_plan_shows_the_kernel():
    plan = tw.jit(between_fused_code).plan(np.ones(40), np.ones(40))
    assert plan.kernels[1].name == "reverse"
    assert "reverse(np.abs(x) * 2 + y, out)" in str(plan)
    assert plan.kernels[1].compile().debug_name == "reverse"


@pytest.mark.parametrize("function", [between_fused_code, old_values_survive])
def test_it_is_tuned_with_the_plan(function, empty_cache):
    compiled, x, y = tw.jit(function, strict=True), np.arange(40.0), np.ones(40)
    record = compiled.tune(x, y, budget=0.3)
    assert record.source == "measured"
    assert any(own.name in ("reverse", "axpy") and own.benchmarks for own in record.kernels)
    assert (y == 1).all()
    with tw.settings(tune="cache-only"):
        assert_same_as_plain(compiled, function)


def test_numbers_stay_run_time_values():
    @tw.jit(strict=True)
    def update(a, x, y, n):
        axpy(a + 1, x, y)
        weigh(y, n)

    for a, n in [(1.0, 3), (2.0, 5), (3.0, 40), (4.0, 2)]:
        y = np.zeros(40)
        update(a, np.ones(40), y, n)
        np.testing.assert_array_equal(y, np.where(n > WEIGHTS, WEIGHTS, 1) * (a + 1))


@pytest.mark.parametrize("mode", ["off", "explore"])
def test_a_bounds_error_stays_one_even_if_the_result_is_unused(mode, empty_cache):
    @tw.jit
    def lookup(x, index):
        gather(x * 2, index, np.empty(index.shape))

    with tw.settings(tune=mode, budget=0.1), pytest.raises(tw.BoundsError, match="index 40"):
        lookup(np.ones(40), np.arange(41))


@pytest.mark.parametrize("strict", [False, True])
def test_a_compile_error_stays_one(strict):
    @tw.jit(strict=strict)
    def wrong(x):
        reverse(x)

    with pytest.raises(tw.CompileError, match="missing a required argument: 'out'"):
        wrong(np.ones(9))


def test_a_race_is_reported():
    @tw.kernel(mode="validate")
    def collide(out):
        for i in tw.grid(9):
            out[i // 2] = i

    with pytest.raises(tw.Error, match="race for out"):
        tw.jit(lambda out: collide(out), strict=True)(np.ones(9))


def random_program(seed):
    def program(x, y):
        pick, arrays = choices[:].pop, [x, y]
        for _ in range(7):
            a, b, kind = arrays[pick() % len(arrays)], arrays[pick() % len(arrays)], pick() % 9
            if kind < 3:
                axpy(2.0, a, b)
            elif kind == 3 and a is not b:
                reverse(a[::-1], b)
            elif kind == 4:
                b[:] = a[::-1]
            elif kind == 5:
                arrays.append(np.empty_like(a))
                reverse(a - b, arrays[-1])
            else:
                arrays.append([a + b, a.copy(), a - b.max()][kind % 3])
        return arrays[-1], arrays[pick() % len(arrays)]

    choices = np.random.default_rng(seed).integers(1000, size=30).tolist()
    return program


@pytest.mark.parametrize("seed", range(40))
def test_random_mixtures_of_kernels_and_numpy(seed):
    program = random_program(seed)
    assert_same_as_plain(tw.jit(program, device="interpreter", strict=True), program)
