"""How to launch the functions of an emitted module, which holds this record as `LAUNCH`."""

from __future__ import annotations

import ast
import math
import pprint
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

FORMAT = 1
_MOST_GROUPS = 2**22
"""A grid on AMD's GPUs has fewer than 2**32 threads."""
_MARK = "\nLAUNCH = "


class Parameter(NamedTuple):
    """One parameter of a Triton function, and how a dispatch gives it.

    | kind | value |
    | --- | --- |
    | `pointer` | the address of the first element of array `argument` |
    | `stride` | that array's stride along dimension `number`, in elements |
    | `index` | the scalar `argument`, a length or a loop's bound |
    | `scalar` | the scalar `argument` |
    | `tiles` | the number of tiles along span `number` |
    | `divides` | a constexpr: whether `number` divides the scalar `argument` |
    | `mailbox` | the mailbox's address |
    | `scratch` | the address of `scratch_elements` for each group, contents unspecified |
    | `scratch_size` | `scratch_elements`, for the same `number` and `factors` |

    The function must see exactly `type`, never a constant in its place. Loads are vectorised only
    if Triton is told which addresses, strides and indices are multiples of 16 bytes.
    """

    name: str
    kind: Literal[
        "pointer",
        "stride",
        "index",
        "scalar",
        "tiles",
        "divides",
        "mailbox",
        "scratch",
        "scratch_size",
    ]
    type: str
    """As in a Triton signature: `*fp32`, `i64`, `constexpr`."""
    argument: int = 0
    number: int = 0
    factors: tuple[int | None, ...] = ()

    @property
    def item_bytes(self) -> int:
        """Of what a pointer points to."""
        return max(int(self.type.lstrip("*iufpb")) // 8, 1)

    def scratch_elements(self, arguments: Sequence[Any]) -> int:
        """`number` times each factor: a scalar argument, or for None the longest extent of all."""
        longest = max((n for argument in arguments for n in argument.shape), default=0)
        lengths = (longest if at is None else max(int(arguments[at]), 0) for at in self.factors)
        return self.number * math.prod(lengths)


class Function(NamedTuple):
    """One `@triton.jit` function. Its grid has one dimension."""

    name: str
    parameters: tuple[Parameter, ...]
    limits: tuple[tuple[int, int], ...]
    """Scalar arguments, each with the greatest magnitude for which the function is right."""
    warps: int
    stages: int
    groups_per_processor: int
    """If not zero the grid is persistent: any number of groups goes through all the tiles."""

    def admits(self, arguments: Sequence[Any], tiles: Sequence[int]) -> bool:
        takes_any_grid = self.groups_per_processor > 0 and not self.limits
        fits = takes_any_grid or math.prod(tiles) < _MOST_GROUPS
        return fits and all(abs(int(arguments[at])) <= most for at, most in self.limits)

    def groups(self, tiles: Sequence[int], processors: int) -> int:
        count = math.prod(tiles)
        return min(count, self.groups_per_processor * processors or count)


class Launch(NamedTuple):
    script: Any
    """For `Script.from_json`."""
    phases: tuple[tuple[Function, ...], ...]
    """A dispatch runs the first of its phase's functions that admits it. The last admits all."""

    def to_source(self) -> str:
        phases = [[_plain(function) for function in phase] for phase in self.phases]
        record = {"format": FORMAT, "phases": phases, "script": self.script}
        return f"{_MARK}{pprint.pformat(record, width=100, compact=True, sort_dicts=False)}\n"

    @classmethod
    def from_source(cls, module: str) -> Launch:
        """Reads the record without running the module."""
        record = ast.literal_eval(module.rpartition(_MARK)[2])
        if record["format"] != FORMAT:
            raise ValueError(f"the launch record has format {record['format']}, not {FORMAT}")
        phases = tuple(tuple(map(_function, phase)) for phase in record["phases"])
        return cls(record["script"], phases)


def _plain(function: Function) -> dict[str, Any]:
    return {**function._asdict(), "parameters": [tuple(p) for p in function.parameters]}


def _function(plain: dict[str, Any]) -> Function:
    parameters = tuple(Parameter(*fields) for fields in plain["parameters"])
    return Function(**{**plain, "parameters": parameters})
