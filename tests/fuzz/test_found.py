"""What the fuzzer has found, as it shrank it."""

import pytest

import tunewright as tw
from tests.fuzz.arrays import Array
from tests.fuzz.case import Case
from tests.fuzz.checking import check


def test_a_scan_of_a_slice_whose_length_varies():
    case = Case(
        "kernel",
        """
        def f(x, out):
            for i in tw.grid(len(out)):
                out[i] = np.cumsum(x[: i + 1])[-1]
        """,
        (Array("f4", (9,)), Array("f4", (9,))),
    )
    check(case._replace(device="interpreter"))
    with pytest.raises(tw.CompileError, match=r"loop over it with tw\.tiles"):
        check(case)
