"""Scores against the number of training rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from jax import Array

from jaxml._display.table import Tabular
from jaxml._inputs import checks
from jaxml._inputs.indexes import aligned
from jaxml._runtime.placement import placed
from jaxml._runtime.progress import shown
from jaxml._runtime.pytree import frozen, static
from jaxml._selection import sampling
from jaxml._selection.draws import Tuning, summarise
from jaxml._selection.folding import Given, as_folds
from jaxml._selection.inner_folds import InnerFolds
from jaxml._selection.plan import Plan
from jaxml._selection.sampling import Draw
from jaxml.extend import Model


@frozen
class LearningCurve(Tabular):
    """Attributes:
    sizes: (sizes,) the mean number of training rows.
    scores, train_scores: (folds, sizes), on the held-out rows and on the training rows.
    mean, standard_error, train_mean: (sizes,), over the folds.
    """

    sizes: np.ndarray
    scores: np.ndarray
    train_scores: np.ndarray
    mean: np.ndarray
    standard_error: np.ndarray
    train_mean: np.ndarray
    metric: str = static()

    def _columns(self) -> dict[str, Any]:
        training = {"rows": self.sizes.round().astype(int), "training": self.train_mean}
        return training | {self.metric: self.mean, "std. error": self.standard_error}


@aligned
@placed
def learning_curve(
    model: Model,
    X: Any,
    y: Any,
    *,
    sizes: Any = (0.2, 0.4, 0.6, 0.8, 1.0),
    folds: Any = 5,
    inner_folds: Any = 5,
    grid: Any = None,
    metric: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    key: Array | None = None,
    classes: Any = None,
    progress: bool = False,
) -> LearningCurve:
    """Train on growing parts of each fold's training rows, and tune afresh on each part.

    `sizes` are shares of those rows if they are floats, and else counts. Each part holds the
    smaller ones, whole groups and the class proportions. Without a key, it is the first rows.
    """
    sampling.require_concrete()
    plan = Plan.of(model, X, y, grid, metric, sample_weight, classes, key)
    data = plan.data
    sizes = checks.as_vector(np.asarray(checks.as_numbers(sizes, "sizes")), "sizes")
    given = Given(X, y, groups)
    outer = as_folds(folds, data, given, key)
    inner = InnerFolds.of(inner_folds, data, given, key, outer)
    members = inner.members
    rng, counts = None if key is None else checks.generator(key), []

    def draws() -> Iterator[Draw]:
        for fold in sampling.of_folds(outer):
            rows = np.flatnonzero(fold.training * data.weights)
            shares = sizes if sizes.dtype.kind == "f" else sizes / len(rows)
            rule = f"be shares in (0, 1] or counts from 1 to {len(rows)}"
            checks.require((shares > 0) & (shares <= 1), sizes, "sizes", rule)
            strata = data.y[rows] if data.classes else None
            places = np.full(len(data.y), np.inf)
            places[rows] = sampling.queue(
                len(rows), strata, None if members is None else members[rows], rng
            )
            for share in shares:
                taken = places <= max(share, places.min())
                counts.append(taken.sum())
                yield Draw(taken, fold.testing)

    with shown(progress):
        tuned = Tuning(plan, inner, train_scores=True).run(draws(), len(outer) * len(sizes))
    scores, train = (a[:, 0].reshape(len(outer), -1) for a in (tuned.scores, tuned.train_scores))
    mean, error = np.array([summarise(column, outer) for column in scores.T]).T
    train_mean = np.array([summarise(column, outer)[0] for column in train.T])
    taken = np.reshape(counts, scores.shape).mean(axis=0)
    return LearningCurve(taken, scores, train, mean, error, train_mean, plan.scoring.metrics[0][0])
