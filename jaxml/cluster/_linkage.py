"""Hierarchical clustering."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxml._inputs import checks
from jaxml._inputs.indexes import aligned
from jaxml._inputs.offsets import gain_for
from jaxml._inputs.points import as_points, coordinates
from jaxml._inputs.rows import count_rows
from jaxml._operators import distances
from jaxml._runtime import AnyArray, as_float, blocks, either, float_dtype, host, readable, xp
from jaxml._runtime.known import is_known
from jaxml._runtime.placement import placed
from jaxml._runtime.primitives import inverse_order
from jaxml.cluster import _chain
from jaxml.typing import Vector

_METHODS = "single", "complete", "average", "ward"
_MOST_ROWS = 30_000  # with a matrix of distances, which then takes 3.4 GiB in float32
_MOST_FOR_WARD = 200_000


@aligned
@placed
def linkage(
    X: ArrayLike,
    method: str = "ward",
    *,
    precomputed: bool | None = None,
    sample_weight: Vector | None = None,
) -> AnyArray:
    """Hierarchical clustering: merge the two nearest clusters until one is left.

    The time is O(n²). The limit is 200,000 points for Ward's method and otherwise 30,000 rows.

    Args:
        X: Points (n, p), at Euclidean distances; or distances, either condensed as by SciPy's
            `pdist`, or square with `precomputed=True`.
        method: How far apart two clusters are: the least ("single"), greatest ("complete") or mean
            ("average") distance between their rows, or for "ward" the distance between their
            centroids times sqrt(2 a b / (a + b)), where a and b are their sizes.
        precomputed: Whether a square X holds distances. It must be given for one that could.
        sample_weight: Positive. For "average" and "ward", a row counts as that many copies.

    Returns:
        SciPy's linkage matrix (n - 1, 4), with the two nodes that each merge joins, its height and
            its number of rows. It is NumPy's float64, as SciPy's tools require, unless it is
            traced.

    >>> linkage([[0], [1], [5]], "single").tolist()
    [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 4.0, 3.0]]
    """
    if method not in _METHODS:
        raise ValueError(f"method must be one of {_METHODS}, not {method!r}.")
    condensed, n = np.ndim(X) == 1, count_rows(X)
    n = round((1 + (1 + 8 * n) ** 0.5) / 2) if condensed else n
    from_points = not (precomputed or condensed)
    most = _MOST_FOR_WARD if from_points and method == "ward" else _MOST_ROWS
    if not 2 <= n <= most:
        raise ValueError(
            f"This linkage takes from 2 to {most:,} rows, not {n:,}. For more, cluster the "
            "centres of KMeans."
        )
    matrix_bytes = 2 * n * n * float_dtype().itemsize
    if most == _MOST_ROWS:
        blocks.require_room(matrix_bytes, "The distances", "Use fewer rows")
    sizes, valid = checks.as_weights(sample_weight, n)
    valid &= checks.require(sizes > 0, sizes, "sample_weight", "be positive here")
    if from_points and precomputed is None and _could_be_distances(X, n):
        raise ValueError(
            "X is square and symmetric with zeros on its diagonal, as distances are. Pass "
            "precomputed=True if it holds distances, or precomputed=False if its rows are points."
        )
    if from_points:
        points, finite = as_points(X)
        rows, gain = coordinates(points), points.gain[0]
        if sample_weight is None and (tree := _by_scipy(rows, method)) is not None:
            tree[:, 2] /= np.asarray(gain)
            return tree
        # With many columns, it is quicker to keep the distances than to find them again.
        stored = rows.shape[1] > distances.UNROLLED and matrix_bytes <= blocks.working_bytes()
        if method == "ward" and not stored:
            unsorted = _chain.of_centroids(rows, as_float(sizes))
        else:
            unsorted = _chain.of_points(rows, as_float(sizes), method=method)
    else:
        values, finite = _as_distances(X, n)
        if sample_weight is None and (tree := _by_scipy(values, method, square=True)) is not None:
            return tree
        gain = gain_for(xp.frexp(values.max())[1], np.ones((), int))
        unsorted = _chain.of_distances(as_float(values * gain), as_float(sizes), method=method)
    merges, heights = readable(unsorted)
    heights = heights.astype(float)
    heights = (
        xp.sqrt(heights * checks.weight_unit(sample_weight)) if method == "ward" else heights
    ) / gain
    merges, heights = readable((merges, heights))
    order = xp.argsort(heights, stable=True)
    names = xp.concatenate([xp.arange(n), n + inverse_order(order)])
    columns = xp.sort(names[merges[:, :2]], axis=1), heights, merges[:, 2]
    tree = xp.column_stack([column.astype(float) for column in columns])[order]
    return xp.where(valid & finite, tree, np.nan)


def _by_scipy(X: AnyArray, method: str, *, square: bool = False) -> np.ndarray | None:
    """The tree of a few points, or of their `square` distances. None if there are many, or if two
    distances are equal: SciPy might break the tie otherwise than a traced call does."""
    if not host.suits(len(X) ** 2 * (1 if square else max(X.shape[1] / 16, 1)) / 2):
        return None
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import pdist, squareform

    X = np.asarray(X, float)
    pairs = squareform(X, checks=False) if square else pdist(X)
    ordered = np.sort(pairs)
    squarable = ordered[0] > 1e-150 and ordered[-1] < 1e150
    distinct = squarable and (ordered[:-1] < ordered[1:]).all()
    return hierarchy.linkage(pairs, method) if distinct else None


def _could_be_distances(X: ArrayLike, n: int) -> bool:
    if not is_known(X) or np.shape(X) != (n, n):
        return False
    try:
        return bool(_as_distances(X, n)[0].any())
    except ValueError:
        return False


def _as_distances(X: ArrayLike, n: int) -> tuple[AnyArray, AnyArray]:
    """A symmetric matrix, and whether it is valid."""
    values = readable(checks.as_numbers(X, "X"))
    if values.shape not in ((n, n), (n * (n - 1) // 2,)):
        raise ValueError(
            f"Distances must be square or condensed, but X has shape {values.shape}. For points "
            "with one column, use X.reshape(-1, 1)."
        )
    valid = checks.in_range(values, "X").all()
    if values.ndim == 1:
        from scipy.spatial.distance import squareform

        return either(squareform, lambda traced: _square(as_float(traced), n))(values), valid
    values = values.astype(float_dtype()) if values.dtype.kind != "f" else values
    slack = 1e-3 * values.max()
    valid &= checks.require(values - values.T <= slack, values, "X", "be symmetric")
    valid &= checks.require(
        values.diagonal() <= slack, values.diagonal(), "X's diagonal", "be zero"
    )
    return xp.maximum(values, values.T), valid


def _square(condensed: Array, n: int) -> Array:
    upper = jnp.zeros((n, n), condensed.dtype).at[jnp.triu_indices(n, 1)].set(condensed)
    return upper + upper.T
