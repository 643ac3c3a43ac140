"""k-means."""

import dataclasses
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from jaxml._inputs import checks, frames
from jaxml._inputs.by_name import ByName
from jaxml._inputs.data import Data
from jaxml._inputs.names import match
from jaxml._inputs.points import as_points, as_points_like, root
from jaxml._operators import distances
from jaxml._operators.design import Dense
from jaxml._runtime import as_float, host, loop, on_device, readable, surely, void, xp
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml._runtime.status import Code, Status, warn
from jaxml.cluster._lloyd import Clustering, lloyd, spread_out
from jaxml.extend import Features, Fit, Step
from jaxml.typing import Matrix


@frozen
class KMeansFit(Fit):
    """The centres that k-means found, and the cluster of each training row.

    `predict` gives each point's nearest centre, and `transform` its distance to every centre.

    Attributes:
        centers: (k, p).
        labels: (n,) of the training rows.
        inertia: The weighted sum of their squared distances to their centres.
        sizes: (k,) the weight in each cluster.
        status: How the best run ended.
        iterations: Its steps.
        placed: The centres about the data's origin, which keeps the digits of a large offset.

    >>> import jaxml
    >>> fit = jaxml.fit(KMeans(2, init=[[0], [5]]), [[0], [2], [9], [11]])
    >>> print(fit.inertia, fit.sizes, jaxml.predict(fit, [[8]]))
    4.0 [2. 2.] [1]
    """

    centers: Array
    labels: Array
    inertia: Array
    sizes: Array
    status: Status
    iterations: Array
    placed: Dense

    @property
    def empty(self) -> Array:
        """(k,) which clusters have no weight."""
        return self.sizes == 0

    def predict(self, X: Matrix) -> Array:
        squares, nearest = distances.nearest(as_points_like(X, self.placed), self.placed.values, 1)
        return on_device(xp.where(squares == squares, nearest, -1)[:, 0])

    def transform(self, X: Matrix) -> Array:
        return on_device(_to_centres(as_points_like(X, self.placed), self.placed))


@host.light(lambda points, centres: distances.work(points, centres.values))
def _to_centres(points: Array, centres: Dense) -> Array:
    return as_float(root(distances.between_rows(points, centres.values))) / centres.gain[0]


@frozen
class KMeans(Step):
    """`k` centres with the least weighted sum of squared distances from each row to its nearest.

    A cluster that falls empty takes the row that is furthest from its own centre. It stays empty,
    with a warning, only if there are fewer than `k` distinct rows.

    Args:
        k: The number of clusters.
        init: "k-means++", which needs a key, or the starting centres (k, p).
        restarts: How many k-means++ starts to run. The best is kept.
        max_iter: The most steps of Lloyd's iteration from each start.
        tol: Stop when no label changes, or when the centres' squared moves add up to less than this
            share of the columns' mean variance, and of the rows' mean squared distance.

    >>> import jaxml
    >>> fit = jaxml.fit(KMeans(2, init=[[0], [5]]), [[0], [2], [9], [11]])
    >>> fit.centers.tolist(), fit.labels.tolist()
    ([[1.0], [10.0]], [0, 0, 1, 1])
    """

    k: int = static()
    _: dataclasses.KW_ONLY
    init: Any = "k-means++"
    restarts: int = static(default=4)
    max_iter: int = static(default=300)
    tol: float = static(default=1e-4)
    sees: ClassVar = "all rows"

    def __post_init__(self) -> None:
        checked = {n: checks.as_count(getattr(self, n), n) for n in ("k", "restarts", "max_iter")}
        if not self.tol >= 0:
            raise ValueError(f"tol must be at least 0, not {self.tol}.")
        init = None  # A pytree cannot hold the name.
        if isinstance(self.init, str) and self.init != "k-means++":
            raise ValueError(f'init must be "k-means++" or an array of centres, not {self.init!r}.')
        if not isinstance(self.init, str | None):
            named = isinstance(self.init, ByName)
            names = self.init.names if named else frames.column_names(self.init)
            init = checks.as_wide(self.init.values if named else self.init, "init").copy()
            checks.require_finite(init, "init")
            if init.ndim != 2 or len(init) != self.k:
                raise ValueError(f"init must have shape ({self.k}, columns), not {init.shape}.")
            init = ByName(init, names) if names else init
        vars(self).update(checked, init=init)

    @property
    def features(self) -> Features:
        return as_points

    def fit(self, data: Data, key: Any) -> KMeansFit:
        X, limits = data.X, (as_float(self.tol), np.int32(min(self.max_iter, 1 << 30)))
        if self.k > X.shape[0]:
            raise ValueError(f"k is {self.k}, but X has only {X.shape[0]} rows.")
        init = self.init
        if isinstance(init, ByName):
            places = match(X.names or init.names, init.names, "init", "X has")
            init = init.values if places is None else init.values[:, places]
        if init is not None and init.shape[1] != X.shape[1]:
            raise ValueError(f"init has {init.shape[1]} columns, but X has {X.shape[1]}.")
        if self.init is None and key is None:
            raise TypeError("k-means++ draws random numbers. Pass key=jax.random.key(0).")

        def solve(exact: bool) -> tuple[Clustering, Array]:
            X, weights = jax.lax.stop_gradient((data.X, data.weights))
            if self.init is None:
                starts = spread_out(
                    X, weights, jax.random.split(key, self.restarts), k=self.k, exact=exact
                )
            else:
                starts = as_points_like(init, X)[None]
            plain = surely((data.weights == 0) | (data.weights == 1))
            return lloyd(X, weights, starts, *limits, exact=exact, plain=plain)

        clustering, doubtful = solve(False)
        return _as_fit(loop.when(doubtful, lambda _: solve(True)[0], clustering), data)


def _as_fit(best: Clustering, data: Data) -> KMeansFit:
    labels = best.labels
    given = (evolve(best, labels=None), data.X.frame(), data.valid, data.unit)
    best, frame, valid, unit = readable(given)
    gain = frame.gain[0]
    if surely((best.sizes == 0).any()):
        empty = np.flatnonzero(best.sizes == 0).tolist()
        warn(f"The clusters {empty} are empty: X has too few distinct rows for this k.")
    code = xp.where(best.converged, 0, Code.NOT_CONVERGED.value)
    code = xp.where(xp.isfinite(best.inertia), code, Code.DIVERGED.value)
    centres = xp.where(valid, best.centres, np.nan)
    with np.errstate(over="ignore"):
        inertia = best.inertia * unit / gain / gain
    return KMeansFit(
        centres / gain + frame.origin[1:] + frame.origin[:1],
        void(labels, valid, -1),
        xp.where(valid, inertia, np.nan),
        best.sizes * unit,
        Status(xp.where(valid, code, Code.INVALID_INPUT.value).astype(np.int32)),
        best.iterations,
        evolve(frame, values=centres),
    )
