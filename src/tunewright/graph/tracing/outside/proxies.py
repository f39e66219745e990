"""Stand-ins for modules, objects and callables: they watch what is read, and refuse the rest."""

from __future__ import annotations

import enum
import functools
import sys
from collections.abc import Callable
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from tunewright.graph.tracing.calls.functions import call_numpy, call_scalar_type
from tunewright.graph.tracing.hosted.host import scipy_step_name
from tunewright.graph.tracing.library import scipy_name
from tunewright.graph.tracing.outside.capture import capture, read_item, watch
from tunewright.graph.tracing.outside.clones import clone
from tunewright.graph.tracing.recording import current, refuse
from tunewright.graph.tracing.registry import dispatch
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.graph.tracing.stand_ins.scalars import NumberTracer, is_number, replay
from tunewright.graph.tracing.stand_ins.values import print_later
from tunewright.language.kernel import KernelFunction
from tunewright.support import purity
from tunewright.support.watch import ABSENT

_DECLARED_OPS = "tunewright.graph.declared.op"
"""The module, which is loaded only by those who declare one."""


class Proxy:
    __slots__ = ("state",)

    def __init__(self, real: Any, name: str) -> None:
        object.__setattr__(self, "state", (real, name))

    def __getattribute__(self, attribute: str) -> Any:
        return _read(self, attribute)

    def __setattr__(self, attribute: str, value: Any) -> None:
        """Python ends `self.w += x` by assigning the array that it has changed to its own name."""
        real = _state(self)[0]
        is_plain = purity.keeps_default(real, "__setattr__")
        in_class = _class_attribute(type(real), attribute)
        is_computed = in_class is not ABSENT and type(in_class) is not MemberDescriptorType
        is_same = type(value) is ArrayTracer and value is _read(self, attribute)
        if is_computed or not (is_plain and is_same):
            refuse(f"assigning to the attribute {attribute} is a side effect")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _call(self, args, kwargs)

    def __bool__(self) -> bool:
        kind = type(_state(self)[0])
        if _find(kind, "__bool__") is not ABSENT:
            return bool(_special(self, "__bool__"))
        return _find(kind, "__len__") is ABSENT or bool(_special(self, "__len__"))

    def __eq__(self, other: object) -> Any:
        real = _state(self)[0]
        if not purity.keeps_default(real, "__eq__"):
            return _special(self, "__eq__", other)
        return True if real is _unwrapped(other) else NotImplemented

    def __hash__(self) -> int:
        real = _state(self)[0]
        by_identity = isinstance(real, enum.Enum) or purity.keeps_default(real, "__hash__")
        return hash(real) if by_identity else int(_special(self, "__hash__"))


_state = Proxy.__dict__["state"].__get__


def _unwrapped(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_unwrapped, value))
    return _state(value)[0] if type(value) is Proxy else value


def _find(kind: type, attribute: str) -> Any:
    for base in kind.__mro__:
        if attribute in base.__dict__:
            return base.__dict__[attribute]
    return ABSENT


def _class_attribute(kind: type, attribute: str) -> Any:
    found = _find(kind, attribute)
    watch(kind, attribute, lambda: _find(kind, attribute) is found)
    return found


def _read(proxy: Proxy, attribute: str) -> Any:
    real, owner = _state(proxy)
    kind, name = type(real), f"{owner}.{attribute}"
    if attribute == "__class__":
        return capture(kind, name)
    if attribute == "dtype" and purity.is_scalar_type(real):
        return np.dtype(real)
    if attribute in ("__name__", "__qualname__") and issubclass(kind, type | FunctionType):
        return getattr(real, attribute)
    if kind is ModuleType:
        if real.__name__ in purity.FIXED_MODULES:
            return capture(getattr(real, attribute), name)
        # A module may load an attribute on first use.
        getattr(real, attribute, None)
        found = read_item(real.__dict__, attribute)
        if found is ABSENT and hasattr(real, attribute):
            refuse(f"{name} is computed by its module")
        found = found if found is ABSENT else capture(found, name)
    elif attribute == "reduce" and kind.__module__ == _DECLARED_OPS:
        from tunewright.graph.declared.tracing import traced_reduce

        found = functools.partial(traced_reduce, real)
    elif issubclass(kind, type):
        found = _bind(_class_attribute(real, attribute), None, real, name)
        if found is ABSENT and hasattr(real, attribute):
            refuse(f"{name} is not compiled")
    else:
        found = _instance_attribute(proxy, attribute, name)
    if found is ABSENT:
        raise AttributeError(f"{owner} has no attribute {attribute!r}")
    return found


def _instance_attribute(proxy: Proxy, attribute: str, name: str) -> Any:
    real = _state(proxy)[0]
    kind = type(real)
    if type(_find(kind, "__getattribute__")) is FunctionType:
        refuse(f"{name} is read through __getattribute__")
    if isinstance(real, enum.Enum) and attribute in ("name", "value"):
        attribute = f"_{attribute}_"
    if not hasattr(type(_find(kind, attribute)), "__set__") and kind.__dictoffset__:
        own = read_item(real.__dict__, attribute)
        if own is not ABSENT:
            return capture(own, name)
    found = _class_attribute(kind, attribute)
    if type(found) is MemberDescriptorType or (found is ABSENT and _is_torch_module(kind)):
        value = getattr(real, attribute, ABSENT)
        watch(real, attribute, lambda: getattr(real, attribute, ABSENT) is value)
        return value if value is ABSENT else capture(value, name)
    if found is not ABSENT:
        return _bind(found, proxy, kind, name)
    if _find(kind, "__getattr__") is not ABSENT:
        return _special(proxy, "__getattr__", attribute)
    if hasattr(real, attribute):
        refuse(f"{name} is not compiled")
    return ABSENT


def _is_torch_module(kind: type) -> bool:
    """Its `__getattr__` only looks up parameters, buffers and submodules."""
    nn = sys.modules.get("torch.nn")
    return nn is not None and _find(kind, "__getattr__") is nn.Module.__getattr__


def _bind(found: Any, instance: Proxy | None, owner: type, name: str) -> Any:
    """What reading a class's attribute gives, through an instance or through the class."""
    kind = type(found)
    if kind is staticmethod:
        return capture(found.__func__, name)
    if kind is classmethod:
        return MethodType(capture(found.__func__, name), capture(owner, owner.__name__))
    if kind is property and instance is not None:
        return capture(found.fget, name)(instance)
    if not hasattr(kind, "__get__"):
        return found if found is ABSENT else capture(found, name)
    if kind is not FunctionType and _inlined(found) is None:
        refuse(f"{name} is not compiled")
    return capture(found, name) if instance is None else MethodType(capture(found, name), instance)


def _special(proxy: Proxy, method: str, *args: Any, **kwargs: Any) -> Any:
    real, name = _state(proxy)
    found = _class_attribute(type(real), method)
    if type(found) is not FunctionType and _inlined(found) is None:
        action = "calling" if method == "__call__" else f"using {method} of"
        refuse(f"{action} {name} is not compiled")
    return capture(found, name)(proxy, *args, **kwargs)


def _inlined(value: Any) -> Any:
    """The function inside a jit function or a declared op."""
    try:
        return object.__getattribute__(value, "_traced_function")
    except AttributeError:
        return None


def _call(proxy: Proxy, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    real, name = _state(proxy)
    kind = type(real)
    if id(real) in _REFLECTION:
        return _REFLECTION[id(real)](*args, **kwargs)
    if purity.is_numpy_function(real):
        options = {key: _without_type_proxies(value) for key, value in kwargs.items()}
        return call_numpy(real, _without_type_proxies(args), options)
    if purity.is_scalar_type(real) and len(args) == 1 and type(args[0]) is ArrayTracer:
        return call_scalar_type(real, *args, **kwargs)
    if purity.is_scalar_type(real) or purity.is_math_function(real):
        of_numbers = not kwargs and all(map(is_number, args))
        return replay(real, *args) if of_numbers else real(*args, **kwargs)
    if real is functools.partial or (kind is type and purity.is_plain_named_tuple(real)):
        return real(*args, **kwargs)
    may_be_scipys = kind is FunctionType or kind.__module__ == "uarray"
    if may_be_scipys and (known_as := scipy_name(real) or scipy_step_name(real)):
        return dispatch(known_as, *_without_type_proxies(args), **kwargs)
    if kind is FunctionType:
        package = str(real.__globals__.get("__name__")).partition(".")[0]
        if package == "numpy" or package in sys.stdlib_module_names:
            refuse(f"calling {name} is not compiled")
        clones = current().clones
        if real not in clones:
            clones[real] = clone(real)
        return clones[real](*args, **kwargs)
    if kind is MethodType:
        owner = capture(real.__self__, name.rpartition(".")[0] or "self")
        return capture(real.__func__, name)(owner, *args, **kwargs)
    if kind is functools.partial:
        options = {**capture(real.keywords, name), **kwargs}
        return capture(real.func, name)(*capture(real.args, name), *args, **options)
    if kind is KernelFunction:
        from tunewright.graph.tracing.calls.kernels import call_kernel

        return call_kernel(real._source, args, kwargs, _unwrapped)
    if not issubclass(kind, type) and (inner := _inlined(real)) is not None:
        return capture(inner, name)(*args, **kwargs)
    return _special(proxy, "__call__", *args, **kwargs)


def _without_type_proxies(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_without_type_proxies, value))
    return _unwrapped(value) if purity.is_scalar_type(_unwrapped(value)) else value


def _true_type(value: Any) -> Any:
    return type(_state(value)[0]) if type(value) is Proxy else value.__class__


def _getattr(value: Any, attribute: str, *default: Any) -> Any:
    """Hides the attributes that only a tracer has."""
    if type(value) in (ArrayTracer, NumberTracer) and not hasattr(value.__class__, attribute):
        return getattr(value.__class__, attribute, *default)
    return getattr(value, attribute, *default)


def _hasattr(value: Any, attribute: str) -> bool:
    is_tracer = type(value) in (ArrayTracer, NumberTracer)
    return hasattr(value.__class__ if is_tracer else value, attribute)


_REFLECTION: dict[int, Callable[..., Any]] = {
    id(isinstance): lambda value, kinds: issubclass(_true_type(value), _unwrapped(kinds)),
    id(issubclass): lambda kind, kinds: issubclass(_unwrapped(kind), _unwrapped(kinds)),
    id(type): lambda value: capture(_true_type(value), "type"),
    id(callable): lambda value: callable(_unwrapped(value)),
    id(getattr): _getattr,
    id(hasattr): _hasattr,
    id(print): print_later,
}


def _forwarding(method: str) -> Callable[..., Any]:
    return lambda proxy, *args: _special(proxy, method, *args)


_FORWARDED = (
    "len iter next contains getitem setitem delitem enter exit repr str format index int float"
    " neg add sub mul truediv matmul lt le gt ge"
)
for _name in _FORWARDED.split():
    setattr(Proxy, f"__{_name}__", _forwarding(f"__{_name}__"))
