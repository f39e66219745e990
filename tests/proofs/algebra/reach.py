"""Finds the branches of a rule that no proof went through, so that a new one cannot go unproved."""

import ast
import inspect
import sys
import textwrap
from contextlib import contextmanager


@contextmanager
def every_result_reached(function):
    """Fails unless the block makes the function run each `return` that gives something."""
    lines, first = inspect.getsourcelines(function)
    (definition,) = ast.parse(textwrap.dedent("".join(lines))).body
    missed = {
        first + node.lineno - 1
        for node in ast.walk(definition)
        if isinstance(node, ast.Return) and node.value and ast.unparse(node.value) != "None"
    }

    def trace(frame, event, argument):
        if frame.f_code.co_filename != function.__code__.co_filename:
            return None
        missed.discard(frame.f_lineno)
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(previous)
    assert not missed, f"no proof covers {[lines[n - first].strip() for n in sorted(missed)]}"
