"""Centring and scaling."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxml._inputs import checks
from jaxml._inputs.data import Data
from jaxml._inputs.features import as_dense_design, as_design_like
from jaxml._operators.design import Dense
from jaxml._runtime import kernel
from jaxml._runtime.pytree import evolve, frozen
from jaxml.extend import Fit, Step
from jaxml.extend._model import Features


@frozen
class StandardizeFit(Fit):
    """Transforms X to (X - mean) / scale.

    Attributes:
        mean, variance: Weighted; the divisor is the sum of the weights.
        scale: The standard deviation, or 1 for a constant column.
        origin, centre: The mean in parts, which keeps the digits of a large offset.
    """

    mean: Array
    variance: Array
    scale: Array
    origin: Array
    centre: Array

    def transform(self, X: Any) -> Dense:
        checks.require_dense(X, "X")
        return _standardized(as_design_like(X, self.origin, self.feature_names), self)


@frozen
class Standardize(Step):
    """Gives each column mean 0 and variance 1 on the training rows. A constant becomes 0."""

    sees: ClassVar = "all rows"

    @property
    def features(self) -> Features:
        return as_dense_design

    def fit(self, data: Data, key: Array | None) -> StandardizeFit:
        return _measure(data.X, data.weights, data.valid)


@kernel
def _measure(X: Dense, weights: Array, valid: Array) -> StandardizeFit:
    weights = jax.lax.optimization_barrier(weights)  # XLA is slow to fold constant weights.
    shares = (weights / weights.sum())[None]
    # Starting from a real row keeps the deviations of a constant column exactly zero.
    anchor = X.rows(shares.argmax()[None])
    centre = anchor + X.moments(shares, anchor)[0]
    centre, variance = centre[0], jnp.where(valid, X.moments(shares, centre)[1][0], jnp.nan)
    scale = jnp.where(variance == 0, 1, jnp.sqrt(jnp.where(variance == 0, 1, variance)) / X.gain)
    centre, variance = centre / X.gain, variance / X.gain / X.gain
    return StandardizeFit(
        X.origin.sum(axis=0) + centre, variance, scale, X.origin, centre, feature_names=X.names
    )


@kernel
def _standardized(X: Any, fit: StandardizeFit) -> Dense:
    values = (X.columns() - fit.centre[None]) / fit.scale[None]
    return evolve(X, **vars(Dense.of(values)) | {"names": fit.feature_names})
