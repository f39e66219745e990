"""`@kernel`. Warm calls never get here: the dispatcher serves them natively."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, get_args, overload

from tunewright.backends.arrays import DeviceArray
from tunewright.backends.records import CompiledKernel, ExecutionMode, LaunchCandidate
from tunewright.runtime.devices import check_device
from tunewright.runtime.dispatch import Dispatcher, LeafDispatcher
from tunewright.runtime.execute import MISS
from tunewright.runtime.measuring.usage import Usage, in_trial
from tunewright.runtime.pickling import PickledAsFunction
from tunewright.runtime.program import Program
from tunewright.runtime.residence.foreign import Borrower, kinds_of
from tunewright.runtime.residence.placement import is_tensor
from tunewright.runtime.signature import describe
from tunewright.runtime.untraced import EXPOSED, hide, untraced
from tunewright.support import settings
from tunewright.support.errors import CompileError, ConfigError
from tunewright.tuning import TuningRecord, offers

if TYPE_CHECKING:
    from tunewright.artifacts.export import Path, Targets
    from tunewright.language.call import KernelCall
    from tunewright.language.source import KernelSource
    from tunewright.runtime.inspection import Inspection

P = ParamSpec("P")


class KernelFunction(Dispatcher, PickledAsFunction, Generic[P]):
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
        self._borrowers: dict[Hashable, Borrower] = {}
        self._usage = Usage(self._forget)

    def __repr__(self) -> str:
        return f"<kernel {self._kernel_function.__name__}>"

    def __reduce__(self) -> Any:
        return self._reduced(*self._options)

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

    def export(
        self, path: Path, /, *args: Any, target: Targets = None, append: bool = False, **kwargs: Any
    ) -> None:
        """Write the kernel for such calls, as it is tuned now, to a file that `tw.load` opens.

        `target` may be a list. With `append`, the file keeps the other variants that it holds.
        A path that ends in `.o` gets an object file, with a C header beside it.
        """
        from tunewright.artifacts.export import export
        from tunewright.language.exporting import draft_of

        draft_for = functools.partial(draft_of, self._source, self._source.bind(args, kwargs))
        export(self._source.name, path, draft_for, target, append)

    def _inspect(self, /, *args: Any, target: str | None, **kwargs: Any) -> Inspection:
        return self._prepare(self._source.bind(args, kwargs), target).inspection()

    @untraced
    def _miss(self, /, *args: Any, **kwargs: Any) -> None:
        if EXPOSED and "torch" in sys.modules:
            hide()
            self._miss(*args, **kwargs)
            return
        values = self._source.bind(args, kwargs)
        leaves = list(values.values())
        if not kwargs and self._source.takes_as_they_are(args, leaves):
            self._run(values, leaves[: len(args)], self)
        elif DeviceArray in map(type, leaves) or (
            "torch" in sys.modules and any(map(is_tensor, (*args, *kwargs.values())))
        ):
            self._run_borrowing(values, args, kwargs)
        elif self._converted(*leaves) is MISS:
            self._run(values, leaves, self._converted)

    def _leaves(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Hashable, Sequence[Any]]:
        leaves = list(self._source.bind(args, kwargs).values())
        if not kwargs and self._source.takes_as_they_are(args, leaves):
            return None, args
        return "bound", leaves

    def _program(
        self, structure: Hashable, leaves: Sequence[Any], device: str | None = None
    ) -> Program:
        source = self._source
        values = (
            dict(zip(source.names, leaves, strict=True)) if structure else source.bind(leaves, {})
        )
        return self._prepare(values, device).program(len(leaves))

    def _run_borrowing(
        self, values: Mapping[str, Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        """For a call that has a device's arrays, or tensors."""
        own = list(values.values())
        given = self._source.by_name(args, kwargs).values()
        pairs = zip(given, own, strict=True)
        leaves = [g if type(x) is DeviceArray or is_tensor(g) else x for g, x in pairs]
        if all(map(operator.is_, leaves, own)):
            if self._converted(*own) is MISS:
                self._run(values, own, self._converted)
            return
        is_positional = not kwargs and self._source.takes_as_they_are(args, leaves)
        if is_positional:
            leaves, own = leaves[: len(args)], own[: len(args)]
        borrower = self._borrowers.setdefault(kinds_of(leaves, own), Borrower(leaves, own))
        if is_positional:
            borrower.serve_from(self)
        if borrower.run(borrower.inner, *own) is MISS:
            borrower.expect(borrower.run(self._run, values, own, borrower.inner))
        borrower.tell_of_writes(leaves)

    def _run(self, values: Mapping[str, Any], leaves: list[Any], dispatcher: Dispatcher) -> Program:
        call = self._prepare(values)
        program = call.program(len(leaves))
        usage = self._usage
        if offers.wanted():
            about = call.choices.key, call.choices.backend.name, describe(values.values())
            offers.publish(offers.Offer(self, *self._source.as_arguments(values), *about))
        if settings.current().compare_all and not in_trial():
            call.compare_candidates()
        if usage.is_due(program, call.is_tuned, call.time):
            call.tune_if_possible()
            if call.is_tuned:
                self._forget()  # Other shapes may share the record.
            program = call.program(len(leaves))
        call.report()
        usage.run(program, [*leaves, *program.captured], dispatcher, call.is_tuned)
        return program

    def _prepare(self, values: Mapping[str, Any], target: str | None = None) -> KernelCall:
        from tunewright.language.call import KernelCall

        return KernelCall(self._source, values, target)

    def _forget(self) -> None:
        self._borrowers = {}
        self._uninstall_all()
        self._converted._uninstall_all()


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
