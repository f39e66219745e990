import pytest
import triton.language as tl
from triton.runtime import interpreter as tritons

from tunewright.backends.triton.interpreter import mended


def test_triton_is_left_as_it_was_even_after_a_failure():
    owners = [tl, tl.core, tl.math, tl.tensor, tritons, tritons.interpreter_builder]
    before = [{name: getattr(owner, name) for name in vars(owner)} for owner in owners]
    with pytest.raises(ZeroDivisionError), mended({}):
        assert tl.load is not before[0]["load"]
        raise ZeroDivisionError
    for owner, members in zip(owners, before, strict=True):
        assert [name for name in members if getattr(owner, name) != members[name]] == []
    assert tritons.interpreter_builder.create_dot.__func__ is tritons.InterpreterBuilder.create_dot
