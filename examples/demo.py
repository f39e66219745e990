"""Four everyday NumPy functions, compiled by one decorator.

Run it with `tunewright tune examples/demo.py` to tune them and see each beside plain NumPy, or
with `python examples/demo.py`, which uses the winners if they are there.
"""

import numpy as np

import tunewright as tw


def normal_cdf(x):
    """Abramowitz and Stegun's formula 26.2.17, good to seven decimal places."""
    t = 1 / (1 + 0.2316419 * np.abs(x))
    series = 0.0
    for coefficient in (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530):
        series = (series + coefficient) * t
    tail = 0.3989422804014327 * np.exp(-0.5 * x * x) * series
    return np.where(x < 0, tail, 1 - tail)


@tw.jit
def call_price(spot, strike, years, rate, volatility):
    """Black-Scholes: some fifty array operations become one pass over the inputs."""
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + rate * years) / spread + spread / 2
    return spot * normal_cdf(d1) - strike * np.exp(-rate * years) * normal_cdf(d1 - spread)


@tw.jit
def layer_norm(x, scale, shift):
    """Two reductions and their uses: each row is read from memory once."""
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred * centred).mean(axis=-1, keepdims=True)
    return centred / np.sqrt(variance + 1e-5) * scale + shift


@tw.jit
def mlp(x, w1, b1, w2, b2):
    """Matrix products, which can take the bias and the activation with them."""
    return np.maximum(x @ w1 + b1, 0) @ w2 + b2


@tw.jit
def nearest_distance(points, sites):
    """NumPy builds the whole array of differences; the fused kernel never does."""
    differences = points[:, None, :] - sites[None, :, :]
    return np.sqrt((differences * differences).sum(axis=-1).min(axis=1))


def main():
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    spot, strike = rng.uniform(50, 150, (2, 1_000_000))
    years = rng.uniform(0.1, 2, 1_000_000)
    prices = call_price(spot, strike, years, 0.03, 0.25)
    print(f"{prices.size:,} options have a mean price of {prices.mean():.4f}")

    rows = layer_norm(normal(4096, 512), np.ones(512, np.float32), np.zeros(512, np.float32))
    print(f"{len(rows):,} normalised rows have a deviation of {rows.std():.4f}")

    logits = mlp(rows, normal(512, 256) / 16, normal(256), normal(256, 10) / 16, normal(10))
    print(f"the network's commonest class is {np.bincount(logits.argmax(axis=1)).argmax()}")

    distances = nearest_distance(normal(20_000, 3), normal(256, 3))
    print(f"{distances.size:,} points lie {distances.mean():.4f} from the nearest site on average")


if __name__ == "__main__":
    main()
