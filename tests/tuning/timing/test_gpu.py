"""Synchronisation, against fake libraries whose GPU finishes queued work only when waited for."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from tunewright.support.errors import ConfigError
from tunewright.tuning import Candidate
from tunewright.tuning.options import Measuring
from tunewright.tuning.timing.workbench import make_workbench

MS = 1_000_000
LAUNCH = 1000


class Machine:
    def __init__(self):
        self.now = self.busy_until = 0
        self.waits = []

    def launch(self, cost):
        self.now += LAUNCH
        self.busy_until = max(self.busy_until, self.now - LAUNCH) + cost

    def wait(self, kind):
        self.waits.append(kind)
        self.now = max(self.now, self.busy_until)


class Tensor:
    device = SimpleNamespace(type="cuda")
    requires_grad, is_leaf, grad = False, True, None

    def __init__(self, values):
        self.values = values

    def __array__(self, *_, **__):
        raise TypeError("it is on a GPU")

    def detach(self):
        return self

    def cpu(self):
        return self.values

    get = cpu


@pytest.fixture(params=["torch", "cupy"])
def machine(request, monkeypatch):
    machine = Machine()

    class Event:
        def __init__(self, enable_timing=True):
            assert enable_timing

        def record(self, stream=None):
            self.at = max(machine.now, machine.busy_until)
            return self

        def synchronize(self):
            machine.wait("event")

        def elapsed_time(self, end):
            return (end.at - self.at) / MS

    class Device(nullcontext):
        type = "cuda"

        def synchronize(self):
            machine.wait("device")

    stream = SimpleNamespace(
        synchronize=lambda: machine.wait("stream"), record=lambda: Event().record()
    )
    if request.param == "torch":
        cuda = SimpleNamespace(
            synchronize=Device.synchronize, current_stream=lambda device: stream, Event=Event
        )
        library = SimpleNamespace(Tensor=Tensor, cuda=cuda)
    else:
        cuda = SimpleNamespace(
            get_current_stream=lambda: stream, get_elapsed_time=Event.elapsed_time
        )
        library = SimpleNamespace(ndarray=Tensor, cuda=cuda)
    monkeypatch.setattr(Tensor, "device", Device())
    monkeypatch.setitem(sys.modules, request.param, library)
    return machine


def measure(machine, run, argument, reference=None, **options):
    measuring = Measuring(**options)
    bench = make_workbench(reference or run, (argument,), None, 1, lambda: machine.now, measuring)
    bench.open((), machine.now + 100 * MS)
    verdict, _ = bench.admit(Candidate("a", lambda: run))
    machine.waits.clear()
    return bench.sample("a") if verdict.ok else None


@pytest.mark.parametrize(
    ("sync", "waits", "time"),
    [
        (None, {"device"}, 3 * MS),
        ("stream", {"stream"}, 3 * MS),
        ("event", {"stream", "event"}, 3 * MS),
        ("none", set(), LAUNCH),
    ],
)
def test_queued_work_is_timed_as_asked(machine, sync, waits, time):
    def run(x):
        machine.launch(3 * MS)
        return Tensor(-x.values)

    assert measure(machine, run, Tensor(np.ones(3)), sync=sync) == time
    assert set(machine.waits) == waits


def test_results_on_a_gpu_are_checked(machine):
    assert measure(machine, lambda x: Tensor(-x.values), Tensor(np.ones(3)), lambda x: x) is None


def test_numpy_arguments_wait_for_nothing(machine):
    assert measure(machine, lambda x: machine.launch(MS), np.ones(3)) == LAUNCH
    assert not machine.waits


def test_isolation_refuses_arguments_on_a_gpu(machine):
    with pytest.raises(ConfigError, match="on a GPU"):
        measure(machine, id, Tensor(np.ones(3)), isolate=True)


@pytest.mark.parametrize(("sync", "time"), [(None, 3 * MS), ("none", LAUNCH)])
def test_lazy_results_are_waited_for(sync, time):
    machine = Machine()

    class Lazy(np.ndarray):
        def block_until_ready(self):
            machine.wait("result")

    def run(x):
        machine.launch(3 * MS)
        return {"y": x.view(Lazy)}

    assert measure(machine, run, np.ones(3), sync=sync) == time
