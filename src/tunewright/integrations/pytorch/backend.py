"""The entry point by which `torch.compile` finds Tunewright."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from tunewright.integrations.pytorch.decompositions import decompositions
from tunewright.integrations.pytorch.many_sizes import planned_when_it_pays
from tunewright.integrations.pytorch.options import Options, checked
from tunewright.integrations.pytorch.racing import with_races
from tunewright.integrations.pytorch.sizes import compute_sizes_from_inputs


def compile_graph(
    module: Any,
    example_inputs: Sequence[Any],
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """The modes are the default back end's. Tunewright tunes by its own settings."""
    chosen = checked(options or {})
    backend = aot_autograd(
        inference_compiler=partial(_compile, "inference", chosen),
        fw_compiler=partial(_compile, "forward", chosen),
        bw_compiler=partial(_compile, "backward", chosen),
        partition_fn=min_cut_rematerialization_partition,
        decompositions=decompositions(has_doubles=not str(chosen.device).startswith("webgpu")),
        keep_inference_input_mutations=True,
    )
    return backend(module, example_inputs)


def _compile(name: str, options: Options, module: Any, example_inputs: Sequence[Any]) -> Any:
    compute_sizes_from_inputs(module.graph)
    return planned_when_it_pays(name, module, with_races(name, module, options))
