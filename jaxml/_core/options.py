"""A named function with fixed keyword options, compared by value so that it compiles once."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self


@dataclasses.dataclass(frozen=True, repr=False)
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
        return dataclasses.replace(self, options=tuple((dict(self.options) | options).items()))

    @classmethod
    def recognise(cls, function: Any) -> Self | None:
        """`function` if it is of this class, also from under a `functools.partial`."""
        if isinstance(function, functools.partial) and isinstance(function.func, cls):
            return None if function.args else function.func.with_options(**function.keywords)
        return function if isinstance(function, cls) else None

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.function(*arguments, **(dict(self.options) | options))

    def __repr__(self) -> str:
        return self.name
