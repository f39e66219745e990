"""The programs in plain NumPy, which Tunewright compiles as they stand."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import erf, expit

# Finance


def black_scholes(spot, strike, years, volatility):
    rate = 0.03
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    d2 = d1 - spread
    discounted = strike * np.exp(-rate * years)
    call = spot * (1 + erf(d1 / 2**0.5)) / 2 - discounted * (1 + erf(d2 / 2**0.5)) / 2
    return np.stack([call, call - spot + discounted])


def asian_option(shocks):
    """For each path: the payoff, and the deepest fall from a peak."""
    step = 1 / shocks.shape[1]
    prices = 100 * np.exp(np.cumsum(0.01 * step + 0.2 * step**0.5 * shocks, axis=1))
    drawdown = (1 - prices / np.maximum.accumulate(prices, axis=1)).max(axis=1)
    return np.stack([np.maximum(prices.mean(axis=1) - 100, 0), drawdown], axis=1)


# Statistics


def correlation(samples):
    scaled = (samples - samples.mean(axis=0)) / samples.std(axis=0)
    return scaled.T @ scaled / len(samples)


def logistic_descent(features, labels):
    weights = np.zeros(features.shape[1])
    for _ in range(10):
        weights -= 0.5 * features.T @ (expit(features @ weights) - labels) / len(labels)
    return weights


# Images


def sobel(picture):
    grey = picture.astype(np.float32) @ np.array([0.299, 0.587, 0.114], np.float32)
    p = np.pad(grey, 1, mode="edge")
    smooth_rows = p[:-2] + 2 * p[1:-1] + p[2:]
    smooth_columns = p[:, :-2] + 2 * p[:, 1:-1] + p[:, 2:]
    across = smooth_rows[:, 2:] - smooth_rows[:, :-2]
    down = smooth_columns[2:] - smooth_columns[:-2]
    return np.clip(np.sqrt(across**2 + down**2), 0, 255)


def equalise(picture):
    cumulative = np.cumsum(np.bincount(picture.ravel(), minlength=256))
    levels = (255 * cumulative // cumulative[-1]).astype(np.uint8)
    return levels[picture]


# Partial differential equations


def heat(initial):
    u = initial.copy()
    for _ in range(50):
        neighbours = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] += 0.2 * (neighbours - 4 * u[1:-1, 1:-1])
        u[0, :] = u[1, :]
    return u


def _periodic_laplacian(z):
    return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z


def gray_scott(u, v):
    for _ in range(20):
        reaction = u * v * v
        u, v = (
            u + 0.16 * _periodic_laplacian(u) - reaction + 0.035 * (1 - u),
            v + 0.08 * _periodic_laplacian(v) + reaction - 0.1 * v,
        )
    return v


# Clustering


def lloyd(points, centres):
    for _ in range(3):
        labels = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
        sums = np.zeros_like(centres)
        np.add.at(sums, labels, points)
        centres = sums / np.maximum(np.bincount(labels, minlength=len(centres)), 1)[:, None]
    return centres


def mixture_means(points, means, variances):
    """One step of expectation and maximisation for Gaussians with diagonal covariance."""
    offsets = points[:, None, :] - means
    scores = -0.5 * (np.einsum("nkd,nkd,kd->nk", offsets, offsets, 1 / variances))
    scores -= 0.5 * np.log(variances).sum(axis=1)
    shares = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    return shares.T @ points / shares.sum(axis=0)[:, None]


# Signals


def fir_envelope(signal, taps):
    filtered = sliding_window_view(signal, len(taps)) @ taps
    return np.sqrt(filtered[1:] ** 2 + np.diff(filtered) ** 2)


def fm_demodulate(samples):
    shifted = samples * np.exp(-2j * np.pi * 0.01 * np.arange(len(samples)))
    turn = shifted[1:] * np.conj(shifted[:-1])
    return np.angle(turn) * np.abs(turn)
