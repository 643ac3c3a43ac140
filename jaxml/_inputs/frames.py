"""DataFrames of pandas, polars and Arrow, through narwhals."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxml._inputs.missing import is_missing, unmasked
from jaxml._inputs.names import are_places, match
from jaxml._operators.design import Dense, Names


@dataclasses.dataclass(frozen=True)
class Named:
    """A matrix that keeps the column names of the frame that it came from."""

    values: np.ndarray
    names: Names

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)


class PartNames(tuple[tuple[Any, Any], ...]):
    """The column names of a tuple or a dict of tables, as (key, names) pairs."""


def with_names(values: Any, names: Names | None) -> Any:
    """A `Named` if there are names and `values` is a NumPy matrix. Else `values`."""
    is_matrix = isinstance(values, np.ndarray) and values.ndim == 2
    return Named(values, names) if names and is_matrix else values


def wrap(X: Any, *, series: bool = False) -> Any:
    """A narwhals DataFrame, or None if X is no table."""
    X = from_rows(X)
    if isinstance(X, np.ndarray | jax.Array) or not (series or hasattr(type(X), "columns")):
        return None
    import narwhals

    try:
        table = narwhals.from_native(X, pass_through=True, allow_series=series)
    except narwhals.exceptions.DuplicateError:  # Its values are read as a plain array's are.
        return None
    if isinstance(table, narwhals.LazyFrame):
        raise TypeError("X is a lazy frame. Call .collect() on it first.")
    return table if isinstance(table, narwhals.DataFrame | narwhals.Series) else None


def _is_pandas(X: Any) -> bool:
    return hasattr(type(X), "iloc") and X.ndim == 2


def _is_named_row(row: Any) -> bool:
    return hasattr(type(row), "iloc") and row.ndim == 1 and not are_places(row.index.tolist())


def from_rows(X: Any) -> Any:
    """pandas rows as the table that they came from. Anything else as it is, such as the windows of
    a series, whose labels differ."""
    if not (isinstance(X, list | tuple) and X and all(map(_is_named_row, X))):
        return X
    import pandas

    labels = X[0].index
    same = all(len(row) == len(labels) and row.index.isin(labels).all() for row in X)
    return pandas.DataFrame(list(X)) if same else X


def column_names(X: Any) -> Names | None:
    """The names of a table's columns."""
    if type(X) is np.ndarray:
        return None
    X = from_rows(X)
    if isinstance(X, Dense | Named):
        return X.names
    if _is_pandas(X):
        names = X.columns.tolist()
        if X.columns.to_flat_index().hasnans:  # NaN would not equal itself.
            names = [None if is_missing(name) else name for name in names]
        return tuple(names) or None
    return None if (table := wrap(X)) is None else tuple(table.columns) or None


def all_names(X: Any) -> Names | None:
    """`column_names`, also for a tuple or a dict of tables."""
    if not isinstance(X, tuple | dict):
        return column_names(X)
    items = X.items() if isinstance(X, dict) else enumerate(X)
    return PartNames((key, names) for key, part in items if (names := all_names(part))) or None


def in_order(
    X: Any, names: Names | None, name: str = "X", source: str = "the fit was trained on"
) -> Any:
    """A table with the columns `names`, in their order. Anything else as it is."""
    if isinstance(names, PartNames):
        return _parts_in_order(X, dict(names))
    if not names or isinstance(X, Dense) or not (given := column_names(X := from_rows(X))):
        return X
    places = match(names, given, name, source)
    return X if places is None else select(X, places)


def _parts_in_order(X: Any, names: dict[Any, Names]) -> Any:
    if not isinstance(X, tuple | dict):
        return X
    parts = X.copy() if isinstance(X, dict) else dict(enumerate(X))
    for key in names.keys() & parts.keys():
        parts[key] = in_order(parts[key], names[key], f"X[{key!r}]")
    return parts if isinstance(X, dict) else getattr(type(X), "_make", tuple)(parts.values())


def select(X: Any, places: list[int]) -> Any:
    if isinstance(X, Named):
        return Named(X.values[:, places], tuple(X.names[place] for place in places))
    return X.iloc[:, places] if _is_pandas(X) else wrap(X)[:, places].to_native()


def target_names(y: Any) -> Names | None:
    """The names of several targets. One alone needs none to be told from the others."""
    names = column_names(y)
    return names if names and len(names) > 1 else None


def plain_numbers(X: Any) -> np.ndarray | None:
    """The values of a pandas table whose columns all hold NumPy's numbers. Else None."""
    if not _is_pandas(X):
        return None
    kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in set(X.dtypes.values)}
    return X.to_numpy() if kinds and kinds <= set("iuf") else None


def as_numbers(table: Any, name: str) -> np.ndarray:
    """A wrapped table's values, with NaN for a missing one."""
    import narwhals

    for column, dtype in table.schema.items():
        if not (
            dtype.is_numeric()
            or dtype in (narwhals.Boolean, narwhals.Object, narwhals.Unknown)
            or table.get_column(column).is_null().all()  # Its type was a guess.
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
    """Each column of a table or an array, and whether its type alone makes it categorical."""
    if _is_pandas(X := from_rows(X)):
        X = X.set_axis(range(X.shape[1]), axis=1)  # narwhals refuses a repeated name.
    if (table := wrap(X)) is None:
        if np.ma.is_masked(X):  # Whole numbers stay whole.
            X = X if X.dtype.kind == "f" else X.astype(object)
        values = np.asarray(unmasked(X), object if isinstance(X, list | tuple) else None)
        columns = list(values.T) if values.ndim == 2 else []
        return columns, [False] * len(columns)
    series = [*table.iter_columns()]
    return [*map(_as_column, series)], [*map(_is_categorical, series)]


def is_factor(X: Any, place: int) -> bool:
    """Whether a table's column has a categorical type, which says that it holds no measurements."""
    import narwhals

    table = wrap(select(X, [place])) if hasattr(type(X), "columns") else None
    return table is not None and table.schema.dtypes()[0] in (narwhals.Categorical, narwhals.Enum)


def _is_categorical(column: Any) -> bool:
    import narwhals

    if column.dtype != narwhals.String:
        return column.dtype in (narwhals.Categorical, narwhals.Enum)
    guessed = str(getattr(column.to_native(), "dtype", "")) == "object"  # from its first values
    return not guessed or column.null_count() == len(column)


def _as_column(column: Any) -> np.ndarray:
    if not column.null_count() or column.dtype.is_float():
        return column.to_numpy()
    # With its gaps, a column of whole numbers would become floats and lose digits.
    values = np.full(len(column), None, object)
    present = column.drop_nulls().to_numpy()
    values[~column.is_null().to_numpy()] = list(present) if present.dtype.kind in "mM" else present
    return values


def stack(tables: Sequence[Any]) -> Any:
    import narwhals

    names = column_names(tables[0])
    wrapped = [wrap(in_order(table, names, "X", "other rows have")) for table in tables]
    renamed = [t.rename(dict(zip(t.columns, wrapped[0].columns, strict=False))) for t in wrapped]
    return narwhals.concat(renamed).to_native()
