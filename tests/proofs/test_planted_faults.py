"""Each test breaks the compiler itself, under a program that is right and was proved before."""

import pytest

import tunewright as tw
from tests.proofs.subjects import AVX2, TARGETS, example, operands
from tunewright.backends.cpu.backend import CpuBackend
from tunewright.backends.cpu.emit import scratch
from tunewright.backends.cpu.llvm.builder import Function
from tunewright.backends.cpu.schedule.records import nests_in
from tunewright.graph.planning.rewriting import chunks
from tunewright.ir.passes import block_reductions, tile_sizes

pytestmark = pytest.mark.usefixtures("empty_cache")


def refuted(certificate, words):
    assert not certificate.ok
    found = [o for o in certificate.obligations if words in o.claim and o.status == "refuted"]
    assert found, str(certificate)
    return found[0]


def verify_matmul(target=AVX2):
    return tw.verify(example("matmul")[0], *operands(500, 333, 555), target=target)


def verify_product(target=AVX2, shape=(500, 3000, 555)):
    with tw.settings(threads=2):
        return tw.verify(tw.jit(lambda a, b: a @ b), *operands(*shape)[:2], target=target)


def move_edge(monkeypatch, name, by):
    real = tile_sizes._Sizer.span

    def span(self, old):
        new = real(self, old)
        if old.axis.name == name:
            new.end = self.builder.pointwise("add", new.end, by)
        return new

    monkeypatch.setattr(tile_sizes._Sizer, "span", span)


def change_schedules(monkeypatch, change):
    real = CpuBackend.job

    def job(self, request):
        made = real(self, request)
        change(made.schedule)
        return made

    monkeypatch.setattr(CpuBackend, "job", job)


@pytest.mark.parametrize("target", TARGETS)
def test_an_edge_one_too_far(monkeypatch, target):
    move_edge(monkeypatch, "j", 1)
    at = refuted(verify_matmul(target), "access to out is in bounds").counterexample
    assert at["out index 1"] == at["out.shape[1]"]


@pytest.mark.parametrize("target", TARGETS)
def test_an_edge_one_too_near(monkeypatch, target):
    move_edge(monkeypatch, "i", -1)
    at = refuted(verify_matmul(target), "reaches").counterexample
    assert at["i"] == at["out.shape[0]"] - 1


@pytest.mark.parametrize("target", TARGETS)
def test_a_dropped_k_block(monkeypatch, target):
    real, sizes = block_reductions._Blocker._accumulate, []

    def accumulate(self, value, total, begin, end, size):
        sizes.append(size)
        whole = self.builder.pointwise(
            "subtract", end, self.builder.pointwise("remainder", end, size)
        )
        return real(self, value, total, begin, whole, size)

    monkeypatch.setattr(block_reductions._Blocker, "_accumulate", accumulate)
    found = refuted(verify_product(target), "reaches")
    depth = found.counterexample["a.shape[1]"]
    assert found.reason == "a term never reaches the result"
    assert depth - depth % sizes[-1] <= found.counterexample["k"] < depth


@pytest.mark.parametrize("target", TARGETS)
def test_a_doubled_k_block(monkeypatch, target):
    real, sizes = block_reductions._Blocker._accumulate, []

    def accumulate(self, value, total, begin, end, size):
        sizes.append(size)
        total = real(self, value, total, begin, end, size)
        stop = self.builder.pointwise("minimum", end, 3 * size)
        return real(self, value, total, self.builder.constant(2 * size), stop, size)

    monkeypatch.setattr(block_reductions._Blocker, "_accumulate", accumulate)
    found = refuted(verify_product(target), "reaches")
    assert found.reason == "a term is taken twice"
    assert found.counterexample["k"] // sizes[-1] == 2


@pytest.mark.parametrize("target", TARGETS)
def test_overlapping_tiles(monkeypatch, target):
    real = tile_sizes._Sizer.span

    def span(self, old):
        new = real(self, old)
        if old.axis.name == "i":  # Each tile has one row more than the step between tiles.
            new.tuned = False
            new.axis.length = self.values[old.axis.length] = self.builder.constant(new.size + 1)
            new.axis.limit = new.size + 1
        return new

    monkeypatch.setattr(tile_sizes._Sizer, "span", span)
    at = refuted(verify_matmul(target), "never write the same element of out").counterexample
    assert at["first start of i"] != at["second start of i"]
    assert at["out index 0"] == max(at["first start of i"], at["second start of i"])


def test_a_minimum_that_is_one_too_large_in_the_emitted_code(monkeypatch):
    real = Function.intrinsic

    def intrinsic(self, name, *arguments):
        result = real(self, name, *arguments)
        return self.add(result, 1) if name == "smin" else result

    monkeypatch.setattr(Function, "intrinsic", intrinsic)
    certificate = verify_matmul()
    at = refuted(certificate, "stops where its loop ends").counterexample
    assert at["length"] == min(at["tile size"], at["end"] - at["start"]) + 1
    assert refuted(certificate, "in vectors of").reason == "a step leaves the axis"


def test_an_unrolled_reduction_without_its_remainder_loop(monkeypatch):
    def change(schedule):
        for levels in schedule.reductions.values():
            levels[:] = [level._replace(exact=False) for level in levels]

    change_schedules(monkeypatch, change)
    found = refuted(verify_matmul(), "the reduction over k")
    assert found.reason == "an element is taken twice"
    assert found.counterexample["element"] == found.counterexample["length"] - 1


def test_a_packed_panel_that_is_kept_too_long(monkeypatch):
    def change(schedule):
        for nest in nests_in(schedule.steps):
            nest.keyed_by = nest.keyed_by and ()

    change_schedules(monkeypatch, change)
    at = refuted(verify_matmul(), "is reused only").counterexample
    assert at["first start of j"] != at["second start of j"]


@pytest.mark.parametrize(
    ("field", "reason"),
    [
        ("size", "an element lies outside its buffer"),
        ("panel_stride", "two elements share a place"),
    ],
)
def test_packed_panels_that_are_one_element_short(monkeypatch, field, reason):
    real = scratch._layout

    def layout(frame, buffer):
        made = real(frame, buffer)
        return made._replace(**{field: frame.fn.sub(getattr(made, field), 4)})

    monkeypatch.setattr(scratch, "_layout", layout)
    assert refuted(verify_matmul(), "access to the packed b").reason == reason


def test_a_split_product_with_a_partial_sum_too_few(monkeypatch):
    real = chunks.replace

    def replace(node, **changes):
        if changes.get("op") == "partial":
            changes["shape"] = (changes["shape"][0] - 1, *changes["shape"][1:])
        return real(node, **changes)

    monkeypatch.setattr(chunks, "replace", replace)
    certificate = verify_product(shape=(8, 200_001, 8))
    assert refuted(certificate, "lies in the memory").reason.startswith("a view leaves temporary")
    assert refuted(certificate, "each partial sum").counterexample
