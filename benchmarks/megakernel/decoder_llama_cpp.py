"""llama.cpp on the same weights, through its own programs."""

from __future__ import annotations

import json
import re
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness.process import WorkerError
from examples.decoder.checkpoint import read_config, read_json, read_weights
from tunewright.support import system


class LlamaCpp:
    """`programs` is the folder of `llama-bench`, and `dtype` is "bfloat16" or "float16"."""

    def __init__(self, programs: Path, folder: Path, dtype: str, scratch: Path) -> None:
        self._programs, self._file = programs, scratch / f"{dtype}.gguf"
        self._log = ""
        _convert(folder, dtype, self._file)

    def continuation(self, prompt: str, count: int) -> str:
        plain = ["--temp", 0, "--ignore-eos", "-no-cnv", "--no-display-prompt", "--no-escape"]
        return self._run("llama-completion", "-p", prompt, "-n", count, "-c", 4096, *plain)

    def vector_instructions(self) -> list[str]:
        """Those that this build was compiled for. Without any it is several times slower."""
        self.continuation("a", 1)
        return re.findall(r"\b(AVX\w*|NEON|SVE) = 1", self._log)

    def times(self, prompt_length: int, count: int) -> dict[str, Any]:
        def seconds(*options: object) -> float:
            (test,) = json.loads(self._run("llama-bench", "-r", 1, "-o", "json", *options))
            return test["avg_ns"] / 1e9

        return {
            "prompt_s": seconds("-p", prompt_length, "-n", 0),
            "token_s": seconds("-p", 0, "-d", prompt_length, "-n", count) / count,
        }

    def _run(self, program: str, *options: object) -> str:
        command = [self._programs / program, "-m", self._file, "-t", system.thread_count()]
        try:
            done = subprocess.run(
                [str(word) for word in (*command, *options)],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
                timeout=300,
            )
        except (OSError, subprocess.SubprocessError) as error:
            raise WorkerError(f"{program}: {error}") from None
        self._log = done.stderr.decode(errors="replace")
        return done.stdout.decode(errors="replace")


def _convert(folder: Path, dtype: str, path: Path) -> None:
    import gguf

    config = read_config(folder)
    weights = read_weights(folder, config)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.layers)
    writer.add_context_length(config.longest)
    writer.add_embedding_length(config.width)
    writer.add_feed_forward_length(config.inner_width)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.kv_heads)
    writer.add_key_length(config.head_width)
    writer.add_value_length(config.head_width)
    writer.add_layer_norm_rms_eps(config.epsilon)
    writer.add_rope_freq_base(config.rope_base)

    tokenizer = read_json(folder / "tokenizer.json")
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    numbers = tokenizer["model"]["vocab"] | added
    words = sorted(numbers, key=numbers.get)
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(words)
    writer.add_token_types([kinds.CONTROL if word in added else kinds.NORMAL for word in words])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)

    def add(name: str, array: np.ndarray) -> None:
        array = array.astype(dtype if array.ndim == 2 else np.float32)
        raw = gguf.GGMLQuantizationType.BF16 if array.dtype.name == "bfloat16" else None
        writer.add_tensor(f"{name}.weight", array.view(np.uint16) if raw else array, raw_dtype=raw)

    def paired(rows: np.ndarray) -> np.ndarray:
        """llama.cpp rotates neighbours, where the checkpoint rotates a head's two halves."""
        halves = rows.reshape(-1, 2, config.head_width // 2, config.width)
        return halves.swapaxes(1, 2).reshape(rows.shape)

    add("token_embd", weights.embedding)
    add("output_norm", weights.norm)
    if not config.tied:
        add("output", weights.head)
    for number, layer in enumerate(weights.layers):
        q, k, v = np.split(
            layer.qkv, np.cumsum([config.heads, config.kv_heads]) * config.head_width
        )
        attention = {"q": paired(q), "k": paired(k), "v": v, "output": layer.output}
        for name, array in (attention | {"norm": layer.attention_norm}).items():
            add(f"blk.{number}.attn_{name}", array)
        mlp = {"norm": layer.mlp_norm, "gate": layer.gate, "up": layer.up, "down": layer.down}
        for name, array in mlp.items():
            add(f"blk.{number}.ffn_{name}", array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
