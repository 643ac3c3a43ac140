"""Whether a cross-validated score beats chance."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array

from jaxml._display.table import Tabular
from jaxml._inputs import checks
from jaxml._inputs.indexes import aligned
from jaxml._inputs.rows import take_rows
from jaxml._runtime import AnyArray, blocks
from jaxml._runtime.placement import placed
from jaxml._runtime.progress import collect, shown
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml._runtime.status import warn
from jaxml._selection import sampling
from jaxml._selection.folding import Given, as_folds, is_splitter
from jaxml._selection.plan import Plan
from jaxml._selection.select import run, verdict
from jaxml.extend import Data, Model
from jaxml.folds import Folds
from jaxml.typing import FoldsLike, GridLike, Labels, Matrix, MetricsLike, Vector


@frozen
class PermutationTest(Tabular):
    """What `permutation_test` returns: a score, and those that chance gave.

    Attributes:
        score: The best candidate's mean score, on the real y.
        null_scores: (permutations,) the same on each shuffled y.
        p_value: (1 + null scores at least as good) / (1 + permutations).
        metric: The name of the metric.

    >>> import jax
    >>> from jaxml import linear
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 1] * 6
    >>> key = jax.random.key(0)
    >>> test = permutation_test(linear.Ridge(0.1), X, y, key=key, permutations=9, folds=3)
    >>> print(test.null_scores.shape, test.score < test.null_scores.min())
    (9,) True
    """

    score: np.ndarray
    null_scores: np.ndarray
    p_value: np.ndarray
    metric: str = static()

    def _columns(self) -> dict[str, Any]:
        return {"draw": range(len(self.null_scores)), self.metric: self.null_scores}

    def _shown(self) -> dict[str, Any]:
        null = self.null_scores[~np.isnan(self.null_scores)]
        summary = [null.mean(), null.std()] if len(null) else [np.nan] * 2
        values = [len(self.null_scores), self.score, *summary, self.p_value]
        titles = "draws", self.metric, "null mean", "null s.d.", "p"
        return {title: [value] for title, value in zip(titles, values, strict=True)}


@aligned
@placed
def permutation_test(
    model: Model,
    X: Matrix,
    y: Vector,
    *,
    key: Array,
    permutations: int = 1000,
    within_groups: bool = False,
    folds: FoldsLike = 5,
    grid: GridLike | None = None,
    metric: MetricsLike | None = None,
    sample_weight: Vector | None = None,
    groups: Vector | None = None,
    classes: Labels | None = None,
    progress: bool = False,
) -> PermutationTest:
    """Cross-validate on y and on shuffles of it, with any tuning repeated for each.

    Args:
        model: Any model or pipeline that predicts.
        X: The rows, in any form that the model takes.
        y: A value or a label for each row.
        key: Shuffles y and the folds, and seeds a model that draws random numbers.
        permutations: The number of shuffles. The least p-value is 1 / (1 + permutations).
        within_groups: Whether y moves only inside each of `groups`. Otherwise, if every group has
            one value of y, whole groups exchange theirs.
        folds: A count, or any other folds that `cross_validate` takes.
        grid: Values to try for each hyper-parameter, as for `cross_validate`.
        metric: What to select by and test; of several, the first. By default the model's.
        sample_weight: Weighs both the fits and the scores. Weights stay with their rows, and rows
            of weight zero are not shuffled.
        groups: A label for each row. No group is on both sides of a split.
        classes: Every possible label. By default those in `y`.
        progress: Whether to show a progress bar.

    Returns:
        The real score, the shuffles' scores and the p-value.

    >>> import jax
    >>> from jaxml import linear
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 1] * 6
    >>> key = jax.random.key(0)
    >>> test = permutation_test(linear.Ridge(0.1), X, y, key=key, permutations=9, folds=3)
    >>> print(test.p_value)
    0.1
    """
    sampling.require_concrete()
    plan = Plan.of(model, X, y, grid, metric, sample_weight, classes, key)
    data, count = plan.data, checks.as_count(permutations, "permutations")
    shuffle = _shuffler(data, sampling.as_groups(groups, len(data.y)), within_groups, key)
    given, same = as_folds(folds, data, Given(X, y, groups), key), np.arange(len(data.y))[None]
    size = blocks.even(count + 1, blocks.working_bytes() // (256 * max(len(data.y), 1024)))

    def as_targets(start: int) -> np.ndarray:
        orders = shuffle(size) if start else np.concatenate([same, shuffle(size - 1)])
        many = plan.with_data(
            lambda d: evolve(d, y=d.y[orders.T], y_offset=np.repeat(d.y_offset, size))
        )
        scorings = [dataclasses.replace(scoring, per_target=True) for scoring in plan.scorings]
        return _best(dataclasses.replace(many, scorings=scorings), given, start == 0)

    def alone(number: int) -> np.ndarray:
        order = (shuffle(1) if number else same)[0]
        shuffled = plan.with_data(lambda d: evolve(d, y=d.y[order]))
        # Folds that were balanced for the real labels alone would favour them.
        balanced = given
        if number and data.classes and (np.isscalar(folds) or is_splitter(folds)):
            moved = take_rows(y, order) if is_splitter(folds) else None
            balanced = as_folds(folds, shuffled.data, Given(X, moved, groups), key)
        return _best(shuffled, balanced, number == 0)

    # Targets share one automatic path, which treats all draws alike only if it spans them all.
    together = data.y.ndim == 1 and all(build().separates_targets for build in plan.searches())
    with shown(progress):
        if together and (size > count or not plan.axes.spans):
            batches = collect(as_targets, range(0, count + 1, size))
        else:
            batches = collect(alone, range(count + 1))
    score, null = (scores := np.concatenate(batches))[0], scores[1 : count + 1]
    if undefined := np.isnan(null).sum():
        warn(f"{undefined} of {count} shuffles have no score. They count as at least as good.")
    lead = (score - null) * (1 if plan.scoring.selector.greater_is_better else -1)
    beaten = lead > 8 * np.finfo(scores.dtype).eps * abs(score)  # A tie may differ by rounding.
    return PermutationTest(
        score, null, (1 + np.sum(~beaten)) / (1 + count), plan.scoring.metrics[0][0]
    )


def _best(plan: Plan, folds: Folds, real: bool) -> np.ndarray:
    """The best mean score of each target. If the first is the `real` one, it must have a score."""
    ranking, leaders = run(plan, plan.studies(folds))
    table = ranking.table
    losses = leaders[min(leaders)].study.summary(table).losses
    if real:
        verdict(table, losses[:, :1], plan.scoring.metrics[0][0])
    least = np.where(np.isfinite(losses).any(axis=0), losses.min(axis=0), np.nan)
    return -least if plan.scoring.selector.greater_is_better else least


def _shuffler(
    data: Data, groups: AnyArray, within: bool, key: Array
) -> Callable[[int], np.ndarray]:
    """From a count to that many orders (count, n): the row that each row takes its y from."""
    rng, rows = checks.generator(key), np.flatnonzero(data.weights)
    if within and groups is None:
        raise ValueError("within_groups needs groups.")
    sources, members = rows, np.arange(len(rows))
    if groups is not None:
        _, first, inverse = np.unique(groups[rows], return_index=True, return_inverse=True)
        if (data.y[rows] == data.y[rows[first]][inverse]).all():
            if within:
                raise ValueError(
                    "Every group has one value of y, so shuffling within changes nothing."
                )
            sources, members = rows[first], inverse
    if within:
        rows = sources = rows[np.argsort(groups[rows], kind="stable")]

    def shuffle(count: int) -> np.ndarray:
        ranks = rng.random((count, len(sources))) + (groups[rows][None] if within else 0)
        orders = np.tile(np.arange(len(data.y)), (count, 1))
        orders[:, rows] = sources[ranks.argsort(axis=1)][:, members]
        return orders

    return shuffle
