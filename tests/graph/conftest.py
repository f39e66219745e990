"""Runs compiled functions so that a stray access or a forgotten element cannot go unseen."""

import pytest

from tests.harnesses import fences
from tunewright.runtime.measuring.launch_tuning import LaunchChoices


@pytest.fixture
def fenced():
    """Gives copies, equal in strides, beside guard pages. First calls' own memory gets them too."""
    with fences.fenced_outputs():
        yield fences.fenced


@pytest.fixture
def choose(monkeypatch):
    """Sets the rule that picks from each kernel's candidates, for functions not yet called."""

    def set_rule(pick):
        monkeypatch.setattr(LaunchChoices, "chosen", lambda self, record: pick(self.candidates))

    return set_rule
