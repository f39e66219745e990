import itertools

import numpy as np
import pytest

import tunewright as tw
from tunewright.graph import segment_cache, segments
from tunewright.graph.tracing import recording

pytestmark = pytest.mark.filterwarnings("ignore::tunewright.FallbackWarning")

GRID = np.random.default_rng(0).random((500, 600))


def relax(u, tolerance):
    errors = []
    while True:
        new = u.copy()
        new[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        errors.append(np.abs(new - u).mean())
        u[:] = new
        if errors[-1] < tolerance:
            return len(errors), np.array(errors)


def descend(x, limit):
    total = np.zeros_like(x)
    for step in itertools.count(1):
        rate = 1 / (2 + float(x.std()))
        x = x - rate * np.tanh(x) / step
        total += x
        if x.max().item() < limit:
            return {"x": x, "same": x, "total": total, "view": total[::2], "steps": step}


def select(x, limit):
    kept = x[np.sin(x) * 2 > limit]
    rows, _ = np.nonzero(x * x > limit)
    return kept * 2 + len(kept), np.unique(rows // 7), x[: int(rows[-1]) // 2] + 1


def assert_close(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, dict):
        got, expected = tuple(got.values()), tuple(expected.values())
    if isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_close(*pair)
    else:
        np.testing.assert_allclose(got, expected, rtol=1e-11, atol=1e-13, strict=True)


def run_both(compiled, function, *numbers):
    ours, theirs = GRID.copy(), GRID.copy()
    with tw.settings(tune="off"):
        got = compiled(ours, *numbers)
    assert_close((got, ours), (function(theirs, *numbers), theirs))
    return got


@pytest.mark.parametrize(("function", "limit"), [(relax, 0.06), (descend, 0.4), (select, 0.9)])
def test_decisions_and_selections_give_numpys_result(function, limit):
    compiled, before = tw.jit(function), tw.stats()
    for scale in (1, 1.05, 0.95):
        run_both(compiled, function, limit * scale)
    assert tw.stats().fallbacks == before.fallbacks
    assert tw.stats().launches > before.launches


def test_a_loops_segments_are_planned_once(monkeypatch):
    plans, plan = [], segment_cache.Specialisation
    monkeypatch.setattr(segment_cache, "Specialisation", lambda *a: plans.append(0) or plan(*a))
    result = run_both(tw.jit(descend), descend, 0.25)
    assert result["steps"] > 10 and len(plans) <= 7
    assert result["x"] is result["same"] and np.shares_memory(result["view"], result["total"])


def test_the_warning_names_the_line_and_strict_refuses():
    with pytest.warns(tw.FallbackWarning, match=r"segments.*errors\[-1\] < tolerance"):
        tw.jit(relax)(GRID.copy(), 1.0)
    x = GRID.copy()
    with pytest.raises(tw.CompileError, match="branch"):
        tw.jit(relax, strict=True)(x, 1.0)
    assert np.array_equal(x, GRID)


def test_small_arrays_stay_in_numpy():
    before = tw.stats()
    tw.jit(relax)(GRID[:20, :20].copy(), 0.06)
    assert (tw.stats().launches, tw.stats().fallbacks) == (before.launches, before.fallbacks + 1)


LOG = []


def prints(x):
    while x.max() > 0.3:
        x *= 0.5
        print(f"{x.max():.3f}", x[0, :2], sep="|")


def prints_and_logs(x):
    prints(x)
    LOG.append(x.size)


def prints_and_raises(x):
    prints(x)
    raise ValueError(f"{x.max():.3f}")


def writes_through_an_alias(x, y):
    x *= 0.25
    return 1 if y.max() > 0.5 else 0


@pytest.mark.parametrize("function", [prints, prints_and_logs, prints_and_raises])
def test_effects_happen_exactly_once(function, capsys):
    def effects(run):
        x, message = GRID.copy(), None
        LOG.clear()
        try:
            run(x)
        except ValueError as error:
            message = str(error)
        return x.tobytes(), message, list(LOG), capsys.readouterr().out

    compiled, expected = tw.jit(function), effects(function)
    for _ in range(3):
        assert effects(compiled) == expected


def test_overlapping_arguments_are_left_to_numpy():
    x = GRID.copy()
    assert tw.jit(writes_through_an_alias)(x, x[1:]) == 0
    assert np.array_equal(x, GRID / 4)


def test_an_interrupt_leaves_what_was_written(capsys):
    def interrupted(x):
        prints(x)
        raise KeyboardInterrupt

    x = GRID.copy()
    with pytest.raises(KeyboardInterrupt):
        tw.jit(interrupted)(x)
    assert np.array_equal(x, GRID / 4) and capsys.readouterr().out.count("|") == 2


def test_a_loop_past_the_limit_goes_on_in_segments(monkeypatch):
    def diffuse(u, count):
        for _ in range(count):
            u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])

    monkeypatch.setattr(recording, "MAX_STEPS", 1500)
    x, before = GRID[:100].copy(), tw.stats().fallbacks
    expected = x.copy()
    tw.jit(diffuse)(x, 300)
    diffuse(expected, 300)
    assert_close(x, expected)
    assert tw.stats().fallbacks == before


@pytest.mark.parametrize(("own", "plain", "in_numpy"), [(9, 8, True), (8, 9, False)])
def test_a_close_call_is_settled_by_a_race(monkeypatch, own, plain, in_numpy):
    def clock():
        return (tw.stats().fallbacks * plain + len(attempts) * own) * 10**10

    def counted(*args):
        attempts.append(0)
        return run(*args)

    attempts, run = [], segments.run_in_segments
    monkeypatch.setattr(segments, "run_in_segments", counted)
    monkeypatch.setattr(segments, "_clock", clock)
    compiled = tw.jit(relax)
    with tw.settings(tune="auto"):
        for _ in range(12):
            compiled(GRID.copy(), 1.0)
        settled = len(attempts)
        compiled(GRID.copy(), 1.0)
    assert (len(attempts) == settled) == in_numpy


STATE = np.zeros(GRID.shape)
STATEMENTS = [
    "a[1:] += b[:-1] * 0.5",
    "a, b = b, a",
    "v = a[::2].T",
    "v *= 0.75",
    "b = np.cos(a) + float(b.mean())",
    "a = a * 2 if v.sum() > b.sum() / 2 else a - 0.25",
    "b[b > a] = a[7, 3].item()",
    "kept.append(a)",
    "kept.append(b.copy())",
    "kept.append(a[a > b])",
    "a = a + kept[len(kept) // 2].size % 3",
    "b = np.sort(b, axis=0) - np.median(a)",
    "a[int(b[:, 0].argmax())] = 0.5",
    "STATE[:] = STATE * 0.5 + a",
    "b = np.abs((a + 1j * b) * complex(a[0, 0], 0.5))",
    "while abs(a).max() > 1: a *= 0.5",
    "a = a + b[np.array([2, 0, 1])].sum(0)",
    "b = sum((x * float(x.max()) for x in (a, b)), np.zeros(b.shape)) / 9",
]


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_with_decisions(seed, monkeypatch):
    monkeypatch.setattr(segments, "_NUMPY_NS_PER_ELEMENT", 1e6)
    if seed % 4:  # Most are evaluated node by node, which takes no compiling.
        monkeypatch.setattr(segment_cache, "_WORTH_PLANNING", 10**12)
    body = np.random.default_rng(seed).choice(STATEMENTS, 9)
    lines = ["def program(a, b):", "v, kept = b[1:], [a]", "bool(a.any())", *body]
    scope = {"np": np, "STATE": STATE}
    exec("\n    ".join([*lines, "return a, b, v, *kept"]), scope)

    def outcome(run):
        STATE[:] = 1
        given = GRID.copy(), GRID[::-1] ** 2
        arrays = (*run(*given), *given)
        return (*arrays, STATE.copy()), [[np.shares_memory(x, y) for x in arrays] for y in arrays]

    before = tw.stats().fallbacks
    got, expected = outcome(tw.jit(scope["program"])), outcome(scope["program"])
    assert_close(got[0], expected[0])
    assert got[1] == expected[1]
    assert tw.stats().fallbacks == before
