"""Installs the project as its users do, and runs it away from the checkout."""

import os
import shutil
import subprocess
import sys
import textwrap
import venv
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
JOB = """
    import importlib.util, shutil, sys
    import numpy as np
    import tunewright as tw

    assert not any(map(shutil.which, ["cc", "gcc", "clang", "ld"]))
    assert not any(map(importlib.util.find_spec, ["torch", "scipy", "z3", "wgpu", "dask"]))
    assert tw.__file__.startswith(sys.prefix)

    def softmax(x):
        e = np.exp(x - x.max(axis=-1, keepdims=True))
        return e / e.sum(axis=-1, keepdims=True)

    x = np.random.default_rng(0).random((512, 512), np.float32)
    compiled = tw.jit(softmax, strict=True)
    assert compiled.tune(x, budget=0.3).source == "measured"
    np.testing.assert_allclose(compiled(x), softmax(x), rtol=1e-5)
    print(tw.stats().launches > 0)
"""
TYPED = """
    import tunewright as tw

    @tw.jit
    def scaled(x: list[int], by: float) -> str: ...

    @tw.kernel(mode="unchecked")
    def fill(out: list[int]) -> None: ...

    reveal_type(scaled([1], by=2.0))
    scaled([1], by="two")
    fill(3)
"""


def run(*command, check=True, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done.stdout


def pip(*arguments):
    return run(sys.executable, "-m", "pip", "--quiet", *arguments)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


def repository(folder):
    """One of the files as they are now, so that a change is tested before it is committed."""
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "All"]):
        run(*git, *arguments, cwd=folder)
    return f"git+{folder.as_uri()}"


def test_the_wheel_is_pure_typed_and_licensed(wheel):
    assert wheel.name.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert "tunewright/py.typed" in names
    assert any(name.endswith("/LICENSE") for name in names)
    assert all(name.startswith("tunewright") for name in names)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_with_the_base_dependencies_and_no_compiler(source, wheel, tmp_path):
    venv.create(tmp_path / "env")
    programs = tmp_path / "env" / "bin"
    package = wheel if source == "wheel" else repository(tmp_path / "repository")
    bare = {"PATH": str(programs), "HOME": str(tmp_path)}
    without_checkout = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    installer = sys.executable, "-m", "pip", "--quiet", "--python", programs / "python"
    run(*installer, "install", "--no-compile", package, env=without_checkout)

    (tmp_path / "job.py").write_text(textwrap.dedent(JOB))
    assert run(programs / "python", "job.py", cwd=tmp_path, env=bare) == "True\n"
    assert "jit" in run(programs / "python", "-m", "pydoc", "tunewright", cwd=tmp_path, env=bare)
    said = run(programs / "tunewright", "--version", cwd=tmp_path, env=bare)
    assert said == f"tunewright {version('tunewright')}\n"
    assert "softmax" in run(programs / "tunewright", "records", "list", cwd=tmp_path, env=bare)


def test_the_decorators_keep_signatures(tmp_path):
    (tmp_path / "typed.py").write_text(textwrap.dedent(TYPED))
    options = "--config-file", ROOT / "pyproject.toml", "--follow-imports", "silent"
    said = run(sys.executable, "-m", "mypy", *options, "typed.py", cwd=tmp_path, check=False)
    assert 'Revealed type is "str"' in said.replace("builtins.", "")
    assert 'incompatible type "str"; expected "float"' in said
    assert 'incompatible type "int"; expected "list[int]"' in said
