"""Prediction from the nearest training rows."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml import losses
from jaxml._inputs import checks, labels
from jaxml._inputs.data import Data
from jaxml._inputs.points import as_points, as_points_like, coordinates
from jaxml._operators.design import Dense
from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, compiled, divide, host, loop, readable, void, xp
from jaxml._runtime.known import is_known
from jaxml._runtime.primitives import pick, totals_by_row
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml._runtime.status import Status
from jaxml.extend import (
    Batch,
    Features,
    Fit,
    Footprint,
    Grid,
    Model,
    Readout,
    Search,
    Stacked,
    Targets,
)
from jaxml.neighbors._nearest import require_metric, search

_FLOOR = 1e-15  # The probability of a class with no votes, which keeps its score finite.
_MOST_CLASSES = 20  # More distinct numbers than this are looked at more closely.


@frozen
class TrainingRows:
    """Those fields of a `Data` that a checkpoint of a `KNNFit` has."""

    X: Dense
    y: AnyArray
    y_offset: AnyArray
    weights: AnyArray
    valid: AnyArray
    classes: labels.Classes | None = static()
    earlier: tuple[()] = ()
    unit: AnyArray = 1.0


@frozen
class KNNFit(Fit):
    """The fit of a `KNN`. A classifier's raw scores are the logs of its shares of the votes, or for
    two classes their difference.

    Attributes:
        k: The number of neighbours.
        data: The training rows.
        status: Fails if traced input was not valid.
        model: What was fitted.

    >>> import jaxml
    >>> print(jaxml.fit(KNN(1), [[0], [5]], ["a", "b"]).k)
    1
    """

    k: Array
    data: TrainingRows
    status: Status
    model: "KNN" = static()  # Its k is the greatest that was tried.

    def scores(self, X: Any) -> Array:
        neighbours = _find(self.model, self.data, as_points_like(X, self.data.X))
        return _vote_once(self.data, *neighbours, self.k, model=self.model)


@frozen
class KNN(Model):
    """The mean target, or the vote, of the `k` nearest training rows.

    A row's sample weight multiplies its vote, and a row of weight zero is no neighbour. Columns are
    used as they are, so put `Standardize` first if their units differ. Classifiers are selected by
    accuracy, since a class with no votes makes the log loss huge.

    Args:
        k: How many neighbours. One search serves a whole grid of it.
        task: "classification" or "regression". Unset, it classifies, and refuses a y that looks
            like amounts: fractions, or many whole numbers that are rare or far apart.
        weights: "uniform", or "distance" for votes in inverse proportion to it. Rows at distance
            zero then take all the votes.
        metric: "euclidean" or "cosine".
        classes: Every possible label. Required when y is traced and not boolean.

    >>> import jaxml
    >>> print(jaxml.predict(jaxml.fit(KNN(1), [[0], [5]], ["a", "b"]), [[4]]))
    ['b']
    """

    k: int = static(default=5)
    task: str | None = static(default=None)
    weights: str = static(default="uniform")
    _: dataclasses.KW_ONLY
    metric: str = static(default="euclidean")
    classes: Any = static(default=None)
    sees: ClassVar = "all rows"
    weights_are_copies: ClassVar = False

    def __post_init__(self) -> None:
        require_metric(self.metric)
        for name, allowed in (
            ("task", ("classification", "regression", None)),
            ("weights", ("uniform", "distance")),
        ):
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {allowed}, not {getattr(self, name)!r}.")
        classes = None if self.classes is None else labels.as_classes(self.classes)
        vars(self).update(k=checks.as_count(self.k, "k"), classes=classes)

    @property
    def features(self) -> Features:
        return as_points if self.metric == "euclidean" else _as_directions

    @property
    def targets(self) -> Targets:
        loss = losses.squared if self.task == "regression" else losses.logistic
        return _Votes(loss, self.classes, centre=True, guessed=self.task is None)

    def axes(self, grid: Mapping[str, Any]) -> Grid:
        sizes = [checks.as_count(value, "k") for value in grid.get("k", ())]
        return {"k": np.array(sizes, np.int32)} if sizes else {}

    def search(self, data: Data, axes: Grid, key: Array | None) -> Search:
        return _Search(data, axes, evolve(self, k=int(axes["k"].max())) if axes else self)


def _as_directions(X: Any, weights: AnyArray | None) -> tuple[Dense, AnyArray]:
    return as_points(X, weights, centre=False)


@dataclasses.dataclass(frozen=True)
class _Votes(Targets):
    guessed: bool = False  # The user named no task.

    def read(self, y: Any, weights: AnyArray, classes: labels.Classes | None) -> Data:
        if self.guessed and classes is None and self.classes is None and _are_amounts(y):
            raise ValueError(
                "y looks like amounts or continuous values, but KNN classifies by default. Pass "
                'task="regression", or task="classification" if each value is a class.'
            )
        return super().read(y, weights, classes)

    def readout(self, data: Data) -> Readout:
        readout = cast(Readout, super().readout(data))
        if data.classes is None:
            return readout
        return Readout(dataclasses.replace(readout.loss, metric="accuracy"), data.classes)


def _are_amounts(y: Any) -> bool:
    values = labels.as_array(y, "y")
    if values.ndim == 2 and values.shape[1] > 1:
        return values.dtype.kind == "f"
    values = labels.as_labels(y, "y")
    if not is_known(values) or values.dtype.kind not in "fiu" or not len(values):
        return False
    distinct, counts = np.unique(values, return_counts=True)
    far_apart = float(distinct[-1]) - float(distinct[0]) > 10 * len(distinct)
    if len(distinct) > _MOST_CLASSES:
        suspect = far_apart or np.mean(counts == 1) >= 0.05
    else:
        suspect = far_apart and len(distinct) > max(len(values) / 2, 4)
    return bool(suspect or (distinct != np.round(distinct)).any())


@frozen
class _Search(Search):
    """Nothing is fitted: in each fold, one search for the greatest k serves every candidate."""

    data: Data
    candidates: Grid
    model: KNN = static()
    without_self: bool = static(default=False)

    def solve(self, split: Split, candidates: Grid) -> Batch:
        data, k = self.data, self.model.k
        weights = split.training_weights(data.weights)
        count = (weights > 0).sum(axis=1).min() - int(self.without_self)
        enough = checks.require(
            count >= k, count, "The number of training rows", f"be at least k = {k}"
        )
        sizes = readable(candidates).get("k", np.array([k], np.int32)).reshape(-1)
        rows = TrainingRows(
            data.X,
            data.y,
            data.y_offset,
            weights,
            data.valid & enough,
            data.classes,
            unit=data.unit,
        )

        def one_fold(fold: tuple[AnyArray, AnyArray]) -> Array:
            training, queries = evolve(rows, weights=fold[0]), data.X.rows(fold[1])
            neighbours = _find(evolve(self.model, k=k + self.without_self), training, queries)
            distances, nearest = _without_self(*neighbours) if self.without_self else neighbours
            return _vote(training, distances, nearest, sizes, model=self.model)

        scores = None
        if split.rows is not None:
            scores = loop.each(one_fold, (weights[: split.needed], split.rows))
        status = evolve(data, valid=rows.valid).status(np.zeros((len(weights), len(sizes))))
        return _Batch(KNNFit(sizes, rows, Status(status), self.model), status, scores)

    def footprint(self, rows: int) -> Footprint:
        return Footprint(
            8 * (len(self.data.weights) + rows * self.model.k), self.data.score_bytes(rows)
        )

    def leave_one_out(self, approximate: bool) -> Search:
        return evolve(self, without_self=True)


@frozen
class _Batch(Stacked):
    """Its `fits` are one, with the weights of every fold and the k of every candidate."""

    def extract(self, data: Data, fit: int, choice: AnyArray) -> KNNFit:
        rows, code = self.fits.data, loop.take(self.status, (fit, 0))
        rows = evolve(rows, weights=loop.take(rows.weights, fit), valid=code == 0)
        return KNNFit(loop.take(self.fits.k, choice[0]), rows, Status(code), self.fits.model)


def _find(model: KNN, data: TrainingRows, queries: Array) -> tuple[Array, AnyArray]:
    allowed = readable(data.weights) > 0
    return search(queries, coordinates(data.X), data.X.gain, model.k, model.metric, allowed)


@compiled
def _without_self(distances: Array, rows: Array) -> tuple[Array, Array]:
    """Drop each row from its own neighbours. If its copies have crowded it out, drop the last."""
    past = jnp.cumsum(rows == jnp.arange(len(rows))[:, None], axis=1)[:, :-1] > 0
    return jnp.where(past, distances[:, 1:], distances[:, :-1]), jnp.where(
        past, rows[:, 1:], rows[:, :-1]
    )


@host.light(lambda data, distances, rows, k, model: _work(data, rows))
def _vote_once(data: TrainingRows, distances: Array, rows: Array, k: Array, *, model: KNN) -> Array:
    scores = _vote(data, distances, rows, k[None], model=model)[0]
    return scores if data.classes else scores + data.y_offset[None]


def _work(data: TrainingRows, rows: AnyArray) -> float:
    return rows.size * math.prod(data.y.shape[1:]) + len(rows) * len(data.classes or ())


@host.light(lambda data, distances, rows, ks, model: len(ks) * _work(data, rows))
def _vote(data: TrainingRows, distances: Array, rows: Array, ks: Array, *, model: KNN) -> Array:
    """Scores (ks, queries, ...)."""
    votes, y = pick(data.weights, rows), pick(data.y, rows)
    if model.weights == "distance":
        votes *= divide(distances[:, :1], distances, 1)
    votes = void(votes, data.valid & ~xp.isnan(distances))

    def with_first(k: Array) -> Array:
        counted = xp.where(np.arange(rows.shape[1], dtype=k.dtype)[None] < k, votes, 0)
        total = counted.sum(axis=1, keepdims=True)
        if data.classes is None:
            return (xp.expand_dims(counted / total, tuple(range(2, y.ndim))) * y).sum(axis=1)
        logs = xp.log(xp.maximum(totals_by_row(y, counted, len(data.classes)) / total, _FLOOR))
        return logs[:, 1] - logs[:, 0] if len(data.classes) == 2 else logs

    return loop.each(with_first, ks)
