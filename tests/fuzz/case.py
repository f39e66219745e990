"""One program with its arguments and the way to run it. Its `repr` makes it again."""

import textwrap
from typing import NamedTuple

from tests.fuzz.arrays import Array


class Case(NamedTuple):
    front: str
    """`jit` or `kernel`: the decorator that the function `f` gets."""
    source: str
    arguments: tuple
    """Numbers, and recipes for arrays."""
    device: str = "cpu"
    strategy: str | None = None
    mode: str = "checked"
    candidate: int = 0
    """0 is each kernel's default. Any other number seeds the choice of one."""
    cpu_target: str = "auto"
    as_if_large: bool = False
    """Tiny arrays and short loops take the planner's roads for large ones."""

    route: str = "direct"
    variation: int = 0
    """Unless 0, it seeds one more call of the same function, with other arguments."""
    tolerance: float = 0

    def __repr__(self):
        source = textwrap.indent(self.text(), "    ")
        arguments = "".join(f"        {each!r},\n" for each in self.arguments)
        fields = self._asdict().items()
        changed = [f"    {k}={v!r},\n" for k, v in fields if self._field_defaults.get(k, v) != v]
        return (
            f'Case(\n    "{self.front}",\n    """\n{source}\n    """,\n'
            f"    (\n{arguments}    ),\n{''.join(changed)})"
        )

    def text(self):
        return textwrap.dedent(self.source).strip()

    def resized(self, changes):
        """With other extents, in all arrays at once."""
        arguments = [
            each._replace(shape=tuple(changes.get(n, n) for n in each.shape))
            if isinstance(each, Array)
            else each
            for each in self.arguments
        ]
        return self._replace(arguments=tuple(arguments))

    def as_test(self, name):
        imports = {"arrays": "Array", "case": "Case", "checking": "check"}
        head = "".join(f"from tests.fuzz.{k} import {v}\n" for k, v in imports.items())
        body = textwrap.indent(f"case = {self!r}\ncheck(case)", "    ")
        return f"{head}\n\ndef test_{name}():\n{body}\n"


def indented(lines):
    return [f"    {line}" for line in lines]
