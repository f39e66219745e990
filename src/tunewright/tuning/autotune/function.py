"""The callable that `tw.autotune` returns. A warm call is one table look-up and a few checks."""

from __future__ import annotations

import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any

from numpy import ndarray

from tunewright.support import settings
from tunewright.tuning import offers
from tunewright.tuning.autotune import keys, pipeline
from tunewright.tuning.autotune.bucket import Bucket, Decision, Device
from tunewright.tuning.autotune.environment import environment_of
from tunewright.tuning.autotune.fingerprint import Composite, Place, Survey
from tunewright.tuning.autotune.keys import outline
from tunewright.tuning.autotune.overlap import HOLDERS, arrays_in, overlaps
from tunewright.tuning.autotune.recipe import Recipe
from tunewright.tuning.checking.copies import Call
from tunewright.tuning.records import archive
from tunewright.tuning.records.record import TuningRecord
from tunewright.tuning.tuner import Tuner, requested

_MOST_ROUTES = 4096
_MOST_REBINDINGS = 8  # A variable that keeps changing is data, and no reason to tune again.
_NS_BETWEEN_TIMINGS = 50_000
_MOST_CALLS_BETWEEN_TIMINGS = 64
_NEVER = 2**30 - 1  # The largest quick integer; reaching zero costs one idle timing.

_pipeline_scope = pipeline.scope.get


class _Route:
    """How calls with one outline are served, and the variables on which that rests."""

    __slots__ = (
        "bucket",
        "cells",
        "countdown",
        "decision",
        "items",
        "period",
        "recorded_ns",
        "run",
    )

    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket
        survey = bucket.device.survey
        self.items: tuple[Any, ...] = (settings.watch()[:], *survey.items.values())
        self.cells = tuple(survey.cells.values())
        self.run: Callable[..., Any] | None = None
        self.countdown = self.period = _NEVER
        self.recorded_ns = math.inf

    def follow(self, decision: Decision, parts: keys.Parts) -> None:
        self.decision, record = decision, decision.record
        # Only the sizes that were measured have a time to be held to.
        measured = record.winner if record and record.description == keys.text_of(parts) else None
        if measured and settings.current().tune != "cache-only":
            self.recorded_ns = measured.median_ns or 1.0
            calls = int(_NS_BETWEEN_TIMINGS / self.recorded_ns)
            self.countdown = self.period = 1 + min(calls, _MOST_CALLS_BETWEEN_TIMINGS)
        self.run = decision.candidate.prepare()


class _Method(partial[Any]):
    """An autotuned function that was taken from an instance."""

    def tune(self, /, *args: Any, **kwargs: Any) -> TuningRecord:
        function: Any = self.func
        record: TuningRecord = function.tune(*self.args, *args, **kwargs)
        return record

    def __getattr__(self, name: str) -> Any:
        return getattr(self.func, name)

    def __reduce__(self) -> tuple[Any, ...]:
        instance = self.args[0]
        members = (each for base in type(instance).__mro__ for each in vars(base).items())
        return getattr, (instance, next(name for name, held in members if held is self.func))


class Autotuned(Composite):
    """Call it as you would call a candidate. `clock` gives nanoseconds."""

    def __init__(self, recipe: Recipe, clock: Callable[[], int] = time.perf_counter_ns) -> None:
        self.__name__ = recipe.name
        self._recipe, self._clock, self._key_function = recipe, clock, recipe.key_function
        self._tuner = Tuner(recipe.name, clock=clock)
        self._routes: dict[Hashable, _Route] = {}
        self._devices: dict[Hashable, tuple[Device, dict[str, Bucket]]] = {}
        self._rebindings: Counter[Place] = Counter()

    def __repr__(self) -> str:
        return f"<autotuned function {self.__name__}>"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __deepcopy__(self, memo: object) -> Autotuned:
        return self

    def __copy__(self) -> Autotuned:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Like a function, it is pickled as the name that a module has for it."""
        from pickle import PicklingError
        from pkgutil import resolve_name

        # A module moves to the end once it has run, so the one that made this comes first.
        for home in sorted(sys.modules, key=lambda name: name in ("__main__", "__mp_main__")):
            for name, held in list(getattr(sys.modules.get(home), "__dict__", {}).items()):
                if held is self:
                    return resolve_name, (f"{home}:{name}",)
        raise PicklingError(f"{self!r} can be pickled only if it is a module-level variable")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        signature: Any = ()
        arrays: list[Any] = []
        may_overlap = False  # Distinct arrays that own their data cannot.
        for value in args:
            kind = type(value)
            if kind is ndarray:  # The commonest cases of `outline`, without the cost of a call.
                signature += (value.shape, value.strides, value.dtype)
                if value.base is not None:
                    may_overlap = True
                elif arrays:
                    for other in arrays:
                        if other is value:
                            may_overlap = True
                arrays.append(value)
            elif kind is float:
                signature += (kind,)
            elif kind is int:
                signature += (value,)
            else:
                signature += (outline(value),)
                if isinstance(value, HOLDERS):
                    arrays += arrays_in((value,))
                    may_overlap = True
        if kwargs:
            for name, value in kwargs.items():
                kind = type(value)
                if kind is ndarray:
                    signature += (..., name, value.shape, value.strides, value.dtype)
                    if value.base is not None:
                        may_overlap = True
                    for other in arrays:
                        if other is value:
                            may_overlap = True
                    arrays.append(value)
                elif kind is int:
                    signature += (..., name, value)
                else:
                    signature += (..., name, outline(value))
                    if isinstance(value, HOLDERS):
                        arrays += arrays_in((value,))
                        may_overlap = True
        if may_overlap and len(arrays) > 1:
            signature += overlaps(arrays)
        if self._key_function is not None:
            signature = signature, self._key_function(*args, **kwargs)
        try:
            route = self._routes[signature]
            for table, key, expected in route.items:
                if table[key] is not expected:
                    raise KeyError(key)
            for cell, expected in route.cells:
                if cell.cell_contents is not expected:
                    raise KeyError(cell)
        except (KeyError, TypeError, ValueError):  # Also an unhashable key, or an emptied cell.
            pass
        else:
            run = route.run
            if run is None or _pipeline_scope() is not None:
                return self._call_slowly(signature, route, Call(args, kwargs))
            route.countdown = left = route.countdown - 1
            try:
                if left <= 0:
                    return self._call_timed(route, run, args, kwargs)
                return run(*args, **kwargs) if kwargs else run(*args)
            except Exception as problem:
                self._blame(route, problem, Call(args, kwargs))
                raise
        return self._call_slowly(signature, None, Call(args, kwargs))

    def tune(self, /, *args: Any, budget: float | None = None, **kwargs: Any) -> TuningRecord:
        """The record for calls like this one. With none stored, measures for `budget` seconds."""
        seconds = settings.current().budget if budget is None else settings.checked_budget(budget)
        call = Call(args, kwargs)
        bucket = self._bucket(call, keys.parts_of(*call))
        try:
            with requested(seconds):
                record: TuningRecord = pipeline.within(None, bucket.tune, call, seconds)
        finally:
            self._drop_routes(bucket)
        return record

    def clear(self) -> None:
        """Forget all that is held in memory, on every device. Stored records stay."""
        self._routes.clear()
        self._devices.clear()
        self._rebindings.clear()
        self._tuner.clear()

    def _ingredients(self) -> object:
        return self._recipe.ingredients

    def _call_slowly(self, signature: Hashable, route: _Route | None, call: Call) -> Any:
        if (scope := _pipeline_scope()) is None:
            return self._call_anew(signature, call)
        if route is None:
            route = _Route(self._bucket(call, keys.parts_of(*call)))
            self._remember(signature, route)
        bucket = route.bucket
        label = scope.label(self.__name__, bucket, bucket.names)
        if scope.choices is None:
            return bucket.device.lineup.reference(*call.args, **call.kwargs)
        if chosen := bucket.candidates.get(scope.choices.get(label, "")):
            return chosen.prepare()(*call.args, **call.kwargs)
        # The pipeline took a branch that tuning did not see.
        return pipeline.within(None, self, *call.args, **call.kwargs)

    def _call_anew(self, signature: Hashable, call: Call) -> Any:
        parts = keys.parts_of(*call)
        route = _Route(self._bucket(call, parts))
        if offers.wanted():
            key, device = (self.__name__, route.bucket.text), route.bucket.device.name
            offers.publish(offers.Offer(self, *call, key, device, keys.text_of(parts)))
        route.follow(route.bucket.decide(call, parts), parts)
        if route.decision.lasting and not settings.current().compare_all:
            self._remember(signature, route)
        try:
            return route.decision.candidate.prepare()(*call.args, **call.kwargs)
        except Exception as problem:
            self._blame(route, problem, call)
            raise

    def _call_timed(
        self, route: _Route, run: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        route.countdown, start = route.period, self._clock()
        result = run(*args, **kwargs)
        elapsed, record = self._clock() - start, route.decision.record
        if record and route.bucket.drift.observe(elapsed, route.recorded_ns):
            route.bucket.retire(record)
            self._drop_routes(route.bucket)
        return result

    def _blame(self, route: _Route, problem: Exception, call: Call) -> None:
        candidate, record, _ = route.decision
        # An error from the reference is the right answer to the call.
        if record is None or route.bucket.is_reference(candidate):
            return
        if not pipeline.within(None, route.bucket.reference_rejects, call):
            route.bucket.ban(record, candidate.name, problem)
            self._drop_routes(route.bucket)

    def _remember(self, signature: Hashable, route: _Route) -> None:
        if len(self._routes) >= _MOST_ROUTES:
            self._routes.clear()
        with suppress(TypeError):  # A key that cannot be hashed takes the slow path each time.
            self._routes[signature] = route

    def _drop_routes(self, bucket: Bucket) -> None:
        for signature, route in list(self._routes.items()):
            if route.bucket is bucket:
                self._routes.pop(signature, None)

    def _bucket(self, call: Call, parts: keys.Parts) -> Bucket:
        device, buckets = self._device(keys.device_of(parts), keys.tensor_threads_of(parts))
        key: Any
        if self._key_function is None:
            key = keys.bucketed(parts, self._recipe.level)
            text = keys.text_of(key)
        else:
            key = self._key_function(*call.args, **call.kwargs)
            text = keys.custom_text(key)
        if text not in buckets:
            made = Bucket(self._recipe, self._tuner, self._clock, device, key, text)
            buckets.setdefault(text, made)
        return buckets[text]

    def _device(self, name: str, tensor_threads: int | None) -> tuple[Device, dict[str, Bucket]]:
        """The state for a device, built again if a variable that the code reads was rebound."""
        now = settings.current()
        slot = name, archive.identity(), now.threads, tensor_threads, now.tune == "cache-only"
        known = self._devices.get(slot)
        if known and not (rebound := known[0].survey.rebound()):
            return known
        self._rebindings.update(rebound if known else ())
        data = {place for place, times in self._rebindings.items() if times >= _MOST_REBINDINGS}
        lineup = self._recipe.lineup(name)
        code = {id(v): v for c in lineup.candidates for v in c.parameters.values() if callable(v)}
        survey = Survey([lineup.reference, *lineup.functions.values(), [*code.values()]], data)
        environment = environment_of(name, tensor_threads)
        state = self._devices[slot] = Device(name, environment, lineup, survey), {}
        return state
