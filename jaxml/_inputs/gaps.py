"""The boundary for numbers that may be missing."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxml._inputs import features, frames
from jaxml._inputs.missing import unmasked
from jaxml._inputs.offsets import as_origin, require_range, sample_rows, spread_rows, typical_offset
from jaxml._operators.design import Dense
from jaxml._runtime import (
    AnyArray,
    as_float,
    float_dtype,
    on_device,
    possibly,
    readable,
    surely,
    xp,
)
from jaxml._runtime.arrays import is_symbolic, is_traced


def as_gappy(X: Any, like: Dense | None = None) -> tuple[Dense, AnyArray]:
    """X with NaN for what is missing and no gain, about an origin of its own or that of `like`."""
    if isinstance(X, Dense):
        return features.about(X, X.origin if like is None else like.origin), np.True_
    names, columns = (frames.column_names(X), None) if like is None else (like.names, like.shape[1])
    return about_origin(readable(features.as_matrix(unmasked(X), names, columns)), names, like)


def about_origin(values: AnyArray, names: Any, like: Dense | None) -> tuple[Dense, AnyArray]:
    """`as_gappy` for an array."""
    origin = _origin(values) if like is None else readable(like.origin)
    valid: AnyArray
    if is_traced(values, origin):
        values = as_float(values)
        centred, valid = values - origin[:1] - origin[1:], ~jnp.isinf(values).any()
    else:
        centred, valid = features.copied(values, float_dtype(), origin, None, names, True), np.True_
        centred = on_device(centred) if like is None else centred  # A fit reads it many times.
    return Dense(centred, None, as_float(np.ones(values.shape[1])), origin, names), valid


def _origin(values: AnyArray) -> AnyArray:
    if is_symbolic(values.shape[0]):  # There are no rows to sample, and they are narrowed already.
        return as_origin(np.zeros(values.shape[1]))
    sample = values[spread_rows(len(values), None)]
    # A known value stands in for the gaps. The sample nearly always has one.
    source = values if possibly(xp.isnan(sample).all(axis=0)) else sample
    known = source[(source == source).argmax(axis=0), np.arange(values.shape[1])]
    sample = sample_rows(xp.where(sample == sample, sample, known[None]), None)
    offset = typical_offset(sample)
    if surely((abs(sample - offset[None]).max(axis=0) < np.finfo(float_dtype()).tiny).any()):
        require_range(np.fmax(np.fmax.reduce(values) - offset, offset - np.fmin.reduce(values)))
    return as_origin(offset)
