"""One basis in which a Gram matrix and a diagonal penalty are both diagonal.

In it, curvature * gram + strength * penalty is inverted for any two numbers at no cost.
"""

import jax.numpy as jnp
from jax import Array

from jaxml._runtime import divide, epsilon, loop
from jaxml._runtime.linalg import add_diagonal, einsum, inverse_root, matmul
from jaxml._runtime.pytree import frozen


@frozen
class Spectrum:
    basis: Array  # (p, p) B
    data: Array  # (p,) the diagonal of B' gram B
    penalty: Array  # (p,) the diagonal of B' diag(penalty) B


def _spectrum(basis: Array, data: Array, penalty: Array) -> Spectrum:
    return Spectrum(basis, data, jnp.sum(penalty[:, None] * basis**2, axis=0))


def from_gram(gram: Array, penalty: Array, pivot: Array, alone: bool = False) -> Spectrum:
    """Most accurate for strengths near `pivot`. NaN if the matrix is singular at that strength.

    For that strength `alone`, only the sum of the two has to be diagonal, which is much cheaper.
    """
    whiten = inverse_root(add_diagonal(gram, pivot * penalty))
    if alone:
        return _spectrum(whiten.T, jnp.ones_like(penalty), 0 * penalty)
    data, rotation = jnp.linalg.eigh(einsum("ik,jk->ij", matmul(whiten, gram), whiten))
    return _spectrum(einsum("ki,kj->ij", whiten, rotation), jnp.maximum(data, 0), penalty)


def from_root(
    root: Array, penalty: Array, pivot: Array, rounding: float, noise: Array
) -> tuple[Spectrum, Array, Array]:
    """From R with gram = R'R, which does not square the condition number. Also returns R B, and
    whether the rank is in doubt.

    Directions in which R is below `rounding` times its norm, or below the `noise` in X itself,
    count as exactly null.
    """
    p = root.shape[1]
    # Where the data leave a choice, even a faint penalty decides it. So it must not round away.
    faintest = penalty.min(initial=jnp.inf, where=penalty > 0)
    pivot = jnp.clip(1e-6 / faintest, pivot, 1e14 * pivot)
    # The larger rows go first, which keeps Householder reflections accurate for the smaller.
    stacked = jnp.vstack([jnp.diag(jnp.sqrt(pivot * penalty)), root])
    lengths = jnp.sqrt(1 + pivot * penalty)
    left, values, right = jnp.linalg.svd(stacked / lengths[None, :], full_matrices=False)
    kept = values > jnp.maximum(rounding * values[0], noise)
    whiten = right.T * jnp.where(kept, 1 / values, 0)[None, :] / lengths[:, None]
    # A pivot makes the basis orthogonal to the null directions in the penalty's own measure.
    whiten = least_penalised(whiten, right.T, ~kept & (pivot == 0), penalty, noise + rounding)
    images, cosines, rotation = jnp.linalg.svd(
        jnp.where(kept[None, :], left[p:], 0), full_matrices=False
    )
    basis = einsum("ik,jk->ij", whiten, rotation)
    singular = divide(cosines, jnp.linalg.norm(basis, axis=0))
    singular = jnp.where(pivot == 0, values[: len(cosines)], singular)
    real = (cosines > 8 * epsilon() * cosines[0]) & (singular > jnp.maximum(rounding, noise))
    cosines = jnp.where(real, cosines, 0)
    unclear = is_unclear(jnp.where(singular > 100 * rounding * values[0], singular, jnp.inf), noise)
    return _spectrum(basis, cosines**2, penalty), images * cosines[None, :], unclear


def is_unclear(singular_values: Array, noise: Array) -> Array:
    """Whether values lie close to the `noise` on both sides. Those below it are then as likely to
    be real as to come from dependent columns."""
    lost = singular_values <= noise
    return lost.any() & (~lost & (singular_values < 1e4 * noise)).any()


def least_penalised(
    vectors: Array, directions: Array, null: Array, penalty: Array, noise: Array
) -> Array:
    """Each column of `vectors`, moved along the `null` ones of the orthonormal `directions` to
    where its L2 `penalty` is least. That is the limit of ever smaller strengths."""
    directions = jnp.where(null[None], directions, 0)
    # A heavy penalty would magnify the noise in a column that has no part in any dependence.
    involved = jnp.linalg.norm(directions, axis=1) > 100 * noise
    roots = jnp.where(involved, jnp.sqrt(penalty), 0)[:, None]

    def move(vectors: Array) -> Array:
        steps = jnp.linalg.lstsq(roots * directions, roots * vectors)[0]
        return vectors - matmul(directions, steps)

    uneven = roots.max() > (1 + 1e-6) * roots.min(initial=jnp.inf, where=involved[:, None])
    return loop.when(uneven, move, vectors)


def gains_at(spectrum: Spectrum, strengths: Array) -> Array:
    """1 / (data + strength * penalty) as (..., p), and zero in null directions."""
    shape = (1,) * strengths.ndim + (-1,)
    data, penalty = spectrum.data.reshape(shape), spectrum.penalty.reshape(shape)
    return jnp.where(data == 0, 0, divide(1, data + strengths[..., None] * penalty))
