"""`@jit`. Warm calls never get here: the dispatcher serves them natively."""

from __future__ import annotations

import functools
import operator
import time
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from tunewright.backends.arrays import DeviceArray
from tunewright.graph import fallback
from tunewright.graph.call import Call
from tunewright.graph.fallback import Refusal
from tunewright.graph.method import JitMethod
from tunewright.graph.plan import STRATEGY, Fallback, Plan
from tunewright.graph.specialisation import Specialisation
from tunewright.graph.tracing import Unsupported, flatten, trace
from tunewright.runtime import reports
from tunewright.runtime.devices import backend_for, backend_to_compile_for, check_device
from tunewright.runtime.dispatch import Dispatcher, LeafDispatcher, importable_name, make_room
from tunewright.runtime.execute import MISS, bind
from tunewright.runtime.foreign import Borrower, kinds_of
from tunewright.runtime.placement import device_for
from tunewright.runtime.usage import CONFIRMING_BUDGET, Usage, in_trial
from tunewright.support import settings
from tunewright.support.counters import count
from tunewright.support.errors import CompileError, ConfigError, DeviceError, KernelFault, TuneError
from tunewright.tuning import TuningRecord

P = ParamSpec("P")
R = TypeVar("R")

_MOST_VARIANTS = 16
"""Programs for one outline, which differ in the values that they were specialised on."""
_TRACING_NS, _CHURN_SECONDS = 500_000, 0.25
_CHURN = (
    "a value that is compiled in (a slice bound, an argument of float() or int(), a global) "
    "changes with nearly every call"
)
_RUN_PLAINLY: Any = object()


class JitFunction(Dispatcher, Generic[P, R]):
    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def __init__(
        self, function: Callable[P, R], device: str | None, strategy: str | None, strict: bool
    ) -> None:
        function = getattr(function, "_traced_function", function)
        functools.update_wrapper(self, function, updated=())
        self._traced_function: Callable[..., Any] = function
        self._name: str = getattr(function, "__name__", type(function).__name__)
        self._options = device, strategy, strict
        self._device, self._strict = device, strict
        self._known: dict[Hashable, list[Specialisation | Refusal]] = {}
        self._by_structure: dict[Hashable, Dispatcher] = {}
        self._borrowers: dict[Hashable, Borrower] = {}
        self._warned: set[Fallback] = set()
        self._usage = Usage(self._forget)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else JitMethod(self, instance)

    def __repr__(self) -> str:
        return f"<jit function {self._name}>"

    def __reduce__(self) -> Any:
        return importable_name(self) or (JitFunction, (self._traced_function, *self._options))

    def plan(self, /, *args: Any, target: str | None = None, **kwargs: Any) -> Plan:
        """What a call with these arguments would run. Nothing is compiled or launched."""
        if not isinstance(target, str | None):
            raise TypeError("plan's target names a device; pass the function's own by position")
        call = Call(self._traced_function, *flatten(args, kwargs)).borrowed()
        planned = self._inspect(call, target)
        if isinstance(planned, Specialisation):
            return planned.plan()
        return Plan(self._name, "numpy", (), (planned.fallback,))

    def tune(self, /, *args: Any, budget: float | None = None, **kwargs: Any) -> TuningRecord:
        """Measure the candidates for calls like this one, on copies, for `budget` seconds."""
        from tunewright.tuning.tuner import requested

        call = Call(self._traced_function, *flatten(args, kwargs)).borrowed()
        seconds = settings.current().budget if budget is None else settings.checked_budget(budget)
        planned = self._inspect(call, None)
        if isinstance(planned, Refusal):
            problem = f"{self._name} runs in plain NumPy, so it has no kernels to tune"
            raise TuneError(f"{problem}: {planned.fallback}")
        try:
            with requested(seconds):
                record = self._tune(planned, call, seconds)
        except KernelFault as fault:
            raise fault.error from None
        self._forget()  # The record may be another process's, and newer than what is installed.
        self._report(planned, call)
        return record

    def _miss(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = flatten(args, kwargs)
        dispatcher = self._by_structure.get(structure)
        result = dispatcher(*leaves) if dispatcher else MISS
        if result is MISS:
            call = Call(self._traced_function, leaves, structure).borrowed()
            variant, is_known = self._variant_for(call)
            if isinstance(variant, Refusal) and variant.suspects_call and not self._strict:
                # If the call is wrong, NumPy says why, in its own words and at the user's line.
                result = self._fall_back(call, args, kwargs)
                variant, is_known = variant._replace(suspects_call=False), False
            if not is_known:
                self._remember(call, variant)
                self._report(variant, call)
            if isinstance(variant, Specialisation):
                result = self._run(variant, call, leaves)
            else:
                self._refuse(variant, call)
                result = variant.attempt(call.leaves) if result is MISS else result
            return self._fall_back(call, args, kwargs) if result is MISS else result
        return self._run_plainly(*args, **kwargs) if result is _RUN_PLAINLY else result

    def _variant_for(self, call: Call) -> tuple[Specialisation | Refusal, bool]:
        """Also whether it is one that was known."""
        known = self._known.get(call.outline(), ())
        found = next((v for v in known if bind(v.program, call.leaves) is not None), None)
        variant = found or self._compile(call)
        if not found and not self._strict and _is_churning(known):
            variant = fallback.refusal_of_layouts(call, _CHURN)
        if isinstance(variant, Specialisation):
            self._compare_if_asked(variant, call)
            variant = self._tuned_if_due(variant, call, is_new=not found)
        return variant, variant is found

    def _involves_device(self, call: Call) -> bool:
        if DeviceArray in map(type, call.leaves):
            return True
        return self._device is not None and backend_for(self._device).memory() is not None

    def _fall_back(self, call: Call, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if not self._involves_device(call):
            return self._run_plainly(*args, **kwargs)
        from tunewright.runtime.home import run_at_home

        return run_at_home(self._run_plainly, args, kwargs)

    def _run_plainly(self, /, *args: Any, **kwargs: Any) -> Any:
        count("fallbacks")
        return self._traced_function(*args, **kwargs)

    def _refuse(self, refusal: Refusal, call: Call) -> None:
        if self._strict:
            raise CompileError(f"{self._name} cannot be compiled: {refusal.fallback}")
        if refusal.fallback not in self._warned:
            fallback.warn(self._name, refusal.fallback)
            self._warned.add(refusal.fallback)
        if not self._involves_device(call):
            finish = self._run_plainly if call.structure is None else lambda *_: _RUN_PLAINLY
            self._dispatcher(call).install(refusal.finishing_with(finish))

    def _run(self, spec: Specialisation, call: Call, given: Sequence[Any]) -> Any:
        """`given` are the leaves as they were before any was borrowed."""
        program = spec.program
        bound = bind(program, call.leaves)
        if bound is None:  # Another thread has changed a setting or a global meanwhile.
            return MISS
        if all(map(operator.is_, given, call.leaves)):
            return self._usage.run(program, bound, self._dispatcher(call), spec.is_tuned)
        make_room(self._borrowers)
        key = call.structure, kinds_of(given, call.leaves)
        borrower = self._borrowers.setdefault(key, Borrower(given, call.leaves))
        borrower.serve_from(self._dispatcher(call))
        borrower.expect_writes(program.stored_slots | {slot for slot, _ in spec.trace.updates})
        borrower.tell_of_writes(given)
        result = self._usage.run(program, bound, borrower.inner, spec.is_tuned)
        return borrower.in_kind(result, given, call.leaves)

    def _dispatcher(self, call: Call) -> Dispatcher:
        if call.structure is None:
            return self
        make_room(self._by_structure)
        return self._by_structure.setdefault(call.structure, LeafDispatcher())

    def _remember(self, call: Call, variant: Specialisation | Refusal) -> None:
        make_room(self._known)
        outline = call.outline()
        self._known[outline] = [variant, *self._known.get(outline, [])][:_MOST_VARIANTS]

    def _specialise(self, call: Call, target: str | None) -> Specialisation | Refusal:
        """Without a target, it is for the device that the function or its arrays name."""
        if target:
            backend = backend_to_compile_for(target)
        else:
            backend = backend_for(device_for(self._name, self._device, call.named()))
        try:
            traced = trace(*call)
            if not target and DeviceArray in map(type, traced.captured):
                slots = enumerate(traced.captured, len(call.leaves))
                captured = ((traced.names[slot], array) for slot, array in slots)
                backend = backend_for(device_for(self._name, self._device, call.named(), captured))
            return Specialisation(self._name, traced, backend)
        except Unsupported as unsupported:
            return fallback.refusal_for(unsupported, call, self._name, backend)
        except DeviceError:
            raise
        except Exception as problem:
            reason = f"compiling it failed with {type(problem).__name__}: {problem}"
            return fallback.refusal_of_layouts(call, reason)._replace(suspects_call=True)

    def _compile(self, call: Call) -> Specialisation | Refusal:
        # A strict call that is refused must not have changed its arguments.
        planned = (self._inspect if self._strict else self._specialise)(call, None)
        try:
            _ = planned.program
        except CompileError as problem:
            return fallback.refusal_of_layouts(call, str(problem))
        return planned

    def _inspect(self, call: Call, target: str | None) -> Specialisation | Refusal:
        """As `_specialise`, for callers that will not run the call themselves."""
        planned = self._specialise(call, target)
        if isinstance(planned, Refusal) and planned.suspects_call:
            from tunewright.tuning.copies import Copies

            call.plain(*Copies(tuple(call.at_home().leaves), None).call.args)
        return planned

    def _compare_if_asked(self, spec: Specialisation, call: Call) -> None:
        if settings.current().compare_all and not in_trial():
            from tunewright.graph.plan_tuning import compare_candidates

            compare_candidates(spec, call)

    def _tuned_if_due(
        self, spec: Specialisation, call: Call, is_new: bool
    ) -> Specialisation | Refusal:
        def measure() -> float:
            from tunewright.graph.plan_tuning import time_plan

            return time_plan(spec, call, CONFIRMING_BUDGET)

        try:
            if not is_new and settings.current().tune in ("auto", "explore"):
                spec.refresh()
            if self._usage.is_due(spec.program, spec.is_tuned, measure):
                self._tune(spec, call, settings.current().budget)
        except KernelFault:
            pass  # The caller's own run raises the kernel's error.
        except DeviceError as problem:  # There may be room for the call, but not for its copies.
            from tunewright.language.tuning import warn_untuned

            warn_untuned(problem)
            spec.adopt([choices.decline(str(problem)) for choices in spec.choices])
        except (TuneError, CompileError) as problem:
            return fallback.refusal_of_layouts(call, str(problem))
        return spec

    def _tune(self, spec: Specialisation, call: Call, budget: float) -> TuningRecord:
        from tunewright.graph.plan_tuning import tune_plan, whole_record

        records = tune_plan(spec, call, budget)
        spec.adopt(records)
        if any(record.source == "measured" for record in records):
            self._forget()  # Other shapes may share these kernels.
        return whole_record(spec, call, records)

    def _forget(self) -> None:
        self._known, self._by_structure, self._borrowers = {}, {}, {}
        self.uninstall_all()

    def _report(self, variant: Specialisation | Refusal, call: Call) -> None:
        if not reports.wanted() or in_trial():
            return
        if isinstance(variant, Refusal):
            reason = str(variant.fallback)
            reports.publish(
                reports.FunctionReport(self._name, call.describe(), (), None, fallback=reason)
            )
        else:
            from tunewright.graph.plan_tuning import report

            reports.publish(report(variant, call))


def _is_churning(known: Sequence[Specialisation | Refusal]) -> bool:
    """Whether calls keep needing a new trace, which takes longer than their kernels do."""
    if len(known) < _MOST_VARIANTS or not isinstance(oldest := known[-1], Specialisation):
        return False
    is_small = sum(candidate.score for candidate in oldest.selected) < _TRACING_NS
    return is_small and time.monotonic() - oldest.made_at < _CHURN_SECONDS


@overload
def jit(
    fn: Callable[P, R], device: str | None = None, strategy: str | None = None, strict: bool = False
) -> JitFunction[P, R]: ...
@overload
def jit(
    *, device: str | None = None, strategy: str | None = None, strict: bool = False
) -> Callable[[Callable[P, R]], JitFunction[P, R]]: ...
def jit(
    fn: Callable[..., Any] | None = None,
    device: str | None = None,
    strategy: str | None = None,
    strict: bool = False,
) -> Any:
    """Compile a NumPy function to fused machine code.

    What cannot be compiled runs in NumPy with one `FallbackWarning`, or under `strict` raises
    `CompileError`.
    """
    check_device(device)
    if strategy not in (None, STRATEGY):
        raise ConfigError(f"there is no strategy {strategy!r}; choose from: {STRATEGY}")
    if fn is None:
        return functools.partial(jit, device=device, strategy=strategy, strict=strict)
    if not callable(fn):
        raise TypeError(f"jit takes a function, not {type(fn).__name__}; give options by keyword")
    return JitFunction(fn, device, strategy, strict)
