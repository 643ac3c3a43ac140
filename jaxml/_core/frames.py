"""DataFrames of pandas, polars and Arrow, through narwhals."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxml._core.design import Dense


def wrap(X: Any, *, series: bool = False) -> Any:
    """A narwhals DataFrame, or None if X is no table."""
    if isinstance(X, np.ndarray | jax.Array) or not (series or hasattr(type(X), "columns")):
        return None
    import narwhals

    try:
        table = narwhals.from_native(X, pass_through=True, allow_series=series)
    except narwhals.exceptions.DuplicateError:  # Such names match nothing: it is a plain array.
        return None
    if isinstance(table, narwhals.LazyFrame):
        raise TypeError("X is a lazy frame. Call .collect() on it first.")
    return table if isinstance(table, narwhals.DataFrame | narwhals.Series) else None


def column_names(X: Any) -> tuple[str, ...] | None:
    """The names of a table's columns, if they are all text."""
    if isinstance(X, Dense):
        return X.names
    names = () if (table := wrap(X)) is None else tuple(table.columns)
    return names if names and all(isinstance(name, str) for name in names) else None


def in_order(X: Any, names: tuple[str, ...] | None) -> Any:
    """A table with the columns that a fit was trained on, in their order. Else X as it is."""
    given = column_names(X)
    if not names or not given or given == names or isinstance(X, Dense):
        return X
    if missing := [name for name in names if name not in given]:
        raise ValueError(f"X lacks the columns {missing}, which the fit was trained on.")
    return select(X, names)


def select(X: Any, names: Sequence[str]) -> Any:
    return wrap(X)[:, list(names)].to_native()


def as_numbers(table: Any, name: str) -> np.ndarray:
    """A wrapped table's values, with NaN for a missing one."""
    import narwhals

    for column, dtype in table.schema.items():
        if not (
            dtype.is_numeric() or dtype in (narwhals.Boolean, narwhals.Object, narwhals.Unknown)
        ):
            raise TypeError(
                f"{name} must hold only numbers, but its column {column!r} holds {dtype}. Convert "
                "it, or code it with preprocessing.OneHot."
            )
    values = table.to_numpy()
    if values.dtype != object:
        return values
    return np.stack([_as_floats(column, name) for column in table.iter_columns()], axis=1)


def _as_floats(column: Any, name: str) -> np.ndarray:
    try:
        return np.where(column.is_null().to_numpy(), np.nan, column.to_numpy()).astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must hold only numbers, but its column {column.name!r} does not: {error}."
        ) from None


def as_columns(X: Any) -> tuple[list[np.ndarray], list[bool]]:
    """Each column of a table or an array, with None for missing text, and whether it is text."""
    import narwhals

    if (table := wrap(X)) is None:
        values = np.asarray(X, object if isinstance(X, list | tuple) else None)
        columns = list(values.T) if values.ndim == 2 else []
        return columns, [
            c.dtype.kind in "OUS" and any(isinstance(v, str) for v in c) for c in columns
        ]
    columns = [
        np.where(c.is_null().to_numpy(), None, c.to_numpy()) if c.null_count() else c.to_numpy()
        for c in table.iter_columns()
    ]
    return columns, [
        not (kind.is_numeric() or kind == narwhals.Boolean) for kind in table.schema.values()
    ]


def stack(tables: Sequence[Any]) -> Any:
    import narwhals

    names = column_names(tables[0])
    return narwhals.concat([wrap(in_order(table, names)) for table in tables]).to_native()
