import copy
import inspect
import os
import pickle
import signal
import subprocess
import sys
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tunewright as tw
from tunewright.backends.cpu.backend import CpuBackend
from tunewright.runtime import compile_cache

X = np.arange(6.0)


def test_keywords_containers_and_numbers():
    @tw.jit
    def scale(pair, *, by=2.0):
        """Scales."""
        return {"sum": (pair[0] + pair[1]) * by, "rest": [pair[0].sum(), None]}

    assert (scale.__name__, scale.__doc__) == ("scale", "Scales.")
    scale((X, X), by=1.5)
    before = tw.stats()
    for by in (3.0, 4.0, 5.0):
        np.testing.assert_equal(scale((X, X), by=by), {"sum": 2 * X * by, "rest": [15, None]})
    assert tw.stats().compiles == before.compiles and tw.stats().launches > before.launches


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("other", [np.ones(4), np.ones(6, "i4")], ids=["shape", "dtype"])
def test_a_wrong_call_raises_numpys_error_at_the_users_line(strict, other):
    def function(x, y):
        return (x + y) << 1

    with pytest.raises((ValueError, TypeError)) as plain:
        function(X, other)
    compiled = tw.jit(function, strict=strict)
    for entry in (compiled, compiled, compiled.plan, compiled.tune):
        with pytest.raises(plain.type) as ours:
            entry(X, other)
        assert str(ours.value) == str(plain.value)
        last = traceback.extract_tb(ours.tb)[-1]
        assert (last.filename, last.line) == (__file__, "return (x + y) << 1")


def test_an_unsupported_operation_warns_once_or_raises_under_strict():
    def function(x):
        return np.unique(-x)

    line = function.__code__.co_firstlineno + 1
    compiled, before = tw.jit(function), tw.stats()
    with pytest.warns(tw.FallbackWarning, match="unique") as caught:
        for x in (X, X, X, X[:3], X.astype("f4")):
            assert_array_equal(compiled(x), function(x))
        assert_array_equal(compiled(x=X), function(X))
    assert [(each.filename, each.lineno) for each in caught] == [(__file__, line)]
    assert tw.stats().fallbacks == before.fallbacks + 6
    assert "unique" in str(compiled.plan(X).fallbacks[0]) and not compiled.plan(X).kernels
    with pytest.raises(tw.TuneError, match="plain NumPy"):
        compiled.tune(X)
    strict = tw.jit(function, strict=True)
    for _ in range(2):
        with pytest.raises(tw.CompileError, match=f"test_jit.py:{line}"):
            strict(X)


@pytest.mark.parametrize("mode", ["off", "explore"])
@pytest.mark.parametrize("stage", ["candidates", "compile", "load"])
def test_a_failure_of_the_compiler_is_a_fallback(monkeypatch, empty_cache, stage, mode):
    def fail(*_):
        raise RuntimeError("out of registers")

    def function(x):
        x += 1
        return x * 3

    compile_cache._loaded.clear()
    compile_cache._candidates.clear()
    monkeypatch.setattr(CpuBackend, stage, fail)
    compiled, x = tw.jit(function), np.zeros(5)
    with tw.settings(tune=mode):
        with pytest.warns(tw.FallbackWarning, match="out of registers") as caught:
            assert [compiled(x)[0] for _ in range(3)] == [3, 6, 9]
        assert len(caught) == 1
        with pytest.raises(tw.CompileError, match="out of registers"):
            tw.jit(function, strict=True)(x)
        assert x[0] == 3
        with pytest.raises(tw.Error, match="out of registers"):
            tw.jit(function).tune(x)


def test_bad_options_are_named():
    with pytest.raises(tw.DeviceError, match="'abacus'"):
        tw.jit(device="abacus")
    with pytest.raises(tw.ConfigError, match="'luck'"):
        tw.jit(strategy="luck")
    with pytest.raises(TypeError, match="by keyword"):
        tw.jit("cpu")
    with pytest.raises(tw.ConfigError, match="budget"):
        tw.jit(lambda x: x + 1).tune(X, budget=-1)


class Layer:
    def __init__(self, weight):
        self.weight = weight

    @tw.jit
    def apply(self, x):
        return x * self.weight


def test_methods():
    first, second = Layer(X), Layer(2.0)
    for _ in range(3):
        assert_array_equal(first.apply(X), X * X)
        assert_array_equal(second.apply(X), X * 2)
    second.weight = 7.0
    assert_array_equal(second.apply(X), X * 7)
    assert first.apply == first.apply != second.apply and first.apply.__name__ == "apply"
    assert list(inspect.signature(first.apply).parameters) == ["x"]
    assert_array_equal(tw.jit(lambda x: second.apply(x) + 1, strict=True)(X), X * 7 + 1)
    assert_array_equal(tw.jit(second.apply, strict=True)(X), X * 7)
    assert len(first.apply.plan(X).kernels) == 1
    assert first.apply.tune(X, budget=0.01).winner.status == "ok"


@tw.jit
def decorated(x):
    return x - 1


def undecorated(x):
    return np.sort(x)


def test_pickling_and_copying():
    decorated(X)
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert_array_equal(copy.deepcopy(decorated)(X), X - 1)
    assert_array_equal(pickle.loads(pickle.dumps(Layer(3.0).apply))(X), X * 3)
    with pytest.raises(tw.CompileError):
        pickle.loads(pickle.dumps(tw.jit(undecorated, strict=True)))(X)


def test_threads_with_their_own_shapes():
    function = tw.jit(lambda x, n: (x * n).sum(axis=1))

    def work(n):
        x = np.ones((50 + n % 3, 4000))
        return all((function(x, n) == 4000 * n).all() for _ in range(30))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(16)))


def test_a_forked_child_runs_and_compiles_parallel_kernels():
    function, x = tw.jit(lambda x: np.sqrt(x) + 1), np.full(1 << 20, 9.0)
    with tw.settings(threads=2), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        assert function.plan(x).kernels[0].selected.geometry.threads == 2
        assert all((function(x) == 4).all() for _ in range(3))
        if not (child := os.fork()):
            right = False
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(30)
                right = (function(x) == 4).all() and (function(x.astype("f4")) == 4).all()
            finally:
                os._exit(0 if right else 1)
    assert os.waitpid(child, 0)[1] == 0


SCRIPT = """
import numpy as np, tunewright as tw, helper
print(tw.jit(lambda x: helper.shift(x).sum(axis=1))(np.ones((40, 50), int))[0], *tw.stats()[:4])
"""


def test_later_processes_reuse_code_and_records_until_a_helper_is_edited(tmp_path):
    def run(shift, mode):
        (tmp_path / "helper.py").write_text(f"def shift(x):\n    return x + {shift}\n")
        settings = {"CACHE_DIR": str(tmp_path / "cache"), "TUNE": mode, "BUDGET": "0.2"}
        environment = os.environ | {f"TUNEWRIGHT_{name}": v for name, v in settings.items()}
        command = [sys.executable, "-B", "-c", SCRIPT]
        output = subprocess.check_output(command, cwd=tmp_path, env=environment, timeout=60)
        return tuple(map(int, output.split()))

    result, compiles, _, tunings, trials = run(1, "explore")
    assert (result, tunings) == (100, 1) and compiles and trials
    result, compiles, hits, tunings, trials = run(1, "explore")
    assert (result, compiles, tunings, trials) == (100, 0, 0, 0) and hits
    assert run(2, "off")[:2] == (150, 1)


def script_runner(folder, cache):
    (folder / "helper.py").write_text("def shift(x):\n    return x + 1\n")
    environment = os.environ | {"TUNEWRIGHT_CACHE_DIR": str(cache)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return partial(
        subprocess.run, [sys.executable, "-c", SCRIPT], cwd=folder, env=environment, **pipes
    )


def test_eight_processes_fill_one_empty_cache(tmp_path):
    run = script_runner(tmp_path, tmp_path / "cache")
    with ThreadPoolExecutor(8) as pool:
        assert [done.stdout[:4] for done in pool.map(lambda _: run(), range(8))] == ["100 "] * 8
    assert run().stdout.startswith("100 0 ")


def test_a_cache_folder_that_cannot_be_made_costs_one_warning(tmp_path):
    done = script_runner(tmp_path, tmp_path / "helper.py" / "cache")()
    assert done.stdout.startswith("100 ") and done.stderr.count("Warning:") == 1


def test_equal_products_cancel_exactly():
    a = np.random.default_rng(0).random(1000) + 0.1
    assert not tw.jit(lambda a, b: a * a - b * b)(a, a.copy()).any()


def test_a_long_chain_is_cut_into_kernels_of_bounded_size():
    def oscillate(x, v):
        for _ in range(120):
            v = v - 0.02 * np.sin(x)
            x = x + 0.02 * v
        return x, v

    x = np.linspace(0, 1, 50)
    compiled = tw.jit(oscillate)
    assert 2 < sum(kernel.launches for kernel in compiled.plan(x, x).kernels) < 8
    np.testing.assert_allclose(compiled(x, x), oscillate(x, x), rtol=1e-11, atol=1e-13)


def test_a_compiled_in_value_that_always_changes_falls_back():
    x = np.arange(100.0)
    window = tw.jit(lambda x, i: x[: i + 20].sum())
    with pytest.warns(tw.FallbackWarning, match="changes with nearly every call") as caught:
        sums = [window(x, i) for i in range(40)]
    assert len(caught) == 1
    assert sums == [x[: i + 20].sum() for i in range(40)]


def test_a_compiled_in_value_that_changes_now_and_then_stays_compiled():
    x, before = np.arange(100.0), tw.stats().fallbacks
    window = tw.jit(lambda x, i: x[: i + 20].sum())
    for i in range(40):
        assert [window(x, i) for _ in range(7)] == [x[: i + 20].sum()] * 7
    assert tw.stats().fallbacks == before


def test_plan_explains_a_parameter_named_target():
    with pytest.raises(TypeError, match="by position"):
        tw.jit(lambda a, target: a - target).plan(np.ones(3), target=np.ones(3))


def test_maps_of_files_are_compiled_and_written_in_place(tmp_path):
    @tw.jit(strict=True)
    def grow(x, *, by):
        x += by
        return x.sum()

    x = np.memmap(tmp_path / "x", np.float64, "w+", shape=100)
    assert [grow(x, by=2.0) for _ in range(3)] == [200, 400, 600]
    assert (np.fromfile(tmp_path / "x") == 6).all()
    assert grow.plan(x, by=2.0).kernels
    with pytest.raises(ValueError, match="read-only"):
        grow(np.memmap(tmp_path / "x", np.float64, "r"), by=2.0)


def test_a_function_that_needs_the_map_itself_gets_it(tmp_path):
    @tw.jit
    def store(x):
        x[:] = 3
        x.flush()
        return x

    x = np.memmap(tmp_path / "x", np.float64, "w+", shape=100)
    with pytest.warns(tw.FallbackWarning):
        assert all(store(x) is x for _ in range(3))
    assert (x == 3).all()
