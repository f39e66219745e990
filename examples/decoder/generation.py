"""Feeds tokens to the model, and picks the likeliest to follow."""

import operator
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import tunewright as tw

from .checkpoint import locate, read_config, read_weights
from .model import Llama

BLOCK = 64
"""A prompt goes through in blocks of this length, which read the weights once for all."""
_WORTH_A_BLOCK = 12
"""Fewer tokens are quicker one at a time than padded to a block."""


class CacheFullError(Exception):
    """The text has grown longer than the key-value cache."""


class Decoder:
    """One text, and its key-value cache."""

    def __init__(self, model: str | Path, capacity: int | None = None):
        """`model` is a folder, or a name on the Hugging Face hub."""
        self.folder = folder = locate(model)
        self.config = config = read_config(folder)
        self.capacity = config.longest if capacity is None else capacity
        if not 0 < self.capacity <= config.longest:
            raise ValueError(f"the capacity must be from 1 to {config.longest}, not {capacity}")
        # A block's padding needs room too. No token sees it, and later ones overwrite it.
        self.model = Llama(config, read_weights(folder, config), self.capacity + BLOCK)
        self._position = 0

    @property
    def position(self) -> int:
        """The count of the text's tokens. Lowering it forgets the later ones."""
        return self._position

    @position.setter
    def position(self, count: int) -> None:
        if not 0 <= operator.index(count) <= self._position:
            raise ValueError(f"the position must be from 0 to {self._position}, not {count}")
        self._position = operator.index(count)

    def feed(self, tokens: Sequence[int]) -> np.ndarray:
        """Appends the tokens to the text, and gives the logits of the next."""
        self._check(tokens)
        done = 0
        while done < len(tokens):
            block = np.zeros(BLOCK if len(tokens) - done >= _WORTH_A_BLOCK else 1, np.int64)
            taken = tokens[done : done + len(block)]
            block[: len(taken)] = taken
            with tw.settings(tune="cache-only"):  # Tuning would pause the text for seconds.
                logits = self.model.forward(block, self.position + done, len(taken) - 1)
            done += len(taken)
        self._position += done
        return logits

    def generate(self, prompt: Sequence[int]) -> Iterator[int]:
        """The greedy continuation, without end. A token is fed when the next is asked for."""
        while True:
            prompt = [int(self.feed(prompt).argmax())]
            yield prompt[0]

    def _check(self, tokens: Sequence[int]) -> None:
        if not len(tokens):
            raise ValueError("there are no tokens to feed")
        for token in map(operator.index, tokens):
            if not 0 <= token < self.config.vocabulary:
                raise ValueError(f"{token} is not among the {self.config.vocabulary} tokens")
        if (length := self.position + len(tokens)) > self.capacity:
            raise CacheFullError(f"the cache holds {self.capacity} tokens, and {length} are needed")
