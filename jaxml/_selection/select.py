"""From the scores of a plan's studies to a choice and a result."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxml._runtime import AnyArray, loop, possibly, readable, surely, xp
from jaxml._runtime.holding import are_alike, released
from jaxml._runtime.known import known_or
from jaxml._runtime.status import Code, ConvergenceWarning, Status, explain, warn, warn_if_failed
from jaxml._selection import choice, targets
from jaxml._selection.grid import Axes
from jaxml._selection.plan import Plan
from jaxml._selection.result import BESIDE_FAILURE, CrossValidation
from jaxml._selection.study import Scored, Study, Table, Winners
from jaxml.extend import Grid
from jaxml.extend._fitting import failed
from jaxml.metrics import Metric


class Ranking(NamedTuple):
    """Every candidate, in the user's order, and the best of them."""

    table: Table
    places: np.ndarray  # where each lies among those that were solved
    positions: Grid  # along each axis of the grid
    numeric: Grid
    other: tuple[Any, ...]
    simplifies: str | None  # the numeric key whose greater values give simpler fits

    @classmethod
    def of(cls, tables: Sequence[Table], axes: Axes) -> "Ranking":
        table = _join(tables)
        places, positions = axes.layout(len(table.status))
        table = loop.take(table, places) if (np.diff(places) < 0).any() else readable(table)
        numeric, other = _columns(axes, table, positions)
        simplifies = axes.simplifies if axes.simplifies in numeric else None
        return cls(table, places, positions, numeric, other, simplifies)

    @property
    def grid(self) -> dict[str, Any]:
        columns = self.numeric | dict(self.other)
        return {name: columns[name] for name in self.positions}

    def best(self, losses: AnyArray, metric: Metric) -> AnyArray:
        return choice.best(losses, self.numeric.get(self.simplifies or ""), metric)


def select(plan: Plan, studies: list[Study]) -> CrossValidation:
    results = plan.each(lambda number: studies[number].run(plan.axes.spans))
    ranking = Ranking.of([scored.table for scored in results], plan.axes)
    table, places, positions, numeric, other, name = ranking
    total, scoring = len(table.status), studies[0].scoring

    losses, mean, error = (targets.summary if scoring.per_target else Study.summary)(
        studies[0], table
    )
    best = one_se = ranking.best(losses, scoring.selector)
    if name:
        line = choice.line_through(best, name, positions)
        one_se = choice.one_standard_error(losses, error, numeric[name], line, best)
    at_edge, remarks = _edges(ranking, best)
    status = verdict(table, losses, scoring.metrics[0][0], remarks)

    chosen = loop.take(places, loop.stack([best, one_se] if name else [best]))
    winners = _winners(studies, results, chosen, total // len(studies))

    def shaped(array: AnyArray) -> AnyArray:
        return array if scoring.per_target else array[..., 0]

    def by_fold(scores: AnyArray, metric: int) -> AnyArray:
        return shaped(scores[:, :, metric].swapaxes(0, 1))

    warn_if_failed(getattr(winners.fit, "status", Status(0)))
    if possibly(status):  # Under a trace, a study that failed has no winner.
        winners = failed(winners, status != 0, status)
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
        path=released(table.path),
        fold_fits=winners.fold_fits,
        numeric_grid=numeric,
        other_grid=other,
        grid_keys=tuple(positions),
        metric=scoring.metrics[0][0],
        one_se_key=name,
    )


def _edges(ranking: Ranking, best: AnyArray) -> tuple[Grid, list[str]]:
    """For each numeric key, whether a better value may lie beyond those that were scored. And what
    to say where a failure hides it."""
    edges, remarks, lost = {}, [], ~ranking.table.converged()
    for name, values in ranking.numeric.items():
        if values.ndim != 1 or values.dtype == bool:
            continue
        line = choice.line_through(best, name, ranking.positions)
        edges[name] = choice.at_edge(values, line, best)
        if possibly(lost):
            beside = choice.beside_failure(values, line, lost, best)
            edges[name] = edges[name] | beside
            if surely(beside.any()):
                remarks.append(BESIDE_FAILURE.format(name))
    return edges, remarks


def _join(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    if not are_alike(tables):
        raise ValueError("These candidates' fits differ in shape, so path=True cannot stack them.")
    return loop.unchunk(loop.stack(tables), len(tables) * len(tables[0].status))


def _columns(axes: Axes, table: Table, positions: Grid) -> tuple[Grid, tuple[Any, ...]]:
    """The grid's values by candidate: arrays where they are numbers, and tuples where not."""
    numeric, other = dict(table.candidates), []
    for name, values in axes.looped.items():
        numbers = all(isinstance(v, int | float | list | np.ndarray | Array) for v in values)
        if numbers and len({np.shape(v) for v in values}) == 1:
            numeric[name] = xp.asarray(values)[positions[name]]
        else:
            other.append((name, tuple(values[index] for index in positions[name])))
    return numeric, tuple(other)


def verdict(table: Table, losses: AnyArray, metric: str, remarks: Sequence[str] = ()) -> AnyArray:
    """The study's status code. With concrete values, failures warn or raise instead."""
    worst = xp.maximum(table.status.max(axis=1), table.refit_status)
    decided = xp.isfinite(losses).any(axis=0).all()
    if known_or(decided, None) is None:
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


def _winners(studies: list[Study], results: list[Scored], chosen: AnyArray, each: int) -> Winners:
    """`chosen` (1 or 2, 1 or targets) numbers the candidates of all studies, `each` to a study."""
    home, chosen = chosen[0, 0] // each, (chosen % each).astype(np.int32)
    if len(studies) == 1 or known_or(home, None) is not None:
        number = 0 if len(studies) == 1 else int(home)
        return studies[number].winners(results[number], chosen)
    rivals = [study.winners(scored, chosen) for study, scored in zip(studies, results, strict=True)]
    if not are_alike(rivals):  # A traced choice cannot decide a shape.
        rivals = [Winners(None, None, None, rival.predictions) for rival in rivals]
    return loop.take(loop.stack(rivals), home)
