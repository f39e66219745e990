"""The `options` of `torch.compile`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from tunewright.graph.strategies import canonical_name
from tunewright.runtime.devices import check_device
from tunewright.support.errors import ConfigError


class Options(NamedTuple):
    device: str | None = None
    strategy: str | None = None


def checked(given: Mapping[str, Any]) -> Options:
    if unknown := [name for name in given if name not in Options._fields]:
        names = ", ".join(Options._fields)
        raise ConfigError(f"tunewright has no option {unknown[0]!r}; choose from: {names}")
    options = Options(**given)
    check_device(options.device)
    if options.strategy is not None:
        canonical_name(options.strategy)
    return options
