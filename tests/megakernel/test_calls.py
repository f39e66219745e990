"""Whatever a jit function does, it sees its arguments only after its dependencies."""

import numpy as np
import pytest

import tunewright as tw
from tests.megakernel.ops import axpy


def after_a_write(function, *more, **options):
    """Its argument is zero when it is submitted, and 1 to 6 when it runs."""
    x = np.zeros(6)
    with tw.Megakernel([axpy, function], mode="once") as mk:
        write = mk.submit(axpy, np.arange(1.0, 7), x, 1.0)
        return mk.submit(function, x, *more, after=write, **options).result()


def test_structures_and_scalars():
    @tw.jit
    def summary(x, weights, *, shift):
        return {"total": (x * weights["w"]).sum() + shift, "same": x, "rest": [x[1:] * 2]}

    found = after_a_write(summary, {"w": np.full(6, 2.0)}, shift=1)
    assert found["total"] == 43 and type(found["total"]) is np.float64
    assert found["same"][0] == 1 and found["rest"][0].tolist() == [4, 6, 8, 10, 12]


def test_a_change_in_place_is_seen_by_dependants():
    @tw.jit
    def double(x):
        x *= 2

    x, y = np.ones(4), np.zeros(4)
    with tw.Megakernel([double, axpy]) as mk:
        mk.submit(axpy, x, y, 1.0, after=mk.submit(double, x)).result()
    assert y.tolist() == [2] * 4


def test_many_arguments_and_intermediates():
    @tw.jit
    def mix(x, *others):
        total = sum(others, x)
        return np.cumsum(total - total.mean()), total.max()

    steps, most = after_a_write(mix, *np.ones((20, 6)))
    assert (steps.tolist(), most) == ([-2.5, -4, -4.5, -4, -2.5, 0], 26)


def test_a_whole_plan_as_one_launch():
    function = tw.jit(lambda x: np.cumsum(x - x.mean()) / x.max(), strategy="megakernel")
    np.testing.assert_allclose(after_a_write(function) * 6, [-2.5, -4, -4.5, -4, -2.5, 0])


def branching(x):
    if x.sum() > 100:
        raise ArithmeticError("too much")
    return x[x > 3] if x[0] else None


@pytest.mark.filterwarnings("ignore::tunewright.FallbackWarning")
@pytest.mark.parametrize("function", [branching, lambda x: np.linalg.inv(np.diag(x)), np.unique])
def test_what_needs_python_waits_too(function):
    np.testing.assert_allclose(after_a_write(tw.jit(function)), function(np.arange(1.0, 7)))


def test_python_raises_into_the_ticket():
    function, small, large = tw.jit(branching), np.arange(1.0, 7), np.full(6, 50.0)
    with tw.Megakernel([function]) as mk:
        with pytest.warns(tw.FallbackWarning):
            bad = mk.submit(function, large)
        for ticket in (bad, mk.submit("noop", after=bad), mk.submit_many(function, [(large,)])):
            with pytest.raises(ArithmeticError, match="too much"):
                ticket.result()
        values = mk.submit_many(function, [(small,), (small[:4],)]).result()
        assert [value.tolist() for value in values] == [[4, 5, 6], [4]]


def test_strict_refuses_at_submission():
    function = tw.jit(branching, strict=True)
    with tw.Megakernel([function]) as mk, pytest.raises(tw.CompileError):
        mk.submit(function, np.ones(3))


SCALE = 2.0


def test_a_changed_global_is_noticed(monkeypatch):
    function = tw.jit(lambda x: x * SCALE)
    with tw.Megakernel([function]) as mk:
        assert mk.submit(function, np.ones(1)).result() == 2
        monkeypatch.setitem(globals(), "SCALE", 3.0)
        assert mk.submit_many(function, [(np.ones(1),)] * 2).result() == [3, 3]


def test_a_keyword_that_is_also_an_option_is_refused():
    shift, x = tw.jit(lambda x, priority=0, *, tenant=5: x + priority), np.zeros(1)
    with tw.Megakernel([shift]) as mk:
        for options in ({"priority": 3}, {"tenant": None}):
            with pytest.raises(TypeError, match="could be meant for the megakernel or for"):
                mk.submit(shift, x, **options)
            with pytest.raises(TypeError, match="could be meant"):
                mk.submit_many(shift, iter([(x, 1), (x,)]), **options)
        first = mk.submit(shift, x, 7, priority=3)
        assert first.result() == 7 and mk.submit(shift, x, after=first).result() == 0
        assert mk.submit_many(shift, iter([(x, 1)]), priority=3).result() == [1]


def test_keywords_in_any_order():
    line, x = tw.jit(lambda x, /, a=1.0, b=0.0: a * x + b), np.full(1, 10.0)
    with tw.Megakernel([line]) as mk:
        for keywords in ({"a": 2.0}, {"b": 2.0}, {"a": 2.0, "b": 3.0}, {"b": 2.0, "a": 3.0}):
            assert mk.submit(line, x, **keywords).result() == line.__wrapped__(x, **keywords)
        with pytest.raises(TypeError, match=r"no option 'a'.* row by position"):
            mk.submit_many(line, [(x,)], a=2.0)


def test_an_overlap_is_refused_after_a_call_without_one():
    x = np.ones(8)
    with tw.Megakernel([axpy]) as mk:
        mk.submit(axpy, x[:4], x[4:], 1.0).result()
        with pytest.raises(tw.CompileError, match="overlap"):
            mk.submit(axpy, x[:4], x[2:6], 1.0)
