"""The decoders that run in a worker. Each imports its library only once the clock is running."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace
from typing import Any


class Entrant:
    def start(self, folder: str, prompt: list[int]) -> float:
        """The seconds from before the imports to the first token."""
        started = perf_counter()
        self._load(Path(folder))
        self._generate(prompt, 1, lambda _: None)
        return perf_counter() - started

    def run(self, prompt: list[int], count: int) -> dict[str, Any]:
        tokens, times = [], [perf_counter()]

        def take(token: int) -> None:
            tokens.append(token)
            times.append(perf_counter())

        self._generate(prompt, count, take)
        each = (times[-1] - times[1]) / (count - 1)
        return {"tokens": tokens, "prompt_s": times[1] - times[0], "token_s": each}

    def _load(self, folder: Path) -> None:
        raise NotImplementedError

    def _generate(self, prompt: list[int], count: int, take: Callable[[int], None]) -> None:
        raise NotImplementedError


class Tunewright(Entrant):
    def _load(self, folder: Path) -> None:
        from examples.decoder.generation import Decoder

        self._decoder = Decoder(folder)

    def _generate(self, prompt: list[int], count: int, take: Callable[[int], None]) -> None:
        self._decoder.position = 0
        for token in islice(self._decoder.generate(prompt), count):
            take(token)

    def counts(self, steps: int) -> dict[str, float]:
        """What each further token adds to `tw.stats()`."""
        import tunewright as tw

        before = tw.stats()
        list(islice(self._decoder.generate([0]), steps))
        pairs = zip(before._fields, before, tw.stats(), strict=True)
        return {name: (new - old) / steps for name, old, new in pairs}

    def bytes_read(self, position: int) -> int:
        """The least that one token reads: each weight that it uses, and the cache so far."""
        model = self._decoder.model
        arrays = [model.weights.head, *(array for layer in model.weights.layers for array in layer)]
        arrays += [cache[:, :position] for cache in model.keys + model.values]
        return sum(array.nbytes for array in arrays)


class Transformers(Entrant):
    def _load(self, folder: Path) -> None:
        import torch
        from transformers import AutoModelForCausalLM

        self._model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        self._model.generation_config.eos_token_id = None

    def _generate(self, prompt: list[int], count: int, take: Callable[[int], None]) -> None:
        import torch

        # The prompt is put first, as a matrix.
        streamer = SimpleNamespace(put=lambda t: t.ndim == 1 and take(int(t)), end=lambda: None)
        tokens = torch.tensor([prompt])
        options = {"max_new_tokens": count, "do_sample": False, "streamer": streamer}
        with torch.inference_mode():
            self._model.generate(tokens, attention_mask=torch.ones_like(tokens), **options)
