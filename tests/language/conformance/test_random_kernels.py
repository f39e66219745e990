"""A few of the fuzzer's kernels, against Python's own run of them."""

import pytest

from tests.fuzz.checking import check
from tests.fuzz.programs import case_of

COUNTS = {"tiles": 16, "grid": 8, "rows": 16, "exits": 6}


@pytest.mark.parametrize(
    ("family", "seed"), [(name, seed) for name, count in COUNTS.items() for seed in range(count)]
)
def test_like_python(device, family, seed):
    case = case_of(family, seed, device)
    print(case)
    check(case)
