import numpy as np
import pytest

from tests.harnesses.llvm_loops import TARGETS, loop_text, run


@pytest.fixture(params=TARGETS)
def apply(request):
    """Runs an op on this processor, once for each target."""
    with np.errstate(all="ignore"):
        yield lambda *operands, **options: run(TARGETS[request.param], *operands, **options)


@pytest.fixture
def text_of_loop():
    return loop_text
