"""A task that needs Python sees what was there at its submission, or says that it cannot."""

from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import tunewright as tw

pytestmark = pytest.mark.filterwarnings("ignore::tunewright.FallbackWarning")

RATE, CALLS, RATES, OPTIONS = 0.0, 0, {"first": 0.0}, SimpleNamespace(rate=0.0, calls=0)
other = ModuleType("other")
exec("RATE = 0.0\ndef scaled(x): return x * RATE", vars(other))


def set_rates(rate):
    global RATE
    RATE = RATES["first"] = OPTIONS.rate = other.RATE = rate


def plain(x):
    """It makes its caller fall back."""
    return np.array(x.tolist())


def scaled(x):
    return x * RATE


def submit_with_each_rate(function, *args, change=set_rates, mode="once"):
    op, tickets = tw.jit(function), []
    with tw.Megakernel([op], mode=mode) as mk:
        for rate in (1.0, 2.0, 3.0):
            change(rate)
            tickets.append(mk.submit(op, *args))
        yield from tickets


def firsts(tickets):
    return [ticket.result().flat[0] for ticket in tickets]


@pytest.mark.parametrize("mode", ["persistent", "once"])
@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: plain(x) * RATE, np.ones(1)),
        (lambda x: scaled(plain(x)), np.ones(1)),
        (lambda x: np.array([each * RATE for each in x.tolist()]), np.ones(1)),
        (lambda x: other.scaled(np.linalg.inv(x)), np.eye(2)),
        (lambda x: (x @ x) * OPTIONS.rate, np.eye(400)),
        (lambda x: np.exp(x) * RATE if x.sum() < 1 else x, np.zeros(1 << 18)),
    ],
    ids=["global", "helper", "nested", "one step in NumPy", "BLAS", "segments"],
)
def test_it_sees_the_globals_of_its_submission(function, x, mode):
    assert firsts(submit_with_each_rate(function, x, mode=mode)) == [1, 2, 3]


def test_it_sees_the_closure_of_its_submission():
    rate = 0.0

    def change(new):
        nonlocal rate
        rate = new

    tickets = submit_with_each_rate(lambda x: plain(x) * rate, np.ones(1), change=change)
    assert firsts(tickets) == [1, 2, 3]


def counting(x):
    global CALLS
    CALLS += 1
    OPTIONS.calls = OPTIONS.calls + 1
    return x * RATE


@pytest.mark.parametrize(
    ("function", "more", "name"),
    [
        (lambda x: other.scaled(plain(x)), (), "RATE"),
        (lambda x: plain(x) * other.RATE, (), "other.RATE"),
        (lambda x: plain(x) * OPTIONS.rate, (), "OPTIONS.rate"),
        (lambda x: plain(x) * RATES["first"], (), r"RATES\['first'\]"),
        (lambda x, given: given(plain(x)), (scaled,), "RATE"),
        (counting, (), "RATE"),
    ],
)
def test_what_cannot_be_kept_fails_the_ticket(function, more, name):
    for number, ticket in enumerate(submit_with_each_rate(function, np.ones(1), *more)):
        if number == 2:
            assert ticket.result() == 3
        else:
            with pytest.raises(tw.Error, match=f"^{name} was given a new value"):
                ticket.result()


def test_its_own_assignments_arrive():
    op, before = tw.jit(counting), (CALLS, OPTIONS.calls)
    with tw.Megakernel([op], workers=1, mode="once") as mk:
        mk.submit_many(op, [(np.ones(1),)] * 3).result()
    assert (CALLS - before[0], OPTIONS.calls - before[1]) == (3, 3)


def test_a_helper_that_is_compared_stays_itself():
    op = tw.jit(lambda x, given: (scaled(plain(x)), given is scaled)[1])
    with tw.Megakernel([op]) as mk:
        assert mk.submit(op, np.ones(1), scaled).result() is True


def test_it_runs_under_the_submitters_errstate():
    op = tw.jit(lambda x: plain(x) / 0)
    with tw.Megakernel([op], mode="once") as mk:
        with np.errstate(all="raise"):
            strict = mk.submit(op, np.ones(1))
        with np.errstate(all="ignore"):
            assert mk.submit(op, np.ones(1)).result() == np.inf
        with pytest.raises(FloatingPointError):
            strict.result()
