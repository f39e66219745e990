import pytest

import tunewright as tw
from tests.backends.triton.host import samples
from tunewright.backends.triton.host import offline


@pytest.mark.parametrize(
    ("target", "stage", "instruction"),
    [("sm_80", "ptx", "mma.sync"), ("sm_90", "ptx", "wgmma"), ("gfx942", "amdgcn", "v_mfma")],
)
def test_a_product_assembles_to_matrix_instructions(target, stage, instruction):
    (assembly,) = offline.assemble(samples.product(), target)
    assert instruction in assembly[stage]
    assert assembly["shared"] > 0


def test_only_aligned_launches_promise_alignment():
    (aligned,) = offline.assemble(samples.scale(), "sm_90")
    (odd,) = offline.assemble(samples.scale(), "sm_90", aligned=False)
    assert "tt.divisibility = 16" in aligned["ttir"]
    assert "tt.divisibility" not in odd["ttir"]


def test_fallbacks_are_compiled_on_request():
    sample = samples.scale_short_negate_long(10)
    names = [each["name"] for each in offline.assemble(sample, "sm_80", fallbacks=True)]
    assert names == ["short", "long"]


def test_errors_name_their_cause_and_leave_the_compiler_usable():
    with pytest.raises(tw.CompileError, match="missing_name"):
        offline.assemble(samples.scale(result="missing_name"), "sm_90")
    with pytest.raises(tw.DeviceError, match="no GPU target 'h100'"):
        offline.assemble(samples.scale(), "h100")
    assert offline.assemble(samples.scale(), "sm_90")[0]["name"] == "scale"
