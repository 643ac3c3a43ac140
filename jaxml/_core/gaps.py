"""The boundary for numbers that may be missing."""

from typing import Any

import numpy as np

from jaxml._core import features, frames, inputs
from jaxml._core.arrays import AnyArray, as_float, namespace, on_device, readable
from jaxml._core.design import Dense
from jaxml._core.offsets import as_origin, require_range, sample_rows, typical_offset


def as_gappy(X: Any, like: Dense | None = None) -> tuple[Dense, AnyArray]:
    """X with NaN for what is missing and no gain, about an origin of its own or that of `like`."""
    if isinstance(X, Dense):
        return features.about(X, X.origin if like is None else like.origin), np.True_
    names, columns = (frames.column_names(X), None) if like is None else (like.names, like.shape[1])
    return about_origin(inputs.as_wide(features.as_matrix(X, names, columns), "X"), names, like)


def about_origin(values: AnyArray, names: Any, like: Dense | None) -> tuple[Dense, AnyArray]:
    """`as_gappy` for an array in its widest precision."""
    xp = namespace(values)
    valid = inputs.require(~xp.isinf(values), values, "X", "be finite or missing")
    if like is None:
        known = values[xp.isnan(values).argmin(axis=0), np.arange(values.shape[1])]
        origin = as_origin(
            typical_offset(sample_rows(xp.where(xp.isnan(values), known[None], values), None))
        )
    else:
        origin = readable(like.origin)
    centred = values - origin[:1] - origin[1:]
    if like is None and xp is np:
        require_range(np.fmax(np.fmax.reduce(centred), -np.fmin.reduce(centred)))
    centred = on_device(as_float(centred))
    return Dense(centred, None, as_float(np.ones(values.shape[1])), origin, names), valid
