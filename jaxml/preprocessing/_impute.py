"""Filling in missing numbers."""

from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxml._core import loop
from jaxml._core.arrays import AnyArray, divide
from jaxml._core.data import Data
from jaxml._core.design import Dense
from jaxml._core.gaps import as_gappy
from jaxml._core.kernels import kernel
from jaxml._core.linalg import matmul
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
        measure = _means if self.strategy == "mean" else _medians
        return _as_fit(data.X, measure(data.X.values, data.weights))


@kernel
def _means(values: Array, weights: Array) -> Array:
    present = ~jnp.isnan(values) & (weights > 0)[:, None]
    shares = weights / weights.sum()
    total = matmul(shares, present.astype(shares.dtype))

    def mean(anchor: Array) -> Array:
        return anchor + divide(matmul(shares, jnp.where(present, values - anchor[None], 0)), total)

    # The second pass mends the first, so that a constant column stays exactly constant.
    return jnp.where(total > 0, mean(mean(jnp.zeros_like(total))), jnp.nan)


@kernel
def _medians(values: Array, weights: Array) -> Array:
    """By bisection on the bits of a float, since XLA sorts slowly."""
    bits = jnp.iinfo(f"int{8 * values.dtype.itemsize}")

    def flipped(number: Array) -> Array:
        """Between a float's bits and integers in the floats' order."""
        return jnp.where(number < 0, number ^ bits.max, number)

    def median(column: Array) -> Array:
        own = jnp.where(jnp.isnan(column), 0, weights)
        ranks = flipped(lax.bitcast_convert_type(lax.stop_gradient(column), bits.dtype))
        half, slack = own.sum() / 2, jnp.finfo(own.dtype).eps * own.sum()

        def up_to(rank: Array) -> Array:
            return matmul(own, (ranks <= rank).astype(own.dtype))

        def narrow(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (ends[0] >> 1) + (ends[1] >> 1) + (ends[0] & ends[1] & 1)
            enough = up_to(middle) >= half - slack
            return jnp.where(enough, ends[0], middle + 1), jnp.where(enough, middle, ends[1])

        ends = jnp.array(bits.min, bits.dtype), jnp.array(bits.max, bits.dtype)
        rank = lax.fori_loop(0, bits.bits, narrow, ends)[1]
        lower, upper = (
            column.min(initial=jnp.inf, where=(own > 0) & side)
            for side in (ranks >= rank, ranks > rank)
        )
        middle = jnp.where(up_to(rank) < half + slack, lower / 2 + upper / 2, lower)
        return jnp.where(half > 0, middle, jnp.nan)

    return loop.over(median, values.T)


@kernel
def _as_fit(X: Dense, fill: Array) -> ImputeFit:
    # The origin comes from all rows, so a column with no value gets 0 in the user's units.
    fill = jnp.where(jnp.isnan(fill), -X.origin.sum(axis=0), fill)[None]
    return ImputeFit(fill[0] + X.origin.sum(axis=0), evolve(X, values=fill))


@kernel
def _filled(X: Dense, fill: Dense) -> Dense:
    return evolve(X, values=jnp.where(jnp.isnan(X.values), fill.values, X.values))
