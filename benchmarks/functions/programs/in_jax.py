"""The programs in JAX. Those that differ only in the name of the library are NumPy's own text."""

from types import FunctionType

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.functions.programs import in_numpy


def _as_it_stands(program):
    names = vars(in_numpy) | {"np": jnp, "erf": jax.scipy.special.erf}
    return FunctionType(program.__code__, names)


black_scholes = _as_it_stands(in_numpy.black_scholes)
correlation = _as_it_stands(in_numpy.correlation)
sobel = _as_it_stands(in_numpy.sobel)
mixture_means = _as_it_stands(in_numpy.mixture_means)
fm_demodulate = _as_it_stands(in_numpy.fm_demodulate)
_periodic_laplacian = _as_it_stands(in_numpy._periodic_laplacian)


def asian_option(shocks):
    step = 1 / shocks.shape[1]
    prices = 100 * jnp.exp(lax.cumsum(0.01 * step + 0.2 * step**0.5 * shocks, 1))
    drawdown = (1 - prices / lax.cummax(prices, 1)).max(1)
    return jnp.stack([jax.nn.relu(prices.mean(1) - 100), drawdown], 1)


def logistic_descent(features, labels):
    def step(_, weights):
        errors = jax.nn.sigmoid(features @ weights) - labels
        return weights - 0.5 * (errors @ features) / len(labels)

    return lax.fori_loop(0, 10, step, jnp.zeros(features.shape[1]))


def equalise(picture):
    cumulative = jnp.bincount(picture.ravel().astype(jnp.int32), length=256).cumsum()
    return (255 * cumulative // cumulative[-1]).astype(jnp.uint8)[picture]


def heat(initial):
    def step(_, u):
        neighbours = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        inner = u[1:-1, 1:-1]
        u = u.at[1:-1, 1:-1].set(inner + 0.2 * (neighbours - 4 * inner))
        return u.at[0].set(u[1])

    return lax.fori_loop(0, 50, step, initial)


def gray_scott(u, v):
    def step(_, fields):
        u, v = fields
        reaction = u * v * v
        following = u + 0.16 * _periodic_laplacian(u) - reaction + 0.035 * (1 - u)
        return following, v + 0.08 * _periodic_laplacian(v) + reaction - 0.1 * v

    return lax.fori_loop(0, 20, step, (u, v))[1]


def lloyd(points, centres):
    def step(_, centres):
        labels = jnp.linalg.norm(points[:, None] - centres, axis=2).argmin(1)
        sums = jax.ops.segment_sum(points, labels, len(centres))
        return sums / jnp.bincount(labels, length=len(centres)).clip(1)[:, None]

    return lax.fori_loop(0, 3, step, centres)


def fir_envelope(signal, taps):
    count = len(signal) - len(taps) + 1
    filtered = sum(signal[n : n + count] * taps[n] for n in range(len(taps)))
    return jnp.sqrt(filtered[1:] ** 2 + jnp.diff(filtered) ** 2)
