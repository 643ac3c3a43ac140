"""From the scores of a plan's studies to a choice and a result."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxml._runtime import AnyArray, loop, possibly, readable, surely, xp
from jaxml._runtime.holding import are_alike, released
from jaxml._runtime.known import is_known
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


class Leader(NamedTuple):
    """A setting that may hold the best candidate."""

    loss: AnyArray
    study: Study
    scored: Scored


def run(plan: Plan, study_of: Callable[[int], Study]) -> tuple[Ranking, dict[int, Leader]]:
    """Score every setting. The search and fits of one that is beaten are dropped at once."""
    leaders: dict[int, Leader] = {}

    def score(number: int) -> Table:
        scored = (study := study_of(number)).run(plan.axes.spans)
        leaders[number] = Leader(study.summary(scored.table).losses.min(), study, scored)
        rivals = dict(leaders)
        least = functools.reduce(xp.minimum, [rival.loss for rival in rivals.values()])
        for place, rival in rivals.items():
            if surely(least < rival.loss):
                leaders.pop(place, None)
        return scored.table

    return Ranking.of(plan.each(score), plan.axes), leaders


def select(plan: Plan, study_of: Callable[[int], Study]) -> CrossValidation:
    ranking, leaders = run(plan, study_of)
    table, places, positions, numeric, other, name = ranking
    study, scoring = leaders[min(leaders)].study, plan.scoring

    losses, mean, error = (targets.summary if scoring.per_target else Study.summary)(study, table)
    best = one_se = ranking.best(losses, scoring.selector)
    if name:
        line = choice.line_through(best, name, positions)
        one_se = choice.one_standard_error(losses, error, numeric[name], line, best)
    at_edge, remarks = _edges(ranking, best)
    status = verdict(table, losses, scoring.metrics[0][0], remarks)

    chosen = loop.take(places, loop.stack([best, one_se] if name else [best]))
    size = len(table.status) // len(plan.datas)
    home, chosen = chosen[0, 0] // size, (chosen % size).astype(np.int32)

    def winners_of(number: int) -> Winners:
        if number in leaders:
            return leaders[number].study.winners(leaders[number].scored, chosen)
        rival = study_of(number)  # It lost by rounding alone, and has won the tie.
        return rival.winners(rival.run(plan.axes.spans), chosen)

    if len(plan.datas) == 1 or is_known(home):
        winners = winners_of(0 if len(plan.datas) == 1 else int(home))
    else:
        rivals = [*map(winners_of, range(len(plan.datas)))]
        if not are_alike(rivals):  # A traced choice cannot decide a shape.
            rivals = [Winners(None, None, None, rival.predictions) for rival in rivals]
        winners = loop.take(loop.stack(rivals), home)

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
        # A model may take 1 for a count and 1.0 for a share.
        if name not in numeric or {int, float} <= set(map(type, values)):
            other.append((name, tuple(values[index] for index in positions[name])))
    return numeric, tuple(other)


def verdict(table: Table, losses: AnyArray, metric: str, remarks: Sequence[str] = ()) -> AnyArray:
    """The study's status code. With concrete values, failures warn or raise instead."""
    worst = xp.maximum(table.status.max(axis=1), table.refit_status)
    decided = xp.isfinite(losses).any(axis=0).all()
    if not is_known(decided):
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
