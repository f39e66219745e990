"""`@jit`. Warm calls never get here: the dispatcher serves them natively."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from tunewright.backends.arrays import DeviceArray
from tunewright.graph import fallback
from tunewright.graph.call import Call
from tunewright.graph.describing.plan import Fallback, Plan
from tunewright.graph.fallback import Refusal
from tunewright.graph.measuring.upkeep import Upkeep, report
from tunewright.graph.method import JitMethod
from tunewright.graph.strategies import FOR_OTHER_DOMAINS, NUMPY, canonical_name
from tunewright.graph.tracing import flatten
from tunewright.graph.variant import Terms, Variant
from tunewright.graph.variants import Variants
from tunewright.runtime.devices import backend_for, check_device
from tunewright.runtime.dispatch import Dispatcher, LeafDispatcher, make_room
from tunewright.runtime.execute import MISS, bind
from tunewright.runtime.pickling import PickledAsFunction
from tunewright.runtime.program import Program
from tunewright.runtime.residence.foreign import Borrower, kinds_of
from tunewright.runtime.residence.placement import is_host_tensor
from tunewright.runtime.signature import unmapped
from tunewright.runtime.untraced import EXPOSED, hide, untraced
from tunewright.support import settings
from tunewright.support.counters import count
from tunewright.support.errors import CompileError, KernelFault, TuneError
from tunewright.tuning import TuningRecord, offers

if TYPE_CHECKING:
    from tunewright.artifacts.export import Path, Targets
    from tunewright.runtime.inspection import Inspection

P = ParamSpec("P")
R = TypeVar("R")

_RUN_PLAINLY: Any = object()


class JitFunction(Dispatcher, PickledAsFunction, Generic[P, R]):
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
        pinned = None if strategy is None else canonical_name(strategy)
        allows_numpy = device is None and pinned is None and not strict
        terms = Terms(self._name, pinned, allows_numpy, FOR_OTHER_DOMAINS.get(strategy or ""))
        self._variants = Variants(terms, device, strict)
        self._by_structure: dict[Hashable, Dispatcher] = {}
        self._borrowers: dict[Hashable, Borrower] = {}
        self._warned: set[Fallback] = set()
        self._upkeep = Upkeep(self._forget)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else JitMethod(self, instance)

    def __repr__(self) -> str:
        return f"<jit function {self._name}>"

    def __reduce__(self) -> Any:
        return self._reduced(*self._options)

    def plan(self, /, *args: Any, target: str | None = None, **kwargs: Any) -> Plan:
        """What a call with these arguments would run. Nothing is compiled or launched."""
        from tunewright.graph.describing.explaining import plan_of

        if not isinstance(target, str | None):
            raise TypeError("plan's target names a device; pass the function's own by position")
        call = Call(self._traced_function, *flatten(args, kwargs)).borrowed()
        planned = self._variants.inspect(call, target)
        if isinstance(planned, Variant):
            return plan_of(planned)
        return Plan(self._name, NUMPY, (), (planned.fallback,))

    def tune(self, /, *args: Any, budget: float | None = None, **kwargs: Any) -> TuningRecord:
        """Measure strategies and kernels for such calls, on copies, for `budget` seconds."""
        from tunewright.graph.describing.explaining import record_of
        from tunewright.tuning.tuner import requested

        call = Call(self._traced_function, *flatten(args, kwargs)).borrowed()
        seconds = settings.current().budget if budget is None else settings.checked_budget(budget)
        uses_records = settings.current().tune != "off"
        known = self._variants.find(call) if uses_records else None
        planned = known if isinstance(known, Variant) else self._variants.inspect(call, None)
        if isinstance(planned, Refusal):
            problem = f"{self._name} runs in plain NumPy, so it has no kernels to tune"
            raise TuneError(f"{problem}: {planned.fallback}")
        try:
            with requested(seconds):
                record = self._upkeep.tune(planned, call, seconds)
        except KernelFault as fault:
            raise fault.error from None
        self._forget()  # The record may be another process's, and newer than what is installed.
        if uses_records:  # It spares the next call a trace.
            self._variants.remember(call, planned)
        report(self._name, planned, call)
        return record_of(planned, record, call.describe())

    def export(
        self, path: Path, /, *args: Any, target: Targets = None, append: bool = False, **kwargs: Any
    ) -> None:
        """Write the plan for such calls, as it is tuned now, to a file that `tw.load` opens.

        `target` may be a list. With `append`, the file keeps the other variants that it holds.
        """
        from tunewright.artifacts.export import export
        from tunewright.graph.describing.exporting import draft_of

        call = Call(self._traced_function, *flatten(args, kwargs)).borrowed()
        inspect = functools.partial(self._variants.inspect, call)
        export(self._name, path, lambda each: draft_of(inspect(each), call), target, append)

    def _inspect(self, /, *args: Any, target: str | None, **kwargs: Any) -> Inspection:
        from tunewright.graph.describing.inspection import inspection_of
        from tunewright.runtime.inspection import Inspection

        call = Call(self._traced_function, *flatten(args, kwargs)).borrowed()
        planned = self._variants.inspect(call, target)
        if isinstance(planned, Variant):
            return inspection_of(planned, call)
        return Inspection(self._name, (), frozenset(), uncompiled=(str(planned.fallback),))

    @untraced
    def _miss(self, /, *args: Any, **kwargs: Any) -> Any:
        if EXPOSED and "torch" in sys.modules:
            hide()
            return self._miss(*args, **kwargs)
        given, structure = flatten(args, kwargs)
        leaves = unmapped(given)
        dispatcher = self._by_structure.get(structure)
        result = dispatcher(*leaves) if dispatcher else MISS
        if result is MISS:
            call = Call(self._traced_function, leaves, structure).borrowed()
            variant, is_known = self._variant_for(call)
            if isinstance(variant, Refusal) and variant.suspects_call and not self._strict:
                # If the call is wrong, NumPy says why, in its own words and at the user's line.
                result = self._fall_back(call, args, kwargs)
                variant, is_known = variant._replace(suspects_call=False), False
            self._variants.remember(call, variant)
            if not is_known:
                report(self._name, variant, call)
            if isinstance(variant, Variant):
                if not is_known and offers.wanted():
                    key = variant.key, *(choices.key for choices in variant.spec.choices)
                    about = key, variant.backend.name, call.describe()
                    offers.publish(offers.Offer(self, args, kwargs, *about))
                result = self._run(variant, call, leaves)
            else:
                self._refuse(variant, call)
                if result is MISS and any(map(is_host_tensor, leaves)):
                    return _at_home(self, args, kwargs)
                if result is MISS and leaves is given:
                    result = variant.attempt(call.leaves)
            if result is MISS:
                return self._fall_back(call, args, kwargs)
        return self._run_plainly(*args, **kwargs) if result is _RUN_PLAINLY else result

    def _leaves(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Hashable, Sequence[Any]]:
        leaves, structure = flatten(args, kwargs)
        return structure, leaves

    def _program(
        self, structure: Hashable, leaves: Sequence[Any], device: str | None = None
    ) -> Program | None:
        if any(map(is_host_tensor, leaves)):
            return None
        call = Call(self._traced_function, leaves, structure)
        known = None if device else self._variants.find(call)
        variant = known or self._variants.inspect(call, device)
        if not device:
            self._variants.remember(call, variant)
        if isinstance(variant, Refusal):
            self._tell_of(variant.fallback)
            return None
        for host_step in fallback.host_fallbacks(variant.trace):
            self._tell_of(host_step)
        try:
            return variant.spec.program
        except CompileError:
            if self._strict:
                raise
            return None

    def _fall_back_on(
        self, stand_in: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """Serves a call on the host that has no program, with a copy of the function."""
        call = Call(self._traced_function, *flatten(args, kwargs))
        known = self._variants.find(call)
        result = known.attempt(call.leaves, stand_in) if isinstance(known, Refusal) else MISS
        if result is not MISS:
            return result
        count("fallbacks")
        return stand_in(*args, **kwargs)

    def _variant_for(self, call: Call) -> tuple[Variant | Refusal, bool]:
        """Also whether it is one that was known."""
        found = self._variants.find(call)
        variant = found or self._variants.compile(call)
        if isinstance(variant, Variant):
            for host_step in fallback.host_fallbacks(variant.trace):
                self._tell_of(host_step)
            variant = self._upkeep.before_call(variant, call, is_new=not found)
        return variant, variant is found

    def _involves_device(self, call: Call) -> bool:
        if DeviceArray in map(type, call.leaves):
            return True
        return self._device is not None and backend_for(self._device).memory() is not None

    def _fall_back(self, call: Call, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if self._involves_device(call) or any(map(is_host_tensor, flatten(args, kwargs)[0])):
            return _at_home(self._run_plainly, args, kwargs)
        return self._run_plainly(*args, **kwargs)

    def _run_plainly(self, /, *args: Any, **kwargs: Any) -> Any:
        count("fallbacks")
        return self._traced_function(*args, **kwargs)

    def _tell_of(self, reason: Fallback) -> None:
        if self._strict:
            raise CompileError(f"{self._name} cannot be compiled: {reason}")
        if reason not in self._warned:
            fallback.warn(self._name, reason)
            self._warned.add(reason)

    def _refuse(self, refusal: Refusal, call: Call) -> None:
        self._tell_of(refusal.fallback)
        if not self._involves_device(call):
            finish = self._run_plainly if call.structure is None else lambda *_: _RUN_PLAINLY
            self._dispatcher(call)._install(refusal.finishing_with(finish))

    def _run(self, variant: Variant, call: Call, given: Sequence[Any]) -> Any:
        """`given` are the leaves as they were before any was borrowed."""
        program = variant.program
        bound = bind(program, call.leaves)
        if bound is None:  # Another thread has changed a setting or a global meanwhile.
            return MISS
        most_calls = self._variants.calls_on_probation(variant, call)
        run = functools.partial(
            self._upkeep.usage.run, program, bound, is_tuned=variant.is_tuned, most_calls=most_calls
        )
        if all(map(operator.is_, given, call.leaves)):
            return run(self._dispatcher(call))
        make_room(self._borrowers)
        key = call.structure, kinds_of(given, call.leaves)
        borrower = self._borrowers.setdefault(key, Borrower(given, call.leaves))
        borrower.serve_from(self._dispatcher(call))
        borrower.expect(program, [slot for slot, _ in variant.trace.updates])
        borrower.tell_of_writes(given)
        return borrower.in_kind(borrower.run(run, borrower.inner), given, call.leaves)

    def _dispatcher(self, call: Call) -> Dispatcher:
        if call.structure is None:
            return self
        make_room(self._by_structure)
        return self._by_structure.setdefault(call.structure, LeafDispatcher())

    def _forget(self) -> None:
        self._variants.forget()
        self._by_structure, self._borrowers = {}, {}
        self._uninstall_all()


def _at_home(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    from tunewright.runtime.residence.home import run_at_home

    return run_at_home(function, args, kwargs)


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
    `CompileError`. A `strategy` pins the planner's policy, which tuning otherwise picks.
    """
    check_device(device)
    if strategy is not None:
        canonical_name(strategy)
    if fn is None:
        return functools.partial(jit, device=device, strategy=strategy, strict=strict)
    if not callable(fn):
        raise TypeError(f"jit takes a function, not {type(fn).__name__}; give options by keyword")
    return JitFunction(fn, device, strategy, strict)
