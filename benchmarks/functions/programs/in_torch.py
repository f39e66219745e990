"""The programs in PyTorch."""

import math

import torch
from torch.nn import functional


def black_scholes(spot, strike, years, volatility):
    rate = 0.03
    spread = volatility * years.sqrt()
    d1 = (torch.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    discounted = strike * torch.exp(-rate * years)
    above, beyond = (torch.erf(d / 2**0.5) for d in (d1, d1 - spread))
    call = spot * (1 + above) / 2 - discounted * (1 + beyond) / 2
    return torch.stack([call, call - spot + discounted])


def asian_option(shocks):
    step = 1 / shocks.shape[1]
    prices = 100 * (0.01 * step + 0.2 * step**0.5 * shocks).cumsum(1).exp()
    drawdown = (1 - prices / prices.cummax(1).values).amax(1)
    return torch.stack([(prices.mean(1) - 100).relu(), drawdown], 1)


def correlation(samples):
    scaled = (samples - samples.mean(0)) / samples.std(0, correction=0)
    return scaled.T @ scaled / len(samples)


def logistic_descent(features, labels):
    weights = features.new_zeros(features.shape[1])
    for _ in range(10):
        weights -= 0.5 * (features.T @ ((features @ weights).sigmoid() - labels)) / len(labels)
    return weights


def sobel(picture):
    grey = picture.float() @ torch.tensor([0.299, 0.587, 0.114])
    p = functional.pad(grey[None], (1, 1, 1, 1), mode="replicate")[0]
    rows, columns = p[:-2] + 2 * p[1:-1] + p[2:], p[:, :-2] + 2 * p[:, 1:-1] + p[:, 2:]
    across, down = rows[:, 2:] - rows[:, :-2], columns[2:] - columns[:-2]
    return (across**2 + down**2).sqrt().clamp(0, 255)


def equalise(picture):
    cumulative = picture.ravel().bincount(minlength=256)[:256].cumsum(0)
    return (255 * cumulative // cumulative[-1]).to(torch.uint8)[picture.int()]


def heat(initial):
    u = initial.clone()
    for _ in range(50):
        inner = u[1:-1, 1:-1]
        inner += 0.2 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * inner)
        u[0] = u[1]
    return u


def _periodic_laplacian(z):
    return z.roll(1, 0) + z.roll(-1, 0) + z.roll(1, 1) + z.roll(-1, 1) - 4 * z


def gray_scott(u, v):
    for _ in range(20):
        reaction = u * v * v
        u = u + 0.16 * _periodic_laplacian(u) - reaction + 0.035 * (1 - u)
        v = v + 0.08 * _periodic_laplacian(v) + reaction - 0.1 * v
    return v


def lloyd(points, centres):
    for _ in range(3):
        labels = torch.linalg.vector_norm(points[:, None] - centres, dim=2).argmin(1)
        sums = torch.zeros_like(centres).index_add_(0, labels, points)
        counts = labels.new_zeros(len(centres)).index_add_(0, labels, torch.ones_like(labels))
        centres = sums / counts.clamp(min=1)[:, None]
    return centres


def mixture_means(points, means, variances):
    distances = ((points[:, None] - means) ** 2 / variances).sum(2)
    shares = (-0.5 * (distances + variances.log().sum(1))).softmax(1)
    return shares.T @ points / shares.sum(0)[:, None]


def fir_envelope(signal, taps):
    filtered = functional.conv1d(signal[None], taps[None, None])[0]
    return (filtered[1:] ** 2 + filtered.diff() ** 2).sqrt()


def fm_demodulate(samples):
    times = torch.arange(len(samples), dtype=torch.float64)
    shifted = samples * torch.exp(-2j * math.pi * 0.01 * times)
    turn = shifted[1:] * shifted[:-1].conj()
    return turn.angle() * turn.abs()
