"""Filling in missing numbers."""

from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxml._core.arrays import AnyArray, divide
from jaxml._core.data import Data
from jaxml._core.design import Dense
from jaxml._core.gaps import as_gappy
from jaxml._core.kernels import kernel
from jaxml._core.pytree import evolve, frozen, static
from jaxml._model import Fit, Step


@frozen
class ImputeFit(Fit):
    """`fill` (p,) replaces what is missing. `placed` holds it about the data's origin."""

    fill: Array
    placed: Dense

    def _transform(self, X: Any) -> Dense:
        return _filled(as_gappy(X, self.placed)[0], self.placed)


@frozen
class Impute(Step):
    """Replaces NaN, None and null by the weighted "mean" or "median" of the column's training rows.

    A column that is missing from all of those becomes constant.
    """

    strategy: str = static(default="mean")

    def __post_init__(self) -> None:
        if self.strategy not in ("mean", "median"):
            raise ValueError(f'strategy must be "mean" or "median", not {self.strategy!r}.')

    def _features(self, X: Any, weights: AnyArray) -> tuple[Any, AnyArray]:
        return as_gappy(X)

    def _conversion(self) -> Hashable:
        return "gappy"

    def _fit(self, data: Data, key: Array | None) -> ImputeFit:
        return _measure(data.X, data.weights, strategy=self.strategy)


@kernel
def _measure(X: Dense, weights: Array, *, strategy: str) -> ImputeFit:
    values = jnp.where(weights[:, None] > 0, X.values, jnp.nan)
    weights = jnp.where(jnp.isnan(values), 0, weights[:, None])
    total = weights.sum(axis=0, keepdims=True)
    if strategy == "mean":  # From a real value, a constant column stays exactly constant.
        anchor = jnp.take_along_axis(values, weights.argmax(axis=0)[None], 0)
        fill = anchor + (divide(weights, total) * jnp.nan_to_num(values - anchor)).sum(axis=0)[None]
    else:
        order = jnp.argsort(values, axis=0)
        below = jnp.cumsum(jnp.take_along_axis(weights, order, 0), axis=0)
        slack = jnp.finfo(below.dtype).eps * below[-1:]
        middles = [(below >= below[-1:] / 2 + side).argmax(axis=0) for side in (-slack, slack)]
        fill = jnp.take_along_axis(values, jnp.take_along_axis(order, jnp.stack(middles), 0), 0)
        fill = fill.mean(axis=0, keepdims=True)
    # The origin comes from all rows, so a column with no value gets 0 in the user's units.
    fill = jnp.where(total > 0, fill, -X.origin.sum(axis=0)[None])
    return ImputeFit(fill[0] + X.origin.sum(axis=0), evolve(X, values=fill))


@kernel
def _filled(X: Dense, fill: Dense) -> Dense:
    return evolve(X, values=jnp.where(jnp.isnan(X.values), fill.values, X.values))
