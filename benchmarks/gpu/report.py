"""The figures drawn from the steps, and their tables. None is a ratio with a side missing."""

from __future__ import annotations

import statistics
from collections.abc import Mapping
from typing import Any

from benchmarks.gpu.workloads import LARGE, MEMORY_BOUND, TASKS
from benchmarks.harness.results import SuiteResult
from benchmarks.harness.tables import duration, percent, quotient, ratio, table

Steps = Mapping[str, Mapping[str, Any]]

_MODES = ("persistent", "once")
_OURS = ("untuned", "tuned", "copy", "launches", *_MODES)
_COLUMNS = ("untuned", "tuned", "eager", "compile", "cublas", "flash", "triton", "copy")
_TARGETS = {
    "least_share_of_copy": ("memory-bound workloads over the copy bandwidth, the least", 0.85),
    "matmul_over_cublas": ("speed of our bfloat16 matmul over cuBLAS", 0.85),
    "attention_over_flash": ("speed of the attention example over flash attention", 0.8),
    "geometric_mean": ("speed over the faster of eager and torch.compile, geometric mean", 1.1),
    "launch_over_triton": ("launches a second over a hand-written Triton kernel", 1.0),
}


def failures(outcome: Mapping[str, Any]) -> dict[str, str]:
    """By contestant. The step's own failure has no name."""
    entries = {"": outcome, **outcome.get("entries", {})}
    return {name: entry["failure"] for name, entry in entries.items() if entry.get("failure")}


def summarise(device: str, tiny: bool, steps: Steps, elapsed: float) -> SuiteResult:
    figures = _figures(steps)
    hardware = next((step["hardware"] for step in steps.values() if "hardware" in step), None)
    data = {"device": device, "hardware": hardware, "tiny": tiny, "elapsed_s": elapsed}
    failed = [(step, *pair) for step in steps for pair in failures(steps[step]).items()]
    parts = [f"Device: {hardware or device}.", _times(steps), _tasks(steps)]
    if tiny:
        parts.append("This was a trial at small sizes: the times say nothing of a GPU.")
    elif device == "cuda":
        rows = [(title, ratio(figures[key]), ratio(aim)) for key, (title, aim) in _TARGETS.items()]
        parts.append(table(["figure", "measured", "target"], rows))
    else:
        parts.append("The peers ran in PyTorch on the CPU.")
    if "passed" in (tests := steps.get("conformance", {})):
        counts = f"{tests['passed']} passed, {len(tests['failed'])} failed"
        parts.append(f"Conformance: {counts}, {tests['skipped']} skipped.")
    notes = (f"- {f'{step} {who}'.strip()}: {why.splitlines()[0]}" for step, who, why in failed)
    markdown = "\n\n".join(filter(None, [*parts, "\n".join(notes)]))
    ok = not any(who in ("", *_OURS) for _, who, _ in failed)
    return SuiteResult(markdown, {**data, "figures": figures, "steps": steps}, ok)


def _seconds(steps: Steps, step: str, contestant: str) -> float | None:
    return steps.get(step, {}).get("entries", {}).get(contestant, {}).get("median_s")


def _bandwidth(steps: Steps, step: str, contestant: str) -> float | None:
    return quotient(steps.get(step, {}).get("bytes"), _seconds(steps, step, contestant))


def _share_of_copy(steps: Steps, step: str) -> float | None:
    if step not in MEMORY_BOUND:
        return None
    return quotient(_bandwidth(steps, step, "tuned"), _bandwidth(steps, "copy", "copy"))


def _speed_over(steps: Steps, step: str, *peers: str, ours: str = "tuned") -> float | None:
    times = [_seconds(steps, step, peer) for peer in peers]
    return None if None in times else quotient(min(times), _seconds(steps, step, ours))


def _figures(steps: Steps) -> dict[str, float | None]:
    shares = [_share_of_copy(steps, name) for name in MEMORY_BOUND]
    scores = [_speed_over(steps, name, "eager", "compile") for name in LARGE]
    return {
        "copy_bytes_per_second": _bandwidth(steps, "copy", "copy"),
        "least_share_of_copy": None if None in shares else min(shares),
        "matmul_over_cublas": _speed_over(steps, "matmul-bfloat16", "cublas"),
        "attention_over_flash": _speed_over(steps, "attention-bfloat16", "flash"),
        "geometric_mean": None if None in scores else statistics.geometric_mean(scores),
        "launch_over_triton": _speed_over(steps, "launch", "triton", ours="untuned"),
    }


def _times(steps: Steps) -> str:
    rows = [
        [
            name,
            *(duration(_seconds(steps, name, column)) for column in _COLUMNS),
            ratio(_speed_over(steps, name, "eager", "compile")),
            percent(_share_of_copy(steps, name)),
        ]
        for name, step in steps.items()
        if "entries" in step and name not in TASKS
    ]
    return table(["step", *_COLUMNS, "score", "of copy"], rows) if rows else ""


def _tasks(steps: Steps) -> str:
    """The time for one task, and the megakernel's speed over that of each peer."""
    columns, peers = (*_MODES, "launches", "graph"), ("launches", "graph")
    pairs = [(mode, peer) for mode in _MODES for peer in peers]
    rows = [
        [
            name,
            *(duration(quotient(_seconds(steps, name, c), step["tasks"])) for c in columns),
            *(ratio(_speed_over(steps, name, peer, ours=mode)) for mode, peer in pairs),
        ]
        for name, step in steps.items()
        if "tasks" in step
    ]
    heads = ["a task in", *columns, *(f"{mode} over {peer}" for mode, peer in pairs)]
    return table(heads, rows) if rows else ""
