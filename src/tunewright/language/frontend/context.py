"""The state of one translation, and of each function that is being inlined into it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from tunewright.ir.nodes import Value
from tunewright.language.frontend.axes import Axes
from tunewright.language.frontend.emitter import Emitter
from tunewright.language.frontend.errors import Mistake, Place
from tunewright.language.frontend.hazards import Access
from tunewright.language.frontend.outside import Outside
from tunewright.language.frontend.source import FunctionNode, Source
from tunewright.language.frontend.values import ArrayView, Unusable
from tunewright.support.watch import ABSENT

# Control flow is kept in variables that users cannot name. Each flag implies those before it.
LEFT, BROKE, RETURNED = FLAGS = ("<left>", "<broke>", "<returned>")
"""Whether the rest of the iteration, of the loop, and of the function is skipped."""
EXIT = "="
"""The prefix of a variable that matters only on the paths that have left."""
RESULT = EXIT + "<result>"

_SITE_TEXT = 60


@dataclass(eq=False)
class Frame:
    name: str
    source: Source
    function: FunctionType
    """Whose globals and closure are in reach."""
    local_names: set[str]
    caller: Place | None = None
    enclosing: Frame | None = None
    variables: dict[str, Any] = field(default_factory=lambda: dict.fromkeys(FLAGS, False))
    assignments: dict[str, Place] = field(default_factory=dict)
    exported: Sequence[str] = ()
    """The variables that a `break` takes out of the present loop, which first sets them."""


@dataclass(eq=False)
class Closure:
    """A lambda or a function that is defined inside the kernel."""

    node: FunctionNode
    frame: Frame
    defaults: list[Any]
    keyword_defaults: dict[str, Any]


class Context:
    def __init__(
        self,
        frame: Frame,
        node: FunctionNode,
        picks: Sequence[int],
        execute: Callable[[Context, Sequence[ast.stmt]], None],
    ) -> None:
        self.frame = frame
        self.node: ast.expr | ast.stmt = node
        self.builder = Emitter(frame.name)
        self.axes = Axes(self.builder)
        self.outside = Outside(self.builder, self.axes)
        self.picks = picks
        self.choices: list[tuple[object, ...]] = []
        self.choice_places: list[tuple[ast.AST, int]] = []
        """Each choice's call and number of options. Copies of one call share their pick."""
        self.inlining: list[FunctionNode] = [node]
        self.in_parallel = False
        self.accesses: list[Access] = []
        """The loads and stores since the body of a parallel loop last began."""
        self.rebound: dict[str, Place] = {}
        """The variables that held an array, and where they were given something else."""
        self.unrolled = 1
        """How many copies of the present statement the enclosing loops make."""
        self._execute = execute

    def run(self, statements: Sequence[ast.stmt]) -> None:
        self._execute(self, statements)

    @property
    def variables(self) -> dict[str, Any]:
        return self.frame.variables

    @property
    def place(self) -> Place:
        return Place(self.frame.source, self.node, self.frame.name, self.frame.caller)

    @property
    def site(self) -> str:
        """How a message from the running kernel names the present line."""
        place = self.place
        text = place.text if len(place.text) <= _SITE_TEXT else place.text[:_SITE_TEXT] + "..."
        return f"kernel {self.builder.name}, {place.location} (`{text}`)"

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Lays what goes wrong at this node's door."""
        outer, self.node = self.node, node
        try:
            yield
        except Mistake as mistake:
            mistake.place = mistake.place or self.place
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # Python and NumPy compute the compile-time values, and know best what is wrong.
            cure = "change the operands, as you would in plain Python"
            raise Mistake(f"{type(error).__name__}: {error}", cure, self.place) from None
        finally:
            self.node = outer

    def note_access(self, view: ArrayView, indices: Sequence[Value], writes: bool) -> None:
        self.accesses.append(Access(view, (*view.picked, *indices), writes, self.place))

    def bind(self, name: str, value: Any) -> None:
        self.variables[name] = value
        self.frame.assignments[name] = self.place

    def read(self, name: str) -> Any:
        frame: Frame | None = self.frame
        while frame and name not in frame.local_names:
            frame = frame.enclosing
        if frame:
            value = frame.variables.get(name, ABSENT)
        else:
            value = self.outside.variable(self.frame.function, name)
        if value is ABSENT and frame:
            raise Mistake(f"`{name}` is read before it is set", "give it a value first")
        if value is ABSENT:
            raise Mistake(f"the name `{name}` is not defined", "define it, or check its spelling")
        return usable(value)


def usable(value: Any) -> Any:
    if isinstance(value, Unusable):
        mistake = value.mistake
        raise type(mistake)(mistake.problem, mistake.cure, mistake.place)
    return value
