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


@frozen
class Nested(Tabular):
    """The score of a model together with its tuning.

    Attributes:
        scores: (outer folds,), of the first metric, on rows that no choice has seen.
        mean, standard_error: Over those folds.
        metrics: `scores` for every metric, by name.
        inner_scores: The best inner mean in each fold, which is optimistic.
        best_params: For each key of the grid, what each fold chose.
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
    X: Any,
    y: Any,
    *,
    folds: Any = 5,
    inner_folds: Any = 5,
    grid: Any = None,
    metric: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    key: Array | None = None,
    classes: Any = None,
    progress: bool = False,
) -> Nested:
    """Tune on the training rows of each fold, and score that choice on its held-out rows.

    `inner_folds` is a count or a scikit-learn splitter. Groups stay whole at both levels. If every
    outer fold trains on earlier rows only, so do a count of inner folds, with the same gap.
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
        tuple((name, tuple(_plain(own[name]) for own in tuned.params)) for name in tuned.params[0]),
        names[0],
    )


def _plain(value: Any) -> Any:
    """A value that can be hashed and compared."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(value) if isinstance(value, list) else value
