"""Reading, writing and merging bundles."""

import itertools
import json
import math
from pathlib import Path

import pytest

import tunewright as tw
from tunewright.tuning.records import bundle

SAMPLE = Path(__file__).parents[2] / "fixtures/records/bundle-1.json"
TEXT = SAMPLE.read_text()
RECORDS = bundle.read(SAMPLE)


def read(tmp_path, data):
    (path := tmp_path / "b.json").write_bytes(data.encode() if isinstance(data, str) else data)
    return bundle.read(path)


def reordered(pairs):
    return dict(reversed(pairs))


def whole_if_possible(text):
    return int(number) if (number := float(text)).is_integer() else number


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n"),
        json.dumps(json.loads(TEXT, object_pairs_hook=reordered), indent="\t"),
        json.dumps(json.loads(TEXT, parse_float=whole_if_possible), separators=(",", ":")),
    ],
    ids=["bom", "utf-16", "crlf", "reordered", "as javascript saves it"],
)
def test_other_ways_to_save_it(tmp_path, data):
    assert read(tmp_path, data) == RECORDS


def test_the_file_does_not_depend_on_the_order_of_its_records(tmp_path):
    bundle.write(tmp_path / "a", RECORDS)
    bundle.write(tmp_path / "b", reversed(RECORDS))
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert bundle.read(tmp_path / "a") == RECORDS


def test_odd_values_survive_as_strict_json(tmp_path):
    wrong = RECORDS[0].benchmarks[1]._replace(largest_error=math.inf, reason='\\"' + "[" * 99 + "é")
    record = RECORDS[0]._replace(benchmarks=(wrong,))
    bundle.write(tmp_path / "a", [record])
    json.loads((tmp_path / "a").read_text(), parse_constant=pytest.fail)
    assert bundle.read(tmp_path / "a") == [record]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "it is empty"),
        (b"\x89PNG\xff\xff", "not UTF-8"),
        (TEXT[:5000], "may be cut short"),
        ("[]", "not a bundle"),
        ("[" * 100_000, "nested more than 32 deep"),
        (TEXT.replace(' "format": 1', "<<<<<<< HEAD\n", 1), "merge conflict"),
        (TEXT.replace('"format": 1', '"format": 2', 1), "format 2, which needs a newer"),
        (TEXT.replace('"format": 1', '"format": "1"', 1), "format must be 1"),
        (TEXT.replace('"banned"', '"status"', 1), "the key 'status' twice"),
        (TEXT.replace('"banned"', '"baned"', 1), r"benchmarks\[0\] has the unknown field 'baned'"),
        (TEXT.replace('"declared": "quick",', ""), r"records\[0\] lacks the field 'declared'"),
        (TEXT.replace('"wrong"', '"bad"'), r"records\[0\].benchmarks\[1\].status must be one of"),
        (TEXT.replace('"sample_count": 7', '"sample_count": -7'), "must be a whole number"),
        (TEXT.replace('"budget": 1.0', '"budget": NaN'), "budget must be a number"),
        (TEXT.replace('"reversed"', '"quick"'), "two benchmarks of one name"),
    ],
    ids=lambda value: "" if len(value) > 60 else None,
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, data, cause):
    with pytest.raises(tw.ConfigError, match=rf"b\.json.*{cause}"):
        read(tmp_path, data)


def test_a_huge_or_missing_file(tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(bundle.MOST_BYTES + 1)
    with pytest.raises(tw.ConfigError, match="larger than 256 MiB"):
        bundle.read(tmp_path / "huge")
    with pytest.raises(tw.ConfigError, match="No such file"):
        bundle.read(tmp_path / "missing")


def test_merging_keeps_the_most_thorough_record_of_each_machine():
    full = RECORDS[0]
    quicker = full._replace(benchmarks=(full.benchmarks[0]._replace(median_ns=1.0),))
    elsewhere = quicker._replace(environment="another processor")
    for order in itertools.permutations([full, quicker, elsewhere]):
        assert sorted(bundle.merged(order), key=lambda r: r.environment) == [full, elsewhere]
    edited = quicker._replace(checksum="of newer code")
    assert bundle.merged([full, edited]) == [edited]


def test_writing_again_what_was_read_changes_no_line(tmp_path):
    first, second = tmp_path / "first.json", tmp_path / "second.json"
    bundle.write(first, [RECORDS[0]._replace(reference_ns=5)])
    bundle.write(second, bundle.read(first))
    assert first.read_text() == second.read_text()
