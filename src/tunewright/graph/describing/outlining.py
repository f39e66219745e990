"""Describes a variant for a picture: each distinct step once, with what it waits for."""

from __future__ import annotations

from collections.abc import Hashable

from tunewright.graph.specialisation import Specialisation, host_label
from tunewright.runtime.showing.outline import Stage


def stages_of(spec: Specialisation) -> tuple[Stage, ...]:
    kernels = {number: kernel for kernel, uses in enumerate(spec.uses) for number in uses}
    selected = spec.selected
    rows: dict[Hashable, int] = {}
    stages: list[Stage] = []
    writers: dict[int, int] = {}
    for number, step in enumerate(spec.steps):
        kernel = kernels.get(number)
        row = rows.setdefault((step.summary, step.lines) if kernel is None else kernel, len(rows))
        if row < len(stages):
            stages[row] = stages[row]._replace(launches=stages[row].launches + 1)
        else:
            sources = {writers[slot] for slot in (*step.read, *step.written) if slot in writers}
            stage = Stage(
                host_label(step) if kernel is None else spec.label(kernel),
                reads=tuple(spec.names[slot] for slot in step.read),
                writes=tuple(spec.names[slot] for slot in step.written),
                after=tuple(sorted(sources)),
            )
            if kernel is not None:
                choices = spec.choices[kernel]
                call = choices.call(selected[kernel], step.arguments)
                stage = stage._replace(record=spec.records[kernel], choices=choices, call=call)
            stages.append(stage)
        writers |= dict.fromkeys(step.written, row)
    return tuple(stages)
