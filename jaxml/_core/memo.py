"""Results that the candidates of one study share. Nothing outlives the study."""

import contextlib
import contextvars
import hashlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import numpy as np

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


def digest(*arrays: Any) -> Hashable:
    """A key for the values of concrete arrays."""
    return tuple((a.shape, hashlib.sha256(np.ascontiguousarray(a).data).digest()) for a in arrays)


def remember(key: Callable[[], Hashable], compute: Callable[[], Result]) -> Result:
    store = _store.get()
    if store is None:
        return compute()
    if (name := key()) not in store:
        store[name] = compute()
    return store[name]
