"""Results that the candidates of one study share. Nothing outlives the study."""

import contextlib
import contextvars
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

Result = TypeVar("Result")
_store: contextvars.ContextVar[dict[Hashable, Any] | None] = contextvars.ContextVar(
    "store", default=None
)


@contextlib.contextmanager
def scope() -> Iterator[None]:
    token = _store.set({})
    try:
        yield
    finally:
        _store.reset(token)


def remember(key: Hashable, compute: Callable[[], Result]) -> Result:
    store = _store.get()
    if store is None:
        return compute()
    if key not in store:
        store[key] = compute()
    return store[key]
