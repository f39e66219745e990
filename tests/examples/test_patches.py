"""Patches glue to the stencil of the whole plate, unless their margins are too narrow."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from tunewright import sheaf

SCRIPT = str(Path(__file__).parents[2] / "examples" / "patches.py")


def test_the_patches_give_numpys_result(capsys):
    example = runpy.run_path(SCRIPT, run_name="__main__")
    plate = example["plate"]
    np.testing.assert_array_equal(example["glued"], example["diffuse"].__wrapped__(plate))
    assert "patch 4 has no section" in capsys.readouterr().out
    with pytest.raises(sheaf.Obstruction) as caught:
        sheaf.glue(example["patches_of"](plate, margin=3), plate.shape)
    assert (caught.value.index, caught.value.opens) == ((1, example["SIDE"]), (0, 1))
