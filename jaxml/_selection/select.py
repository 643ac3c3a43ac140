"""From the scores of a plan's studies to a choice and a result."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxml._core import loop, memo, progress
from jaxml._core.arrays import AnyArray, is_traced, namespace, readable
from jaxml._core.status import Code, ConvergenceWarning, Status, explain, warn, warn_if_failed
from jaxml._model import Grid
from jaxml._selection import choice, targets
from jaxml._selection.grid import Axes
from jaxml._selection.result import BESIDE_FAILURE, CrossValidation
from jaxml._selection.study import Study, Table, Winners
from jaxml.metrics import Metric


class Ranking(NamedTuple):
    """Every candidate, in the user's order, and the best of them."""

    table: Table
    places: np.ndarray  # where each lies among those that were solved
    positions: Grid  # along each axis of the grid
    numeric: Grid
    other: tuple[Any, ...]

    @classmethod
    def of(cls, tables: list[Table], axes: Axes) -> "Ranking":
        table = _join(tables)
        places, positions = axes.layout(len(table.status), table.candidates)
        table = loop.take(table, places) if (np.diff(places) < 0).any() else readable(table)
        return cls(table, places, positions, *_columns(axes, table, positions))

    @property
    def strength(self) -> str | None:
        """The grid's key for it."""
        return next((name for name in self.numeric if name.split(".")[-1] == "strength"), None)

    @property
    def grid(self) -> dict[str, Any]:
        columns = self.numeric | dict(self.other)
        return {name: columns[name] for name in self.positions}

    def best(self, losses: AnyArray, metric: Metric) -> AnyArray:
        return choice.best(losses, self.numeric.get(self.strength or ""), metric)


@memo.scope()
def select(studies: list[Study], axes: Axes) -> CrossValidation:
    found = progress.collect(lambda study: study.search(axes.batched, axes.candidates()), studies)
    ranking = Ranking.of([table for table, _ in found], axes)
    table, places, positions, numeric, other = ranking
    total, scoring, name = len(table.status), studies[0].scoring, ranking.strength

    losses, mean, error = (targets.losses if scoring.per_target else Study.losses)(
        studies[0], table
    )
    best = one_se = ranking.best(losses, scoring.selector)
    if name:
        line = choice.line_through(best, name, positions)
        one_se = choice.one_standard_error(losses, error, numeric[name], line, best)
    at_edge, remarks = _edges(ranking, best)
    status = verdict(table, losses, scoring.metrics[0][0], remarks)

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


def _edges(ranking: Ranking, best: AnyArray) -> tuple[Grid, list[str]]:
    """For each numeric key, whether a better value may lie beyond those that were scored. And what
    to say where a failure hides it."""
    edges, remarks, failed = {}, [], ~ranking.table.converged()
    for name, values in ranking.numeric.items():
        if values.ndim != 1 or values.dtype == bool:
            continue
        line = choice.line_through(best, name, ranking.positions)
        edges[name] = choice.at_edge(values, line, best)
        if is_traced(failed) or failed.any():
            beside = choice.beside_failure(values, line, failed, best)
            edges[name] = edges[name] | beside
            if not is_traced(beside) and beside.any():
                remarks.append(BESIDE_FAILURE.format(name))
    return edges, remarks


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


def verdict(table: Table, losses: AnyArray, metric: str, remarks: Sequence[str] = ()) -> AnyArray:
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
            "when they have one class or one value. Use fewer folds, or pooled=True."
        )
    if worst.any():
        count = f"{np.count_nonzero(worst)} of {len(worst)} candidates"
        lost = f"{count} did not converge and cannot win: {explain(worst)}."
        warn(" ".join([lost, *remarks]), ConvergenceWarning)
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
