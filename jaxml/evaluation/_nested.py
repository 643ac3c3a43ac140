"""Nested cross-validation."""

from typing import Any

import numpy as np
from jax import Array

from jaxml._display.table import Tabular, cell
from jaxml._inputs.indexes import aligned
from jaxml._runtime.placement import placed
from jaxml._runtime.progress import shown
from jaxml._runtime.pytree import frozen, static
from jaxml._selection import sampling
from jaxml._selection.draws import Tuning, summarise
from jaxml._selection.folding import Given, as_folds
from jaxml._selection.inner_folds import InnerFolds
from jaxml._selection.plan import Plan
from jaxml.extend import Model
from jaxml.typing import FoldsLike, GridLike, Labels, Matrix, MetricsLike, Vector


@frozen
class Nested(Tabular):
    """The score of a model together with its tuning.

    Attributes:
        scores: (outer folds,), of the first metric, on rows that no choice has seen.
        mean: Over those folds.
        standard_error: Of that mean.
        metrics: `scores` for every metric, by name.
        inner_scores: The best inner mean in each fold, which is optimistic.
        choices: `best_params`, as (key, values) pairs.
        metric: The name of the first metric.

    >>> from jaxml import linear
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 2] * 6
    >>> grid = {"strength": [0.1, 10.0]}
    >>> study = nested_cross_validate(linear.Ridge(), X, y, grid=grid, folds=3, inner_folds=2)
    >>> print(np.round(study.best_params["strength"], 2))
    [0.1 0.1 0.1]
    """

    scores: np.ndarray
    mean: np.ndarray
    standard_error: np.ndarray
    metrics: dict[str, np.ndarray]
    inner_scores: np.ndarray
    choices: tuple[tuple[str, tuple[Any, ...]], ...] = static()
    metric: str = static()

    @property
    def best_params(self) -> dict[str, tuple[Any, ...]]:
        """For each key of the grid, what each fold chose."""
        return dict(self.choices)

    def _columns(self) -> dict[str, Any]:
        scores = {"inner": self.inner_scores, self.metric: self.scores}
        return {"fold": range(len(self.scores))} | self.best_params | scores

    def _notes(self) -> list[str]:
        return [f"Mean {cell(self.mean)}, standard error {cell(self.standard_error)}."]


@aligned
@placed
def nested_cross_validate(
    model: Model,
    X: Matrix,
    y: Vector,
    *,
    folds: FoldsLike = 5,
    inner_folds: FoldsLike = 5,
    grid: GridLike | None = None,
    metric: MetricsLike | None = None,
    sample_weight: Vector | None = None,
    groups: Vector | None = None,
    key: Array | None = None,
    classes: Labels | None = None,
    progress: bool = False,
) -> Nested:
    """Tune on the training rows of each fold, and score that choice on its held-out rows.

    Args:
        model: Any model or pipeline that predicts.
        X: The rows, in any form that the model takes.
        y: A value or a label for each row.
        folds: The outer folds: a count, or any other folds that `cross_validate` takes.
        inner_folds: The folds that tune: a count or a scikit-learn splitter. If every outer fold
            trains on earlier rows only, so do a count of inner folds, with the same gap.
        grid: Values to try for each hyper-parameter, as for `cross_validate`.
        metric: One metric, or a list or dict of them; the first selects. By default the model's.
        sample_weight: Weighs both the fits and the scores.
        groups: A label for each row. Groups stay whole at both levels.
        key: Shuffles the folds, and seeds a model that draws random numbers.
        classes: Every possible label. By default those in `y`.
        progress: Whether to show a progress bar.

    Returns:
        The outer scores, and what each fold chose.

    >>> from jaxml import linear
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 2] * 6
    >>> grid = {"strength": [0.1, 10.0]}
    >>> study = nested_cross_validate(linear.Ridge(), X, y, grid=grid, folds=3, inner_folds=2)
    >>> print(f"{study.mean:.1f}", study.scores.shape)
    1.1 (3,)
    """
    sampling.require_concrete()
    plan = Plan.of(model, X, y, grid, metric, sample_weight, classes, key)
    given = Given(X, y, groups)
    outer = as_folds(folds, plan.data, given, key)
    tuning = Tuning(plan, InnerFolds.of(inner_folds, plan.data, given, key, outer))
    with shown(progress):
        tuned = tuning.run(sampling.of_folds(outer), len(outer))
    names = [name for name, _ in plan.scoring.metrics]
    return Nested(
        tuned.scores[:, 0],
        *summarise(tuned.scores[:, 0], outer),
        dict(zip(names, tuned.scores.T, strict=True)),
        tuned.inner_score,
        tuple((k, tuple(_plain(best[k]) for best in tuned.params)) for k in tuned.params[0]),
        names[0],
    )


def _plain(value: Any) -> Any:
    """A value that can be hashed and compared."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(value) if isinstance(value, list) else value
