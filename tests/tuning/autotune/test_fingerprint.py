"""A stored choice holds only while the code, and all that it reaches, stay the same."""

import logging
import os
import random
import subprocess
import sys
from functools import lru_cache, partial
from types import ModuleType

import numpy as np
import pytest

import tunewright as tw
from tunewright.tuning.autotune.fingerprint import Survey

SCALE = 1


def fingerprint(value):
    return Survey([value]).digests[0]


class Scaler:
    def __init__(self, factor):
        self.factor, self.calls = factor, 0

    def __call__(self, x):
        self.calls += 1
        return x * self.factor


def holding(value):
    return lambda x: (x, value)


@pytest.mark.parametrize(
    "make",
    [
        holding,
        Scaler,
        lambda n: Scaler(n).__call__,
        lambda n: lambda x, n=n: x * n,
        lambda n: lambda x, *, n=n: x * n,
        lambda n: partial(np.add, n),
        lambda n: holding(np.arange(100_000) == 50_000 + n),
        lambda n: holding({"a": [{n, "b"}]}),
        lambda n: holding([np.sin, np.cos][n - 1]),
        lambda n: holding([np.sort, np.sum][n - 1]),
        lambda n: lambda x: [x * n for _ in range(2)],
        lambda n: lru_cache(holding(n)),
        lambda n: np.vectorize(holding(n)),
        lambda n: tw.jit(holding(n)),
        lambda n: holding(tw.autotune({"a": holding(n)})),
    ],
)
def test_captured_values_count(make):
    assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))


def test_kernels_count_by_their_python():
    def make(n):
        @tw.kernel
        def fill(out):
            for i in tw.grid(out.shape[0]):
                out[i] = n

        return fill

    assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))


def test_code_that_reaches_itself_has_a_fingerprint():
    def make(n):
        registry = {lambda: (registry, n)}
        return holding(registry)

    assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))


def test_state_that_the_code_changes_does_not_count():
    count, log, memo, scaler = 0, [], {}, Scaler(2)

    def run(x):
        nonlocal count
        count += 1
        log.append(x)
        memo[x] = scaler(x)
        return len(memo)

    before = fingerprint(run)
    run(1)
    assert fingerprint(run) == before


def test_a_rebound_global_or_closure_is_noticed(world, monkeypatch):
    shift = 0
    f = world.autotune(world.pair(lambda x: x * SCALE + shift, lambda x: x))
    assert f(2.0) == f(2.0) == 2.0
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert f(2.0) == 6.0
    monkeypatch.setitem(globals(), "SCALE", 1)
    assert f(2.0) == 2.0 and f.tune(2.0).selected == "fast"
    shift = 1
    assert f(2.0) == 3.0


def test_a_variable_that_always_changes_stops_causing_tunings(world):
    step, before = 0, tw.stats().tunings
    f = world.autotune(world.pair(lambda x: x + step))
    for number in range(50):
        step = number
        assert f(1.0) == 1 + number
    assert tw.stats().tunings - before < 10


SCRIPT = """
import numpy as np, tunewright as tw, helper
def first(x):
    import late
    return helper.scale(x) + late.OFFSET + ("a" in {"a", "b", "c"})
print(tw.autotune({"first": first}, samples=1).tune(np.ones(3)).source)
"""


def test_records_outlast_the_process_but_not_an_edit_in_another_file(tmp_path, empty_cache):
    def run(seed, factor=2, offset=0, preface=""):
        helper = f"{preface}FACTOR = {factor}\ndef scale(x):\n    return x * FACTOR\n"
        (tmp_path / "helper.py").write_text(helper)
        (tmp_path / "late.py").write_text(f"OFFSET = {offset}\n")
        env = os.environ | {"PYTHONHASHSEED": str(seed), "TUNEWRIGHT_CACHE_DIR": str(empty_cache)}
        command = [sys.executable, "-B", "-c", SCRIPT]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).strip()

    sources = [run(1), run(2, preface="# moved\n"), run(3, factor=3), run(4, factor=3, offset=1)]
    assert sources == ["measured", "cache", "measured", "measured"]


def test_the_thread_count_is_part_of_the_environment(world):
    f = world.autotune(world.pair())
    for threads, source in ((1, "measured"), (2, "measured"), (1, "cache")):
        with tw.settings(threads=threads):
            assert f.tune(1.0).source == source


def test_a_tuning_under_pytorchs_thread_limit_serves_no_other_limit(empty_cache):
    torch = pytest.importorskip("torch")
    f = tw.autotune([lambda x: x + 1], warmup=0, samples=1)
    x, usual, tuned = torch.ones(4, 4).T, torch.get_num_threads(), []
    try:
        with tw.settings(tune="explore", budget=0.05):
            for threads in (1, 2, 1):
                torch.set_num_threads(threads)
                before = tw.stats().tunings
                f(x), f(x.numpy())
                tuned.append(tw.stats().tunings - before)
    finally:
        torch.set_num_threads(usual)
    assert tuned == [2, 1, 0]


HELPER = """
import array, collections, enum, functools, typing, numpy as np
def plain(x): return x + {n}
@functools.singledispatch
def dispatched(x): return 0
dispatched.register(int, lambda x: x + {n})
class Lazy:
    @functools.cached_property
    def k(self): return {n}
class Pair(typing.NamedTuple):
    a: int
    def f(self): return {n}
class Mode(enum.Enum):
    A = 0
    def f(self): return {n}
pair, mode, chain = Pair(0), Mode.A, collections.ChainMap(dict(a={n}))
polynomial, packed = np.polynomial.Polynomial([{n}, 1]), array.array("i", [{n}])
"""


@pytest.mark.parametrize(
    "use",
    [
        "h.dispatched(x)",
        "h.Lazy().k",
        "h.pair.f()",
        "h.mode.f()",
        "getattr(h, x)(1)",
        "h.chain['a']",
        "h.polynomial(x)",
        "h.packed[0]",
    ],
)
def test_an_edit_counts_however_the_helper_is_reached(use):
    def edition(n):
        helper = ModuleType("edited")
        exec(HELPER.format(n=n), vars(helper))
        return fingerprint(eval(f"lambda x: {use}", {"h": helper}))

    assert edition(1) == edition(1) != edition(2)


def test_random_numbers_and_logging_do_not_count():
    sources, log = (random.Random(), np.random.default_rng()), logging.getLogger("any")
    before = fingerprint(holding((sources, log)))
    sources[0].random(), sources[1].random(), log.isEnabledFor(1)
    assert fingerprint(holding((sources, log))) == before


@pytest.mark.parametrize("through_self", [False, True])
def test_a_rebound_class_attribute_is_noticed(world, through_self):
    class Scale:
        k = 1

        def apply(self, x):
            return x * self.k

    f = world.autotune(
        world.pair(Scale().apply if through_self else lambda x: x * Scale.k, lambda x: x)
    )
    assert f(1.0) == f(1.0) == 1
    Scale.k = 2
    assert f(1.0) == 2
