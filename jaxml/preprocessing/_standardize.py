"""Centring and scaling."""

from typing import ClassVar

import numpy as np
from jax import Array

from jaxml._inputs import checks
from jaxml._inputs.data import Data
from jaxml._inputs.features import as_dense_design, as_design_like
from jaxml._operators.applying import over_rows
from jaxml._operators.design import Dense, Design
from jaxml._runtime import host, xp
from jaxml._runtime.primitives import unfolded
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
        design = as_design_like(X, self.origin, self.feature_names)
        return evolve(_standardized(design, self.centre, self.scale), names=self.feature_names)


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


@host.light(lambda X, *_: X.cells)
def _measure(X: Dense, weights: Array, valid: Array) -> StandardizeFit:
    weights = unfolded(weights)
    shares = (weights / weights.sum())[None]
    # Starting from a real row keeps the deviations of a constant column exactly zero.
    anchor = X.rows(shares.argmax()[None])
    centre = anchor + X.moments(shares, anchor)[0]
    centre, variance = centre[0], xp.where(valid, X.moments(shares, centre)[1][0], np.nan)
    scale = xp.where(variance == 0, 1, xp.sqrt(xp.where(variance == 0, 1, variance)) / X.gain)
    centre, variance = centre / X.gain, variance / X.gain / X.gain
    return StandardizeFit(
        X.origin.sum(axis=0) + centre, variance, scale, X.origin, centre, feature_names=X.names
    )


@over_rows()
def _standardized(X: Design, centre: Array, scale: Array) -> Design:
    values = (X.columns() - centre[None]) / scale[None]
    return evolve(X, **vars(Dense.of(values)))
