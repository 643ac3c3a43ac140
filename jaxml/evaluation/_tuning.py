"""The whole procedure on each of many draws: tune on its training rows alone, refit, and score."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxml._core import blocks, memo, progress
from jaxml._core.arrays import as_float, readable
from jaxml._core.kernels import kernel
from jaxml._core.pytree import evolve
from jaxml._core.status import Code, ConvergenceWarning, explain, warn
from jaxml._model import Fit, candidate_count
from jaxml._selection import choice
from jaxml._selection.plan import Plan
from jaxml._selection.select import Ranking, select
from jaxml._selection.study import Table
from jaxml.evaluation import _resamples, _sampling
from jaxml.evaluation._inner_folds import InnerFolds
from jaxml.evaluation._sampling import Draw
from jaxml.folds import Folds


class Tuned(NamedTuple):
    """What one draw gave or, stacked, what all did. Scores are NaN where its fit failed."""

    scores: Any  # (metrics,) on the test rows
    train_scores: Any
    inner_score: Any  # what tuning promised
    params: Any
    status: Any
    kept: Any  # of the fit


@dataclasses.dataclass(frozen=True)
class Tuning:
    plan: Plan
    inner: InnerFolds
    train_scores: bool = False
    keep: Callable[[Fit], Any] | None = None

    def run(self, draws: Iterable[Draw], count: int) -> Tuned:
        fits = 1 + self._chooses * self.inner.count
        size = _resamples.capacity(self.plan, candidate_count(self.plan.axes.candidates())) // fits
        # An automatic path is spanned from the data, so each draw needs one of its own.
        alone = self.plan.spans_path or size == 0
        size = 1 if alone else blocks.even(count, size)
        found: list[Tuned] = []
        with progress.tracked(
            _resamples.in_batches(draws, size), blocks.count(count, size)
        ) as batches:
            for batch in batches:
                padded = batch + batch[:1] * (size - len(batch))  # to the shape that is compiled
                found += [self._alone(batch[0])] if alone else self._together(padded)[: len(batch)]
        scores, train, promised, params, status, kept = zip(*found, strict=True)
        tuned = Tuned(
            np.array(scores), np.array(train), np.array(promised), params, np.array(status), kept
        )
        if tuned.status.all():
            raise ValueError(f"No training set gave a fit: {explain(tuned.status)}.")
        if failed := np.count_nonzero(tuned.status):
            warn(
                f"{failed} of {count} training sets gave no fit, and are left out: "
                f"{explain(tuned.status)}.",
                ConvergenceWarning,
            )
        if undefined := np.count_nonzero(np.isnan(tuned.scores[:, 0]) & (tuned.status == 0)):
            name = self.plan.scoring.metrics[0][0]
            warn(
                f"The {name} is undefined on {undefined} of {count} test sets, which are left out."
            )
        return tuned

    @property
    def _chooses(self) -> bool:
        several = candidate_count(self.plan.axes.candidates()) * len(self.plan.models) > 1
        return several or self.plan.spans_path

    def _alone(self, draw: Draw) -> Tuned:
        plan = self.plan.with_data(lambda d: evolve(d, weights=as_float(d.weights * draw.training)))
        promised: Any
        if self._chooses:
            cv = select(plan.studies(self.inner.within(draw.training)), plan.axes)
            fit, promised, params = cv.fit, cv.mean[cv.best_index], cv.best_params
        else:
            model = plan.models[0]._with(**{k: v[0] for k, v in plan.axes.batched.items()})
            fit, promised, params = model._fit(plan.data, plan.key), np.nan, {}
        data, status = self.plan.data, int(fit.status.code)
        scores = fit._scores(self.inner.given.X) - (0 if data.classes else data.y_offset[None])
        scoring = plan.scoring.at(data, len(data.y))
        test, train = (
            np.where(
                status,
                np.nan,
                _measure(data, scores, as_float(data.weights * rows), scoring),
            )
            for rows in (draw.testing, draw.training)
        )
        return Tuned(test, train, promised, params, status, self.keep and self.keep(fit))

    @memo.scope()
    def _together(self, draws: list[Draw]) -> list[Tuned]:
        """Each draw's inner folds and then the draw itself are consecutive fits of one batch."""
        plan, fits, ends = self.plan, [], [0]
        for draw in draws:
            inner = _sampling.of_folds(self.inner.within(draw.training)) if self._chooses else ()
            fits += [Draw(a * draw.training, b * draw.training) for a, b in inner] + [draw]
            ends.append(len(fits))
        training, testing = map(np.array, zip(*fits, strict=True))
        if not (training * plan.data.weights[None]).any(axis=1).all():
            raise ValueError("A training set has no row with weight.")
        candidates, batches, tables = plan.axes.candidates(), [], []
        for model, data, scoring in zip(plan.models, plan.datas, plan.scorings, strict=True):
            batch = _resamples.fit_all(model, data, training, candidates, plan.key)
            scores = _resamples.score_all(batch, data, testing, scoring)
            train = (
                _resamples.score_all(batch, data, training, scoring)
                if self.train_scores
                else scores
            )
            status = np.asarray(batch.status).T
            tables.append(Table(candidates, scores, train, status, status[:, 0], None))
            batches.append(readable(batch) if self.keep else None)
        ranking = Ranking.of(tables, plan.axes)
        return [self._conclude(ranking, batches, *span) for span in itertools.pairwise(ends)]

    def _conclude(self, ranking: Ranking, batches: list[Any], start: int, end: int) -> Tuned:
        table, metric, last = ranking.table, self.plan.scoring.selector, end - 1
        best, promised, status = 0, np.nan, table.status[:, start:end].max(axis=1)
        if self._chooses:
            mean = table.scores[:, start:last, 0].mean(axis=1)
            losses = choice.as_losses(mean, status == 0, metric)
            best = int(ranking.best(losses, metric)[0])
            promised = mean[best, 0]
            if not np.isfinite(losses[best, 0]):
                status = np.where(status, status, Code.NO_ELIGIBLE_CANDIDATE)
        kept, both = None, (table.scores, np.asarray(table.train_scores))
        if self.keep:
            home, own = divmod(int(ranking.places[best]), len(status) // len(batches))
            kept = self.keep(batches[home].extract(self.plan.datas[home], last, np.array([own])))
        test, train = (np.where(status[best], np.nan, a[best, last, :, 0]) for a in both)
        params = {name: values[best] for name, values in ranking.grid.items()}
        return Tuned(test, train, promised, params, status[best], kept)


@kernel
def _measure(data: Any, scores: jax.Array, weights: jax.Array, scoring: Any) -> jax.Array:
    return jax.numpy.where(weights.any(), scoring(data, data.y, scores, weights)[:, 0], np.nan)


def summarise(scores: np.ndarray, folds: Folds) -> tuple[np.ndarray, np.ndarray]:
    """The mean and its standard error over the folds (the first axis) that have every score."""
    counted = ~np.isnan(scores).reshape(len(scores), -1).any(axis=1)
    return choice.summarise(scores, counted, folds.count)
