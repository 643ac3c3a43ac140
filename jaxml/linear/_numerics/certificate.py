"""How far a point can be from the optimum of loss(u) + l1 . |u| + l2 . u^2 / 2.

A small subgradient alone proves little: along a direction in which the columns nearly cancel, the
objective can fall a long way at a slope that rounding hides. So the residual also holds a bound on
the duality gap, in which large coefficients excuse nothing.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._runtime import AnyArray, divide, epsilon, float_dtype, xp
from jaxml._runtime.linalg import add_diagonal, inverse_root, matmul
from jaxml._runtime.pytree import frozen
from jaxml.linear._numerics.limits import Limits, default_tol, steepest

GAP_PER_TOL = 10
"""At a residual of `tol`, the objective is within this many times `tol` of its least value."""


@frozen
class Evidence:
    """What a solver knows at u. Vectors have the shape of u, or broadcast to it. The other fields
    have its leading axes, which run over problems."""

    u: Array
    gradient: Array  # of the loss
    l1: Array | None
    l2: Array
    floor: Array  # The loss's Hessian is at least this diagonal.
    loss: Array
    spread: Array  # the root mean square of the loss's derivative
    curvature: Array  # the mean of its second derivative

    def _total(self, values: Array) -> Array:
        return values.sum(axis=tuple(range(self.loss.ndim, self.u.ndim)))

    def _largest(self, values: Array) -> Array:
        return values.max(axis=tuple(range(self.loss.ndim, self.u.ndim)))

    def _each(self, value: Array) -> Array:
        return jnp.expand_dims(value, range(self.loss.ndim, self.u.ndim))

    @property
    def size(self) -> Array:
        return jnp.sqrt(self._total(self.u**2))

    @property
    def slope(self) -> Array:
        return jnp.abs(steepest(self.u, self.gradient + self.l2 * self.u, self.l1))

    def stationarity(self) -> Array:
        """The largest subgradient, without units."""
        largest = self._largest(self.slope)
        share = divide(largest, yardstick(self.spread, self.curvature, self.size), jnp.inf)
        return jnp.where(largest == 0, 0, share)

    def gap(self, limits: Limits, doubt: Array | None = None) -> Array:
        """A bound on the share of the objective that is still to be gained. Each entry of the
        gradient may be wrong by `doubt`."""
        slope = self.slope
        if float_dtype() == np.float64:
            excused = negligible(self.spread, self.curvature, self.size, limits)
            slope = jnp.maximum(slope - self._each(excused), 0)
        elif doubt is not None and self.l1 is not None:
            pull = jnp.abs(self.gradient) - self.l1
            slope = jnp.maximum(jnp.where(self.u == 0, pull, slope) + self._each(doubt), 0)

        # The second form leaves out a constant that a user's loss may have.
        loss = jnp.minimum(jnp.abs(self.loss), self.spread**2 / (2 * self.curvature))
        lasso = 0 * loss if self.l1 is None else self._total(self.l1 * jnp.abs(self.u))
        objective = loss + lasso + self._total(self.l2 * self.u * self.u) / 2
        objective = jnp.maximum(objective, jnp.finfo(loss.dtype).tiny)

        # Against a curvature h, a slope g gains g^2 / 2h.
        unit, curvature = self._each(objective**-0.5), jnp.maximum(self.floor, self.l2)
        by_curvature = jnp.where(slope == 0, 0, (slope * unit) ** 2 / (2 * curvature))
        if self.l1 is None:
            return self._total(by_curvature)
        # Shrinking the dual point by this share brings it inside the L1 term's box.
        outside = jnp.where(slope == 0, 0, slope / self.l1)
        by_duality = outside * (
            self._each(lasso / objective) + outside * self._each(loss / objective)
        )
        by_duality = jnp.where(self.l1 > 0, by_duality, jnp.inf)
        # One shrinkage serves all columns, while curvature's gains add up.
        curved = by_curvature * (self.u.size // self.loss.size) <= by_duality
        mixed = self._total(jnp.where(curved, by_curvature, 0))
        mixed += self._largest(jnp.where(curved, 0, by_duality))
        return jnp.fmin(mixed, self._total(by_curvature))

    def residual(self, limits: Limits, doubt: Array | None = None) -> Array:
        """What `tol` bounds. NaN after any overflow."""
        residual = jnp.maximum(self.stationarity(), self.gap(limits, doubt) / GAP_PER_TOL)
        return jnp.where(jnp.isfinite(self.size + self.loss), residual, jnp.nan)


def yardstick(spread: Array, curvature: Array | float, size: Array) -> Array:
    """What a subgradient is measured against, at coefficients whose norm is `size`.

    With columns of unit variance, a gradient over the root mean square `spread` of the loss's
    derivative is the correlation of a column with the residuals, which has no units. The second
    term is what rounding u leaves of the gradient, and matters only when the fit is nearly exact.
    """
    return spread + 4 * epsilon() / default_tol() * curvature * size


def negligible(spread: Array, curvature: Array | float, size: Array, limits: Limits) -> Array:
    """A slope that comes of rounding alone: in the sums, or when X was stored. No solver can do
    better than float64 does at this slope, so there it counts as zero."""
    return 32 * epsilon() * (spread + curvature * size) + limits.blur * spread


def curvature_floor(matrix: Array) -> Array:
    """A diagonal (..., p) that a rounded Gram matrix or Hessian is sure to exceed.

    By Cauchy and Schwarz that is 1 / (p times the inverse's diagonal). It is zero for columns that
    depend on others, as far as this precision can tell.
    """
    p = matrix.shape[-1]
    rounding = (30 + p) * epsilon() * jnp.diagonal(matrix, axis1=-2, axis2=-1)
    root = inverse_root(add_diagonal(matrix, rounding))
    inflation = jnp.sum(root**2, axis=-2)
    # The share of the inflation that would grow without bound if the rounding were not added.
    limited = jnp.sum(matmul(root.mT, root) ** 2 * rounding[..., None], axis=-2) / inflation
    return jnp.where(limited < 0.2, 1 / (p * inflation), 0)


def assumed_floor(l1: AnyArray | None, l2: AnyArray) -> AnyArray:
    """In place of `curvature_floor`, where there is no matrix. The intercept, which is last, is
    orthogonal to the centred columns. Others without a penalty get what this precision resolves."""
    p = l2.shape[-1]
    free = (l2 if l1 is None else l1 + l2) == 0
    last = np.broadcast_to(np.arange(p) == p - 1, (1,) * (l2.ndim - 1) + (p,))
    return xp.where(last, 1e-2, xp.where(free, epsilon() / 10, 0)).astype(l2.dtype)
