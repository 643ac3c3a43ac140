"""Centring and scaling."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxml._inputs import checks
from jaxml._inputs.data import Data
from jaxml._inputs.features import as_dense_design, as_design_like
from jaxml._operators.design import Dense, Design
from jaxml._runtime import compiled
from jaxml._runtime.pytree import evolve, frozen
from jaxml.extend import Features, Fit, Step
from jaxml.typing import Matrix


@frozen
class StandardizeFit(Fit):
    """Transforms X to (X - mean) / scale.

    Attributes:
        mean: (p,), weighted.
        variance: (p,), weighted; the divisor is the sum of the weights.
        scale: The standard deviation, or 1 for a constant column.
        origin: (2, p) a point among the data, as a high and a low part.
        centre: (p,) the mean less `origin`. The parts keep the digits of a large offset.

    >>> import jaxml
    >>> fit = jaxml.fit(Standardize(), [[1.0], [5.0]])
    >>> print(fit.mean, fit.scale)
    [3.] [2.]
    """

    mean: Array
    variance: Array
    scale: Array
    origin: Array
    centre: Array

    def transform(self, X: Matrix) -> Design:
        checks.require_dense(X, "X")
        return _standardized(as_design_like(X, self.origin, self.feature_names), self)


@frozen
class Standardize(Step):
    """Gives each column mean 0 and variance 1 on the training rows. A constant becomes 0.

    >>> import jaxml
    >>> fit = jaxml.fit(Standardize(), [[1.0], [5.0]])
    >>> jaxml.transform(fit, [[1.0], [7.0]]).tolist()
    [[-1.0], [2.0]]
    """

    sees: ClassVar = "all rows"

    @property
    def features(self) -> Features:
        return as_dense_design

    def fit(self, data: Data, key: Array | None) -> StandardizeFit:
        return _measure(data.X, data.weights, data.valid)


@compiled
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


@compiled
def _standardized(X: Design, fit: StandardizeFit) -> Design:
    values = (X.columns() - fit.centre[None]) / fit.scale[None]
    return evolve(X, **vars(Dense.of(values)) | {"names": fit.feature_names})
