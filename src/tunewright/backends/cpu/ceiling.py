"""The machine's ceilings, from two small loops that share no code with any kernel."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from threading import Thread
from time import perf_counter

import numpy as np

from tunewright.backends.cpu.llvm import toolchain
from tunewright.backends.cpu.targets import host_target
from tunewright.support import system

METHOD = (
    "the best of several runs, on all threads, of a loop of independent vector multiply-adds in "
    "registers, and of a vector sum over an array several times the size of the last cache"
)
_RUNS = 7
_MULTIPLY_ADD_STEPS = 10_000_000
_READ_STREAMS = 4  # One stream a core leaves the memory idle between prefetches.


@dataclass(frozen=True)
class Ceiling:
    float32_gflops: float
    read_gb_per_s: float

    def least_seconds(self, float32_flops: int, traffic: int) -> float:
        """The roofline: the longer of the arithmetic alone and the memory traffic alone."""
        return max(float32_flops / self.float32_gflops, traffic / self.read_gb_per_s) / 1e9


def measure() -> Ceiling:
    target, threads = host_target(), system.thread_count()
    lanes, chains = target.vector_bytes // 4, target.registers * 3 // 4
    text = _multiply_add_loop(lanes, chains) + _read_loop(lanes)
    code = toolchain.LoadedObject(toolchain.compile_object(text, target))
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
    multiply_add, read = (prototype(code.address(name)) for name in ("multiply_add", "read"))

    total_bytes = min(max(8 * system.cache_sizes()[2], 2**28), 2**31)
    steps = total_bytes // (threads * _READ_STREAMS * target.vector_bytes)
    data = np.full((threads, steps * _READ_STREAMS * lanes), 0.5, np.float32)
    addresses = [row.ctypes.data for row in data]
    flops = 2 * lanes * chains * _MULTIPLY_ADD_STEPS * threads
    return Ceiling(
        float32_gflops=flops / _best_seconds(multiply_add, addresses, _MULTIPLY_ADD_STEPS) / 1e9,
        read_gb_per_s=data.nbytes / _best_seconds(read, addresses, steps) / 1e9,
    )


def _best_seconds(loop: Callable[[int, int], None], addresses: list[int], steps: int) -> float:
    times = []
    for _ in range(_RUNS):
        # An executor would refuse work once a script that is reported on has ended.
        threads = [Thread(target=loop, args=(address, steps)) for address in addresses]
        start = perf_counter()
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        times.append(perf_counter() - start)
    return min(times)


def _multiply_add_loop(lanes: int, chains: int) -> str:
    vector = f"<{lanes} x float>"
    call = f"{vector} @llvm.fmuladd.v{lanes}f32"
    step = f"%next# = call {call}({vector} %first, {vector} %first, {vector} %sum#)"
    return f"declare {call}({vector}, {vector}, {vector})\n" + _loop(
        "multiply_add", vector, chains, step
    )


def _read_loop(lanes: int) -> str:
    vector = f"<{lanes} x float>"
    step = f"""%stream# = mul i64 %steps, #
        %index# = add i64 %stream#, %i
        %address# = getelementptr {vector}, ptr %data, i64 %index#
        %value# = load {vector}, ptr %address#, align 4
        %next# = fadd {vector} %sum#, %value#"""
    return _loop("read", vector, _READ_STREAMS, step)


def _loop(name: str, vector: str, chains: int, step: str) -> str:
    """A function of independent sums. `step` makes %next# from %sum#, where # is the chain."""

    def each(line: str) -> str:
        return "\n".join(line.replace("#", str(chain)) for chain in range(chains))

    # Volatile accesses keep LLVM from merging the chains or dropping them.
    return f"""define void @{name}(ptr %data, i64 %steps) nounwind {{
    entry:
        %first = load {vector}, ptr %data, align 4
        {each(f"%start# = load volatile {vector}, ptr %data, align 4")}
        br label %loop
    loop:
        %i = phi i64 [0, %entry], [%following, %loop]
        {each(f"%sum# = phi {vector} [%start#, %entry], [%next#, %loop]")}
        {each(step)}
        %following = add i64 %i, 1
        %more = icmp slt i64 %following, %steps
        br i1 %more, label %loop, label %done
    done:
        {each(f"store volatile {vector} %next#, ptr %data, align 4")}
        ret void
    }}
    """
