"""Percentile intervals from resampled rows."""

import warnings
from typing import Any

import numpy as np
from jax import Array

from jaxml._display.table import Tabular
from jaxml._inputs import checks, frames, labels
from jaxml._inputs.indexes import aligned
from jaxml._runtime import loop
from jaxml._runtime.placement import placed
from jaxml._runtime.progress import shown, tracked
from jaxml._runtime.pytree import frozen, static
from jaxml._runtime.status import warn
from jaxml._selection import sampling
from jaxml._selection.draws import Tuning
from jaxml._selection.folding import Given
from jaxml._selection.inner_folds import InnerFolds
from jaxml._selection.plan import Plan
from jaxml.evaluation._coefficients import term_names
from jaxml.extend._fit import final_fit
from jaxml.metrics._metric import BUILT_IN, Metric


@frozen
class Interval:
    """Of one statistic, which may be an array. `samples` has a leading axis of draws."""

    mean: np.ndarray
    standard_error: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    samples: np.ndarray

    @classmethod
    def of(cls, samples: Any, level: float) -> "Interval":
        """A draw that holds a NaN is left out."""
        samples = np.asarray(samples, float)
        valid = samples[~np.isnan(samples).reshape(len(samples), -1).any(axis=1)]
        valid = valid if len(valid) > 1 else np.full_like(samples, np.nan)
        ends = np.quantile(valid, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return cls(valid.mean(axis=0), valid.std(axis=0, ddof=1), ends[0], ends[1], samples)


@frozen
class Bootstrap(Tabular):
    """Each interval has `mean`, `standard_error`, `lower`, `upper` and `samples`.

    Attributes:
        metrics: An interval for every metric, by name. `score` is the first.
        coef, intercept: For a linear model, shaped as in its fit. Else None.
    """

    metrics: dict[str, Interval]
    coef: Interval | None
    intercept: Interval | None
    names: tuple[str, ...] = static()  # of the metrics, and then of the terms
    level: float = static()

    @property
    def score(self) -> Interval:
        return self.metrics[self.names[0]]

    def _columns(self) -> dict[str, Any]:
        parts = [self.metrics[name] for name in self.names[: len(self.metrics)]]
        parts += [part for part in (self.intercept, self.coef) if part is not None]
        fields = {
            "mean": "mean",
            "std. error": "standard_error",
            "lower": "lower",
            "upper": "upper",
        }
        return {"": self.names} | {
            title: np.concatenate([np.ravel(getattr(part, field)) for part in parts])
            for title, field in fields.items()
        }

    def _notes(self) -> list[str]:
        return [f"{100 * self.level:g}% percentile intervals from {len(self.score.samples)} draws."]


@aligned
@placed
def bootstrap(
    model: Any,
    X: Any,
    y: Any,
    *,
    key: Array,
    draws: int = 1000,
    level: float = 0.95,
    folds: Any = 5,
    grid: Any = None,
    metric: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    classes: Any = None,
    progress: bool = False,
) -> Bootstrap:
    """Intervals from drawing rows, or whole groups, with replacement.

    `bootstrap(model, X, y)` tunes and fits on each draw, and scores on the rows that it left out.
    Copies of a row share one of the tuning `folds`. `bootstrap(metric, y_true, prediction)` gives
    the interval of a metric of fixed predictions, such as those for a test set.
    """
    sampling.require_concrete()
    draws = checks.as_count(draws, "draws", 2)
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level}.")
    if callable(model):
        with shown(progress):
            values = _of_predictions(model, X, y, sample_weight, groups, draws, key)
        name = getattr(model, "name", getattr(model, "__name__", "metric"))
        return Bootstrap({name: Interval.of(values, level)}, None, None, (name,), level)

    plan = Plan.of(model, X, y, grid, metric, sample_weight, classes, key)
    inner = InnerFolds.of(folds, plan.data, Given(X, y, groups), key)
    terms: list[str] = []

    def keep(fit: Any) -> Any:
        if hasattr(fit := final_fit(fit), "coef"):
            terms.extend(() if terms else term_names(fit))
            return np.asarray(fit.coef), np.asarray(fit.intercept)
        return None

    with shown(progress):
        samples = sampling.with_replacement(plan.data.weights, inner.members, draws, key)
        tuned = Tuning(plan, inner, keep=keep).run(samples, draws)
    names = tuple(name for name, _ in plan.scoring.metrics)
    found = {name: Interval.of(own, level) for name, own in zip(names, tuned.scores.T, strict=True)}
    # Candidates with different columns have no coefficients in common.
    if not terms or len({own[0].shape for own in tuned.kept}) > 1:
        return Bootstrap(found, None, None, names, level)
    coef, intercept = (
        Interval.of(np.where(tuned.status, np.nan, own.T).T, level)
        for own in loop.stack(tuned.kept)
    )
    return Bootstrap(found, coef, intercept, names + tuple(terms), level)


def _of_predictions(
    metric: Any, y: Any, prediction: Any, sample_weight: Any, groups: Any, draws: int, key: Array
) -> list[float]:
    weights = checks.as_weights(sample_weight, len(y))[0]
    if np.ndim(metric(y, prediction, sample_weight=weights)):
        raise ValueError("The metric must give one number.")
    built_in = [each.function for each in BUILT_IN.values()]  # These match columns by name.
    y, prediction = (
        frames.with_names(np.asarray(labels.as_targets(given, "y")), frames.target_names(given))
        if getattr(Metric.recognise(metric), "function", None) in built_in
        else np.asarray(given)
        for given in (y, prediction)
    )
    samples = sampling.with_replacement(weights, sampling.as_groups(groups, len(y)), draws, key)
    with warnings.catch_warnings(action="ignore"), tracked(samples, draws) as each:
        values = [float(metric(y, prediction, sample_weight=weights * s.training)) for s in each]
    if undefined := np.isnan(values).sum():
        warn(f"The metric is undefined on {undefined} of {draws} draws, which are left out.")
    return values
