import linecache
import runpy

import numpy as np
import pytest

from tunewright.support.errors import CompileError

TEXT = """\
import math

def fill(out, n):
    for k in range(n):
        out[k] = math.sqrt(4)
        out[0] = 7
"""


@pytest.fixture
def module(tmp_path):
    path = tmp_path / "kernels.py"
    path.write_text(TEXT)
    return path, runpy.run_path(str(path))["fill"]


def filled(run, function):
    out = np.zeros(2)
    run(function, out, 2)
    return out.tolist()


@pytest.mark.parametrize(
    ("old", "new"),
    [("4", "9"), ("4", "4.0"), ("sqrt", "exp"), ("    out[0]", "out[0]"), (":", ""), ("fill", "f")],
)
def test_an_edited_file_is_refused(run, module, old, new):
    path, fill = module
    path.write_text(TEXT.replace(old, new))
    with pytest.raises(CompileError, match=r"has changed since `fill` was defined(.|\n)*reload"):
        filled(run, fill)


def test_an_edit_elsewhere_does_no_harm(run, module):
    path, fill = module
    path.write_text("# A comment\n" * 20 + TEXT)
    assert filled(run, fill) == [7, 2]


def test_a_reloaded_file_gives_the_new_code(run, module):
    path, fill = module
    assert filled(run, fill) == [7, 2]
    path.write_text(TEXT.replace("4", "16"))
    assert filled(run, runpy.run_path(str(path))["fill"]) == [7, 4]


def test_without_source_the_error_says_what_to_do(run):
    exec(TEXT, names := {})
    with pytest.raises(CompileError, match=r"kept no source(.|\n)*in a file, in IPython"):
        filled(run, names["fill"])


def test_a_cell_is_found_as_shells_keep_it(run, monkeypatch):
    """IPython puts a cell in `linecache`, and compiles its statements one by one."""
    name, names, lines = "<cell 1>", {}, TEXT.splitlines(keepends=True)
    monkeypatch.setitem(linecache.cache, name, (len(TEXT), None, lines, name))
    exec(compile(lines[0], name, "exec"), names)
    exec(compile("\n" + "".join(lines[1:]), name, "exec"), names)
    assert filled(run, names["fill"]) == [7, 2]


def test_lambdas_on_one_line_are_told_apart(run):
    functions = (lambda v: v + 1, lambda v: v * 5, lambda v: v if v else 2, lambda v: 9)

    def apply(out, n):
        for k, function in enumerate(functions):
            out[k] = function(n)

    out = np.zeros(4)
    run(apply, out, 3)
    assert out.tolist() == [4, 15, 3, 9]
