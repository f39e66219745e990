"""Reads a Llama checkpoint in Hugging Face's format, and refuses what the model would get wrong."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401 - it teaches NumPy bfloat16
import numpy as np
from safetensors import SafetensorError, safe_open

_ONLY_VALUES = {
    "model_type": "llama",
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_type": "default",
    "rope_interleaved": False,
    "partial_rotary_factor": 1,
    "quantization_config": None,
}
_FLOATS = ("BF16", "F16", "F32")
_REDUNDANT = ("lm_head.weight", "rotary_emb.inv_freq")


class CheckpointError(Exception):
    """A model's files are missing or damaged, or describe a model that is not implemented."""


class Config(NamedTuple):
    vocabulary: int
    width: int
    inner_width: int
    layers: int
    heads: int
    kv_heads: int
    head_width: int
    longest: int
    epsilon: float
    rope_base: float
    tied: bool
    stop_tokens: tuple[int, ...]


class Layer(NamedTuple):
    """Matrices have a row for each output, and the dtype that they were stored in."""

    attention_norm: np.ndarray
    qkv: np.ndarray
    output: np.ndarray
    mlp_norm: np.ndarray
    gate: np.ndarray
    up: np.ndarray
    down: np.ndarray


class Weights(NamedTuple):
    embedding: np.ndarray
    layers: list[Layer]
    norm: np.ndarray
    head: np.ndarray


def locate(model: str | Path) -> Path:
    """The folder itself, or else the download of the hub's model of that name."""
    if Path(model).is_dir():
        return Path(model)
    if Path(model).is_absolute() or str(model).startswith((".", "~")):
        raise CheckpointError(f"there is no folder {model}")
    from huggingface_hub import snapshot_download

    try:
        wanted = ["*.json", "*.jinja", "model*.safetensors"]
        return Path(snapshot_download(str(model), allow_patterns=wanted))
    except (OSError, ValueError) as error:
        raise CheckpointError(f"{model} is no folder, and cannot be downloaded: {error}") from None


def read_json(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise CheckpointError(f"cannot read {path}: {error}") from None
    if not isinstance(document, dict):
        raise CheckpointError(f"{path} does not hold a JSON object")
    return document


def read_config(folder: Path) -> Config:
    path = folder / "config.json"
    given = {key: value for key, value in read_json(path).items() if value is not None}
    # The rotary settings have had three spellings.
    rope = given.get("rope_scaling") or given.get("rope_parameters", {})
    given |= {"rope_type": rope.get("type", "default"), **rope}
    for key, only in _ONLY_VALUES.items():
        if given.get(key, only) != only:
            raise CheckpointError(f"{path} has {key}={given[key]!r}; only {only!r} is implemented")
    if (generation := folder / "generation_config.json").exists():
        given["eos_token_id"] = read_json(generation).get("eos_token_id", given.get("eos_token_id"))
    stop = given.get("eos_token_id")
    try:
        width, heads = given["hidden_size"], given["num_attention_heads"]
        config = Config(
            vocabulary=given["vocab_size"],
            width=width,
            inner_width=given["intermediate_size"],
            layers=given["num_hidden_layers"],
            heads=heads,
            kv_heads=given.get("num_key_value_heads", heads),
            head_width=given.get("head_dim", width // heads),
            longest=given.get("max_position_embeddings", 2048),
            epsilon=given.get("rms_norm_eps", 1e-6),
            rope_base=given.get("rope_theta", 10_000),
            tied=given.get("tie_word_embeddings", False),
            stop_tokens=(stop,) if isinstance(stop, int) else tuple(stop or ()),
        )
    except KeyError as missing:
        raise CheckpointError(f"{path} does not give {missing}") from None
    if heads % config.kv_heads:
        raise CheckpointError(f"{path}: {heads} heads cannot share {config.kv_heads} sets of keys")
    return config


def read_weights(folder: Path, config: Config) -> Weights:
    tensors = dict(_read_tensors(folder))
    width, inner = config.width, config.inner_width
    queries, keys = config.heads * config.head_width, config.kv_heads * config.head_width

    def take(module: str, *shape: int) -> np.ndarray:
        name = f"{module}.weight"
        if name not in tensors:
            raise CheckpointError(f"the weights in {folder} lack {name}")
        if (found := tensors[name].shape) != shape:
            raise CheckpointError(f"{name} has the shape {found}, but config.json implies {shape}")
        return tensors.pop(name)

    def layer(prefix: str) -> Layer:
        parts = {"q": queries, "k": keys, "v": keys}
        qkv = [take(f"{prefix}.self_attn.{part}_proj", rows, width) for part, rows in parts.items()]
        return Layer(
            attention_norm=take(f"{prefix}.input_layernorm", width),
            qkv=np.concatenate(qkv),
            output=take(f"{prefix}.self_attn.o_proj", width, queries),
            mlp_norm=take(f"{prefix}.post_attention_layernorm", width),
            gate=take(f"{prefix}.mlp.gate_proj", inner, width),
            up=take(f"{prefix}.mlp.up_proj", inner, width),
            down=take(f"{prefix}.mlp.down_proj", width, inner),
        )

    embedding = take("model.embed_tokens", config.vocabulary, width)
    layers = [layer(f"model.layers.{number}") for number in range(config.layers)]
    head = embedding if config.tied else take("lm_head", config.vocabulary, width)
    weights = Weights(embedding, layers, take("model.norm", width), head)
    if unused := [name for name in tensors if not name.endswith(_REDUNDANT)]:
        raise CheckpointError(f"the model in {folder / 'config.json'} has no use for {min(unused)}")
    return weights


def _read_tensors(folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    index = folder / "model.safetensors.index.json"
    shards = read_json(index).get("weight_map", {}).values() if index.exists() else None
    for shard in sorted(set(shards or ["model.safetensors"])):
        try:
            with safe_open(folder / shard, "numpy") as file:
                for name in file.keys():  # noqa: SIM118 - it is no mapping
                    if (dtype := file.get_slice(name).get_dtype()) not in _FLOATS:
                        raise CheckpointError(f"{name} is {dtype}, not one of {', '.join(_FLOATS)}")
                    yield name, file.get_tensor(name)
        except (OSError, SafetensorError) as error:
            raise CheckpointError(f"cannot read {folder / shard}: {error}") from None
