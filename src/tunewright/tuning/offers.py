"""Tells whoever tunes elsewhere of each call that has a new key, before it runs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple


class Offer(NamedTuple):
    """`function.tune(*args, **kwargs)` would tune it. Calls with one `key` need one tuning."""

    function: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    key: Hashable
    backend: str
    signature: str


_takers: dict[object, Callable[[Offer], None]] = {}


@contextmanager
def taken_by(taker: Callable[[Offer], None]) -> Iterator[None]:
    token = object()
    _takers[token] = taker
    try:
        yield
    finally:
        del _takers[token]


def wanted() -> bool:
    if not _takers:
        return False
    from tunewright.tuning.progress import in_trial

    return not in_trial()


def publish(offer: Offer) -> None:
    for taker in list(_takers.values()):
        taker(offer)
