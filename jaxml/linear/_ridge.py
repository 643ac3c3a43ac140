"""Least squares and ridge on tall dense X: one decomposition for each fold serves every strength
and target."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._core import loop
from jaxml._core.arrays import is_traced
from jaxml._core.data import Data
from jaxml._core.linalg import einsum
from jaxml._core.moments import Moments, fold_moments
from jaxml._core.split import Split
from jaxml._core.status import Code
from jaxml.linear._objective import Objective, normal_equations, scaling, uncentred
from jaxml.linear._solutions import Factors, Solutions
from jaxml.optimize import _spectrum
from jaxml.optimize._optimality import epsilon

_LARGEST_ERROR = 3e-3  # Past this estimate even QR leaves fewer than three digits.


def stays_factored(data: Data) -> bool:
    return not is_traced(data) and data.y.ndim == 2 and data.y.shape[1] > 8


def solve(objective: Objective, data: Data, split: Split, strengths: Array) -> Solutions:
    """`strengths` is (candidates, 1 or targets)."""
    factored = stays_factored(data) and not is_traced(objective, split, strengths)
    run = partial(_solve, objective, data, split, strengths, factored=factored)
    quick, doubtful = run(by_qr=False)
    return loop.when(doubtful, lambda _: run(by_qr=True)[0], quick)


@partial(jax.jit, static_argnames=("by_qr", "factored"))
def _solve(
    objective: Objective, data: Data, split: Split, strengths: Array, by_qr: bool, factored: bool
) -> tuple[Solutions, Array]:
    """The solutions, and whether rounding may have cost them more than the tolerance allows."""
    n, p = data.X.shape
    y, weights = data.y.reshape(n, -1), objective.row_weights(data, split)

    def one_fold(moments: Moments) -> tuple[Solutions, Array]:
        scale, rest = scaling(objective, moments, data.X.gain), uncentred(objective, moments)
        if by_qr:
            root = jnp.vstack([moments.matrix / jnp.sqrt(moments.total), rest])
            noise = epsilon() * (10 + np.sqrt(p + n / 1000))
            spectrum, images = _spectrum.from_root(
                root[:, :p] * scale.inverse[None, :], scale.l2, strengths.max(), noise
            )
            projections = einsum("it,ir->tr", root[:, p:], images)
        else:
            gram, products = normal_equations(objective, moments, scale)
            spectrum = _spectrum.from_gram(gram, scale.l2, strengths.max())
            projections = einsum("tp,pr->tr", products, spectrum.basis)
        gains = _spectrum.gains(spectrum, strengths)
        error = _rounding_error(spectrum, strengths, gains, by_qr)

        basis, level = spectrum.basis * scale.inverse[:, None], (moments.mean - rest)[p:]
        level = jnp.broadcast_to(level, (len(strengths), len(level)))
        slopes: Array | Factors = Factors(basis, gains, projections, scale.centre)
        if not factored:
            slopes = einsum("ctr,pr->ctp", gains * projections[None], basis)
            level -= einsum("ctp,p->ct", slopes, scale.centre)
        finite = jnp.isfinite(level + projections.sum()).all(axis=1) & ~jnp.isnan(error)
        status = jnp.where(error <= _LARGEST_ERROR, 0, int(Code.ILL_CONDITIONED))
        status = jnp.where(finite, status, int(Code.DIVERGED)).astype(jnp.int32)
        doubtful = ~(error <= 10 * objective.limits.tol) | (status > 0)
        return Solutions(slopes, level, status, error, jnp.zeros_like(status)), doubtful.any()

    moments = fold_moments(data.X, y, weights, split, "root" if by_qr else "gram")
    solutions, doubtful = loop.over(one_fold, moments)
    return solutions, doubtful.any()


def _rounding_error(
    spectrum: _spectrum.Spectrum, strengths: Array, gains: Array, by_qr: bool
) -> Array:
    """An estimate of the relative error of each candidate, from its largest variance inflation."""
    inflation = einsum("ctr,pr->ctp", gains, spectrum.basis**2).max(axis=(1, 2))
    condition = inflation * np.sqrt(len(spectrum.basis))
    if by_qr:
        return epsilon() * jnp.sqrt(condition)
    # Rounding in the eigenvalues is relative to the largest. None may be lost in it.
    least = (spectrum.data[None] + strengths.min(axis=1)[:, None] * spectrum.penalty[None]).min(1)
    return epsilon() * jnp.maximum(condition, spectrum.data.max() / least / 10)
