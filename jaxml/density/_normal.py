"""The normal distribution, by the method of moments."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._inputs import checks, features
from jaxml._inputs.data import Data
from jaxml._inputs.features import as_dense_design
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
    loop,
    readable,
    surely,
    xp,
)
from jaxml._runtime.linalg import cholesky, einsum, inverse_root, matmul, root_noise
from jaxml._runtime.placement import placed
from jaxml._runtime.precision import own_precision, require_unharmed
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml._runtime.status import Code, Status, explain
from jaxml._runtime.threads import serial_lapack
from jaxml.extend import Features, Fit, Model
from jaxml.extend._fit import read_like
from jaxml.typing import Matrix, Scalar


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
        if surely(xp.any(self.status.code)):
            raise ValueError(f"There is no density: {explain(self.status.code)}.")
        checks.require_dense(X, "X")
        require_unharmed(_is_regular(*readable((self.scale, self.root))))
        design = features.as_design_like(X, self.origin, self.feature_names)
        with serial_lapack(len(self.mean)):
            return jax.block_until_ready(_log_density(self, design))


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


@compiled
def _with_root(moments: Moments) -> tuple[Moments, Array]:
    """From a Gram matrix, and whether the columns are so correlated that they need QR."""
    inflation = jnp.sum(inverse_root(moments.matrix) ** 2, axis=0) * moments.squares
    return evolve(moments, matrix=cholesky(moments.matrix).T), ~(inflation.max() < 100)


@compiled
def _as_fit(moments: Moments, frame: Dense, ridge: Array, valid: Array, noise: float) -> NormalFit:
    valid &= ridge >= 0
    centre = jnp.where(valid, moments.mean / frame.gain, jnp.nan)
    scale = jnp.where(
        valid,
        jnp.hypot(jnp.sqrt(moments.squares / moments.total) / frame.gain, ridge**0.5),
        jnp.nan,
    )
    covariance, root, singular = scale**2, None, (scale == 0).any()
    if len(moments.matrix):
        rows = jnp.vstack(
            [
                moments.matrix / (moments.total**0.5 * frame.gain[None]),
                ridge**0.5 * jnp.eye(len(scale)),
            ]
        )
        covariance = jnp.where(valid, einsum("ki,kj->ij", rows, rows), jnp.nan)
        root = jnp.linalg.qr(divide(rows, scale[None]), mode="r")
        singular |= jnp.abs(root.diagonal()).min() <= noise
    code = jnp.select([~valid, singular], [Code.INVALID_INPUT.value, Code.SINGULAR.value], 0)
    mean, status = frame.origin.sum(axis=0) + centre, Status(code.astype(jnp.int32))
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


@compiled
def _log_density(fit: NormalFit, X: Design) -> Array:
    z, logs = (X.columns() - fit.centre[None]) / fit.scale[None], jnp.log(fit.scale)
    if fit.root is not None:
        z = matmul(z, jax.lax.linalg.triangular_solve(fit.root, jnp.eye(len(logs), dtype=z.dtype)))
        logs += jnp.log(jnp.abs(fit.root.diagonal()))
    values = -(jnp.sum(z**2, axis=1) + len(logs) * float(np.log(2 * np.pi))) / 2 - logs.sum()
    return jnp.where(fit.converged & _is_regular(fit.scale, fit.root), values, jnp.nan)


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
