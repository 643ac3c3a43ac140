"""Least squares and ridge on tall dense X: one decomposition for each fold serves every strength
and target."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml import losses
from jaxml._inputs.data import Data
from jaxml._operators.design import Design
from jaxml._operators.moments import fold_moments
from jaxml._operators.split import Split
from jaxml._runtime import compiled, epsilon, loop, readable, xp
from jaxml._runtime.linalg import einsum, root_noise
from jaxml._runtime.status import Code
from jaxml.extend import Footprint
from jaxml.linear._factors import Factors
from jaxml.linear._numerics.spectrum import Spectrum, from_gram, from_root, gains_at
from jaxml.linear._objective import Objective, Scaling, Strengths, normal_equations, scaling
from jaxml.linear._solutions import Solutions
from jaxml.linear.solvers.protocol import can_form_gram, sizes

_LARGEST_ERROR = 3e-3  # Past this estimate even QR leaves fewer than three digits.


class Spectral:
    """Ridge regression (Hoerl and Kennard, 1970) by a generalised eigendecomposition, or by QR and
    an SVD where the Gram matrix has too few digits."""

    def accepts(self, objective: Objective, X: Design) -> bool:
        return not objective.has_l1 and objective.loss == losses.squared and can_form_gram(X)

    def footprint(self, objective: Objective, data: Data) -> Footprint:
        _, p, outputs = sizes(objective, data)
        candidate = p + outputs if objective.factored else p * outputs
        return Footprint(4 * p * (p + outputs), 4 * candidate)

    def solve_path(
        self, objective: Objective, data: Data, split: Split, strengths: Strengths
    ) -> Solutions:
        run = partial(_solve, objective, data, split, strengths.l2)
        quick = run(by_qr=False)
        if not objective.limits.final:  # The Gram matrix in float64 is quicker than QR, and better.
            return quick
        return loop.when(readable(quick.status).any(), lambda _: run(by_qr=True), quick)


@loop.staged
def _solve(
    objective: Objective, data: Data, split: Split, strengths: Array, *, by_qr: bool
) -> Solutions:
    n, p = data.X.shape
    y, weights = data.y.reshape(n, -1), objective.row_weights(data, split)
    moments = fold_moments(data.X, y, weights, split, "root" if by_qr else "gram")
    scale, rest = scaling(objective, moments, data.X.gain), objective.uncentred(moments)
    limits, noise = objective.limits, None
    if by_qr:
        root = moments.matrix / xp.sqrt(moments.total)[:, None, None]
        root = xp.concatenate([root, rest[:, None]], axis=1)
        matrix, targets = root[..., :p] * scale.inverse[:, None], root[..., p:]
        noise = root_noise(n, p), limits.noise
    else:
        matrix, targets = normal_equations(objective, moments, scale)

    def one_fold(fold: tuple[Array, Array, Scaling]) -> tuple[Array | Factors, Array]:
        return _shrink(*fold, strengths, noise, factored=objective.factored)

    slopes, error = loop.each(one_fold, (matrix, targets, scale), apart=128 <= p <= 1024)
    level = xp.repeat((moments.mean - rest)[:, None, p:], len(strengths), axis=1)
    if not objective.factored:
        level = level - einsum("fctp,fp->fct", slopes, scale.centre)
    finite = xp.isfinite(level).all(axis=2) & ~xp.isnan(error)
    allowed = _LARGEST_ERROR if by_qr else xp.minimum(10 * limits.tol, _LARGEST_ERROR)
    status = xp.where(error <= allowed, 0, Code.ILL_CONDITIONED.value)
    status = xp.where(finite, status, Code.DIVERGED.value).astype(np.int32)
    return Solutions(slopes, level, status, error, xp.zeros_like(status))


@compiled
def _shrink(
    matrix: Array,
    targets: Array,
    scale: Scaling,
    strengths: Array,
    noise: tuple[float, Array] | None,
    *,
    factored: bool,
) -> tuple[Array | Factors, Array]:
    """One fold's slopes and their rounding error. `matrix` is a root if `noise` is given."""
    if noise is None:
        spectrum = from_gram(matrix, scale.l2, strengths.max(), strengths.size == 1)
        images, unclear = spectrum.basis, jnp.zeros(len(strengths), bool)
    else:
        rounding, in_X = noise
        spectrum, images, unclear = from_root(matrix, scale.l2, strengths.max(), rounding, in_X)
        unclear &= strengths.min(axis=1) * scale.l2.max() < 1e3 * in_X**2
    projections, gains = einsum("it,ir->tr", targets, images), gains_at(spectrum, strengths)
    error = rounding_error(spectrum, strengths, gains, matrix if noise is None else None)
    error = jnp.where(unclear, 1, error) + 0 * projections.sum()
    basis = spectrum.basis * scale.inverse[:, None]
    if factored:
        return Factors(basis, gains, projections, scale.centre), error
    return einsum("ctr,pr->ctp", gains * projections[None], basis), error


def rounding_error(spectrum: Spectrum, strengths: Array, gains: Array, gram: Array | None) -> Array:
    """An estimate of the relative error of each candidate, from its largest variance inflation.
    `gram` is None if the spectrum came from a root."""
    squares = spectrum.basis**2 * (1 if gram is None else gram.diagonal()[:, None])
    condition = einsum("ctr,pr->ctp", gains, squares).max(axis=(1, 2)) * len(squares) ** 0.5
    if gram is None:
        return epsilon() * jnp.sqrt(condition)
    # Rounding in the eigenvalues is relative to the largest. None may be lost in it.
    least = (spectrum.data[None] + strengths.min(axis=1)[:, None] * spectrum.penalty[None]).min(1)
    return epsilon() * jnp.maximum(condition, spectrum.data.max() / least / 10)
