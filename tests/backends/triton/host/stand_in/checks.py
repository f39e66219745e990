"""What reaches the driver. `test_gpu.py` runs these in a process of their own."""

import gc
import os
import sys
import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tunewright as tw
from tests.backends.triton.host import samples
from tests.backends.triton.host.stand_in import gpu as stand_in
from tests.megakernel.ops import wait_until
from tunewright.backends.arrays import empty
from tunewright.backends.triton import host
from tunewright.backends.triton.host import graphs
from tunewright.megakernel import protocol
from tunewright.megakernel.gpu import layout

FLOAT32, TWO = np.dtype(np.float32), np.float64(2)
CALLS_TO_DECIDE = graphs.CALLS_BEFORE_CAPTURE + 2 * graphs.SAMPLES + 1


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    return stand_in.StandIn(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def gpu(installed):
    installed.reset()
    return installed


@pytest.fixture
def memory(gpu):
    return host.memory_for("cuda")


def vectors(memory, count=2, length=1024):
    return [empty(memory, FLOAT32, (length,)) for _ in range(count)]


@pytest.fixture(params=["ours", "Triton's"])
def launcher(request, memory, monkeypatch):
    """AMD's GPUs take Triton's, which is built with the C compiler."""
    if request.param == "ours":
        monkeypatch.setenv("CC", "/no/compiler")
    else:
        monkeypatch.setattr(memory, "_nvidia", False)


def test_the_launcher_gets_the_arguments_on_the_current_stream(gpu, memory, launcher):
    kernel = host.load(samples.scale(), memory)
    for stream, factor in [(0, 0.1), (77, 3.0)]:
        gpu.streams[0], (x, out) = stream, vectors(memory)
        kernel.launch([x, out, np.float64(factor)], 1)
        launch = gpu.launched.pop()
        expected = [x.buffer.pointer, 1, out.buffer.pointer, 1, 1024]
        assert list(map(launch.integer, range(5))) == expected
        assert launch.parameters[5] == np.float32(factor).tobytes()
        assert (launch.groups, launch.threads, launch.stream) == (2, 128, stream)
    assert gpu.calls.count("load") == 1


def test_scalars_reach_the_driver_bit_for_bit(gpu, memory, launcher):
    scalars = samples.EXTREME_SCALARS
    outs = [empty(memory, scalar.dtype, (1,)) for scalar in scalars]
    kernel = host.load(samples.store_scalars(scalars), memory)
    kernel.launch([*outs, *scalars], 1)
    passed = gpu.launched[0].parameters[len(scalars) : 2 * len(scalars)]
    assert passed == [scalar.tobytes() for scalar in scalars]


def test_code_for_aligned_arrays_never_gets_others(gpu, memory):
    kernel, (x, out) = host.load(samples.scale(), memory), vectors(memory)
    for view in (x, replace(x, offset=4092, strides=(-4,)), x):
        kernel.launch([view, out, TWO], 1)
    aligned, odd, again = gpu.launched
    promises = [each.kernel.asm["ttir"].count("tt.divisibility") for each in (aligned, odd)]
    assert promises == [3, 2]
    assert (odd.integer(0), odd.integer(1)) == (x.buffer.pointer + 4092, -1)
    assert again.kernel is aligned.kernel


def test_a_length_need_only_fill_the_widest_load(gpu, memory):
    double = tw.jit(lambda x: x + x, strict=True)
    for length in (1_000_004, 1_000_002):
        double(torch.zeros(length))
    assert ["ld.global.v4" in each.kernel.asm["ptx"] for each in gpu.launched] == [True, False]


def test_a_thread_that_is_new_to_the_device_gets_its_context(gpu, memory, monkeypatch):
    kernel, arguments = host.load(samples.scale(), memory), [*vectors(memory), TWO]
    kernel.launch(arguments, 1)
    gpu.calls, gpu.failures["launch"], real = [], stand_in.INVALID_CONTEXT, gpu._observe

    def observe(call, *rest):
        if call == "set_context":
            gpu.failures.clear()
        return real(call, *rest)

    monkeypatch.setattr(gpu, "_observe", observe)
    kernel.launch(arguments, 1)
    assert gpu.calls == ["set_context", "launch"]


def test_a_persistent_grid_is_sized_by_the_processors(gpu, memory):
    kernel = host.load(samples.scale(per_processor=2), memory)
    kernel.launch([*vectors(memory, length=1000 * samples.TILE), TWO], 1)
    assert gpu.launched[0].groups == 264


def test_a_launch_goes_to_its_own_device_and_leaves_the_current_one(gpu):
    second, gpu.streams[1] = host.memory_for("cuda:1"), 11
    host.load(samples.scale(), second).launch([*vectors(second), TWO], 1)
    assert (gpu.launched[0].device, gpu.launched[0].stream, gpu.device) == (1, 11, 0)
    assert (second.device, host.present_target("cuda:1")) == ("cuda:1", "sm_90")
    with pytest.raises(tw.DeviceError, match="no device cuda:2"):
        host.memory_for("cuda:2")


def test_too_much_shared_memory_fails_at_load(memory):
    with pytest.raises(tw.CompileError, match=r"needs [\d,]+ of shared memory.* has 232,448"):
        host.load(samples.product(stages=9), memory)


@pytest.mark.parametrize(
    ("call", "status", "words"),
    [
        ("launch", stand_in.ILLEGAL_ADDRESS, "is lost"),
        ("load", stand_in.OUT_OF_MEMORY, "out of memory"),
    ],
)
def test_the_drivers_failures_are_device_errors(gpu, memory, call, status, words):
    kernel, arguments = host.load(samples.scale(), memory), [*vectors(memory), TWO]
    gpu.failures[call] = status
    with pytest.raises(tw.DeviceError, match=f"cuda .*{words}"):
        kernel.launch(arguments, 1)
    gpu.failures.clear()
    kernel.launch(arguments, 1)
    assert len(gpu.launched) == 1


def test_a_forked_child_is_told_why_it_has_no_gpu(gpu, memory):
    kernel, arguments = host.load(samples.scale(), memory), [*vectors(memory), TWO]
    kernel.launch(arguments, 1)
    if not (child := os.fork()):
        try:
            kernel.launch(arguments, 1)
        except tw.DeviceError as error:
            os._exit("spawn" not in str(error))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    kernel.launch(arguments, 1)
    assert len(gpu.launched) == 2


def test_time_is_between_events_on_the_current_stream(gpu, memory):
    kernel, arguments = host.load(samples.scale_twice(), memory), [*vectors(memory), TWO]
    kernel.launch(arguments, 1)
    gpu.streams[0], gpu.calls = 5, []
    assert memory.time(lambda: kernel.launch(arguments, 1)) == 2e6
    assert gpu.calls == ["record on 5", "launch", "launch", "record on 5", "wait"]


@pytest.fixture
def plan(gpu, memory, monkeypatch):
    """Runs two kernels, checks what the device got, and says whether it came as a graph."""
    monkeypatch.setattr(graphs, "time", SimpleNamespace(perf_counter_ns=lambda: 0))
    kernel, (x, middle, out) = host.load(samples.scale(), memory), vectors(memory, 3)

    def run(x=x, factor=0.0):
        gpu.calls, gpu.launched = [], []
        memory.run([(kernel, [x, middle, np.float64(factor)]), (kernel, [middle, out, TWO])])
        first, second = gpu.launched
        assert (first.integer(0), second.integer(2)) == (x.buffer.pointer, out.buffer.pointer)
        assert first.parameters[5] == np.float32(factor).tobytes()
        assert first.stream == second.stream == gpu.streams[0]
        return "replay" in gpu.calls

    return run


def settle(plan, **arguments):
    return [plan(**arguments) for _ in range(CALLS_TO_DECIDE + 1)][-1]


def test_a_graph_that_wins_is_replayed_only_for_its_own_inputs(gpu, memory, plan):
    assert settle(plan)
    gpu.streams[0] = 9
    assert plan()
    assert not plan(x=vectors(memory)[0])
    assert not plan(factor=-0.0)
    gpu.capturing = True
    assert not plan()


def test_a_graph_that_loses_is_dropped(gpu, plan):
    gpu.costs["replay"] = 3.0
    assert not settle(plan)
    assert not gpu.graphs


def test_measuring_never_waits_for_the_device(gpu, plan):
    gpu.finished = False
    assert not settle(plan)
    assert "wait" not in gpu.calls
    gpu.finished = True
    assert [plan(), plan()] == [False, True]


def test_a_failed_capture_leaves_plain_launches(gpu, plan):
    gpu.failures["instantiate"] = stand_in.NOT_SUPPORTED
    assert not settle(plan)
    assert not gpu.captures


def test_graphs_are_bounded(gpu, plan):
    for factor in range(graphs.MOST_GRAPHS_OF_A_PLAN + 2):
        assert settle(plan, factor=factor)
    assert len(gpu.graphs) == graphs.MOST_GRAPHS_OF_A_PLAN


def test_a_public_call_on_tensors_ends_as_a_graph_on_the_callers_stream(gpu, monkeypatch):
    @tw.jit(strict=True)
    def centred(x):
        return x - x.sum(axis=0) * x.sum(axis=1, keepdims=True)

    monkeypatch.setattr(graphs, "time", SimpleNamespace(perf_counter_ns=lambda: 0))
    # PyTorch's allocator for GPUs hands a steady loop the same addresses. That for CPUs does not.
    memory = host.memory_for("cuda")
    buffers, turns = [memory.allocate(1 << 22) for _ in range(8)], []
    monkeypatch.setattr(memory, "allocate", lambda size: turns.pop())
    x, gpu.streams[0] = torch.zeros(512, 512), 3
    for _ in range(CALLS_TO_DECIDE + 1):
        gpu.calls, gpu.launched, turns = [], [], buffers.copy()
        result = centred(x)
    assert gpu.calls == ["replay"]
    assert {launch.stream for launch in gpu.launched} == {3}
    last = gpu.launched[-1]
    assert {x.data_ptr(), result.data_ptr()} <= set(map(last.integer, range(len(last.parameters))))


class Lent:
    """Says that its memory is on the GPU."""

    def __init__(self):
        self.data, self.streams = np.zeros(1024, np.float32), []

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        self.streams.append(stream)
        return self.data.__dlpack__()


class FromCupy(Lent):
    __module__ = "cupy"

    def __setitem__(self, index, value): ...


def test_streams_are_ordered_both_ways_around_a_cupy_array(gpu, memory, monkeypatch):
    cuda = SimpleNamespace(
        get_current_stream=lambda device: SimpleNamespace(ptr=42),
        runtime=SimpleNamespace(streamWaitEvent=lambda on, _: gpu.calls.append(f"{on} waits")),
    )
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    kernel, lent = host.load(samples.scale(), memory), FromCupy()
    memory.adopt(lent)
    gpu.streams[0] = 7
    kernel.launch([*vectors(memory, 1), memory.adopt(lent), TWO], 1)
    assert lent.streams == [1, 7]
    assert gpu.calls[-3:] == ["launch", "record on 7", "42 waits"]


def test_lent_memory_is_held_until_the_kernel_has_finished(gpu, memory):
    kernel, lent, (x, out) = host.load(samples.scale(), memory), Lent(), vectors(memory)
    data, gpu.finished = weakref.ref(lent.data), False
    kernel.launch([memory.adopt(lent), out, TWO], 1)
    del lent
    for finished in (False, True):
        gpu.finished = finished
        kernel.launch([x, out, TWO], 1)
        gc.collect()
        assert (data() is None) == finished


@pytest.mark.parametrize("parent", ["file", "shared"])
def test_an_unusable_cache_costs_one_warning(gpu, memory, tmp_path, monkeypatch, parent):
    from triton import knobs

    (tmp_path / "file").touch()
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o777)
    monkeypatch.setattr(knobs.cache, "dir", str(tmp_path / parent / "cache"))
    with pytest.warns(RuntimeWarning, match="unusable") as warned:
        host.load(samples.scale(), memory).launch([*vectors(memory), TWO], 1)
    assert len(warned) == len(gpu.launched) == 1
    assert not any((tmp_path / "shared").iterdir())


def test_a_megakernel_stays_on_a_stream_of_its_own(gpu, memory, monkeypatch):
    real = gpu._decode

    def launch_and_stay(*arguments):
        gpu.finished = False
        return real(*arguments)

    monkeypatch.setattr(gpu, "_decode", launch_and_stay)
    with tw.Megakernel(workers=10**6, device="cuda") as mk:
        ticket, feed = mk.submit("noop"), mk._ring._feed
        wait_until(lambda: gpu.launched)
        gpu.finished = True  # As if the watchdog had ended it.
        wait_until(lambda: len(gpu.launched) == 2)
        assert feed._orders.tolist() == [1, False] and not ticket.done()
        feed._outcomes[0, layout.STATUS] = feed._slots[0, layout.STAMP] + protocol.DONE
        assert ticket.result() is None
        launch, gpu.finished = gpu.launched[0], True
        assert (launch.groups, launch.threads) == (mk.workers, 128) == (132 * 16, 128)
        assert launch.stream == stand_in.SIDE_STREAM
        assert feed._orders.ctypes.data in map(launch.integer, range(len(launch.parameters)))
    assert feed._orders[layout.STOP]
