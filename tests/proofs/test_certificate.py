"""The saved files say the same to a second solver."""

import cvc5
import pytest

import tunewright as tw
from tests.proofs.subjects import AVX2, AVX512, TARGETS, example, operands, zeros


def cvc5_says(path):
    solver = cvc5.Solver(cvc5.TermManager())
    solver.setOption("tlimit-per", "20000")
    parser = cvc5.InputParser(solver)
    parser.setFileInput(cvc5.InputLanguage.SMT_LIB_2_6, str(path))
    said = ""
    while not (command := parser.nextCommand()).isNull():
        said += command.invoke(solver, parser.getSymbolManager())
    return said.strip()


def recheck(certificate, folder):
    paths = certificate.save(folder)
    assert sorted(paths) == sorted(folder.iterdir())
    for path, each in zip(paths, certificate.obligations, strict=True):
        assert cvc5_says(path) == ("unsat" if each.status == "proved" else "sat"), each.claim


@pytest.mark.parametrize("target", TARGETS)
def test_cvc5_proves_the_matmul_example(target, tmp_path):
    matmul, make_arguments = example("matmul")
    certificate = tw.verify(matmul, *make_arguments(), target=target)
    assert certificate.ok
    recheck(certificate, tmp_path)


@pytest.mark.parametrize(("shape", "target"), [((500, 3000, 555), AVX2), ((8, 200_001, 8), AVX512)])
def test_cvc5_proves_blocked_and_split_products(shape, target, tmp_path):
    certificate = tw.verify(tw.jit(lambda a, b: a @ b), *operands(*shape)[:2], target=target)
    assert certificate.ok
    recheck(certificate, tmp_path)


def test_open_and_false_claims_are_no_proofs_to_cvc5(tmp_path):
    @tw.kernel
    def wrong(places, x):
        for i in tw.tiles(x.shape[0]):
            x[i + 1] = places[places[0]]

    certificate = tw.verify(wrong, zeros(4, dtype=int), zeros(9))
    assert {each.status for each in certificate.obligations} == {"proved", "refuted", "unknown"}
    recheck(certificate, tmp_path)


def test_files_carry_the_format_and_the_compiled_kernel(tmp_path):
    matmul = example("matmul")[0]
    compiled, certificate = matmul.compile(*operands()), tw.verify(matmul, *operands())
    paths = certificate.save(str(tmp_path / "new" / "folder"))
    for path, each in zip(paths, certificate.obligations, strict=True):
        assert path.match(f"{compiled.id[:16]}-*.smt2")
        assert path.read_text().splitlines()[:3] == [
            "; Tunewright certificate, format 1",
            f"; kernel: {compiled.id}",
            f"; claim: {each.claim}",
        ]


def test_names_stay_in_comments(tmp_path):
    def scale(**arrays):
        return [2 * each for each in arrays.values()]

    def größe(λ):
        for i in tw.tiles(λ.shape[0]):
            λ[i + 1] = 0

    recheck(tw.verify(tw.kernel(größe), zeros(9)), tmp_path / "kernel")
    recheck(tw.verify(tw.jit(scale), **{"x\n(assert false)": zeros(9)}), tmp_path / "function")
