"""Makes a function's variants, and finds the one that serves a call."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tunewright.backends.arrays import DeviceArray
from tunewright.graph import fallback
from tunewright.graph.call import Call
from tunewright.graph.fallback import Refusal
from tunewright.graph.strategies import DEFAULT, POLICIES
from tunewright.graph.tracing import Unsupported, trace
from tunewright.graph.variant import Terms, Variant
from tunewright.runtime.devices import backend_for, backend_to_compile_for
from tunewright.runtime.dispatch import make_room
from tunewright.runtime.execute import bind
from tunewright.runtime.residence.placement import device_for
from tunewright.support.errors import CompileError, ConfigError, DeviceError, UnfitTensorError

_MOST_VARIANTS = 32
"""Programs for one outline, which differ in the values that they were specialised on."""
_TRACING_NS = 500_000
_CALLS_TO_PAY = 4
"""A variant that serves no more calls than this has not paid for its trace."""
_CHURN = (
    "a value that is compiled in (a slice bound, an argument of float() or int(), a global) "
    "changes with nearly every call"
)


class Variants:
    def __init__(self, terms: Terms, device: str | None, strict: bool) -> None:
        self._terms, self._device, self._strict = terms, device, strict
        self._known: dict[Hashable, list[Variant | Refusal]] = {}

    def find(self, call: Call) -> Variant | Refusal | None:
        known = self._known.get(call.outline(), ())
        found = next((v for v in known if bind(v.program, call.leaves) is not None), None)
        if isinstance(found, Variant):
            found.was_reused = True
        return found

    def remember(self, call: Call, variant: Variant | Refusal) -> None:
        make_room(self._known)
        outline = call.outline()
        known = self._known.get(outline, [])
        if not any(each is variant for each in known):
            self._known[outline] = [variant, *known][:_MOST_VARIANTS]

    def forget(self) -> None:
        """Refusals stay, since no record has a bearing on them."""
        self._known = {
            outline: [each for each in known if isinstance(each, Refusal)]
            for outline, known in list(self._known.items())
        }

    def calls_on_probation(self, variant: Variant, call: Call) -> int | None:
        """A new rival of other variants serves only a few calls, so that we hear of the next."""
        has_rivals = len(self._known.get(call.outline(), ())) > 1
        return _CALLS_TO_PAY if has_rivals and not variant.was_reused else None

    def compile(self, call: Call) -> Variant | Refusal:
        if not self._strict and _is_churning(self._known.get(call.outline(), ())):
            return fallback.refusal_of_layouts(call, _CHURN)
        # A strict call that is refused must not have changed its arguments.
        planned = (self.inspect if self._strict else self._specialise)(call, None)
        try:
            _ = planned.program
        except CompileError as problem:
            return fallback.refusal_of_layouts(call, str(problem))
        return planned

    def inspect(self, call: Call, target: str | None) -> Variant | Refusal:
        """For callers that will not run the call themselves. A wrong call raises NumPy's error."""
        planned = self._specialise(call, target)
        if isinstance(planned, Refusal) and planned.suspects_call:
            from tunewright.tuning.checking.copies import Copies

            call.plain(*Copies(tuple(call.at_home().leaves), None).call.args)
        return planned

    def _specialise(self, call: Call, target: str | None) -> Variant | Refusal:
        """Without a target, it is for the device that the function or its arrays name."""
        name = self._terms.name
        if target:
            backend = backend_to_compile_for(target)
        else:
            backend = backend_for(device_for(name, self._device, call.named()))
        try:
            traced = trace(*call)
            if not target and DeviceArray in map(type, traced.captured):
                slots = enumerate(traced.captured, len(call.leaves))
                captured = ((traced.names[slot], array) for slot, array in slots)
                backend = backend_for(device_for(name, self._device, call.named(), captured))
            return Variant(self._terms, call, traced, backend)
        except Unsupported as unsupported:
            policy = POLICIES[self._terms.pinned or DEFAULT]
            return fallback.refusal_for(unsupported, call, name, backend, policy)
        except (ConfigError, DeviceError, UnfitTensorError):
            raise
        except Exception as problem:
            reason = f"compiling it failed with {type(problem).__name__}: {problem}"
            return fallback.refusal_of_layouts(call, reason)._replace(suspects_call=True)


def _is_churning(known: Sequence[Variant | Refusal]) -> bool:
    """Whether calls keep needing a new trace, which takes longer than their kernels do."""
    wasted = [each for each in known if isinstance(each, Variant) and not each.was_reused]
    return len(wasted) == _MOST_VARIANTS and sum(wasted[0].spec.scores().values()) < _TRACING_NS
