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


@pytest.mark.parametrize("write", ["v[n] = v[0]", "v[0, n:n + 3] = v[0, 1:4]", "v[:, n] = v[:, 2]"])
def test_a_copy_between_parallel_lines_of_an_array_whose_layout_is_numpys_choice(write):
    source = f"""
        def f(x, n):
            v = np.roll(x, 1, 1)
            {write}
            return v,
        """
    assert check(Case("jit", source, (Array("i1", (5, 6), order=(1, 0)), 2), "interpreter"))


@pytest.mark.parametrize(
    ("device", "columns", "end"), [("interpreter", 0, ""), ("interpreter", 5, "i"), ("cpu", 0, "")]
)
def test_a_store_to_an_empty_slice_is_no_race(device, columns, end):
    source = f"""
        def f(out):
            for i in tw.grid(len(out)):
                out[i, :{end}] = 1
        """
    check(Case("kernel", source, (Array("f4", (3, columns)),), device, mode="validate"))


def test_an_artifacts_tasks_are_planned_for_the_kernels_that_it_holds():
    case = Case(
        "jit",
        """
        def f(x, z):
            v0 = x * z
            z[1:-1] = z[2:]
            return (v0,)
        """,
        (
            Array("i1", (66, 131), values=(0, 2), steps=(0, 1)),
            Array("u4", (66, 131), values=(0, 2)),
        ),
        strategy="megakernel",
        candidate=293,
        route="exported",
    )
    check(case)
