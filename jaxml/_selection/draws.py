"""The whole procedure on each of many draws: tune on its training rows alone, refit, and score."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, as_float, blocks, progress, readable
from jaxml._runtime.pytree import evolve
from jaxml._runtime.status import Code, ConvergenceWarning, explain, warn
from jaxml._selection import choice
from jaxml._selection.inner_folds import InnerFolds
from jaxml._selection.plan import Plan
from jaxml._selection.sampling import Draw, of_folds
from jaxml._selection.scoring import score_pooled
from jaxml._selection.select import Ranking, select
from jaxml._selection.study import Table, measure
from jaxml.extend import Fit, Grid
from jaxml.extend._fit import scores_of
from jaxml.extend._fitting import described, fitted
from jaxml.extend._search import candidate_count
from jaxml.folds._folds import Folds

Item = TypeVar("Item")


class Tuned(NamedTuple):
    """What one draw gave or, stacked, what all did. Scores are NaN where its fit failed."""

    scores: np.ndarray  # (metrics,) on the test rows
    train_scores: np.ndarray
    inner_score: AnyArray  # what tuning promised
    params: Any
    status: AnyArray
    kept: Any  # of the fit


def in_batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    items = iter(items)
    while batch := list(itertools.islice(items, size)):
        yield batch


def survey(plan: Plan) -> tuple[list[Grid], int]:
    """Each setting's candidates, and how many training sets to fit together: 0 if even one exceeds
    the budget."""
    n, grids, size = len(plan.data.weights), [], 0
    for search in (build() for build in plan.searches()):
        footprint = search.footprint(n)
        size += footprint.fold + candidate_count(search.candidates) * footprint.candidate + 32 * n
        grids.append(search.candidates)
    useful = blocks.tuned(min(max((1 << 18) // n, 32), 128), 512)
    return grids, min(useful, blocks.working_bytes() // 2 // size)


@dataclasses.dataclass(frozen=True)
class Tuning:
    plan: Plan
    inner: InnerFolds
    train_scores: bool = False
    keep: Callable[[Fit], Any] | None = None

    def run(self, draws: Iterable[Draw], count: int) -> Tuned:
        # An automatic path is spanned from the data, so each draw needs a study of its own.
        fits = 1 + self.plan.axes.chooses * self.inner.count
        size = 0 if self.plan.axes.spans else survey(self.plan)[1] // fits
        alone, size = not size, blocks.even(count, size or 1)
        results: list[Tuned] = []
        with progress.tracked(in_batches(draws, size), blocks.count(count, size)) as batches:
            for batch in batches:
                if alone:
                    results.append(self._alone(batch[0]))
                    continue
                padded = batch + batch[:1] * (size - len(batch))  # to the shape that is compiled
                results += self._together(padded)[: len(batch)]
        scores, train, promised, params, status, kept = zip(*results, strict=True)
        tuned = Tuned(
            np.array(scores), np.array(train), np.array(promised), params, np.array(status), kept
        )
        if tuned.status.all():
            raise ValueError(f"No training set gave a fit: {explain(tuned.status)}.")
        if failures := np.count_nonzero(tuned.status):
            warn(
                f"{failures} of {count} training sets gave no fit, and are left out: "
                f"{explain(tuned.status)}.",
                ConvergenceWarning,
            )
        if undefined := np.count_nonzero(np.isnan(tuned.scores[:, 0]) & (tuned.status == 0)):
            name = self.plan.scoring.metrics[0][0]
            warn(
                f"The {name} is undefined on {undefined} of {count} test sets, which are left out."
            )
        return tuned

    def _alone(self, draw: Draw) -> Tuned:
        data = self.plan.data
        plan = self.plan.with_data(lambda d: evolve(d, weights=as_float(d.weights * draw.training)))
        promised: AnyArray
        if plan.axes.chooses:
            cv = select(plan, plan.studies(self.inner.within(draw.training)))
            fit, promised, params = cv.fit, cv.mean[cv.best_index], cv.best_params
        else:
            model = plan.model.replace(
                **{k: v[0] for k, v in (plan.axes.looped | plan.axes.batched).items()}
            )
            fit, promised, params = fitted(model, plan.data, plan.key), np.nan, {}
        scores, n = data.less_offset(scores_of(fit, self.inner.given.X)), len(data.y)
        weights = as_float(np.stack([draw.testing, draw.training]) * data.weights[None])
        test, train = (
            score_pooled(data, as_float(scores)[:, None], rows, plan.scoring.at(data, n))[
                0, 0, :, 0
            ]
            for rows in weights
        )
        return self._tuned(test, train, promised, params, int(fit.status.code), fit)

    def _together(self, draws: list[Draw]) -> list[Tuned]:
        """Each draw's inner folds and then the draw itself are consecutive fits of one batch."""
        plan, fits, ends = self.plan, [], [0]
        for draw in draws:
            inner = of_folds(self.inner.within(draw.training)) if plan.axes.chooses else ()
            fits += [Draw(a * draw.training, b * draw.training) for a, b in inner] + [draw]
            ends.append(len(fits))
        training, testing = map(np.array, zip(*fits, strict=True))
        if not (training * plan.data.weights[None]).any(axis=1).all():
            raise ValueError("A training set has no row with weight.")
        split = Split.resampled(as_float(training), as_float(testing), self.train_scores)

        searches = plan.searches()

        def solve(number: int) -> tuple[Table, Callable[..., Fit] | None]:
            search = searches[number]()
            batch = search.solve(split, search.candidates)
            scoring = plan.scorings[number].at(search.data, split.rows.shape[1])
            table = measure(batch, search.data, split, scoring, False, self.train_scores)
            extract = partial(readable(batch).extract, search.data) if self.keep else None
            return evolve(table, candidates=search.candidates), extract

        tables, extracts = zip(*plan.each(solve), strict=True)
        ranking, metric = Ranking.of(tables, plan.axes), plan.scoring.selector

        def conclude(start: int, end: int) -> Tuned:
            table, last, best, promised = ranking.table, end - 1, 0, np.nan
            status = table.status[:, start:end].max(axis=1)
            if plan.axes.chooses:
                folds = np.s_[:, start:last]
                inner = Table({}, table.scores[folds], None, table.status[folds], status, None)
                summary = inner.losses(metric, np.ones(last - start, bool), last - start)
                best = int(ranking.best(summary.losses, metric)[0])
                promised = summary.mean[best, 0]
                if not np.isfinite(summary.losses[best, 0]):
                    status = np.where(status, status, Code.NO_ELIGIBLE_CANDIDATE)
            home, place = divmod(int(ranking.places[best]), len(status) // len(tables))
            fit = None
            if self.keep:
                fit = extracts[home](last, np.array([place]))
                fit = described(fit, plan.fields[home])
            test = table.scores[best, last, :, 0]
            train = table.train_scores[best, last, :, 0] if self.train_scores else test
            params = {name: values[best] for name, values in ranking.grid.items()}
            return self._tuned(test, train, promised, params, status[best], fit)

        return list(itertools.starmap(conclude, itertools.pairwise(ends)))

    def _tuned(
        self,
        test: AnyArray,
        train: AnyArray,
        promised: AnyArray,
        params: Any,
        status: int,
        fit: Any,
    ) -> Tuned:
        test, train = (np.where(status, np.nan, scores) for scores in (test, train))
        return Tuned(test, train, promised, params, status, self.keep and self.keep(fit))


def summarise(scores: np.ndarray, folds: Folds) -> tuple[np.ndarray, np.ndarray]:
    """The mean and its standard error over the folds (the first axis) that have every score."""
    counted = ~np.isnan(scores).reshape(len(scores), -1).any(axis=1)
    return choice.summarise(scores, counted, folds.count)
