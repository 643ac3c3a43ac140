"""Limits on how rare or how common a term may be."""

from typing import Any

import numpy as np

from jaxml._core import inputs
from jaxml._core.arrays import AnyArray, inverse_order, namespace


def as_limit(value: Any, name: str) -> int | float:
    """An integer counts documents, and a float is a share of them."""
    if not isinstance(value, float | np.floating):
        return inputs.as_count(value, name, 0)
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be a whole number, or a share in [0, 1], not {value}.")
    return float(value)


def within_limits(
    having: AnyArray,
    totals: AnyArray,
    documents: Any,
    min_df: int | float,
    max_df: int | float,
    max_terms: int | None,
) -> AnyArray:
    """Which terms to keep, from the documents `having` each and its total count.

    `max_terms` keeps the greatest totals, and among equals the first.
    """
    # The margin keeps a share such as 0.7 of 10 documents from rounding past 7.
    least, most = (
        limit * documents * (1 + margin) if isinstance(limit, float) else limit
        for limit, margin in ((min_df, -3e-7), (max_df, 3e-7))
    )
    kept = (having > 0) & (having >= least) & (having <= most)
    if max_terms is None:
        return kept
    xp = namespace(kept, totals)
    return kept & (inverse_order(xp.argsort(xp.where(kept, -totals, 1), stable=True)) < max_terms)
