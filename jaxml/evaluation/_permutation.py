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
from jaxml._runtime import blocks
from jaxml._runtime.placement import placed
from jaxml._runtime.progress import collect, shown
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml._runtime.status import warn
from jaxml._selection import sampling
from jaxml._selection.folding import Given, as_folds, is_splitter
from jaxml._selection.plan import Plan
from jaxml._selection.select import Ranking, verdict
from jaxml.extend import Model
from jaxml.folds import Folds


@frozen
class PermutationTest(Tabular):
    """Attributes:
    score: The best candidate's mean score, on the real y.
    null_scores: (permutations,) the same on each shuffled y.
    p_value: (1 + null scores at least as good) / (1 + permutations).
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
    X: Any,
    y: Any,
    *,
    key: Array,
    permutations: int = 1000,
    within_groups: bool = False,
    folds: Any = 5,
    grid: Any = None,
    metric: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    classes: Any = None,
    progress: bool = False,
) -> PermutationTest:
    """Cross-validate on y and on shuffles of it, with any tuning repeated for each.

    Weights stay with their rows, and rows of weight zero are not shuffled. With `within_groups`, y
    moves only inside each of `groups`. Otherwise, if every group has one value of y, whole groups
    exchange theirs.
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
        own = given
        if number and data.classes and (np.isscalar(folds) or is_splitter(folds)):
            moved = take_rows(y, order) if is_splitter(folds) else None
            own = as_folds(folds, shuffled.data, Given(X, moved, groups), key)
        return _best(shuffled, own, number == 0)

    # Targets share one automatic path, which treats all draws alike only if it spans them all.
    together = data.y.ndim == 1 and all(search.separates_targets for search in plan.searches())
    with shown(progress):
        if together and (size > count or not plan.axes.spans):
            found = collect(as_targets, range(0, count + 1, size))
        else:
            found = collect(alone, range(count + 1))
    score, null = (scores := np.concatenate(found))[0], scores[1 : count + 1]
    if undefined := np.isnan(null).sum():
        warn(f"{undefined} of {count} shuffles have no score. They count as at least as good.")
    lead = (score - null) * (1 if plan.scoring.selector.greater_is_better else -1)
    beaten = lead > 8 * np.finfo(scores.dtype).eps * abs(score)  # A tie may differ by rounding.
    return PermutationTest(
        score, null, (1 + np.sum(~beaten)) / (1 + count), plan.scoring.metrics[0][0]
    )


def _best(plan: Plan, folds: Folds, real: bool) -> np.ndarray:
    """The best mean score of each target. If the first is the `real` one, it must have a score."""
    studies = plan.studies(folds)
    tables = plan.each(lambda number: studies[number].run(plan.axes.spans).table)
    table = Ranking.of(tables, plan.axes).table
    losses = studies[0].summary(table).losses
    if real:
        verdict(table, losses[:, :1], plan.scoring.metrics[0][0])
    least = np.where(np.isfinite(losses).any(axis=0), losses.min(axis=0), np.nan)
    return -least if plan.scoring.selector.greater_is_better else least


def _shuffler(data: Any, groups: Any, within: bool, key: Array) -> Callable[[int], np.ndarray]:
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
