"""Pricing an Asian option by Monte Carlo: random numbers, and globals.

The option pays what the average price over a year exceeds the strike by. Each point of the grid
follows one path of the price.

`tw.normal(seed, counter)` keeps no state: the number depends on those two alone. So a path is the
same on every device, with any tile size and any number of threads. Give each draw a counter of its
own. Four numbers cost little more than one, so this kernel takes a month's weeks at once.
"""

import math

import numpy as np

import tunewright as tw

SPOT, STRIKE, RATE, VOLATILITY = 100.0, 100.0, 0.05, 0.2
MONTHS, WEEKS = 12, 4
STEPS = MONTHS * WEEKS
DRIFT = (RATE - VOLATILITY**2 / 2) / STEPS
SPREAD = VOLATILITY / math.sqrt(STEPS)
DISCOUNT = math.exp(-RATE)


@tw.kernel
def monte_carlo(seed, payoffs):
    for path in tw.grid(payoffs.shape[0]):
        price, total = np.float32(SPOT), np.float32(0)
        for month in range(MONTHS):
            for shock in tw.normal(seed, path * MONTHS + month, count=WEEKS):
                price *= np.exp(DRIFT + SPREAD * shock)
                total += price
        payoffs[path] = DISCOUNT * max(total / STEPS - STRIKE, 0)


def reference(seed, paths=200_000):
    shocks = np.random.default_rng(seed).standard_normal((paths, STEPS), np.float32)
    prices = SPOT * np.exp(np.cumsum(DRIFT + SPREAD * shocks, axis=1))
    return DISCOUNT * np.maximum(prices.mean(axis=1) - STRIKE, 0)


def make_arguments(paths=200_000):
    return 2024, np.empty(paths, np.float32)


def check(payoffs, expected):
    """NumPy draws other numbers, so the two prices agree only within their standard errors."""
    error = math.sqrt(expected.var() * (1 / len(payoffs) + 1 / len(expected)))
    np.testing.assert_allclose(payoffs.mean(), expected.mean(), rtol=0, atol=4 * error)


if __name__ == "__main__":
    seed, payoffs = make_arguments()
    monte_carlo(seed, payoffs)
    check(payoffs, reference(seed))
    print(f"The option is worth {payoffs.mean():.2f}, from {len(payoffs):,} paths.")
