from importlib.util import find_spec

import pytest

collect_ignore_glob = [] if find_spec("torch") else ["*.py"]


@pytest.fixture(autouse=True)
def fresh_captures():
    """Dynamo stops compiling a function that it has captured too often."""
    import torch

    torch._dynamo.reset()
    torch.manual_seed(0)
