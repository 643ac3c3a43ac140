"""Cross-validation: score every candidate on every fold, choose, and refit."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxml._core import blocks, loop
from jaxml._core.arrays import AnyArray, is_traced, namespace
from jaxml._core.pytree import evolve
from jaxml._core.status import Code, ConvergenceWarning, Status, explain, warn, warn_if_failed
from jaxml._model import Grid, Model, require_model
from jaxml._selection import choice
from jaxml._selection.folding import as_folds, weighted_folds
from jaxml._selection.grid import Axes, as_axes
from jaxml._selection.result import CrossValidation
from jaxml._selection.scoring import as_scoring
from jaxml._selection.study import Study, Table, Winners


def cross_validate(
    model: Model,
    X: Any,
    y: Any,
    *,
    folds: Any = 5,
    grid: Any = None,
    metric: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    key: Array | None = None,
    classes: Any = None,
    per_target: bool = False,
    train_scores: bool = False,
    path: bool = False,
    fold_fits: bool = False,
) -> CrossValidation:
    """Score each candidate on held-out rows, choose the best, and fit it on all rows.

    Args:
        folds: A count, an array of fold ids, a scikit-learn splitter, (train, test) pairs, or what
            a function in `jaxml.folds` returns. A count gives stratified folds for a classifier
            and keeps `groups` whole. The folds are contiguous unless there is a `key`.
        grid: Values to try for each hyper-parameter, as a full product. A linear model whose
            strength is set neither here nor in the model gets an automatic path.
        metric: One metric, or a list or dict of them; the first selects. By default the mean
            squared error, or the log loss for a classifier.
        sample_weight: Weighs both the fits and the scores.
        groups: A label for each row. No group is on both sides of a split.
        key: Shuffles the folds, and seeds a model that draws random numbers.
        classes: Every possible label. Required when `y` is traced and not boolean.
        per_target: For two-dimensional `y`, choose for each target separately.
        train_scores, path, fold_fits: Whether to fill these fields of the result.

    >>> from jaxml import linear
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 20))
    >>> y = X[:, 0] + rng.normal(size=100)
    >>> cv = cross_validate(linear.Lasso(), X, y, grid={"strength": [0.01, 0.1, 1]})
    >>> print(cv.scores.shape, cv.best_params["strength"])
    (5, 3) 0.1
    """
    require_model(model)
    axes = as_axes(grid, model)
    models = [model._with(**s) if s else model for s in axes.settings()]
    models = [each._covering(axes.batched) for each in models]
    datas = _convert(models, X, y, sample_weight, classes)
    readouts = [each._readout(data) for each, data in zip(models, datas, strict=True)]
    if per_target and (datas[0].y.ndim != 2 or axes.looped):
        raise ValueError("per_target needs y of shape (rows, targets), and no static grid key.")
    folds = as_folds(folds, datas[0], groups, key)
    counted, sound = weighted_folds(folds, datas[0].weights)
    wanted = {"train_scores": train_scores, "path": path, "fold_fits": fold_fits}
    keep = frozenset(name for name, flag in wanted.items() if flag)
    studies = [
        Study(
            each,
            evolve(data, valid=data.valid & sound),
            folds,
            counted,
            as_scoring(metric, readout, per_target),
            key,
            blocks.WORKING_BYTES // len(models),
            keep,
        )
        for each, data, readout in zip(models, datas, readouts, strict=True)
    ]
    if len({study.scoring.metrics for study in studies}) > 1:
        raise ValueError("The candidates have different default metrics. Choose one with metric=.")
    return jax.device_put(_select(studies, axes))


def _convert(models: list[Model], *arguments: Any) -> list[Any]:
    """Each model's data. Models that convert alike share one copy."""
    converted: dict[Any, Any] = {}
    for model in models:
        if model._conversion() not in converted:
            converted[model._conversion()] = model._data(*arguments)
    return [converted[model._conversion()] for model in models]


def _select(studies: list[Study], axes: Axes) -> CrossValidation:
    found = [study.search(axes.batched, axes.candidates()) for study in studies]
    table = _join([table for table, _ in found])
    total, first = len(table.status), studies[0]
    places, positions = axes.layout(total, table.candidates)
    table, scoring = loop.take(table, places), first.scoring
    numeric, other = _columns(axes, table, positions)

    losses, mean, error = first.losses(table)
    status = _verdict(table, losses, scoring.metrics[0][0])
    name = next((name for name in numeric if name.split(".")[-1] == "strength"), None)
    best = one_se = choice.best(losses, numeric[name] if name else None, scoring.selector)
    if name:
        line = choice.line_through(best, name, positions)
        one_se = choice.one_standard_error(losses, error, numeric[name], line, best)
    at_edge = {
        name: choice.at_edge(values, choice.line_through(best, name, positions), best)
        for name, values in numeric.items()
        if values.ndim == 1 and values.dtype != bool
    }

    chosen = loop.take(places, loop.stack([best, one_se] if name else [best]))
    winners = _winners(studies, found, chosen, total // len(studies))

    def shaped(array: AnyArray) -> AnyArray:
        return array if scoring.per_target else array[..., 0]

    def by_fold(scores: AnyArray, metric: int) -> AnyArray:
        return shaped(scores[:, :, metric].swapaxes(0, 1))

    warn_if_failed(getattr(winners.fit, "status", Status(0)))
    winners = _void_if(status != 0, winners, status)
    return CrossValidation(
        scores=by_fold(table.scores, 0),
        mean=shaped(mean),
        standard_error=shaped(error),
        metrics={name: by_fold(table.scores, i) for i, (name, _) in enumerate(scoring.metrics)},
        converged=table.status.T == 0,
        best_index=shaped(best),
        one_se_index=shaped(one_se),
        at_edge={name: shaped(flag) for name, flag in at_edge.items()},
        fit=winners.fit,
        one_se_fit=winners.one_se_fit,
        predictions=winners.predictions,
        status=Status(status),
        train_scores=None if table.train_scores is None else by_fold(table.train_scores, 0),
        path=table.path,
        fold_fits=winners.fold_fits,
        numeric_grid=numeric,
        other_grid=other,
        grid_keys=tuple(positions),
        metric=scoring.metrics[0][0],
    )


def _alike(trees: Sequence[Any]) -> bool:
    shapes = [(jax.tree.structure(t), [np.shape(x) for x in jax.tree.leaves(t)]) for t in trees]
    return all(shape == shapes[0] for shape in shapes)


def _join(tables: list[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    if not _alike(tables):
        raise ValueError("These candidates' fits differ in shape, so path=True cannot stack them.")
    return loop.unchunk(loop.stack(tables), len(tables) * len(tables[0].status))


def _columns(axes: Axes, table: Table, positions: Grid) -> tuple[Grid, tuple[Any, ...]]:
    """The grid's values by candidate: arrays where they are numbers, and tuples where not."""
    numeric, other = dict(table.candidates), []
    for name, values in axes.looped.items():
        numbers = all(isinstance(v, int | float | list | np.ndarray | Array) for v in values)
        if numbers and len({np.shape(v) for v in values}) == 1:
            numeric[name] = namespace(values).asarray(values)[positions[name]]
        else:
            other.append((name, tuple(values[index] for index in positions[name])))
    return numeric, tuple(other)


def _verdict(table: Table, losses: AnyArray, metric: str) -> AnyArray:
    """The study's status code. With concrete values, failures warn or raise instead."""
    xp = namespace(table, losses)
    worst = xp.maximum(table.status.max(axis=1), table.refit_status)
    decided = xp.isfinite(losses).any(axis=0).all()
    if xp is not np:
        failure = xp.maximum(worst.min(), Code.NO_ELIGIBLE_CANDIDATE.value)
        return xp.where(decided, 0, failure).astype(np.int32)
    if not decided and worst.all():
        raise ValueError(f"No candidate converged in every fold: {explain(worst)}.")
    if not decided:
        raise ValueError(
            f"No candidate has a {metric} in every fold. It is undefined on some held-out rows, as "
            "when they have one class or one value. Use fewer folds or another metric."
        )
    if worst.any():
        count = f"{np.count_nonzero(worst)} of {len(worst)} candidates"
        warn(f"{count} did not converge and cannot win: {explain(worst)}.", ConvergenceWarning)
    return np.int32(0)


def _winners(studies: list[Study], found: list[Any], chosen: AnyArray, each: int) -> Winners:
    """`chosen` (1 or 2, 1 or targets) numbers the candidates of all studies, `each` to a study."""
    home, chosen = chosen[0, 0] // each, (chosen % each).astype(np.int32)
    if len(studies) == 1 or not is_traced(home):
        number = 0 if len(studies) == 1 else int(home)
        return studies[number].winners(found[number], chosen)
    rivals = [study.winners(own, chosen) for study, own in zip(studies, found, strict=True)]
    if not _alike(rivals):  # A traced choice cannot decide a shape.
        rivals = [Winners(None, None, None, rival.predictions) for rival in rivals]
    return loop.take(loop.stack(rivals), home)


def _void_if(failed: AnyArray, winners: Winners, status: AnyArray) -> Winners:
    """A study that failed under a trace has no winner, so give NaN rather than a plausible fit."""
    if not is_traced(failed):
        return winners

    def void(leaf: Any) -> Any:
        if isinstance(leaf, Status):
            return Status(jax.numpy.where(failed, status, leaf.code))
        floating = jax.numpy.issubdtype(leaf.dtype, np.floating)
        return jax.numpy.where(failed, np.nan, leaf) if floating else leaf

    return jax.tree.map(void, winners, is_leaf=lambda leaf: isinstance(leaf, Status))
