"""Limits on how rare or how common a term may be."""

import numpy as np

from jaxml._inputs import checks
from jaxml._runtime import AnyArray, xp
from jaxml._runtime.primitives import inverse_order


def as_limit(value: int | float, name: str) -> int | float:
    """An integer counts documents, and a float is a share of them."""
    if not isinstance(value, float | np.floating):
        return checks.as_count(value, name, 0)
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be a whole number, or a share in [0, 1], not {value}.")
    return float(value)


def as_bounds(min_df: int | float, max_df: int | float) -> np.ndarray:
    """(2, 2): for each limit, a share of the documents and a count, of which one is zero."""
    # The margin keeps a share such as 0.7 of 10 documents from rounding past 7.
    pairs = (min_df, 1 - 3e-7), (max_df, 1 + 3e-7)
    return np.array(
        [(v * margin, 0) if isinstance(v, float) else (0, v) for v, margin in pairs], float
    )


def within_limits(
    having: AnyArray,
    totals: AnyArray,
    documents: AnyArray,
    bounds: AnyArray,
    max_terms: int | None,
) -> AnyArray:
    """Which terms to keep, from the documents `having` each and its total count.

    `max_terms` keeps the greatest totals, and among equals the first.
    """
    least, most = bounds[:, 0] * documents + bounds[:, 1]
    kept = (having > 0) & (having >= least) & (having <= most)
    if max_terms is None:
        return kept
    return kept & (inverse_order(xp.argsort(xp.where(kept, -totals, 1), stable=True)) < max_terms)
