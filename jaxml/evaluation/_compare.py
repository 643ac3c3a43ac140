"""Different models on the same folds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jax import Array

from jaxml._display.table import Tabular
from jaxml._inputs import labels
from jaxml._inputs.indexes import aligned
from jaxml._runtime import on_device
from jaxml._runtime.placement import placed
from jaxml._runtime.progress import collect, shown
from jaxml._runtime.pytree import frozen, static
from jaxml._selection import sampling
from jaxml._selection.draws import Tuning, summarise
from jaxml._selection.folding import Given, as_folds
from jaxml._selection.inner_folds import InnerFolds
from jaxml._selection.plan import Plan
from jaxml._selection.select import select
from jaxml.extend import Fit, Model
from jaxml.typing import FoldsLike, GridLike, Labels, Matrix, MetricsLike, Vector


@frozen
class Comparison(Tabular):
    """What `compare` returns: the scores of several models on the same folds.

    Attributes:
        scores: (folds, models). A model that has a grid is tuned within each fold.
        mean: (models,), over the folds. NaN for a model that failed in any.
        standard_error: (models,), of that mean.
        difference: Each model's mean less the best one's.
        difference_error: The standard error of the paired differences, with Nadeau and Bengio's
            correction for overlapping training sets.
        p_value: Of those differences: two-sided, and not adjusted for their number.
        best_index: The winner's place.
        fit: The winner, tuned and fitted on all rows.
        names: Of the models.
        metric: The name of the metric.

    >>> from jaxml import linear
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 1] * 6
    >>> study = compare({"light": linear.Ridge(0.1), "heavy": linear.Ridge(10.0)}, X, y, folds=3)
    >>> study.names, study.scores.shape
    (('light', 'heavy'), (3, 2))
    """

    scores: np.ndarray
    mean: np.ndarray
    standard_error: np.ndarray
    difference: np.ndarray
    difference_error: np.ndarray
    p_value: np.ndarray
    best_index: np.ndarray
    fit: Fit
    names: tuple[str, ...] = static()
    metric: str = static()

    @property
    def best(self) -> str:
        """The winner's name."""
        return self.names[int(self.best_index)]

    def _columns(self) -> dict[str, Any]:
        means = {"model": self.names, self.metric: self.mean, "difference": self.difference}
        return means | {"std. error": self.difference_error, "p": self.p_value}

    def _notes(self) -> list[str]:
        return [f"The best of {len(self.scores)} folds is {self.best}."]


@aligned
@placed
def compare(
    models: Mapping[str, Model] | Sequence[Model],
    X: Matrix,
    y: Vector,
    *,
    folds: FoldsLike = 5,
    inner_folds: FoldsLike = 5,
    grid: Mapping[str, GridLike] | None = None,
    metric: MetricsLike | None = None,
    sample_weight: Vector | None = None,
    groups: Vector | None = None,
    key: Array | None = None,
    classes: Labels | None = None,
    progress: bool = False,
) -> Comparison:
    """Score each model on the same folds, test the differences, and fit the winner.

    Tuning is nested, so a model gains nothing from having more candidates. The test is the
    corrected t-test of Nadeau and Bengio (2003), "Inference for the generalization error": the mean
    of k paired differences of variance s² has the variance s² (1 / k + test rows / training rows).

    Args:
        models: Two or more by name, or a list, whose names are "0", "1" and so on.
        X: The rows, in a form that every model takes.
        y: A value or a label for each row.
        folds: A count, or any other folds that `cross_validate` takes.
        inner_folds: The folds that tune within a training set: a count or a scikit-learn splitter.
        grid: From a model's name to its grid.
        metric: What to compare; of several, the first. Required if the models' defaults differ.
        sample_weight: Weighs both the fits and the scores.
        groups: A label for each row. No group is on both sides of a split.
        key: Shuffles the folds, and seeds a model that draws random numbers.
        classes: Every possible label. By default those in `y`.
        progress: Whether to show a progress bar.

    Returns:
        The scores, each model's difference from the best, and the best one's fit.

    >>> from jaxml import linear
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 1] * 6
    >>> study = compare({"light": linear.Ridge(0.1), "heavy": linear.Ridge(10.0)}, X, y, folds=3)
    >>> print(study.best, study.mean.round(1))
    light [ 0.4 12.1]
    """
    from scipy import stats

    sampling.require_concrete()
    if not isinstance(models, Mapping | Sequence) or len(models) < 2:
        raise TypeError("models must be a dict or a list of two or more models.")
    pairs = models.items() if isinstance(models, Mapping) else enumerate(models)
    named, grids = {str(k): v for k, v in pairs}, {str(k): v for k, v in (grid or {}).items()}
    if unknown := [name for name in grids if name not in named]:
        raise ValueError(
            f"grid must map names of models to grids, but {unknown} are not among {list(named)}."
        )
    classes = classes if classes is None else labels.as_classes(classes)  # A generator runs out.
    plans = [
        Plan.of(m, X, y, grids.get(name), metric, sample_weight, classes, key)
        for name, m in named.items()
    ]
    if len({plan.scoring.selector for plan in plans}) > 1:
        raise ValueError("The models have different default metrics. Choose one with metric=.")
    data, scoring = plans[0].data, plans[0].scoring
    given = Given(X, y, groups)
    outer = as_folds(folds, data, given, key)
    inner = InnerFolds.of(inner_folds, data, given, key, outer)

    def score(plan: Plan) -> np.ndarray:
        tuned = Tuning(plan, inner).run(sampling.of_folds(outer), len(outer))
        return np.where(tuned.status, np.inf, tuned.scores[:, 0])

    with shown(progress):
        scores = np.stack(collect(score, plans), axis=1)
        # A model that fails cannot win, and it does not cost the others a fold.
        failed = np.isinf(scores).any(axis=0)
        mean, error = (
            np.where(failed, np.nan, a) for a in summarise(np.where(failed, 0, scores), outer)
        )
        if np.isnan(mean).all():
            raise ValueError("No model has a score in every fold.")
        best = np.nanargmax(mean if scoring.selector.greater_is_better else -mean)
        studies = plans[best].studies(inner.within(np.ones(len(data.y))))
        fit = on_device(select(plans[best], studies).fit)
    scores = np.where(np.isinf(scores), np.nan, scores)
    gaps = (scores - scores[:, best, None])[~np.isnan(scores[:, ~failed]).any(axis=1)]
    trained, tested = sum(
        np.count_nonzero(np.array(draw) * data.weights, axis=1) for draw in sampling.of_folds(outer)
    )  # type: ignore[misc]
    with np.errstate(invalid="ignore", divide="ignore"):
        variance = ((gaps - gaps.mean(axis=0)) ** 2).sum(axis=0) / (len(gaps) - 1)
        spread = np.sqrt(variance * (1 / len(gaps) + tested / trained))
        ratio = np.where(mean == mean[best], 0, abs(mean - mean[best]) / spread)
    p_value = 2 * stats.t.sf(ratio, len(gaps) - 1)
    summary = mean, error, mean - mean[best], spread, p_value
    return Comparison(scores, *summary, np.asarray(best), fit, tuple(named), scoring.metrics[0][0])
