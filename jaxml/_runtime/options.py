"""A named function with fixed keyword options, compared by value so that it compiles once."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np


@dataclasses.dataclass(frozen=True, repr=False)
class Unknown:
    """What a fit keeps of an option that was traced."""

    def __repr__(self) -> str:
        return "<traced>"


def same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(same, first, second))
    if isinstance(first, jax.core.Tracer) or isinstance(second, jax.core.Tracer):
        return False
    if isinstance(first, np.ndarray | jax.Array) or isinstance(second, np.ndarray | jax.Array):
        return np.array_equal(first, second)
    try:
        return bool(first == second)
    except (TypeError, ValueError):  # They hold arrays.
        return False


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Described:
    function: Callable[..., Any]
    options: tuple[tuple[str, Any], ...] = dataclasses.field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"{type(self).__name__} takes a function, not {self.function!r}.")
        vars(self).update(__doc__=self.function.__doc__, __wrapped__=self.function)

    @property
    def name(self) -> str:
        name = getattr(self.function, "__name__", type(self).__name__.lower()).lstrip("_")
        options = ", ".join(f"{key}={value!r}" for key, value in self.options)
        return f"{name}({options})" if options else name

    def with_options(self, **options: Any) -> Self:
        """The same function with keyword arguments fixed, such as `huber.with_options(delta=2)`."""
        options = {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in options.items()}
        return dataclasses.replace(self, options=tuple((dict(self.options) | options).items()))

    @classmethod
    def recognise(cls, function: Any) -> Self | None:
        """`function` if it is of this class, also from under a `functools.partial`."""
        if isinstance(function, functools.partial) and isinstance(function.func, cls):
            return None if function.args else function.func.with_options(**function.keywords)
        return function if isinstance(function, cls) else None

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        self.require_known()
        return self.function(*arguments, **(dict(self.options) | options))

    def require_known(self) -> None:
        for name, value in self.options:
            if isinstance(value, Unknown):
                raise ValueError(
                    f"This fit was made with a traced {name}, so it does not know its value. Fit "
                    "outside jit, vmap and grad, or let the jitted function close over the model."
                )

    def __eq__(self, other: object) -> bool:
        return self is other or (
            type(other) is type(self)
            and all(same(getattr(self, k), getattr(other, k)) for k in self.__dataclass_fields__)
        )

    def __hash__(self) -> int:
        return hash(getattr(self.function, "__name__", None))

    def __repr__(self) -> str:
        return self.name
