"""A damaged artifact or bundle gives its clear error. What is still well formed must be usable."""

import contextlib
import json
import random
import tempfile
import warnings
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import tunewright as tw
from tests.artifacts import samples
from tests.fuzz.files import damage
from tunewright.artifacts import kernels, loaded
from tunewright.tuning.records import archive, bundle

SAMPLES = {"artifacts": ["layer", "gather", "tasks"], "bundles": ["stored", "tuned"]}
X = np.random.default_rng(0).integers(0, 9, (300, 200)).astype(np.float32)
CALLS = {
    "layer": lambda f: f(samples.ROWS, {"total": np.zeros(8, np.float32)}, rate=0.5),
    "gather": lambda f: f(X[0, :100], np.zeros(100, np.int32), np.zeros(100, np.float32)),
    "tasks": lambda f: f(X, 3),
}


class Damaged(NamedTuple):
    sample: str
    edits: tuple = ()
    """Of the document. An artifact then gets a checksum that is right."""
    splices: tuple = ()

    def as_test(self, name):
        head = "from tests.fuzz.files.readers import Damaged, check\n"
        return f"from math import inf, nan\n\n{head}\n\ndef test_{name}():\n    check({self!a})\n"


def centred(x, n):
    return (x - x.sum(axis=0))[::2] @ x.T, x[n].max()


def _jitted():
    return tw.jit(centred, strict=True)


@cache
def _original(sample):
    if sample == "stored":
        return (samples.FIXTURES.parent / "records/bundle-1.json").read_bytes()
    if sample not in ("tasks", "tuned"):
        return (samples.FIXTURES / f"{sample}-v1.twa").read_bytes()
    with tempfile.TemporaryDirectory() as folder, tw.settings(cache_dir=Path(folder, "cache")):
        path = Path(folder, "sample")
        if sample == "tasks":
            tw.jit(centred, strategy="megakernel").export(path, X, 3)
        else:
            _jitted().tune(X, 3, budget=0.3)
            bundle.write(path, archive.all_records())
        return path.read_bytes()


def _document(sample):
    data = _original(sample)
    return samples.parts(data)[0] if sample in CALLS else json.loads(data)


def damaged_file(family, seed):
    rng = random.Random(f"{family} {seed}")
    sample = rng.choice(SAMPLES[family])
    if rng.random() < 0.15:
        return Damaged(sample, splices=(damage.random_splice(rng, len(_original(sample))),))
    document, count = _document(sample), rng.choice([1, 1, 1, 2, 3])
    return Damaged(sample, tuple(damage.random_edit(rng, document) for _ in range(count)))


def bytes_of(file):
    data = _original(file.sample)
    if file.edits:
        text = json.dumps(damage.edited(_document(file.sample), file.edits)).encode()
        data = samples.sealed(text, samples.parts(data)[1]) if file.sample in CALLS else text
    return damage.spliced(data, file.splices)


def check(file):
    """Says whether the file was accepted."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "damaged")
        path.write_bytes(bytes_of(file))
        is_artifact = file.sample in CALLS
        refusal = tw.ArtifactError if is_artifact else tw.ConfigError
        try:
            (_use_artifact if is_artifact else _use_bundle)(file, path)
        except refusal as error:
            assert str(path) in str(error), f"the error does not name the file\n{error}"
            return False
    return True


def _use_artifact(file, path):
    with patch.object(kernels.StoredKernel, "load", side_effect=AssertionError("code was linked")):
        artifact = tw.load(path)
    assert not file.splices or path.read_bytes() == _original(file.sample), "damage went unseen"
    assert artifact.__name__ in str(artifact)
    # A call may link the code. Running it is only as safe as the file's author is trusted.
    with patch.object(loaded, "_run"), contextlib.suppress(tw.ArtifactError):
        CALLS[file.sample](artifact)


def _use_bundle(file, path):
    records = bundle.read(path)
    for record in records:
        assert record.summary() and record._repr_html_()
    bundle.write(again := path.with_name("again"), bundle.merged(records))
    assert {each.place for each in bundle.read(again)} == {each.place for each in records}
    if file.sample == "tuned":
        with tw.settings(bundle=path, tune="cache-only"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The bundle")
            function = _jitted()
            np.testing.assert_equal(function(X, 3), centred(X, 3))
            assert str(function.plan(X, 3))
