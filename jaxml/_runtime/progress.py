"""Progress bars over the eager loops of a study. Nothing is called back from compiled code."""

import contextlib
import contextvars
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from jaxml._runtime.extras import require

Item = TypeVar("Item")
_DELAY = 0.2  # Seconds before a bar shows.
_levels = contextvars.ContextVar("levels", default=0)  # How many more nested loops get a bar.


@contextlib.contextmanager
def _allow(levels: int) -> Iterator[None]:
    token = _levels.set(levels)
    try:
        yield
    finally:
        _levels.reset(token)


def hidden() -> contextlib.AbstractContextManager[None]:
    return _allow(0)


def shown(wanted: bool) -> contextlib.AbstractContextManager[None]:
    if not wanted:
        return contextlib.nullcontext()
    require("tqdm.auto", "progress")
    return _allow(2)


def collect(function: Callable[[Any], Item], items: Sequence[Any]) -> list[Item]:
    """A Python loop that shows its progress."""
    with tracked(items, len(items)) as each:
        return [function(item) for item in each]


@contextlib.contextmanager
def tracked(items: Iterable[Item], total: int | None) -> Iterator[Iterable[Item]]:
    if total in (0, 1) or not _levels.get():
        yield items
        return
    bar = require("tqdm.auto", "progress").tqdm(items, "jaxml", total, leave=False, delay=_DELAY)
    with bar, _allow(_levels.get() - 1):
        yield bar
