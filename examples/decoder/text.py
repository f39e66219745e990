"""Turns a prompt into tokens and tokens into text, with the checkpoint's own tokenizer."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from .checkpoint import CheckpointError, read_json


class Text:
    def __init__(self, folder: Path):
        self._folder = folder
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # The library raises nothing narrower.
            raise CheckpointError(f"cannot read {folder / 'tokenizer.json'}: {error}") from None

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text).ids

    def encode_chat(self, message: str) -> list[int]:
        """A user's message, up to where the answer starts."""
        settings = read_json(self._folder / "tokenizer_config.json")
        file = self._folder / "chat_template.jinja"
        source = file.read_text("utf-8") if file.exists() else settings.get("chat_template")
        if not isinstance(source, str):
            raise CheckpointError(f"{self._folder} has no chat template; use --raw")
        special = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in settings.items()
            if name in ("bos_token", "eos_token") and token
        }
        # The template is a program from the model's publisher.
        sandbox = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        messages = [{"role": "user", "content": message}]
        try:
            template = sandbox.from_string(source)
            text = template.render(messages=messages, add_generation_prompt=True, **special)
        except TemplateError as error:
            raise CheckpointError(f"the chat template failed: {error}; use --raw") from None
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def decode(self, tokens: Iterable[int]) -> Iterator[str]:
        """A piece for each token. It is empty while a character is incomplete."""
        stream = DecodeStream(skip_special_tokens=True)
        return (stream.step(self._tokenizer, token) or "" for token in tokens)
