"""The folds and candidates of a pipeline."""

import itertools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from jax import Array

from jaxml._inputs import frames
from jaxml._inputs.data import Data
from jaxml._inputs.rows import count_rows
from jaxml._operators.split import Split
from jaxml._pipeline.fit import PipelineFit, worst
from jaxml._runtime import AnyArray, loop, surely, xp
from jaxml._runtime.closures import Aside
from jaxml._runtime.holding import held, released
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml.extend import Batch, Fit, Footprint, Grid, Model, Scorer, Search, Stacked, Step
from jaxml.extend._fitting import described, description
from jaxml.extend._one_by_one import OneByOne
from jaxml.extend._search import all_scores


def advance(
    steps: Sequence[Step], last: Model, data: Data, key: Array | None
) -> tuple[tuple[Fit, ...], Data]:
    """Fit `steps` in turn, and give the data as the `last` model takes it."""
    fits = []
    for step, following in itertools.pairwise((*steps, last)):
        fit, given = cast(Step, step).fit_transform(data, key)
        fits.append(fit)
        X, finite = following.features(given, data.weights)
        if count_rows(X) != len(data.weights):
            raise ValueError(f"{step!r} gave {count_rows(X)} rows for {len(data.weights)}.")
        names, unit = frames.all_names(given), cast(Step, step).common_unit
        data = evolve(data, X=X, valid=data.valid & finite, names=names, common_unit=unit)
    return tuple(fits), data


@frozen
class BehindSteps:
    """The `Batch` of the last model, with the fitted steps that X came through."""

    steps: tuple[Fit, ...]
    last: Batch
    fields: Aside[dict[str, Any]] = static()  # the last fit's `description`

    @property
    def status(self) -> AnyArray:
        return xp.maximum(self.last.status, worst(self.steps))

    def scorer(self, data: Data) -> Scorer:
        return self.last.scorer(data)

    def extract(self, data: Data, fit: int, choice: AnyArray) -> Fit:
        last = described(self.last.extract(data, fit, choice), self.fields.value)
        return PipelineFit((*self.steps, last))


@frozen
class PipelineSearch(Search):
    """For steps that learn nothing, so that the last model's search is all there is to do."""

    data: Data
    earlier: tuple[Fit, ...]  # the fits of those steps
    last: Search  # on all rows
    keys: tuple[tuple[str, str], ...] = (
        static()
    )  # the user's spelling of each, and the last model's
    fields: Aside[dict[str, Any]] = static()

    @property
    def candidates(self) -> Grid:  # type: ignore[override]
        return self._spelt(self.last.candidates)

    @property
    def separates_targets(self) -> bool:  # type: ignore[override]
        return self.last.separates_targets

    def _spelt(self, candidates: Grid) -> Grid:
        return {name: candidates[bare] for name, bare in self.keys}

    def _bare(self, candidates: Grid) -> Grid:
        return {bare: candidates[name] for name, bare in self.keys}

    def solve(self, split: Split, candidates: Grid) -> Batch:
        return BehindSteps(
            self.earlier, self.last.solve(split, self._bare(candidates)), self.fields
        )

    def footprint(self, rows: int) -> Footprint:
        return self.last.footprint(rows)

    def widen(self, candidates: Grid, losses: AnyArray) -> tuple[AnyArray, Grid]:
        again, wider = self.last.widen(self._bare(candidates), losses)
        return again, self._spelt(wider)

    def leave_one_out(self, approximate: bool) -> Search | None:
        last = self.last.leave_one_out(approximate) if type(self) is PipelineSearch else None
        return last and evolve(self, last=last)


@frozen
class FoldByFold(PipelineSearch):
    """Fits the steps on each fold's training rows, and then all the last model's candidates."""

    whole: tuple[Fit, ...]  # the fits of the steps that learn, on all rows
    key: Array | None
    axes: Grid  # of the last model
    models: Aside[tuple[Any, ...]] = static()  # those steps, and the last model

    @property
    def separates_targets(self) -> bool:  # type: ignore[override]
        steps = self.models.value[:-1]
        return self.last.separates_targets and all(step.targets is None for step in steps)

    def footprint(self, rows: int) -> Footprint:
        fold, candidate = self.last.footprint(rows)
        return Footprint(fold, candidate + self.data.score_bytes(rows))

    def solve(self, split: Split, candidates: Grid) -> Batch:
        weights, model = split.training_weights(self.data.weights), self.models.value[-1]

        def one_fold(number: AnyArray) -> tuple[Any, ...]:
            steps, search = self._behind(loop.take(weights, number))
            alone, scores = split.of_fit(number), None
            last = search.solve(alone, self._bare(candidates))
            if alone.rows is not None:
                scores = all_scores(last, search.data, alone)[0]
            batch = BehindSteps(steps, last, Aside(description(model, search.data)))
            return held(batch), batch.status[0], held(scores)

        # A fast route gives the fit on all rows for little, and a plain model would not.
        count = split.needed if isinstance(self.last, OneByOne) else len(weights)
        on_host = not all(each.traceable for each in self.models.value)
        batches, status, scores = loop.each(
            one_fold, np.arange(count, dtype=np.int32), apart=on_host
        )
        scores = None if split.rows is None else released(scores[: split.needed])
        return _Folds(batches, status, scores, self.earlier)

    def _behind(self, weights: AnyArray) -> tuple[tuple[Fit, ...], Search]:
        if surely(weights == self.data.weights):
            return self.whole, self.last
        *steps, model = self.models.value
        fits, data = advance(steps, model, evolve(self.data, weights=weights), self.key)
        if isinstance(self.last, OneByOne):  # It has learnt nothing, and has traced the model.
            return fits, evolve(self.last, data=data)
        return fits, model.search(data, self.axes, self.key)


@frozen
class _Folds(Stacked):
    """Its `fits` are a `BehindSteps` for each fold."""

    earlier: tuple[Fit, ...]

    def extract(self, data: Data, fit: int, choice: AnyArray) -> Fit:
        later = released(loop.take(self.fits, fit)).extract(data, 0, choice)
        return PipelineFit((*self.earlier, *later.steps))
