"""The search, in either metric."""

import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxml._inputs import checks
from jaxml._inputs.points import as_points, as_points_like, coordinates, root
from jaxml._operators import distances
from jaxml._runtime import AnyArray, divide, host, on_device, void, xp
from jaxml._runtime.placement import placed
from jaxml.typing import Matrix


def require_metric(metric: str) -> None:
    if metric not in ("euclidean", "cosine"):
        raise ValueError(f'metric must be "euclidean" or "cosine", not {metric!r}.')


@host.light(lambda X, side: X.size)
def _directions(X: Array, *, side: int) -> Array:
    """Unit rows, half of whose squared distance is the cosine distance. A row of zeros points along
    an axis that the other `side` never uses, and so is at distance 1 from all."""
    X = divide(X, xp.abs(X).max(axis=1, keepdims=True))
    lengths = root(xp.sum(X**2, axis=1, keepdims=True))
    spare = (lengths == 0) & (np.arange(2) == side)[None]
    return xp.hstack([divide(X, lengths), spare.astype(X.dtype)])


def search(
    queries: Array, X: Array, gain: AnyArray, k: int, metric: str, allowed: AnyArray | None = None
) -> tuple[Array, AnyArray]:
    """For points in one frame: distances in the user's units, and rows."""
    if metric == "cosine":
        queries, X = _directions(queries, side=0), _directions(X, side=1)
    squares, rows = distances.nearest(queries, X, k, allowed)
    return _in_units(squares, gain, metric=metric), rows


@host.light(lambda squares, gain, metric: squares.size)
def _in_units(squares: Array, gain: Array, *, metric: str) -> Array:
    return squares / 2 if metric == "cosine" else root(squares) / gain[0]


@placed
def nearest(
    queries: ArrayLike, X: Matrix, k: int, *, metric: str = "euclidean"
) -> tuple[Array, Array]:
    """Find the `k` rows of X that are nearest to each query, exactly.

    Args:
        queries: The points to search from, with the columns of X.
        X: The rows (n, p) to search among.
        k: The number of neighbours, at most n.
        metric: "euclidean", or "cosine" for one less the cosine of the angle. In that, a row of
            zeros is at distance 1 from all.

    Returns:
        The distances (queries, k), ascending, and those rows' numbers. Equally distant rows may
            come in either order.

    >>> distances, rows = nearest([[0.0, 0.0]], [[3, 4], [9, 9], [0, 1]], 2)
    >>> distances.tolist(), rows.tolist()
    ([[1.0, 5.0]], [[2, 0]])
    """
    require_metric(metric)
    points, valid = as_points(X, centre=metric == "euclidean")
    if (k := checks.as_count(k, "k")) > points.shape[0]:
        raise ValueError(f"k is {k}, but X has only {points.shape[0]} rows.")
    if points.names is None and np.shape(queries)[1:] != points.shape[1:]:
        raise ValueError(
            f"queries must have shape (rows, {points.shape[1]}), not {np.shape(queries)}."
        )
    gaps, rows = search(
        as_points_like(queries, points), coordinates(points), points.gain, k, metric
    )
    return on_device((void(gaps, valid), rows))
