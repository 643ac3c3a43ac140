"""The hyper-parameters that the user's own functions read."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jaxml._runtime import AnyArray, as_float
from jaxml._runtime.pytree import frozen, static
from jaxml.extend._search import is_continuous


@frozen
class Hyper:
    continuous: dict[str, AnyArray]
    discrete: tuple[tuple[str, Any], ...] = static()

    @classmethod
    def of(cls, values: "Mapping[str, Any] | Hyper | None") -> "Hyper":
        if isinstance(values, Hyper):
            return values
        if not isinstance(values, Mapping | None):
            raise TypeError(f"hyper must be a dict, not {values!r}.")
        return cls({}, ()).updated(values or {})

    def updated(self, changes: Mapping[str, Any]) -> "Hyper":
        values = self.continuous | dict(self.discrete) | dict(changes)
        continuous = {name: as_float(v).copy() for name, v in values.items() if is_continuous(v)}
        rest = ((name, values[name]) for name in sorted(values.keys() - continuous.keys()))
        return Hyper(
            continuous, tuple((k, tuple(v) if isinstance(v, list) else v) for k, v in rest)
        )


class View(Mapping[str, Any]):
    """The `hyper` that user code receives. It notes what is read, to catch a misspelt grid key."""

    def __init__(self, hyper: Hyper) -> None:
        self._values = hyper.continuous | dict(hyper.discrete)
        self.unread = set(self._values)

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            raise KeyError(f"hyper has no {name!r}. Give it in the model's hyper= or in the grid.")
        self.unread.discard(name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def wants(function: Callable[..., Any], name: str) -> bool:
    return name in inspect.signature(function).parameters


def call(function: Callable[..., Any], *arguments: Any, **offered: Any) -> Any:
    """Call with those of the `offered` keywords that the function names."""
    return function(*arguments, **{name: v for name, v in offered.items() if wants(function, name)})
