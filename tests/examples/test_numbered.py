"""Each numbered example runs as a script at its own size, and its check can fail."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("0*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_checks_its_result(path, capsys):
    names = runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out
    output = next(names[name] for name in ("out", "counts", "payoffs") if name in names)
    with pytest.raises(AssertionError):
        names["check"](output * 1.05, output)
