"""The normal distribution, by the method of moments."""

from typing import ClassVar

import jax
import numpy as np
from jax import Array

from jaxml._inputs import checks, features
from jaxml._inputs.data import Data
from jaxml._inputs.features import as_dense_design
from jaxml._operators.applying import over_rows
from jaxml._operators.design import Dense, Design
from jaxml._operators.moments import Form, Moments, fold_moments
from jaxml._operators.split import Split
from jaxml._runtime import (
    AnyArray,
    as_float,
    blocks,
    compiled,
    divide,
    epsilon,
    host,
    loop,
    on_device,
    possibly,
    readable,
    surely,
    void,
    xp,
)
from jaxml._runtime.linalg import einsum, matmul, root_noise
from jaxml._runtime.placement import placed
from jaxml._runtime.precision import own_precision, require_unharmed
from jaxml._runtime.primitives import inner, triangle, upper_inverse, upper_root
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml._runtime.status import Code, Status, explain
from jaxml._runtime.threads import serial_lapack
from jaxml.extend import Features, Fit, Model
from jaxml.extend._fit import read_like
from jaxml.typing import Matrix, Scalar

_LOG_2PI = float(np.log(2 * np.pi))


@frozen
class NormalFit(Fit):
    """A normal distribution, for `log_density` and `sample`.

    Attributes:
        mean: (p,).
        covariance: (p, p), or its diagonal (p,). The divisor is the sum of the weights.
        status: "singular" if the rows lie in a subspace. There are then samples but no density.
        origin: (2, p) a point among the data, as a high and a low part.
        centre: (p,) the mean less `origin`. The parts keep the digits of a large offset.
        scale: (p,) the standard deviations.
        root: R with R'R the correlations; None if diagonal.

    >>> import jaxml
    >>> fit = jaxml.fit(Normal(), [[1.0], [5.0]])
    >>> print(fit.scale.round(2), fit.status)
    [2.] converged
    """

    mean: Array
    covariance: Array
    status: Status
    origin: Array
    centre: Array
    scale: Array
    root: Array | None

    def log_density(self, X: Matrix) -> Array:
        code, scale, root = readable((self.status.code, self.scale, self.root))
        if surely(code != 0):
            raise ValueError(f"There is no density: {explain(code)}.")
        checks.require_dense(X, "X")
        usable = require_unharmed(_is_regular(scale, root)) & (code == 0)
        with serial_lapack(len(scale)):
            outputs, parts = 1 if root is None else len(root), (self.centre, scale, root, usable)
            values = on_device(features.by_row(_log_density, X, self, outputs, *parts))
            return jax.block_until_ready(values)


@frozen
class Normal(Model):
    """The weighted mean and covariance of the rows.

    Args:
        diagonal: Whether to treat the columns as independent.
        ridge: A variance to add in every direction, which makes a singular covariance usable.

    >>> import jaxml
    >>> fit = jaxml.fit(Normal(), [[1.0], [5.0]])
    >>> print(fit.mean.round(2), fit.covariance.round(2))
    [3.] [[4.]]
    """

    diagonal: bool = static(default=False)
    ridge: Scalar = 0.0
    sees: ClassVar = "all rows"

    def __post_init__(self) -> None:
        vars(self).update(ridge=checks.as_scalar(self.ridge, "ridge"))
        checks.in_range(self.ridge, "ridge")

    @property
    def features(self) -> Features:
        return as_dense_design

    @property
    def targets(self) -> None:
        return None

    def fit(self, data: Data, key: Array | None) -> NormalFit:
        n, p = data.X.shape
        if not self.diagonal:
            blocks.require_room(32 * p * p, "A full covariance", "Use diagonal=True")

        def measure(form: Form) -> Moments:
            return loop.take(fold_moments(data.X, None, data.weights, Split.whole(n), form), 0)

        with serial_lapack(p):
            moments = measure("diagonal" if self.diagonal else "gram")
            if not self.diagonal:
                moments, doubtful = _with_root(moments)
                moments = loop.when(doubtful, lambda _: measure("root"), moments)
            frame, ridge = data.X.frame(), as_float(self.ridge)
            return _as_fit(moments, frame, ridge, data.valid, root_noise(n, p))


@host.light(lambda moments: moments.matrix.size)
def _with_root(moments: Moments) -> tuple[Moments, Array]:
    """From a Gram matrix, and whether the columns are so correlated that they need QR."""
    root = upper_root(moments.matrix)
    inflation = (upper_inverse(root) ** 2).sum(axis=1) * moments.squares
    return evolve(moments, matrix=root), ~(inflation.max() < 100)


@host.light(lambda moments, *_: moments.matrix.size + moments.mean.size)
def _as_fit(moments: Moments, frame: Dense, ridge: Array, valid: Array, noise: float) -> NormalFit:
    valid = valid & (ridge >= 0)
    centre = void(moments.mean / frame.gain, valid)
    scale = void(xp.hypot(xp.sqrt(moments.squares / moments.total) / frame.gain, ridge**0.5), valid)
    covariance, root, singular = scale**2, None, (scale == 0).any()
    if len(moments.matrix):
        rows = moments.matrix / (moments.total**0.5 * frame.gain[None])
        if possibly(ridge != 0):
            rows = xp.vstack([rows, ridge**0.5 * np.eye(len(scale), dtype=scale.dtype)])
        covariance, root = void(inner(rows.T, rows.T), valid), divide(rows, scale[None])
        root = triangle(root) if len(root) > len(scale) else root
        singular |= abs(root.diagonal()).min() <= noise
    code = void(singular.astype(np.int32) * Code.SINGULAR.value, valid, Code.INVALID_INPUT.value)
    mean, status = frame.origin.sum(axis=0) + centre, Status(code)
    return NormalFit(
        mean, covariance, status, frame.origin, centre, scale, root, feature_names=frame.names
    )


@placed
@own_precision
def log_density(fit: Fit, X: Matrix) -> Array:
    """The log of the density at each row.

    For a normal distribution with mean m and covariance C, it is

        -((x - m)' C⁻¹ (x - m) + log det C + p log 2π) / 2

    Args:
        fit: A fit that has a density, such as that of `Normal`.
        X: The rows (n, p).

    Returns:
        The values (n,). A singular fit raises an error, or gives NaN if it is traced.

    >>> import jaxml
    >>> fit = jaxml.fit(Normal(), [[1.0], [5.0]])
    >>> print(log_density(fit, [[3.0], [5.0]]).round(2))
    [-1.61 -2.11]
    """
    return fit.log_density(read_like(fit, X))


@over_rows(lambda centre, scale, root, usable: 1 if root is None else len(root))
def _log_density(
    X: Design, centre: Array, scale: Array, root: Array | None, usable: Array
) -> Array:
    z, logs = (X.columns() - centre[None]) / scale[None], xp.log(scale)
    if root is not None:
        z, logs = matmul(z, upper_inverse(root)), logs + xp.log(abs(root.diagonal()))
    return void(-(einsum("np,np->n", z, z) + len(logs) * _LOG_2PI) / 2 - logs.sum(), usable)


def _is_regular(scale: AnyArray, root: AnyArray | None) -> AnyArray:
    """Whether it is in this precision, as a fit that was cast from float64 may not be."""
    regular = ((scale > 0) & (scale < np.inf)).all()
    return regular if root is None else regular & (abs(root.diagonal()).min() > epsilon())


@placed
@own_precision
def sample(fit: NormalFit, n: int, *, key: Array) -> Array:
    """Draw random rows from a fitted normal distribution.

    Args:
        fit: The fit of a `Normal`. It may be singular.
        n: The number of rows.
        key: A JAX random key.

    Returns:
        The rows (n, p).

    >>> import jaxml
    >>> fit = jaxml.fit(Normal(), [[1.0], [5.0]])
    >>> sample(fit, 3, key=jax.random.key(0)).shape
    (3, 1)
    """
    checks.require_key(key)
    return _sample(fit, key, n=checks.as_count(n, "n"))


@compiled
def _sample(fit: NormalFit, key: Array, *, n: int) -> Array:
    z = jax.random.normal(key, (n, len(fit.mean)), fit.mean.dtype)
    return fit.mean[None] + (z if fit.root is None else matmul(z, fit.root)) * fit.scale[None]
