"""What users can reach is what docs/api.md lists."""

import re
from operator import attrgetter
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import tunewright as tw
from tunewright.runtime.devices import Device

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text()

# These objects also pass between the layers. A new member goes on the page, gets an underscore,
# or is listed here.
PRIVATE = {
    "plan's kernel": "refusal",
    "launch candidate": "choices label only_alone options",
    "tuning record": "address banning budget checksum complete description environment family "
    "from_dict place ranking refusal retired seconds sizes winner",
    "benchmark": "banned description difference_from fingerprint is_open",
    "resident array": "buffer memory offset writable",
    "certificate's obligation": "smtlib",
    "template": "kernel",
}


def table(heading):
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    for subject, names in re.findall(r"^\| (.*) \| (.*) \|$", section, re.MULTILINE)[2:]:
        yield re.sub(r"\[(.*)\]\(.*\)", r"\1", subject), set(re.findall(r"`(\w+)`", names))


def visible(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_modules_offer_the_listed_names():
    listed = {}
    for subject, names in table("Modules"):
        listed.setdefault(subject.split("`")[1], set()).update(names)
    assert visible(tw) == listed["tw"]
    for path, names in listed.items():
        module = attrgetter(path)(SimpleNamespace(tw=tw))
        submodules = {name for name in names if isinstance(getattr(module, name), ModuleType)}
        assert set(module.__all__) == names - submodules, path
        assert all(
            isinstance(getattr(module, name), ModuleType) for name in visible(module) - names
        )


@tw.jit
def halved(x):
    return x / 2


@tw.kernel
def double(x):
    for i in tw.tiles(x.shape[0]):
        x[i] *= 2


@pytest.fixture
def objects(tmp_path, card):
    x = np.ones(100, np.float32)
    halved.export(tmp_path / "halved.twa", x)
    autotuned = tw.autotune([np.sort], name="public")
    plan, record = halved.plan(x), autotuned.tune(x, budget=0.01)
    compiled, certificate = double.compile(x), tw.verify(double, x)
    with tw.profile() as profile:
        halved(x)
    with tw.Megakernel([double]) as megakernel:
        ticket, tenant = megakernel.submit(double, x), megakernel.tenant("someone")
        report = megakernel.report()
    return {
        "jit function": halved,
        "kernel": double,
        "autotuned function": autotuned,
        "loaded artifact": tw.load(tmp_path / "halved.twa"),
        "plan": plan,
        "plan's kernel": plan.kernels[0],
        "plan's fallback": tw.jit(lambda x: np.unique(x)).plan(x).fallbacks[0],
        "source line": plan.kernels[0].lines[0],
        "trace summary": plan.trace_summary,
        "obligation": plan.obligations[0],
        "launch candidate": double.candidates(x)[0],
        "geometry": compiled.geometry,
        "compiled kernel": compiled,
        "tuning record": record,
        "benchmark": record.benchmarks[0],
        "device": Device("cpu", "", "", 1),
        "resident array": tw.to_device(x, "card"),
        "stats": tw.stats(),
        "profile": profile,
        "profile's kernel": profile.kernels[0],
        "certificate": certificate,
        "certificate's kernel": certificate.kernels[0],
        "certificate's obligation": certificate.obligations[0],
        "megakernel": megakernel,
        "ticket": ticket,
        "tenant": tenant,
        "report": report,
        "template": tw.megakernel.template(64, 16),
    }


def test_objects_have_the_listed_members(objects):
    listed = dict(table("Objects"))
    assert listed.keys() == objects.keys()
    missing, unlisted = {}, {}
    for subject, thing in objects.items():
        # A fallback hands a resident array to code that expects NumPy's members.
        inherited = visible(np.ndarray) if subject == "resident array" else set()
        inherited |= visible(tuple) if isinstance(thing, tuple) else set()
        if names := listed[subject] - visible(thing):
            missing[subject] = names
        if names := visible(thing) - inherited - listed[subject]:
            unlisted[subject] = " ".join(sorted(names))
    assert not missing
    assert unlisted == PRIVATE
