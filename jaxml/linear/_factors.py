"""Ridge slopes for many targets, left as (gains * projections) @ basis.T."""

import jax.numpy as jnp
from jax import Array

from jaxml._operators.design import Design
from jaxml._runtime.linalg import einsum, matmul
from jaxml._runtime.pytree import frozen


@frozen
class Factors:
    """Multiplying them out would cost more than all the rest. An axis of fits may lead each."""

    basis: Array  # (p, r)
    gains: Array  # (candidates, 1 or targets, r)
    projections: Array  # (targets, r)
    centre: Array  # (p,) where the scores equal the level

    def rotated(self, X: Design, rows: Array) -> Array:
        """(rows, r)."""
        return X.times(self.basis.T, rows).T - matmul(self.centre, self.basis)[None]

    def squared_errors(self, rotated: Array, targets: Array, shares: Array) -> Array:
        """Each candidate's mean squared error, which is a quadratic in its gains. That saves a
        product for each. `targets` (rows, t) lack the level, and share their gains."""
        roots, gains = jnp.sqrt(shares)[:, None], self.gains[:, 0]
        rotated, targets = (jnp.where(roots > 0, roots * a, 0) for a in (rotated, targets))
        curvature = einsum("mi,mj->ij", rotated, rotated) * einsum(
            "ti,tj->ij", self.projections, self.projections
        )

        def from_errors(errors: Array, steps: Array) -> Array:
            slope = jnp.sum(rotated * matmul(errors, self.projections), axis=0)
            change = jnp.sum(steps * (matmul(steps, curvature) - 2 * slope[None]), axis=1)
            return jnp.sum(errors**2) + change

        # Expanded about zero it cancels, but finds a good candidate to expand about.
        anchor = gains[jnp.nanargmin(from_errors(targets, gains))][None]
        errors = targets - einsum("mr,tr->mt", rotated * anchor, self.projections)
        return jnp.maximum(from_errors(errors, gains - anchor), 0) / targets.shape[1]
