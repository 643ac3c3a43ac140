"""A model's option that has a value for each column, given by the columns' names."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxml._inputs import checks
from jaxml._inputs.names import are_places, locate
from jaxml._operators.design import Names
from jaxml._runtime import AnyArray, xp
from jaxml._runtime.pytree import frozen, static


@frozen
class ByName:
    values: AnyArray  # (..., names)
    names: Names = static()
    listed: bool = static(default=False)  # A Series that was never given an index names nothing.

    @classmethod
    def of(cls, given: Any, name: str) -> "ByName | None":
        """From a dict or a pandas Series of numbers. None for anything else."""
        if isinstance(given, ByName):
            return given
        if not (isinstance(given, Mapping) or (hasattr(given, "iloc") and given.ndim == 1)):
            return None
        names = tuple(key for key, _ in given.items())
        if len(set(names)) < len(names):
            raise ValueError(
                f"{name} names a column twice. Name each once, or pass {name}.to_numpy() to take "
                "it by position."
            )
        values = [checks.as_scalar(value, name) for _, value in given.items()]
        listed = not isinstance(given, Mapping) and are_places(names)
        return cls(xp.asarray(values, float), names, listed)

    def for_columns(self, names: Names | None, count: int, name: str, default: float) -> AnyArray:
        """(count,) in the order of the columns. The name of a column that `OneHot` has coded stands
        for all its categories, and the columns of an array are named by their places."""
        if self.listed and len(self.names) != count:
            raise ValueError(
                f"{name} has {len(self.names)} values, but X has {count} columns. Give one for "
                "each, or a dict of some."
            )
        columns = names or tuple(range(count))
        places = locate(self.names, columns)
        if self.listed and set(places) == {None}:
            return self.values
        sources, unknown = np.full(count, len(places)), []
        for source in (i for i, place in enumerate(places) if place is None):
            coded = [str(column).startswith(f"{self.names[source]}=") for column in columns]
            sources[coded] = source
            unknown += [] if any(coded) else [self.names[source]]
        if unknown:
            have = f"the columns are {list(columns)!r:.300}" if names else "they have no names here"
            raise ValueError(
                f"{name} names the columns {unknown}, but {have}. Use the names of a DataFrame's "
                "columns as they reach this model, or pass an array in their order."
            )
        exact = {columns[place]: i for i, place in enumerate(places) if place is not None}
        sources = np.array([exact.get(*pair) for pair in zip(columns, sources, strict=True)])
        return xp.append(self.values, xp.asarray(default, self.values.dtype))[sources]
