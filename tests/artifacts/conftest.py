import pytest

import tunewright as tw


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shipped.twa"


@pytest.fixture
def shipped(path):
    """Exports a function and loads it again."""

    def ship(function, *args, **kwargs):
        (function if hasattr(function, "export") else tw.jit(function)).export(
            path, *args, **kwargs
        )
        return tw.load(path)

    return ship
