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
from jaxml.extend import Model


@frozen
class Comparison(Tabular):
    """Attributes:
    scores: (folds, models). A model that has a grid is tuned within each fold.
    mean, standard_error: (models,), over the folds.
    difference: Each model's mean less the best one's.
    difference_error, p_value: Of the paired differences, with Nadeau and Bengio's correction for
        overlapping training sets. The p-values are two-sided, and not adjusted for their number.
    best_index, best: The winner's place and name.
    fit: The winner, tuned and fitted on all rows.
    """

    scores: np.ndarray
    mean: np.ndarray
    standard_error: np.ndarray
    difference: np.ndarray
    difference_error: np.ndarray
    p_value: np.ndarray
    best_index: np.ndarray
    fit: Any
    names: tuple[str, ...] = static()
    metric: str = static()

    @property
    def best(self) -> str:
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
    X: Any,
    y: Any,
    *,
    folds: Any = 5,
    inner_folds: Any = 5,
    grid: Mapping[str, Any] | None = None,
    metric: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    key: Array | None = None,
    classes: Any = None,
    progress: bool = False,
) -> Comparison:
    """Score each model on the same folds, test the differences, and fit the winner.

    Tuning is nested, so a model gains nothing from having more candidates.

    Args:
        models: By name, or a list, whose names are "0", "1" and so on.
        grid: From a model's name to its grid.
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
