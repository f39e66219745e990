"""A few of the fuzzer's NumPy programs, under every strategy."""

import pytest

from tests.fuzz.checking import check
from tests.fuzz.programs import LARGE, SMALL, case_of
from tunewright.graph.strategies import POLICIES


@pytest.mark.parametrize("seed", range(40))
def test_every_strategy(seed):
    case = case_of("numpy", seed, "cpu", LARGE if seed % 4 else SMALL)
    print(case)
    for strategy in POLICIES:
        check(case._replace(strategy=strategy))


@pytest.mark.parametrize(
    ("family", "device", "seed"),
    [
        *(("numpy", "interpreter", seed) for seed in range(100, 130)),
        *(("writes", "interpreter", seed) for seed in range(60)),
        *(("writes", "cpu", seed) for seed in range(100, 102)),
        *(("numpy", device, seed) for device in ("cuda", "webgpu") for seed in range(200, 220)),
    ],
)
def test_like_numpy(family, device, seed):
    case = case_of(family, seed, device)
    print(case)
    check(case)
