"""What a traced function sees of the program around it."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from tunewright.graph.tracing.recording import USER_FRAME


def capture(value: Any, name: str) -> Any:
    return value


def protect_argument(container: Any) -> None:
    """Not yet checked: changes to lists and dicts among the arguments."""


def call_traced(function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    namespace = {**function.__globals__, USER_FRAME: True}
    code, defaults, closure = function.__code__, function.__defaults__, function.__closure__
    return FunctionType(code, namespace, None, defaults, closure)(*args, **kwargs)
