"""Percentile intervals from resampled rows."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array

from jaxml import metrics
from jaxml._display.table import Tabular
from jaxml._inputs import checks, frames, labels
from jaxml._inputs.indexes import aligned
from jaxml._runtime import AnyArray, blocks, loop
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
from jaxml.extend import Fit, Model
from jaxml.extend._fit import final_fit
from jaxml.metrics._metric import BUILT_IN, Metric
from jaxml.typing import FoldsLike, GridLike, Labels, Matrix, MetricsLike, Vector

_DRAWN = 1 << 15  # Rows that are drawn at once, which stay in the cache.


@frozen
class Interval:
    """The percentile interval of one statistic, which may be an array.

    Attributes:
        mean: Over the draws.
        standard_error: The standard deviation over the draws.
        lower: The quantile (1 - level) / 2.
        upper: The quantile (1 + level) / 2.
        samples: The statistic in every draw, along a leading axis.

    >>> interval = Interval.of(np.arange(5), level=0.5)
    >>> print(interval.lower, interval.mean, interval.upper)
    1.0 2.0 3.0
    """

    mean: np.ndarray
    standard_error: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    samples: np.ndarray

    @classmethod
    def of(cls, samples: Vector, level: float) -> "Interval":
        """The interval that covers `level` of `samples`. A draw that holds a NaN is left out."""
        draws = np.asarray(samples, float)
        valid = draws[~np.isnan(draws).reshape(len(draws), -1).any(axis=1)]
        valid = valid if len(valid) > 1 else np.full_like(draws, np.nan)
        ends = np.quantile(valid, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return cls(valid.mean(axis=0), valid.std(axis=0, ddof=1), ends[0], ends[1], draws)


@frozen
class Bootstrap(Tabular):
    """What `bootstrap` returns: an `Interval` for each metric and coefficient.

    Each interval has `mean`, `standard_error`, `lower`, `upper` and `samples`.

    Attributes:
        metrics: An interval for every metric, by name. `score` is the first.
        coef: For a linear model, shaped as in its fit. Else None, and also if the draws chose
            candidates with different numbers of columns.
        intercept: Likewise.
        names: Of the metrics, and then of the terms.
        level: The share of the draws that each interval covers.

    >>> import jax
    >>> from jaxml import linear
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 1] * 6
    >>> study = bootstrap(linear.Ridge(0.1), X, y, key=jax.random.key(0), draws=20)
    >>> study.names, study.coef.samples.shape
    (('mean_squared_error', 'intercept', 'x0'), (20, 1))
    """

    metrics: dict[str, Interval]
    coef: Interval | None
    intercept: Interval | None
    names: tuple[str, ...] = static()
    level: float = static()

    @property
    def score(self) -> Interval:
        """The first metric's interval."""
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
    model: Model | Callable[..., Array],
    X: Matrix,
    y: Vector,
    *,
    key: Array,
    draws: int = 1000,
    level: float = 0.95,
    folds: FoldsLike = 5,
    grid: GridLike | None = None,
    metric: MetricsLike | None = None,
    sample_weight: Vector | None = None,
    groups: Vector | None = None,
    classes: Labels | None = None,
    progress: bool = False,
) -> Bootstrap:
    """Intervals from drawing rows, or whole groups, with replacement.

    `bootstrap(model, X, y)` tunes and fits on each draw, and scores on the rows that it left out.
    `bootstrap(metric, y_true, prediction)` gives the interval of a metric of fixed predictions,
    such as those for a test set.

    Args:
        model: Any model or pipeline that predicts, or else a metric.
        X: The rows, in any form that the model takes. After a metric, the true values or labels.
        y: A value or a label for each row. After a metric, the predictions.
        key: Draws the rows, shuffles the folds, and seeds a model that draws random numbers.
        draws: The number of resampled data sets.
        level: The share of the draws that each interval covers.
        folds: The folds that tune within a draw: a count or a scikit-learn splitter. Copies of a
            row share one of them.
        grid: Values to try for each hyper-parameter, as for `cross_validate`.
        metric: One metric, or a list or dict of them; the first selects. By default the model's.
        sample_weight: Weighs both the fits and the scores.
        groups: A label for each row. Whole groups are then drawn.
        classes: Every possible label. By default those in `y`.
        progress: Whether to show a progress bar.

    Returns:
        Percentile intervals for the metrics, and for a linear model's coefficients.

    >>> import jax
    >>> from jaxml import linear
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 1] * 6
    >>> study = bootstrap(linear.Ridge(0.1), X, y, key=jax.random.key(0), draws=20)
    >>> print(study.coef.mean.round(1), study.coef.lower < study.coef.upper)
    [0.9] [ True]
    """
    sampling.require_concrete()
    draws = checks.as_count(draws, "draws", 2)
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level}.")
    if callable(model):
        if not (grid is None and metric is None and classes is None):
            raise TypeError("grid, metric and classes are for a model. A metric has with_options.")
        with shown(progress):
            values = _of_predictions(model, X, y, sample_weight, groups, draws, key)
        name = getattr(model, "name", getattr(model, "__name__", "metric"))
        return Bootstrap({name: Interval.of(values, level)}, None, None, (name,), level)

    plan = Plan.of(model, X, y, grid, metric, sample_weight, classes, key)
    inner = InnerFolds.of(folds, plan.data, Given(X, y, groups), key)
    terms: set[tuple[str, ...] | None] = set()
    screens = any(step.targets for step in getattr(model, "steps", ())[:-1])

    def keep(fit: Fit) -> tuple[np.ndarray, np.ndarray] | None:
        last = final_fit(fit)
        # Unnamed columns behind a step that sees y may be other ones in each draw.
        known = hasattr(last, "coef") and (last.feature_names or not screens)
        terms.add(term_names(last) if known else None)
        return (np.asarray(last.coef), np.asarray(last.intercept)) if known else None

    with shown(progress):
        samples = sampling.with_replacement(plan.data.weights, inner.members, draws, key)
        tuned = Tuning(plan, inner, keep=keep).run(samples, draws)
    names = tuple(name for name, _ in plan.scoring.metrics)
    scores = {name: Interval.of(tuned.scores[:, i], level) for i, name in enumerate(names)}
    if len(terms) > 1 or (shared := terms.pop()) is None:  # The draws have different columns.
        return Bootstrap(scores, None, None, names, level)
    coef, intercept = (
        Interval.of(np.where(tuned.status, np.nan, estimates.T).T, level)
        for estimates in loop.stack(tuned.kept)
    )
    return Bootstrap(scores, coef, intercept, names + shared, level)


def _of_predictions(
    metric: Callable[..., Array],
    y: AnyArray,
    prediction: AnyArray,
    sample_weight: Vector | None,
    groups: Vector | None,
    draws: int,
    key: Array,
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
    members = sampling.as_groups(groups, len(y))
    if (terms := _terms(metric, y, prediction)) is not None:
        return _of_means(terms, weights, members, draws, key)
    samples = sampling.with_replacement(weights, members, draws, key)
    with warnings.catch_warnings(action="ignore"), tracked(samples, draws) as each:
        values = [float(metric(y, prediction, sample_weight=weights * s.training)) for s in each]
    if undefined := np.isnan(values).sum():
        warn(f"The metric is undefined on {undefined} of {draws} draws, which are left out.")
    return values


def _terms(metric: Callable[..., Array], y: AnyArray, prediction: AnyArray) -> np.ndarray | None:
    """For a metric that is a weighted mean over the rows of two vectors, what each row adds."""
    if not (isinstance(metric, Metric) and y.shape == prediction.shape == (len(y),)):
        return None
    if metric == metrics.accuracy:
        named = {"y_true": y, "prediction": prediction}
        true, predicted = labels.comparable({k: labels.as_labels(v, k) for k, v in named.items()})
        return true == predicted
    if metric not in (metrics.mean_absolute_error, metrics.mean_squared_error):
        return None
    errors = abs(checks.as_wide(y, "y_true") - checks.as_wide(prediction, "prediction"))
    return errors if metric == metrics.mean_absolute_error else errors**2


def _of_means(
    terms: np.ndarray, weights: np.ndarray, groups: np.ndarray | None, draws: int, key: Array
) -> list[float]:
    """The weighted mean of `terms` in the draws of `sampling.with_replacement`, many at a time."""
    used, rng = weights > 0, checks.generator(key)
    units = sampling.drawn_units(used, groups)[1]
    sums, totals = (np.bincount(units, weights[used] * each) for each in (terms[used], 1))
    size, even, means = blocks.count(_DRAWN, len(sums)), np.ptp(totals) == 0, []
    with tracked(range(0, draws, size), blocks.count(draws, size)) as starts:
        for start in starts:
            drawn = rng.integers(len(sums), size=(min(size, draws - start), len(sums)))
            total = totals.sum() if even else totals[drawn].sum(axis=1)
            means += (sums[drawn].sum(axis=1) / total).tolist()
    return means
