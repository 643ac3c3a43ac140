"""Prediction from the nearest training rows."""

import dataclasses
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml import losses
from jaxml._core import inputs, labels, memo
from jaxml._core.arrays import AnyArray, divide, gather, is_traced, namespace, readable
from jaxml._core.data import Data, supervised_data
from jaxml._core.design import Dense
from jaxml._core.kernels import kernel
from jaxml._core.points import as_points, as_points_like, coordinates
from jaxml._core.pytree import evolve, frozen, static
from jaxml._core.split import Split
from jaxml._core.status import Code, Outcome, Status
from jaxml._model import Fit, Grid, Model, Readout
from jaxml.neighbors._nearest import require_metric, search

_FLOOR = 1e-15  # The probability of a class with no votes, which keeps its score finite.
_MOST_CLASSES = 20  # More distinct numbers than this are looked at more closely.


@frozen
class KNNFit(Fit, Outcome):
    """The training rows. A classifier's raw scores are the logs of its shares of the votes, or for
    two classes their difference."""

    k: Array
    data: Data
    status: Status
    model: "KNN" = static()  # Its k is the greatest that was tried.
    readout: Readout = static()

    def _scores(self, X: Any) -> Array:
        found = _find(self.model, self.data, as_points_like(X, self.data.X))
        return _vote_once(self.data, *found, self.k, model=self.model)


@frozen
class KNN(Model):
    """The mean target, or the vote, of the `k` nearest training rows.

    A row's sample weight multiplies its vote, and a row of weight zero is no neighbour. Columns are
    used as they are, so put `Standardize` first if their units differ. Classifiers are selected by
    accuracy, since a class with no votes makes the log loss huge.

    Args:
        task: "classification" or "regression". Unset, it classifies, and refuses a y that looks
            like amounts: fractions, or many whole numbers that are rare or far apart.
        weights: "uniform", or "distance" for votes in inverse proportion to it. Rows at distance
            zero then take all the votes.
        metric: "euclidean" or "cosine".
        classes: Every possible label. Required when y is traced and not boolean.
    """

    k: int = static(default=5)
    task: str | None = static(default=None)
    weights: str = static(default="uniform")
    _: dataclasses.KW_ONLY
    metric: str = static(default="euclidean")
    classes: Any = static(default=None)

    def __post_init__(self) -> None:
        require_metric(self.metric)
        for name, allowed in (
            ("task", ("classification", "regression", None)),
            ("weights", ("uniform", "distance")),
        ):
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {allowed}, not {getattr(self, name)!r}.")
        classes = None if self.classes is None else labels.as_classes(self.classes)
        vars(self).update(k=inputs.as_count(self.k, "k"), classes=classes)

    def _features(self, X: Any, weights: AnyArray) -> tuple[Any, AnyArray]:
        return as_points(X, weights, self.metric == "euclidean")

    def _targets(self, X: Any, y: Any, weights: AnyArray, valid: AnyArray, classes: Any) -> Data:
        loss = losses.squared if self.task == "regression" else losses.logistic
        classes = self.classes if classes is None else classes
        if self.task is None and classes is None and _are_amounts(y):
            raise ValueError(
                "y looks like amounts or continuous values, but KNN classifies by default. Pass "
                'task="regression", or task="classification" if each value is a class.'
            )
        return supervised_data(X, y, weights, valid, loss, classes, centre=True)

    def _conversion(self) -> Hashable:
        return "points", self.metric, self.task, self.classes

    def _readout(self, data: Data) -> Readout:
        if data.classes is None:
            return Readout(losses.squared, None, data.target_names)
        loss = losses.logistic.for_classes(len(data.classes))
        return Readout(dataclasses.replace(loss, metric="accuracy"), data.classes)

    def _fit_many(self, data: Data, split: Split, candidates: Grid, key: Array | None) -> "_Batch":
        weights = split.training_weights(data.weights)
        enough = self._require_rows((weights > 0).sum(axis=1).min()) & data.valid
        ks = readable(candidates).get("k", np.array([[self.k]], np.int32))[:, 0]
        code = namespace(enough).where(enough, 0, Code.INVALID_INPUT.value).astype(np.int32)
        status = namespace(code).broadcast_to(code, (len(weights), len(ks)))
        return _Batch(data.X, weights, ks, status, self)

    def _require_rows(self, rows: AnyArray) -> AnyArray:
        return inputs.require(
            rows >= self.k, rows, "The number of training rows", f"be at least k = {self.k}"
        )

    def _leaves_one_out(self, data: Data, keys: tuple[str, ...], approximate: bool) -> bool:
        return True

    def _leave_one_out(
        self, data: Data, candidates: Grid, key: Array | None
    ) -> tuple["_Batch", Array]:
        batch = self._fit_many(data, Split.whole(len(data.y)), candidates, key)
        self._require_rows((data.weights > 0).sum() - 1)
        found = _find(evolve(self, k=self.k + 1), data, coordinates(data.X))
        return batch, _vote(data, *_without_self(*found), batch.ks, model=self)

    def _refits_with_folds(self) -> bool:
        return True

    def _footprint(self, data: Data) -> tuple[int, int]:
        return 8 * len(data.weights) * (1 + self.k), 8

    def _batches(self, name: str, values: Any) -> bool:
        return name == "k"

    def _as_axis(self, name: str, values: Any) -> AnyArray:
        return np.array([inputs.as_count(value, name) for value in values], np.int32)

    def _covering(self, grid: Grid) -> "KNN":
        return evolve(self, k=int(grid["k"].max())) if "k" in grid else self


def _are_amounts(y: Any) -> bool:
    values = labels.as_array(y, "y")
    if values.ndim == 2 and values.shape[1] > 1:
        return values.dtype.kind == "f"
    values = labels.as_labels(y, "y")
    if is_traced(values) or values.dtype.kind not in "fiu" or not len(values):
        return False
    distinct, counts = np.unique(values, return_counts=True)
    far_apart = float(distinct[-1]) - float(distinct[0]) > 10 * len(distinct)
    if len(distinct) > _MOST_CLASSES:
        suspect = far_apart or np.mean(counts == 1) >= 0.05
    else:
        suspect = far_apart and len(distinct) > max(len(values) / 2, 4)
    return bool(suspect or (distinct != np.round(distinct)).any())


@frozen
class _Batch:
    """Nothing is fitted: one search for the greatest k serves every candidate."""

    points: Dense
    weights: AnyArray  # (fits, n)
    ks: AnyArray
    status: AnyArray
    model: KNN = static()
    stepwise: ClassVar[bool] = True

    def scorer(self, data: Data, fit: Array, rows: Array) -> Callable[[Array], Array]:
        training = evolve(data, X=self.points, weights=gather(self.weights, fit))
        queries = data.X.rows(rows)
        find = partial(_find, self.model, training, queries)
        used = queries, self.points.values, training.weights
        # The winner's predictions need the same neighbours again.
        found = (
            find()
            if is_traced(used)
            else memo.remember(lambda: (self.model, memo.digest(*used)), find)
        )
        return jax.tree_util.Partial(
            _scores, evolve(self, weights=None, points=None), training, found
        )

    def extract(self, data: Data, fit: int, choice: AnyArray) -> KNNFit:
        weights, ks, status, _ = readable((self.weights, self.ks, self.status, choice))
        code = status[fit, 0]
        own = evolve(data, X=self.points, weights=weights[fit], valid=code == 0, earlier=())
        return KNNFit(ks[choice[0]], own, Status(code), self.model, self.model._readout(data))


def _scores(batch: _Batch, training: Data, found: tuple[Array, Array], choices: Array) -> Array:
    if choices.shape[1] > 1:
        raise ValueError("per_target needs a linear model: KNN has one k for all targets.")
    return _vote(training, *found, gather(batch.ks, choices[:, 0]), model=batch.model)


def _find(model: KNN, data: Data, queries: Array) -> tuple[Array, AnyArray]:
    allowed = readable(data.weights) > 0
    return search(queries, coordinates(data.X), data.X.gain, model.k, model.metric, allowed)


@kernel
def _without_self(distances: Array, rows: Array) -> tuple[Array, Array]:
    """Drop each row from its own neighbours. If its copies have crowded it out, drop the last."""
    past = jnp.cumsum(rows == jnp.arange(len(rows))[:, None], axis=1)[:, :-1] > 0
    return jnp.where(past, distances[:, 1:], distances[:, :-1]), jnp.where(
        past, rows[:, 1:], rows[:, :-1]
    )


@kernel
def _vote_once(data: Data, distances: Array, rows: Array, k: Array, *, model: KNN) -> Array:
    scores = _vote(data, distances, rows, k[None], model=model)[0]
    return scores if data.classes else scores + data.y_offset[None]


@kernel
def _vote(data: Data, distances: Array, rows: Array, ks: Array, *, model: KNN) -> Array:
    """Scores (ks, queries, ...)."""
    votes, y = gather(data.weights, rows), gather(data.y, rows)
    if model.weights == "distance":
        votes *= divide(distances[:, :1], distances, 1)
    votes = jnp.where(data.valid & ~jnp.isnan(distances), votes, jnp.nan)

    def with_first(k: Array) -> Array:
        own = jnp.where(jnp.arange(rows.shape[1], dtype=k.dtype)[None] < k, votes, 0)
        total = own.sum(axis=1, keepdims=True)
        if data.classes is None:
            return (jnp.expand_dims(own / total, range(2, y.ndim)) * y).sum(axis=1)
        tallies = jax.vmap(lambda y, w: jnp.bincount(y, w, length=len(data.classes or ())))(y, own)
        logs = jnp.log(jnp.maximum(tallies / total, _FLOOR))
        return logs[:, 1] - logs[:, 0] if len(data.classes) == 2 else logs

    return lax.map(with_first, ks)
