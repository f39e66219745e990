"""`tw.profile`."""

import json
import sys
import threading
import time
import warnings

import numpy as np
import pytest

import tunewright as tw
from tunewright.runtime.profiling import log, profile

X = np.linspace(0, 1, 64 * 64, dtype=np.float32).reshape(64, 64)


def centre(x):
    return np.exp(x) - np.exp(x).sum(axis=0)


def double(x):
    return x * 2


def warm(function, *args, **options):
    compiled = tw.jit(function, **options)
    for _ in range(3):
        compiled(*args)
    return compiled


def launches(result):
    return sum(each.launches for each in result.kernels)


def trace_of(result, tmp_path):
    result.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {each["tid"]: each["args"]["name"] for each in events if each["ph"] == "M"}
    return [each for each in events if each["ph"] == "X"], tracks


def python_calls(function, *args):
    seen = []
    sys.setprofile(lambda frame, event, _: event == "call" and seen.append(frame.f_code.co_name))
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return seen


def test_warm_calls_are_timed_and_stay_native(tmp_path):
    f = warm(centre, X, strategy="unfused-baseline")
    names = [kernel.name for kernel in f.plan(X).kernels]
    compiles, started = tw.stats().compiles, time.monotonic_ns()
    with tw.profile() as result:
        np.testing.assert_allclose(f(X), centre(X), rtol=1e-5)
        assert python_calls(f, X) == []
    elapsed = time.monotonic_ns() - started
    f(X)
    assert python_calls(f, X) == []
    assert tw.stats().compiles == compiles
    assert 0 < sum(each.total_ns for each in result.kernels) < elapsed
    spans, tracks = trace_of(result, tmp_path)
    assert list(dict.fromkeys(span["name"] for span in spans)) == names
    assert len(spans) == launches(result) == 2 * sum(k.launches for k in f.plan(X).kernels)
    assert spans[0]["args"]["lines"][0].startswith("test_profile.py:")
    assert list(tracks.values()) == ["MainThread"]
    assert all(name in str(result) and name in result._repr_html_() for name in names)


def test_nothing_is_logged_after_the_block():
    f = warm(double, X)
    with tw.profile():
        f(X)
    before = profile._log().mark()
    f(X)
    assert profile._log().mark()[1:] == before[1:]


def test_first_calls_and_nested_profiles():
    f = tw.jit(double)
    with tw.profile() as outer:
        f(X)
        with tw.profile() as inner:
            f(X), f(X), f(X)
        f(X)
    assert (launches(outer), launches(inner)) == (5, 3)


def test_an_empty_profile(tmp_path):
    with tw.profile() as result:
        pass
    assert result.kernels == ()
    assert trace_of(result, tmp_path) == ([], {})
    assert str(result).startswith("0 launches")


def test_each_thread_has_a_track(tmp_path):
    f, barrier = warm(double, X), threading.Barrier(3)

    def work():
        for _ in range(200):
            f(X)
        barrier.wait()

    with tw.profile() as result:
        threads = [threading.Thread(target=work) for _ in range(3)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    spans, tracks = trace_of(result, tmp_path)
    assert [sum(span["tid"] == track for span in spans) for track in tracks] == [200] * 3


def test_profiles_open_and_close_under_running_threads():
    f, stop, wrong = warm(double, X), threading.Event(), []

    def work():
        while not stop.is_set():
            wrong.extend([] if np.array_equal(f(X), X * 2) else [True])

    thread, interval = threading.Thread(target=work), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    thread.start()
    try:
        for _ in range(300):
            with tw.profile() as result:
                f(X)
            assert launches(result) >= 1
    finally:
        stop.set()
        thread.join()
        sys.setswitchinterval(interval)
    assert not wrong


def test_a_kernel_that_fails_raises_its_own_error():
    @tw.kernel
    def gather(x, at, out):
        for i in tw.grid(out.shape[0]):
            out[i] = x[at[i]]

    x, at, out = np.ones(8), np.arange(8), np.zeros(8)
    gather(x, at, out), gather(x, at, out), gather(x, at, out)
    with pytest.raises(tw.BoundsError), tw.profile() as result:
        gather(x, at + 1, out)
    assert [each[:2] for each in result.kernels] == [("gather", "cpu")]


def test_trials_are_left_out(empty_cache):
    with tw.settings(tune="cache-only"), tw.profile() as result:
        tw.jit(centre).tune(X, budget=0.2)
    assert result.kernels == ()


def test_numpy_steps_and_task_graphs():
    with warnings.catch_warnings(action="ignore"):
        ordered = warm(lambda x: np.sort(x * 2) + 1, X)
    large = np.tile(X, (8, 8))
    joined = warm(lambda x: x - x.mean(), large, strategy="megakernel")
    with tw.profile() as result:
        ordered(X), joined(large)
    assert {each.device for each in result.kernels} == {"cpu", "numpy"}
    assert any("graph of tasks" in each.summary for each in result.kernels)


def test_a_full_log_says_so(monkeypatch):
    monkeypatch.setattr(log, "CAPACITY", 4)
    monkeypatch.setattr(profile, "_log", log.Log)
    f = warm(double, X)
    with pytest.warns(RuntimeWarning, match="left out 6"), tw.profile() as result:
        for _ in range(10):
            f(X)
    assert (launches(result), result.dropped) == (4, 6)


@pytest.mark.parametrize("device", ["webgpu", "cuda"])
@pytest.mark.parametrize("is_resident", [False, True])
def test_gpus(device, is_resident, tmp_path):
    x = tw.to_device(X, device) if is_resident else X
    f = warm(double, x, device=device)
    with tw.profile() as result:
        f(x)
        np.testing.assert_array_equal(np.asarray(f(x)), X * 2)
    assert [(each.device, each.launches) for each in result.kernels] == [(device, 2)]
    assert result.kernels[0].total_ns > 0
    assert list(trace_of(result, tmp_path)[1].values()) == [f"{device}, from MainThread"]


@pytest.mark.slow
def test_compiled_models():
    torch = pytest.importorskip("torch")
    layers = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.GELU(), torch.nn.LayerNorm(32))
    model, x = torch.compile(layers, backend="tunewright"), torch.from_numpy(X)
    with torch.no_grad():
        model(x), model(x), model(x)
        before = tw.stats().launches
        with tw.profile() as result:
            model(x)
    assert launches(result) == tw.stats().launches - before > 0
