"""A jit function read from an instance. Unlike Python's own method, it binds `plan` and `tune`."""

from __future__ import annotations

from functools import partial
from types import MethodType
from typing import Any


class JitMethod(partial[Any]):
    @property
    def _traced_function(self) -> MethodType:
        return MethodType(vars(self.func)["_traced_function"], *self.args)

    __wrapped__ = _traced_function

    def __getattr__(self, name: str) -> Any:
        found = getattr(MethodType(self.func, *self.args), name)
        if name == "export":
            from tunewright.graph.jit import JitFunction

            return JitFunction(self._traced_function, *vars(self.func)["_options"]).export
        return partial(found, *self.args) if name in ("plan", "tune", "_inspect") else found

    def __reduce__(self) -> Any:
        return getattr, (*self.args, self.__name__)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, JitMethod):
            return NotImplemented
        return self.func is other.func and self.args[0] is other.args[0]

    def __hash__(self) -> int:
        return hash((self.func, id(self.args[0])))
