"""The formulas, in plain NumPy.

A peer's process rebinds `np` to `torch` or `jax.numpy`, so every contestant runs this very text.
"""

import numpy as np


def gelu(x, bias):
    h = x + bias
    return 0.5 * h * (1 + np.tanh(0.7978845608028654 * (h + 0.044715 * h * h * h)))


def softmax(x):
    e = np.exp(x - np.amax(x, axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layernorm(x, scale, shift):
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred * centred).mean(axis=-1, keepdims=True)
    return centred / np.sqrt(variance + 1e-5) * scale + shift


def matmul(a, b):
    return a @ b


def mlp(x, w1, b1, w2):
    return gelu(x @ w1, b1) @ w2


def tiny(a, b):
    return a * b + a


def attention(q, k, v):
    return softmax(q @ k.swapaxes(-1, -2) / 8) @ v


def jacobi(u):
    return 0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def haversine(lat1, lon1, lat2, lon2):
    a = (
        np.sin((lat2 - lat1) / 2) ** 2
        + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    )
    return 2 * 6371.0 * np.arctan2(np.sqrt(a), np.sqrt(1 - a))


def nbody(position, mass):
    offset = position[None, :, :] - position[:, None, :]
    squared = (offset * offset).sum(axis=-1) + 1e-2
    pull = mass / (squared * np.sqrt(squared))
    return (offset * pull[:, :, None]).sum(axis=1)


def kmeans(points, centres):
    return ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=-1).argmin(axis=1)
