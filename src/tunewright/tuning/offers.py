"""Tells whoever tunes elsewhere of each call that has a new key, before it runs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

News = TypeVar("News")


class Offer(NamedTuple):
    """`function.tune(*args, **kwargs)` would tune it. Calls with one `key` need one tuning."""

    function: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    key: Hashable
    backend: str
    signature: str


class Listeners(dict[object, Callable[[News], object]]):
    """Callbacks for the whole process. Each is called on the thread that has the news."""

    @contextmanager
    def joined_by(self, callback: Callable[[News], object]) -> Iterator[None]:
        token = object()
        self[token] = callback
        try:
            yield
        finally:
            del self[token]

    def tell(self, news: News) -> None:
        for callback in list(self.values()):
            callback(news)


_takers: Listeners[Offer] = Listeners()
taken_by, publish = _takers.joined_by, _takers.tell


def wanted() -> bool:
    if not _takers:
        return False
    from tunewright.tuning.progress import in_trial

    return not in_trial()
