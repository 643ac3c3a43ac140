"""Principal component analysis."""

import dataclasses
from functools import partial
from typing import ClassVar

import numpy as np
from jax import Array

from jaxml._inputs import checks, features
from jaxml._inputs.data import Data
from jaxml._inputs.points import as_points
from jaxml._inputs.sparse_input import as_stored
from jaxml._operators.applying import over_rows, work
from jaxml._operators.design import Design
from jaxml._operators.sparse import Sparse
from jaxml._runtime import (
    AnyArray,
    as_float,
    divide,
    epsilon,
    host,
    loop,
    on_device,
    readable,
    surely,
    void,
    xp,
)
from jaxml._runtime.linalg import matmul
from jaxml._runtime.placement import placed
from jaxml._runtime.precision import own_precision, require_unharmed
from jaxml._runtime.primitives import inner
from jaxml._runtime.pytree import frozen, static
from jaxml._runtime.status import Code, Status
from jaxml._runtime.threads import serial_lapack
from jaxml.decomposition import _axes
from jaxml.extend import Features, Fit, Step
from jaxml.typing import Matrix

_LARGEST_EXACT = 2048  # rows and columns, past which a few components are found by iteration


@frozen
class PCAFit(Fit):
    """Principal components. `transform` gives the scores (X - mean) @ components.T / scale.

    Attributes:
        components: (k, p), orthonormal. Each one's largest entry is positive.
        explained_variance: (k,), falling. The divisor is one less than the number of rows.
        explained_variance_ratio: Its share of the variance in all directions.
        mean: (p,).
        origin: (2, p) a point among the data, as a high and a low part.
        centre: (p,) the mean less `origin`. The parts keep the digits of a large offset.
        scale: (k,) what `transform` divides by: 1, or if whitening the standard deviation. A
            direction with no variance then has a scale of 0, and scores of 0.
        status: How the solver ended.
        iterations: The randomised solver's passes; 0 for the exact one.

    >>> import jaxml
    >>> fit = jaxml.fit(PCA(1), [[0, 0], [3, -4], [6, -8]])
    >>> print(fit.mean.round(2), fit.explained_variance.round(2))
    [ 3. -4.] [25.]
    """

    components: Array
    explained_variance: Array
    explained_variance_ratio: Array
    mean: Array
    origin: Array
    centre: Array
    scale: Array
    status: Status
    iterations: Array

    def transform(self, X: Matrix) -> Array:
        scale = readable(self.scale)
        if surely(scale == 1):
            scale = None
        else:
            require_unharmed(_is_resolved(scale))
        parts = self.components, self.centre, scale
        return on_device(features.by_row(_project, X, self, len(self.components), *parts))


@over_rows(lambda components, *_: len(components))
def _project(X: Design, components: Array, centre: Array, scale: Array | None) -> AnyArray:
    scores = X.times(components).T - matmul(components, centre)[None]
    return scores if scale is None else void(divide(scores, scale[None]), _is_resolved(scale))


def _is_resolved(scale: AnyArray) -> AnyArray:
    """A fit that was cast from float64 may whiten a direction that is now all rounding."""
    return ~((scale > 0) & (scale < epsilon() * scale[0])).any()


@placed
@own_precision
def inverse_transform(fit: PCAFit, scores: Matrix) -> Array:
    """The points, in the columns of X, that have these scores.

    Args:
        fit: The fit of a `PCA`.
        scores: (n, k), as `jaxml.transform` gives them.

    Returns:
        The points (n, p), which are (scores * scale) @ components + mean.

    >>> import jaxml
    >>> fit = jaxml.fit(PCA(1), [[0, 0], [3, -4], [6, -8]])
    >>> print(inverse_transform(fit, [[-5.0]]).round(2))
    [[ 6. -8.]]
    """
    scores = as_float(features.as_matrix(scores, None, len(fit.components)))
    checks.require_finite(scores, "scores")
    return on_device(_restore(scores, fit))


@host.light(lambda scores, fit: work(len(scores) * len(fit.mean), len(fit.scale)))
def _restore(scores: Array, fit: PCAFit) -> Array:
    return inner(scores * fit.scale[None], fit.components.T) + fit.mean[None]


@frozen
class PCA(Step):
    """The `k` directions of greatest variance; by default all of them. X may be sparse.

    Columns are centred but not scaled. A linear model after this step does not standardise unless
    it is told to. A grid over `k` costs one decomposition for each fold.

    Args:
        k: The number of components. By default the lesser of the numbers of rows and columns.
        whiten: Whether to give every score a variance of 1.
        solver: "exact", or "randomized", which needs a key. "auto" is randomised for wide sparse X
            and, given a key, for a few components of X with over 2,048 rows and columns.

    >>> import jaxml
    >>> print(jaxml.fit(PCA(1), [[0, 0], [3, -4], [6, -8]]).components.round(3))
    [[-0.6  0.8]]
    """

    k: int | None = static(default=None)
    _: dataclasses.KW_ONLY
    whiten: bool = static(default=False)
    solver: str = static(default="auto")
    sees: ClassVar = "all rows"
    takes_sparse: ClassVar = True
    common_unit: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.solver not in ("auto", "exact", "randomized"):
            raise ValueError(
                f'solver must be "auto", "exact" or "randomized", not {self.solver!r}.'
            )
        k = None if self.k is None else checks.as_count(self.k, "k")
        vars(self).update(k=k)

    @property
    def features(self) -> Features:
        return _as_points_or_sparse

    def fit(self, data: Data, key: Array | None) -> PCAFit:
        X, (n, p) = data.X, data.X.shape
        k = self.k or min(n, p)
        if k > min(n, p):
            raise ValueError(
                f"k is {k}, but X of shape {X.shape} has at most {min(n, p)} components."
            )
        wide_sparse = X.sparse and p > _LARGEST_EXACT
        few = key is not None and min(n, p) > max(_LARGEST_EXACT, 10 * k)
        if self.solver == "randomized" or (self.solver == "auto" and (wide_sparse or few)):
            if key is None or self.k is None:
                raise TypeError("The randomised PCA needs k, and key=jax.random.key(0).")
            return _as_fit(
                _axes.by_iteration(X, data.weights, key, k), data, self.whiten, epsilon() ** 0.5
            )
        if wide_sparse:
            raise ValueError(
                f"The exact PCA takes up to {_LARGEST_EXACT:,} sparse columns. Leave solver unset."
            )
        with serial_lapack(min(n, p)):
            wide = p > n and not X.sharded and (isinstance(X, Sparse) or not X.sparse)
            find = partial(_axes.by_rows if wide else _axes.by_covariance, X, data.weights, k=k)
            # Centring leaves the last of n variances at zero.
            axes, doubtful = find(by_qr=k == n)
            if k < n:
                axes = loop.when(doubtful, lambda _: find(by_qr=True)[0], axes)
            return _as_fit(axes, data, self.whiten, epsilon() * (4 + max(n / 1000, p) ** 0.5))


def _as_points_or_sparse(X: Matrix, weights: AnyArray | None) -> tuple[Design, AnyArray]:
    if isinstance(X, Design) and X.sparse:
        return X.for_device(), np.True_
    return as_stored(X) if checks.is_sparse(X) else as_points(X, weights)


def _as_fit(axes: _axes.Axes, data: Data, whiten: bool, noise: float) -> PCAFit:
    """A standard deviation below `noise` times the greatest is rounding."""
    axes, frame, weights, valid = readable((axes, data.X.frame(), data.weights, data.valid))
    gain, directions = frame.gain[0], axes.directions
    # Weights count as copies of rows, unless they add up to fewer than there are.
    rows = xp.maximum(weights.sum() * data.unit, (weights > 0).sum().astype(weights.dtype))
    variances = xp.where(axes.variances <= noise**2 * axes.variances[0], 0, axes.variances)
    deviations = xp.sqrt(variances * divide(rows, rows - 1)) / gain
    # Of entries that are equal but for rounding, the first decides the sign.
    sizes = abs(directions)
    leading = (sizes >= (1 - 1e-4) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    signs = xp.sign(directions[np.arange(len(leading), dtype=leading.dtype), leading])[:, None]
    code = xp.where(axes.converged, 0, Code.NOT_CONVERGED.value)
    code = xp.where(xp.isfinite(axes.total), code, Code.DIVERGED.value)
    with np.errstate(over="ignore"):
        explained = deviations**2
    return PCAFit(
        void(directions * signs, valid),
        void(explained, valid),
        void(divide(variances, axes.total), valid),
        frame.origin.sum(axis=0) + axes.mean / gain,
        frame.origin,
        axes.mean / gain,
        deviations if whiten else xp.ones_like(deviations),
        Status(void(code, valid, Code.INVALID_INPUT.value).astype(np.int32)),
        axes.passes,
        feature_names=frame.names,
    )
