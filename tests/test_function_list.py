"""The manual's list of functions is the tracer's own."""

import operator
import runpy
from pathlib import Path

import numpy as np
import scipy.special

from tunewright.graph.tracing import compiled_names

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "scripts/list_functions.py"))


def test_the_list_is_current():
    page = SCRIPT["PAGE"].read_text()
    assert page == SCRIPT["updated"](page), "run scripts/list_functions.py"


def test_each_listed_name_exists():
    owners = {"np": np, "ndarray": np.ndarray, "ufunc": np.ufunc, "scipy": scipy}
    for name in compiled_names():
        owner, _, path = name.partition(".")
        assert operator.attrgetter(path)(owners[owner]) is not None
