"""A call that needs Python, fixed at submission as a compiled one is, and made by a worker."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tunewright.backends.arrays import DeviceArray
from tunewright.megakernel.cpu.surroundings import Surroundings
from tunewright.runtime.execute import MISS, bind, run_bound
from tunewright.runtime.residence.placement import adopted
from tunewright.support.errors import Error


def deferred(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Callable[[], Any]:
    structure, leaves = op._leaves(args, kwargs)
    program = op._program(structure, leaves)
    surroundings = Surroundings(op.__wrapped__, leaves)
    is_at_home = all(adopted(x) is x and type(x) is not DeviceArray for x in leaves)
    bound = bind(program, leaves) if program and is_at_home and not program.delegate else None
    copy = surroundings.copy if is_at_home and (program is None or bound is not None) else None

    def check() -> None:
        if name := surroundings.changed(for_copy=copy is not None):
            raise Error(
                f"{name} was given a new value after a task of {op.__name__} was submitted, and "
                "that task runs in Python, which could see it; pass the value as an argument, or "
                "wait for the ticket before changing it"
            )

    def call() -> Any:
        if bound is not None and (result := run_bound(program, bound)) is not MISS:
            return result
        check()
        result = op._fall_back_on(copy, args, kwargs) if copy else op(*args, **kwargs)
        check()
        return result

    return partial(contextvars.copy_context().run, call)
