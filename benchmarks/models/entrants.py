"""One contestant on one model, in a process of its own."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import torch

from benchmarks.harness.entries import one_round
from benchmarks.harness.timing import Timer
from benchmarks.models.names import DEFAULT, EAGER, FROZEN, ONNX, OURS

_ONNX_MINILM = "Xenova/all-MiniLM-L6-v2"
_USE_SECONDS = 2.0
"""Long enough for Tunewright to tune a model, as it would in use."""


class Job(NamedTuple):
    model: Any
    inputs: dict[str, Any]
    run: Callable[[Any], Any]
    """Gives the result to compare, from the model or its compiled form."""


def _inference(model: Any, inputs: dict[str, Any], pick: Callable[[Any], Any]) -> Job:
    return Job(model.eval(), inputs, torch.no_grad()(lambda form: pick(form(**inputs))))


def _minilm(batch: int, length: int) -> Job:
    from transformers import AutoModel

    from examples.transformers_models import MINILM

    tokens = torch.randint(30_000, (batch, length))
    inputs = {
        "input_ids": tokens,
        "attention_mask": torch.ones_like(tokens),
        "token_type_ids": torch.zeros_like(tokens),
    }
    return _inference(AutoModel.from_pretrained(MINILM), inputs, lambda y: y.last_hidden_state)


def _gpt2() -> Job:
    from transformers import AutoModelForCausalLM

    from examples.transformers_models import GPT2

    inputs = {"input_ids": torch.randint(50_000, (1, 128))}
    return _inference(AutoModelForCausalLM.from_pretrained(GPT2), inputs, lambda y: y.logits)


def _resnet() -> Job:
    from examples.resnet import pretrained

    return _inference(pretrained(), {"x": torch.randn(1, 3, 224, 224)}, lambda y: y)


def _training() -> Job:
    from examples.training import LanguageModel

    model, tokens = LanguageModel(), torch.randint(2048, (8, 129))

    def gradients(form: Any) -> Any:
        model.zero_grad()
        form(tokens).backward()
        return [parameter.grad for parameter in model.parameters()]

    return Job(model, {}, gradients)


_JOBS: dict[str, Callable[[], Job]] = {
    "minilm-8x128": partial(_minilm, 8, 128),
    "minilm-1x16": partial(_minilm, 1, 16),
    "gpt2-1x128": _gpt2,
    "resnet18-1": _resnet,
    "training-8x128": _training,
}


def _in_onnx_runtime(job: Job) -> Callable[[], Any]:
    import onnxruntime
    from huggingface_hub import hf_hub_download

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    runner = onnxruntime.InferenceSession(hf_hub_download(_ONNX_MINILM, "onnx/model.onnx"), options)
    arrays = {name: tensor.numpy() for name, tensor in job.inputs.items()}
    return lambda: runner.run(None, arrays)[0]


_FORMS: dict[str, Callable[[Any], Any]] = {
    EAGER: lambda model: model,
    DEFAULT: torch.compile,
    OURS: partial(torch.compile, backend="tunewright"),
    FROZEN: lambda model: _FORMS[OURS](copy.deepcopy(model).requires_grad_(False)),
}


def _flat(result: Any) -> Any:
    parts = result if isinstance(result, list) else [result]
    return torch.cat([torch.as_tensor(part).flatten().double() for part in parts])


class Entrant:
    def prepare(self, workload: str, name: str) -> dict[str, Any]:
        torch.manual_seed(0)
        job = _JOBS[workload]()
        expected = _flat(job.run(job.model))
        started = perf_counter()
        call = _in_onnx_runtime(job) if name == ONNX else partial(job.run, _FORMS[name](job.model))
        call()
        found: dict[str, Any] = {"first_call_s": perf_counter() - started}
        used_until = perf_counter() + _USE_SECONDS
        while perf_counter() < used_until:
            call()
        found["error"] = float((_flat(call()) - expected).norm() / expected.norm())
        if name == OURS:
            import tunewright as tw

            with tw.pytorch.plans() as plans:
                call()
            found["left_to_pytorch"] = sum(len(plan.fallbacks) for plan in plans)
        self._timer = Timer(call, ())
        return found

    def round(self, seconds: float) -> tuple[float, float]:
        return one_round(self._timer, 8 * seconds)  # A model's call is long beside a round.
