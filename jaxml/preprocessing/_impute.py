"""Filling in missing numbers."""

from typing import ClassVar

import numpy as np
from jax import Array

from jaxml._inputs.data import Data
from jaxml._inputs.gaps import as_gappy
from jaxml._operators.applying import over_rows
from jaxml._operators.design import Dense
from jaxml._operators.medians import medians
from jaxml._runtime import AnyArray, divide, host, xp
from jaxml._runtime.primitives import row_sums
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml.extend import Features, Fit, Step
from jaxml.typing import Matrix


@frozen
class ImputeFit(Fit):
    """The value that `Impute` puts in each column's gaps.

    Attributes:
        fill: (p,) replaces what is missing.
        placed: `fill` about the data's origin.

    >>> import jaxml
    >>> print(jaxml.fit(Impute(), [[1.0], [None], [3.0]]).fill)
    [2.]
    """

    fill: Array
    placed: Dense

    def transform(self, X: Matrix) -> Dense:
        return _filled(as_gappy(X, self.placed)[0], self.placed.values)


@frozen
class Impute(Step):
    """Replaces NaN, None and null by a typical value of the column's training rows.

    A column that is missing from all of those becomes constant.

    Args:
        strategy: "mean" or "median". Both are weighted.

    >>> import jaxml
    >>> X = [[1.0], [None], [3.0]]
    >>> jaxml.transform(jaxml.fit(Impute(), X), X).tolist()
    [[1.0], [2.0], [3.0]]
    """

    strategy: str = static(default="mean")
    sees: ClassVar = "all rows"

    def __post_init__(self) -> None:
        if self.strategy not in ("mean", "median"):
            raise ValueError(f'strategy must be "mean" or "median", not {self.strategy!r}.')

    @property
    def features(self) -> Features:
        return _as_gappy

    def fit(self, data: Data, key: Array | None) -> ImputeFit:
        measure = _means if self.strategy == "mean" else medians
        return _as_fit(data.X, measure(data.X.values, data.weights))


def _as_gappy(X: Matrix, weights: AnyArray | None) -> tuple[Dense, AnyArray]:
    return as_gappy(X)


@host.light(lambda values, weights: values.size)
def _means(values: Array, weights: Array) -> Array:
    present = ~xp.isnan(values) & (weights > 0)[:, None]
    shares = weights / weights.sum()
    total = row_sums(shares, present.astype(shares.dtype))

    def mean(anchor: Array) -> Array:
        return anchor + divide(row_sums(shares, xp.where(present, values - anchor[None], 0)), total)

    # The second pass mends the first, so that a constant column stays exactly constant.
    return xp.where(total > 0, mean(mean(xp.zeros_like(total))), np.nan)


@host.light(lambda X, fill: X.cells)
def _as_fit(X: Dense, fill: Array) -> ImputeFit:
    # The origin comes from all rows, so a column with no value gets 0 in the user's units.
    fill = xp.where(xp.isnan(fill), -X.origin.sum(axis=0), fill)[None]
    return ImputeFit(fill[0] + X.origin.sum(axis=0), evolve(X, values=fill))


@over_rows()
def _filled(X: Dense, fill: Array) -> Dense:
    return evolve(X, values=xp.where(xp.isnan(X.values), fill, X.values))
