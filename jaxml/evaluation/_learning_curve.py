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
from jaxml.typing import FoldsLike, GridLike, Labels, Matrix, MetricsLike, Vector


@frozen
class LearningCurve(Tabular):
    """What `learning_curve` returns: scores against the number of training rows.

    Attributes:
        sizes: (sizes,) the mean number of training rows.
        scores: (folds, sizes), on the held-out rows.
        train_scores: (folds, sizes), on the training rows.
        mean: (sizes,) of `scores`, over the folds.
        standard_error: (sizes,) of that mean.
        train_mean: (sizes,) of `train_scores`, over the folds.
        metric: The name of the metric.

    >>> from jaxml import linear
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 1] * 6
    >>> curve = learning_curve(linear.Ridge(0.1), X, y, sizes=[2, 8], folds=3)
    >>> print(curve.sizes, curve.scores.shape)
    [2. 8.] (3, 2)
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
    X: Matrix,
    y: Vector,
    *,
    sizes: Vector = (0.2, 0.4, 0.6, 0.8, 1.0),
    folds: FoldsLike = 5,
    inner_folds: FoldsLike = 5,
    grid: GridLike | None = None,
    metric: MetricsLike | None = None,
    sample_weight: Vector | None = None,
    groups: Vector | None = None,
    key: Array | None = None,
    classes: Labels | None = None,
    progress: bool = False,
) -> LearningCurve:
    """Train on growing parts of each fold's training rows, and tune afresh on each part.

    Each part holds the smaller ones, whole groups and the class proportions.

    Args:
        model: Any model or pipeline that predicts.
        X: The rows, in any form that the model takes.
        y: A value or a label for each row.
        sizes: Shares of a fold's training rows if they are floats, and else counts.
        folds: A count, or any other folds that `cross_validate` takes.
        inner_folds: The folds that tune within a training set: a count or a scikit-learn splitter.
        grid: Values to try for each hyper-parameter, as for `cross_validate`.
        metric: What to select by and report; of several, the first. By default the model's.
        sample_weight: Weighs both the fits and the scores.
        groups: A label for each row. No group is on both sides of a split.
        key: Shuffles the folds and the parts, and seeds a model that draws random numbers. Without
            it, a part is the first rows.
        classes: Every possible label. By default those in `y`.
        progress: Whether to show a progress bar.

    Returns:
        The held-out and training scores at each size.

    >>> from jaxml import linear
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 1] * 6
    >>> curve = learning_curve(linear.Ridge(0.1), X, y, sizes=[2, 8], folds=3)
    >>> print(curve.mean.round(1))
    [22.3  0.4]
    """
    sampling.require_concrete()
    plan = Plan.of(model, X, y, grid, metric, sample_weight, classes, key)
    data = plan.data
    amounts = checks.as_vector(np.asarray(checks.as_numbers(sizes, "sizes")), "sizes")
    given = Given(X, y, groups)
    outer = as_folds(folds, data, given, key)
    inner = InnerFolds.of(inner_folds, data, given, key, outer)
    members = inner.members
    rng, counts = None if key is None else checks.generator(key), []

    def draws() -> Iterator[Draw]:
        for fold in sampling.of_folds(outer):
            rows = np.flatnonzero(fold.training * data.weights)
            shares = amounts if amounts.dtype.kind == "f" else amounts / len(rows)
            rule = f"be shares in (0, 1] or counts from 1 to {len(rows)}"
            checks.require((shares > 0) & (shares <= 1), amounts, "sizes", rule)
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
        tuned = Tuning(plan, inner, train_scores=True).run(draws(), len(outer) * len(amounts))
    scores, train = (a[:, 0].reshape(len(outer), -1) for a in (tuned.scores, tuned.train_scores))
    mean, error = np.array([summarise(column, outer) for column in scores.T]).T
    train_mean = np.array([summarise(column, outer)[0] for column in train.T])
    taken = np.reshape(counts, scores.shape).mean(axis=0)
    return LearningCurve(taken, scores, train, mean, error, train_mean, plan.scoring.metrics[0][0])
