"""The many spellings of a missing value."""

from typing import Any

import numpy as np


def is_missing(value: Any) -> bool:
    """None, NaN, NaT, pandas' NA or a masked entry; or a tuple that holds one."""
    if isinstance(value, tuple):
        return any(map(is_missing, value))
    equal = value == value
    if isinstance(equal, bool | np.bool_):
        return value is None or not equal
    return equal is value or value is np.ma.masked  # NA answers every comparison with itself.


def where_missing(values: np.ndarray) -> np.ndarray:
    """`is_missing` for each entry."""
    if values.dtype != object:
        return values != values
    return np.fromiter(map(is_missing, values.flat), bool, values.size).reshape(values.shape)


def unmasked(X: Any) -> Any:
    """A masked array with NaN or None for what is masked. Anything else as it is."""
    if not np.ma.is_masked(X):
        return X
    return np.where(X.mask, np.nan if X.dtype.kind in "biuf" else None, X.data)
