"""The manual's examples run, each page's as one script, and its links lead somewhere.

The examples that need the decoder's model are in examples/test_decoder.py.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from importlib.util import find_spec

import pytest
import typer.main

from tests.harnesses.manual import PAGES, ROOT, blocks, commands, fenced
from tunewright.cli.main import app
from tunewright.support.settings_sources import read_sources

JOB = """
import numpy as np
import tunewright as tw

tw.jit(lambda x: (x * x).sum(axis=1))(np.ones((64, 64), np.float32))
"""

AFTER_THE_RECIPES = """
import numpy as np
import tunewright as tw

def f(x):
    return np.square(-(-x))

x = np.arange(-20, 20, dtype=np.int8)
(kernel,) = tw.jit(f).plan(x).kernels
assert kernel.summary == "pointwise (square)", kernel.summary
for device in ("cpu", "toy"):
    np.testing.assert_array_equal(tw.jit(f, device, strict=True)(x), f(x), strict=True)
for target in ("webgpu:portable", "cuda:sm_90"):
    assert tw.jit(f).plan(x, target=target).kernels[0].compile().source
"""


def examples(page):
    return blocks("python", [page])


def with_its_needs(page):
    return pytest.param(page, marks=[pytest.mark.gpu("webgpu")] if page.stem == "gpus" else [])


@pytest.mark.parametrize(
    "page", [with_its_needs(page) for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(examples(page)))
    assert "tw" in runpy.run_path(str(script))


def test_each_block_is_of_a_kind_that_is_tested_or_is_output():
    for page in PAGES:
        known = {"python", "sh", "toml", "c", "diff", "text", ""}
        known |= {"py"} if page.stem == "decoder" else set()
        assert {language for language, _ in fenced(page)} <= known, page.name


@pytest.mark.parametrize("text", blocks("toml"), ids=lambda text: text.splitlines()[0])
def test_settings_files_are_read(text, tmp_path, monkeypatch):
    (tmp_path / "tunewright.toml").write_text(text)
    monkeypatch.chdir(tmp_path)
    for variable in ("TUNEWRIGHT_TUNE", "TUNEWRIGHT_CACHE_DIR"):
        monkeypatch.delenv(variable)
    found = read_sources()
    assert found.keys() == tomllib.loads(text).keys()
    assert found["tune"] == tomllib.loads(text)["tune"]


@pytest.mark.parametrize("words", commands(), ids=" ".join)
def test_commands_name_what_exists(words):
    """They install, measure for minutes, need a cluster, or are what runs this test."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    match words:
        case ["make", target, *_]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text()
        case ["pip", "install", "--group", group]:
            assert group in project["dependency-groups"]
        case ["pip", "install", package]:
            extras = ",".join(re.findall(r"\[(.*)\]", package)).split(",")
            assert set(extras) - {""} <= project["project"]["optional-dependencies"].keys()
        case ["python", "-m", "benchmarks", suite, *options]:
            from benchmarks.__main__ import _parse

            _parse(suite, options)
        case ["python", "-m", module, *_]:
            assert find_spec(module)
        case ["python" | "pytest", *arguments]:
            paths = [each.partition("::")[0] for each in arguments if "/" in each]
            assert (ROOT / paths[0]).exists()
        case ["tunewright", *arguments]:
            command = typer.main.get_command(app)
            while hasattr(command, "commands"):
                command = command.commands[arguments.pop(0)]
            options = {option for each in command.params for option in each.opts}
            own = arguments[: arguments.index("job.py")] if "job.py" in arguments else arguments
            assert {each for each in own if each.startswith("-")} <= options
        case _:
            pytest.fail("no test knows this command")


@pytest.mark.slow
def test_our_own_commands_run(tmp_path):
    (tmp_path / "examples").mkdir()
    for script in ("job.py", "examples/demo.py"):  # cli/test_tune.py runs the demo itself.
        (tmp_path / script).write_text(JOB)
    brief = {"TUNEWRIGHT_CACHE_DIR": str(tmp_path / "cache"), "TUNEWRIGHT_BUDGET": "0.05"}
    lines = dict.fromkeys(map(tuple, commands("tunewright")))
    for words in (each for each in lines if "--scheduler" not in each):
        subprocess.run(
            [sys.executable, "-m", *words], cwd=tmp_path, env=os.environ | brief, check=True
        )
    for name in ("records.json", "tunewright-report.html", "job.html"):
        assert "lambda" in (tmp_path / name).read_text()


@pytest.mark.slow
def test_the_c_example_runs(tmp_path):
    page = ROOT / "docs" / "artifacts.md"
    (tmp_path / "page.py").write_text("\n".join(examples(page)))
    folder = runpy.run_path(str(tmp_path / "page.py"))["path"].parent
    (example,) = blocks("c")
    include, body = example.split("\n", 1)
    arrays = "static float x[1000] = {[999] = 21}, out[1000];"
    main = f"int main(void) {{ {arrays} {body} return status || out[999] != 42; }}"
    (folder / "main.c").write_text(f"{include}\n{main}\n")
    subprocess.run(re.search(r"/\* (cc .*) \*/", include)[1].split(), cwd=folder, check=True)
    subprocess.run([folder / "a.out"], check=True)


def apply_change(change, package):
    for name, lines in re.findall(r"^--- (.*)\n((?:(?!--- ).*\n)*)", change, re.MULTILINE):
        old, new = (
            "".join(line[1:] for line in lines.splitlines(True) if line[0] != left_out)
            for left_out in "+-"
        )
        path = package / name
        path.parent.mkdir(exist_ok=True)
        text = path.read_text() if old else ""
        assert text.count(old) == 1, name
        path.write_text(text.replace(old, new))


@pytest.mark.slow
def test_the_recipes_add_an_op_a_rewrite_and_a_back_end(tmp_path):
    package = shutil.copytree(ROOT / "src" / "tunewright", tmp_path / "tunewright")
    for change in blocks("diff"):
        apply_change(change, package)
    subprocess.run([sys.executable, "-c", AFTER_THE_RECIPES], cwd=tmp_path, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, section in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if section:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert section in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ]
