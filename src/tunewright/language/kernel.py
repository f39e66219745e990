"""`@kernel`. Warm calls never get here: the dispatcher serves them natively."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, get_args, overload

from tunewright.backends.records import CompiledKernel, ExecutionMode, LaunchCandidate
from tunewright.runtime.devices import backend_for, check_device
from tunewright.runtime.dispatch import Dispatcher, LeafDispatcher, importable_name
from tunewright.runtime.execute import MISS
from tunewright.runtime.usage import Usage, in_trial
from tunewright.support import settings
from tunewright.support.errors import CompileError, ConfigError
from tunewright.tuning import TuningRecord

if TYPE_CHECKING:
    from tunewright.language.call import KernelCall
    from tunewright.language.source import KernelSource

P = ParamSpec("P")


class KernelFunction(Dispatcher, Generic[P]):
    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> None: ...

    def __init__(
        self,
        function: Callable[P, Any],
        device: str | None,
        mode: ExecutionMode,
        pinned: LaunchCandidate | None = None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._kernel_function = function
        self._options = device, mode, pinned
        self._converted = LeafDispatcher()
        self._usage = Usage(self._forget)

    def __repr__(self) -> str:
        return f"<kernel {self._kernel_function.__name__}>"

    def __reduce__(self) -> Any:
        return importable_name(self) or (KernelFunction, (self._kernel_function, *self._options))

    @functools.cached_property
    def _source(self) -> KernelSource:
        from tunewright.language.source import KernelSource

        return KernelSource(self._kernel_function, *self._options)

    def compile(self, /, *args: Any, target: str | None = None, **kwargs: Any) -> CompiledKernel:
        """The code that a call with these arguments would run. Nothing is launched."""
        call = self._prepare(self._source.bind(args, kwargs), target)
        return call.choices.compile(call.selected)

    def candidates(
        self, /, *args: Any, target: str | None = None, **kwargs: Any
    ) -> list[LaunchCandidate]:
        """The ways to launch a call with these arguments, best estimate first."""
        return list(self._prepare(self._source.bind(args, kwargs), target).choices.candidates)

    def using(self, candidate: LaunchCandidate) -> KernelFunction[P]:
        """The same kernel, always launched as this one of its `candidates`."""
        from tunewright.language.candidates import KernelCandidate

        if not isinstance(candidate, KernelCandidate):
            raise CompileError(f"`using` takes one of the kernel's `candidates`, not {candidate!r}")
        return KernelFunction(self._kernel_function, *self._options[:2], candidate)

    def tune(self, /, *args: Any, budget: float | None = None, **kwargs: Any) -> TuningRecord:
        """Measure the candidates for calls like this one, on copies, for `budget` seconds."""
        from tunewright.tuning.tuner import requested

        seconds = settings.current().budget if budget is None else settings.checked_budget(budget)
        call = self._prepare(self._source.bind(args, kwargs))
        with requested(seconds):
            record = call.tune(seconds)
        self._forget()  # The record may be another process's, and newer than what is installed.
        call.report()
        return record

    def _miss(self, /, *args: Any, **kwargs: Any) -> None:
        values = self._source.bind(args, kwargs)
        leaves = list(values.values())
        dispatcher: Dispatcher = self._converted
        if not kwargs and self._source.takes_as_they_are(args, leaves):
            dispatcher, leaves = self, leaves[: len(args)]
        elif dispatcher(*leaves) is not MISS:
            return
        call = self._prepare(values)
        program = call.program(len(leaves))
        usage = self._usage
        if settings.current().compare_all and not in_trial():
            call.compare_candidates()
        if usage.is_due(program, call.is_tuned, call.time):
            call.tune_if_possible()
            if call.is_tuned:
                self._forget()  # Other shapes may share the record.
            program = call.program(len(leaves))
        call.report()
        usage.run(program, [*leaves, *program.captured], dispatcher, call.is_tuned)

    def _prepare(self, values: Mapping[str, Any], target: str | None = None) -> KernelCall:
        from tunewright.language.call import KernelCall

        return KernelCall(self._source, values, backend_for(target or self._source.device))

    def _forget(self) -> None:
        self.uninstall_all()
        self._converted.uninstall_all()


@overload
def kernel(
    fn: Callable[P, Any], device: str | None = None, mode: ExecutionMode = "checked"
) -> KernelFunction[P]: ...
@overload
def kernel(
    *, device: str | None = None, mode: ExecutionMode = "checked"
) -> Callable[[Callable[P, Any]], KernelFunction[P]]: ...
def kernel(
    fn: Callable[..., Any] | None = None, device: str | None = None, mode: ExecutionMode = "checked"
) -> Any:
    """Compile a function that loops over `tiles` or a `grid`, and writes to its array arguments.

    In mode `checked` an index out of range raises `BoundsError`, `unchecked` trusts the kernel,
    and `validate` also reports iterations that race.
    """
    check_device(device)
    if mode not in (modes := get_args(ExecutionMode)):
        raise ConfigError(f"there is no mode {mode!r}; choose from: {', '.join(modes)}")
    if fn is None:
        return functools.partial(kernel, device=device, mode=mode)
    function = getattr(fn, "_kernel_function", fn)
    if not isinstance(function, FunctionType):
        raise TypeError(
            f"kernel takes a Python function, not {type(fn).__name__}; give options by keyword"
        )
    return KernelFunction(function, device, mode)
