"""The model. Weights stay in the dtype of their file, and all that is computed is float32."""

import numpy as np

import tunewright as tw

from .checkpoint import Config, Layer, Weights


class Llama:
    def __init__(self, config: Config, weights: Weights, capacity: int):
        self.config, self.weights = config, weights
        shape = config.kv_heads, capacity, config.head_width
        self.keys = [np.zeros(shape, np.float32) for _ in weights.layers]
        self.values = [np.zeros(shape, np.float32) for _ in weights.layers]
        pairs = np.arange(0, config.head_width, 2, np.float32)
        self.frequencies = 1 / config.rope_base ** (pairs / config.head_width)

    @tw.jit(strategy="megakernel", strict=True)
    def forward(self, tokens: np.ndarray, start: int, last: int) -> np.ndarray:
        """Caches the tokens from position `start` on, and scores what follows `tokens[last]`."""
        x = self.weights.embedding[tokens].astype(np.float32)
        for layer, *cache in zip(self.weights.layers, self.keys, self.values, strict=True):
            x = x + self.attention(self.norm(x, layer.attention_norm), layer, *cache, start)
            x = x + feed_forward(self.norm(x, layer.mlp_norm), layer)
        return self.weights.head @ self.norm(x[last], self.weights.norm)

    def norm(self, x, scale):
        return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + self.config.epsilon) * scale

    def attention(self, x, layer: Layer, keys, values, start: int):
        count, heads, (kv_heads, _, width) = len(x), self.config.heads, keys.shape
        qkv = (x @ layer.qkv.T).reshape(count, -1, width)
        q, k, v = np.split(qkv, [heads, heads + kv_heads], axis=1)
        keys[:, start : start + count] = self.rotate(k, start).swapaxes(0, 1)
        values[:, start : start + count] = v.swapaxes(0, 1)
        queries = self.rotate(q, start).reshape(count, kv_heads, -1, width)
        mixed = np.empty_like(queries)
        attend(queries, keys, values, start, width**-0.5, mixed)
        return mixed.reshape(count, -1) @ layer.output.T

    def rotate(self, x, start: int):
        positions = (start + np.arange(len(x))).astype(np.float32)
        angles = positions[:, None, None] * self.frequencies
        cos, sin = np.cos(angles), np.sin(angles)
        a, b = np.split(x, 2, axis=-1)
        return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)


def feed_forward(x, layer: Layer):
    gate = x @ layer.gate.T
    return (gate / (1 + np.exp(-gate)) * (x @ layer.up.T)) @ layer.down.T


@tw.kernel
def attend(queries, keys, values, start, scale, out):
    """An online softmax over the cache, as far as each token may see.

    In NumPy that length would be a shape, and each new shape is traced. Here it only ends a loop.
    """
    for token, head in tw.grid(queries.shape[:2]):
        group = queries[token, head, :, :] * scale  # The queries that share this head's keys.
        highest = tw.full((len(group), 1), -np.inf, np.float32)
        total, mixed = np.zeros_like(highest), np.zeros_like(group)
        for seen in tw.tiles(start + token + 1):
            scores = group @ keys[head, seen, :].T
            new_highest = np.maximum(highest, scores.max(axis=1, keepdims=True))
            weights, shrink = np.exp(scores - new_highest), np.exp(highest - new_highest)
            total = total * shrink + weights.sum(axis=1, keepdims=True)
            mixed = mixed * shrink + weights @ values[head, seen, :]
            highest = new_highest
        out[token, head, :, :] = mixed / total
