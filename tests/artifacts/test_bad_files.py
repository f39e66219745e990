"""Whatever is wrong with a file, loading it raises ArtifactError, and links none of its code."""

import random

import pytest

import tunewright as tw
from tests.artifacts.samples import FIXTURES, parts, sealed
from tunewright.artifacts import container, kernels

GOOD = (FIXTURES / "layer-v1.twa").read_bytes()


@pytest.fixture(autouse=True)
def nothing_is_linked(monkeypatch):
    monkeypatch.setattr(kernels.StoredKernel, "load", lambda *_: pytest.fail("code was linked"))


def refusal(path, data):
    path.write_bytes(data)
    with pytest.raises(tw.ArtifactError, match=path.name) as caught:
        tw.load(path)
    return str(caught.value)


def edited(change):
    manifest, rest = parts(GOOD)
    change(manifest, manifest["variants"][0])
    return sealed(manifest, rest)


def place_of_code(manifest, variant):
    return manifest["payloads"][variant["kernels"][0]["payload"]]


def first_view(variant):
    return next(each for each in variant["launches"][0]["arguments"] if each[0] == "view")


BAD = {
    "cut short, at 0 bytes": b"",
    "cut short, at 1000 of": GOOD[:1000],
    "not a Tunewright artifact": b"PK\3\4" + GOOD,
    "checksum": GOOD[:-1] + bytes([GOOD[-1] ^ 1]),
    "does not match its size": GOOD + b"\0",
    "version 2, and this release reads version 1": sealed(*parts(GOOD), version=2),
    "limit of 16 GiB": container.HEADER.pack(container.MAGIC, 1, 0, 1 << 40) + bytes(32),
    "limit of 64 MiB": container.HEADER.pack(container.MAGIC, 1, 1 << 30, 56) + bytes(32),
    "limit of 64 levels": sealed(b"[" * 100_000, b""),
    "not JSON": sealed(b"{\xff", b""),
    "is empty": edited(lambda m, v: place_of_code(m, v).__setitem__(1, 0)),
    "lies outside the file": edited(lambda m, v: place_of_code(m, v).__setitem__(1, 1 << 30)),
    "does not hold it": edited(lambda m, v: v["kernels"][0].update(payload="kernel.o")),
    "counts are wrong": edited(lambda m, v: v["kernels"][0].update(scalars=9)),
    "has no entry": edited(lambda m, v: v["kernels"][0].update(entry="elsewhere")),
    "outside its array": edited(lambda m, v: first_view(v).__setitem__(2, 1 << 20)),
    "function is unknown": edited(lambda m, v: v["derive"]["steps"][0].__setitem__(0, "open")),
    "should not have: extra": edited(lambda m, v: v.update(extra=1)),
}


@pytest.mark.parametrize("cause", BAD)
def test_the_cause_is_named(cause, path):
    assert cause in refusal(path, BAD[cause])


def test_a_folder_is_no_artifact(tmp_path):
    with pytest.raises(tw.ArtifactError, match="not a regular file"):
        tw.load(tmp_path)


def test_any_cut_or_changed_byte_is_noticed(path):
    generator = random.Random(1)
    for at in [*range(64), *generator.sample(range(len(GOOD)), 150)]:
        assert "cut short" in refusal(path, GOOD[:at])
        changed = bytearray(GOOD)
        changed[at] ^= generator.randrange(1, 256)
        refusal(path, changed)
