"""The expected squared error as noise, squared bias and variance."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxml._display.table import Tabular
from jaxml._inputs import checks, frames, labels
from jaxml._inputs.coding import by_class
from jaxml._inputs.indexes import aligned, require_aligned
from jaxml._inputs.rows import count_rows, stack_rows, take_rows
from jaxml._operators.design import Names
from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, as_float, blocks, float_dtype
from jaxml._runtime.placement import placed
from jaxml._runtime.progress import shown, tracked
from jaxml._runtime.pytree import frozen, static
from jaxml._runtime.status import ConvergenceWarning, warn
from jaxml._selection import sampling
from jaxml._selection.draws import in_batches, survey
from jaxml._selection.plan import Plan
from jaxml._selection.select import Ranking
from jaxml._selection.study import Table
from jaxml.extend import Grid, Model, Readout
from jaxml.extend._search import all_scores, candidate_count, settled
from jaxml.typing import GridLike, Labels, Matrix, Scalar, Vector

_ROWS = 4096  # Sampled training sets are stacked up to about this many rows.
_CELLS = 1 << 22  # Predictions that are held at once.


@frozen
class Parts:
    """The parts of the squared error. Each is (candidates,) overall, or (candidates, points).

    Attributes:
        noise: The variance of y about its true mean. None if it is part of `squared_bias`.
        squared_bias: The square of the mean prediction's error.
        variance: Of the predictions, over the training sets.
        error: The sum of the others.

    >>> from jaxml import linear
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 1] * 6
    >>> study = bias_variance(linear.Ridge(0.1), X, y, key=jax.random.key(0), draws=20)
    >>> study.points.variance.shape
    (1, 12)
    """

    noise: np.ndarray | None
    squared_bias: np.ndarray
    variance: np.ndarray
    error: np.ndarray


@frozen
class BiasVariance(Parts, Tabular):
    """What `bias_variance` returns: each candidate's squared error, in parts.

    Attributes:
        noise: (candidates,), like the next three a mean over the test points. From the bootstrap it
            is None: it is part of `squared_bias`.
        squared_bias: The square of the mean prediction's error.
        variance: Of the predictions, over the training sets.
        error: The sum of those three.
        points: The same four for each point. NaN for a row that no draw left out.
        numeric_grid: The keys of `grid` whose values are numbers.
        other_grid: Its other keys, as (key, values) pairs.

    >>> from jaxml import linear
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 1] * 6
    >>> study = bias_variance(linear.Ridge(0.1), X, y, key=jax.random.key(0), draws=20)
    >>> print(study.noise, study.error.shape)
    None (1,)
    """

    points: Parts
    numeric_grid: dict[str, np.ndarray]
    other_grid: tuple[tuple[str, tuple[Any, ...]], ...] = static()

    @property
    def grid(self) -> dict[str, Any]:
        """Each key's value in every candidate."""
        return self.numeric_grid | dict(self.other_grid)

    def _columns(self) -> dict[str, Any]:
        bias = {"noise": self.noise, "bias²": self.squared_bias}
        bias = {"noise + bias²": self.squared_bias} if self.noise is None else bias
        return self.grid | bias | {"variance": self.variance, "error": self.error}


@dataclasses.dataclass(frozen=True)
class _Round:
    """Training sets that are fitted together."""

    plan: Plan
    training: np.ndarray  # (fits, n)
    rows: np.ndarray  # (points,) to predict
    counted: np.ndarray  # (fits, points)


@aligned
@placed
def bias_variance(
    model: Model,
    X: Matrix,
    y: Vector,
    *,
    key: Array,
    sampler: Callable[[Array], tuple[Any, ...]] | None = None,
    noise: Scalar | Vector | None = None,
    draws: int = 200,
    grid: GridLike | None = None,
    sample_weight: Vector | None = None,
    groups: Vector | None = None,
    classes: Labels | None = None,
    progress: bool = False,
) -> BiasVariance:
    """Split the squared error of every candidate, over many training sets.

        E (y - prediction)² = noise + (E prediction - E y)² + Var prediction

    Without a sampler, the training sets are bootstrap draws of X and y, and each row is predicted
    by the draws that left it out. For a classifier the error is that of its probabilities, the
    Brier score, and with several targets it is their mean.

    Args:
        model: Any model or pipeline that predicts.
        X: The rows, in any form that the model takes.
        y: A value or a label for each row.
        key: Draws the training sets, and seeds a model that draws random numbers.
        sampler: From a key to a training set `(X, y)` or `(X, y, sample_weight)`. `X` then holds
            the test points, `y` the true mean at each, or a classifier's true probabilities, and
            `sample_weight` weighs the points.
        noise: With a sampler for regression, the variance of y about its mean: one number, or one
            for each point.
        draws: The number of training sets.
        grid: Values to try for each hyper-parameter, as for `cross_validate`.
        sample_weight: Weighs both the fits and the means over the points.
        groups: A label for each row. The bootstrap then draws whole groups. Not with a sampler.
        classes: Every possible label. By default those in `y`.
        progress: Whether to show a progress bar.

    Returns:
        The parts for each candidate, overall and at each point.

    >>> from jaxml import linear
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 1] * 6
    >>> study = bias_variance(linear.Ridge(0.1), X, y, key=jax.random.key(0), draws=20)
    >>> np.allclose(study.squared_bias + study.variance, study.error)
    True
    """
    sampling.require_concrete()
    checks.require_key(key)
    draws, points = checks.as_count(draws, "draws", 2), count_rows(X)
    if sampler is None:
        if noise is not None:
            raise ValueError("noise needs a sampler: the bootstrap cannot tell it from bias.")
        plan = Plan.of(model, X, y, grid, None, sample_weight, classes, key)
        (grids, most), truth = survey(plan), _observed(plan)
        size = _round_size(grids, truth, draws, most)
        rounds = _resampled(plan, sampling.as_groups(groups, points), draws, size, key)
    else:
        if groups is not None:
            raise ValueError("groups is for the bootstrap. A sampler draws its own rows.")

        def stacked(keys: list[Array], classes: Labels | None, names: Names | None) -> _Round:
            return _stacked(model, X, [sampler(each) for each in keys], grid, classes, names, key)

        keys = list(jax.random.split(key, draws))
        plan = stacked(keys[:1], classes, None).plan
        (grids, most), (truth, noise) = survey(plan), _stated(plan, y, noise, points)
        size = _round_size(grids, truth, draws, min(most, _ROWS // (len(plan.data.y) - points)))
        coding = plan.data.classes, plan.data.target_names
        rounds = (stacked(batch, *coding) for batch in in_batches(keys, size))
    with shown(progress), tracked(rounds, blocks.count(draws, size)) as shown_rounds:
        sums = sum(np.stack(_errors(each, grids, truth)) for each in shown_rounds)
    return _summarise(plan, grids, sums, noise, checks.as_weights(sample_weight, points)[0])


def _round_size(grids: list[Grid], truth: np.ndarray, draws: int, most: int) -> int:
    count = candidate_count(grids[0])
    return blocks.even(draws, min(most, _CELLS // (count * truth.size)))


def _observed(plan: Plan) -> np.ndarray:
    data = plan.data
    if data.classes:
        return np.eye(len(data.classes))[data.y]
    return (data.y.astype(float) + data.y_offset).reshape(len(data.y), -1)


def _stated(
    plan: Plan, y: Vector, noise: Scalar | Vector | None, points: int
) -> tuple[np.ndarray, np.ndarray]:
    """The truth (points, outputs) and the noise (points,) that the user gave."""
    classes = plan.data.classes
    if classes:
        y = by_class(y, "y", None, classes)[0]
    truth = checks.as_wide(frames.in_order(y, plan.data.target_names, "y", "the draws have"), "y")
    checks.require_rows(truth, points, "y")
    checks.require_finite(truth, "y")
    if classes:
        checks.in_range(truth, "y", 1)
        truth = np.stack([1 - truth, truth], axis=1) if truth.ndim == 1 else truth
        noise = _scale(classes) * (truth * (1 - truth)).sum(axis=1)
    elif noise is None:
        raise TypeError("With a sampler, y is the true mean. Give the variance about it as noise=.")
    truth, outputs = truth.reshape(points, -1), _observed(plan).shape[1]
    if truth.shape[1] != outputs:
        raise ValueError(f"y must have {outputs} values for each point, not {truth.shape[1]}.")
    checks.in_range(noise := checks.as_wide(noise, "noise"), "noise")
    if noise.ndim:
        checks.require_rows(noise, points, "noise")
    return truth, np.broadcast_to(noise, points)


def _scale(classes: labels.Classes) -> float:
    """The Brier score of two classes counts only one of them."""
    return 0.5 if len(classes) == 2 else 1.0


def _resampled(
    plan: Plan, groups: np.ndarray | None, draws: int, size: int, key: Array
) -> Iterator[_Round]:
    samples = sampling.with_replacement(plan.data.weights, groups, draws, key)
    for batch in in_batches(samples, size):
        training, testing = map(np.array, zip(*batch, strict=True))
        yield _Round(plan, training, np.arange(len(plan.data.y)), testing)


def _stacked(
    model: Model,
    X: Matrix,
    samples: list[tuple[Any, ...]],
    grid: GridLike | None,
    classes: Labels | None,
    names: Names | None,
    key: Array,
) -> _Round:
    """The training sets one below the other, and last the test points, which have no weight."""
    points, sizes = count_rows(X), [len(sample[1]) for sample in samples]
    for sample in samples:
        require_aligned(dict(zip(("X", "y", "sample_weight"), sample, strict=False)))
    names = names or frames.target_names(samples[0][1])
    ordered = (frames.in_order(s[1], names, "y", "other draws have") for s in samples)
    targets = [np.asarray(labels.as_targets(target, "y")) for target in ordered]
    weights = [np.ones(len(s[1])) if len(s) == 2 else s[2] for s in samples] + [np.zeros(points)]
    y = np.concatenate([*targets, take_rows(targets[0], np.zeros(points, int))])
    y = frames.with_names(y, names)
    stacked = stack_rows([*(sample[0] for sample in samples), X])
    plan = Plan.of(model, stacked, y, grid, None, np.concatenate(weights), classes, key)
    owners = np.repeat(np.arange(len(sizes) + 1), [*sizes, points])
    training = owners[None] == np.arange(len(sizes))[:, None]
    return _Round(
        plan, training, np.arange(sum(sizes), len(y)), np.ones((len(sizes), points), bool)
    )


def _read(readout: Readout, scores: Array, offset: AnyArray) -> np.ndarray:
    """Values or probabilities (fits, candidates, points, outputs), in float64."""
    flat: AnyArray = np.asarray(scores).reshape(-1, *scores.shape[3:])
    if readout.classes is None:
        values = np.asarray(readout.values(flat), float) + offset
    elif readout.loss.inverse_link is None:
        values = np.eye(len(readout.classes))[np.asarray(readout.codes(flat))]
    else:
        values = np.asarray(readout.probabilities(flat), float)
    return values.reshape(*scores.shape[:3], -1)


def _errors(draws: _Round, grids: list[Grid], truth: np.ndarray) -> list[np.ndarray]:
    """For each setting, (candidates, 4, points, outputs): the sums over the fits of 1, the error
    and its square, and of the failures."""
    # The first round's paths serve all.
    axes = settled(draws.plan.axes.batched, grids[0])
    plan = dataclasses.replace(draws.plan, axes=dataclasses.replace(draws.plan.axes, batched=axes))
    tested = np.zeros(draws.training.shape, float_dtype())
    tested[:, draws.rows] = 1
    split, sums = Split.resampled(as_float(draws.training), tested), []
    for build, scoring, grid in zip(plan.searches(), plan.scorings, grids, strict=True):
        search = build()
        batch, data = search.solve(split, grid), search.data
        values = _read(scoring.readout, all_scores(batch, data, split), data.y_offset)
        failed = np.broadcast_to(np.asarray(batch.status)[..., None, None] > 0, values.shape)
        counted = draws.counted[:, None, :, None] & ~failed
        errors = np.where(counted, values - truth, 0)
        sums.append(np.stack([a.sum(axis=0) for a in (counted, errors, errors**2, failed)], axis=1))
    return sums


def _summarise(
    plan: Plan, grids: list[Grid], sums: AnyArray, noise: AnyArray | None, weights: np.ndarray
) -> BiasVariance:
    zeros = np.zeros(len(sums[0]))
    ranking = Ranking.of(
        [Table(g, s, None, zeros, zeros, None) for g, s in zip(grids, sums, strict=True)], plan.axes
    )
    count, total, squares, failed = ranking.table.scores.swapaxes(0, 1)
    if failed.any():
        warn(
            f"{int(failed[:, 0, 0].sum())} fits did not converge, and are left out.",
            ConvergenceWarning,
        )
    scale = _scale(plan.data.classes) if plan.data.classes else 1 / total.shape[2]
    with np.errstate(invalid="ignore"):
        bias, error = (scale * a.sum(axis=2) for a in ((total / count) ** 2, squares / count))
        noise = None if noise is None else np.broadcast_to(noise, bias.shape)
        points = Parts(
            noise, bias, np.maximum(error - bias, 0), error + (0 if noise is None else noise)
        )
        shares = np.where(np.isnan(bias), 0, weights[None])
        shares /= shares.sum(axis=1, keepdims=True)
    means = jax.tree.map(lambda a: (shares * np.nan_to_num(a)).sum(axis=1), points)
    return BiasVariance(
        **vars(means), points=points, numeric_grid=ranking.numeric, other_grid=ranking.other
    )
