"""A model, its grid and its data, checked once for any number of studies."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from jax import Array

from jaxml._inputs import checks, offsets
from jaxml._inputs.data import Data
from jaxml._runtime import AnyArray, blocks, progress, threads, xp
from jaxml._runtime.closures import Aside
from jaxml._runtime.pytree import evolve
from jaxml._selection.folding import weighted_folds
from jaxml._selection.grid import Axes, as_axes
from jaxml._selection.one_fit import OneFitStudy
from jaxml._selection.scoring import Scoring, as_scoring
from jaxml._selection.study import Study
from jaxml.extend import Model, Search, UnknownParameter
from jaxml.extend._fitting import description, readout_of
from jaxml.extend._model import prepare_all, require_model
from jaxml.folds import Folds

Result = TypeVar("Result")
MOST_REFITS = 5000  # for leave-one-out


@dataclasses.dataclass(frozen=True)
class Plan:
    """The lists have an entry for each setting of the grid keys that are tried in turn."""

    model: Model
    axes: Axes
    datas: list[Data]
    scorings: list[Scoring]
    fields: list[dict[str, Any]]  # the fits' `description`
    key: Array | None

    @classmethod
    def of(
        cls,
        model: Model,
        X: Any,
        y: Any,
        grid: Any,
        metric: Any,
        sample_weight: Any,
        classes: Any,
        key: Array | None,
        per_target: bool = False,
    ) -> "Plan":
        require_model(model)
        try:
            axes = as_axes(grid, model)
            models = model.variants(axes.settings())
        except UnknownParameter as error:
            takes = sorted(model.parameters)
            raise ValueError(
                f"grid has the key {error.name!r}, but the model takes {takes}."
            ) from None
        datas = prepare_all(models, X, y, sample_weight, classes)
        datas = [evolve(data, valid=data.valid & _scorable(data)) for data in datas]
        readouts: list[Any] = list(map(readout_of, models, datas))
        if None in readouts:
            raise TypeError(
                f"{model!r} makes no predictions, so there is nothing to cross-validate."
            )
        if per_target and (datas[0].y.ndim != 2 or axes.looped):
            raise ValueError("per_target needs y of shape (rows, targets), and no static grid key.")
        scorings = [as_scoring(metric, readout, per_target) for readout in readouts]
        if len({scoring.metrics for scoring in scorings}) > 1:
            raise ValueError(
                "The candidates have different default metrics. Choose one with metric=."
            )
        return cls(model, axes, datas, scorings, list(map(description, models, datas)), key)

    @property
    def data(self) -> Data:
        return self.datas[0]

    @property
    def scoring(self) -> Scoring:
        return self.scorings[0]

    def searches(self) -> list[Callable[[], Search]]:
        """Each is built when it is called, since it may hold a copy of X."""
        pairs = zip(self.model.variants(self.axes.settings()), self.datas, strict=True)
        return [partial(model.search, data, self.axes.batched, self.key) for model, data in pairs]

    def each(self, function: Callable[[int], Result]) -> list[Result]:
        """For the number of each setting. On the host they overlap, to fill the cores."""
        collect = progress.collect if self.model.traceable else threads.overlap
        return collect(function, range(len(self.datas)))

    def with_data(self, change: Any) -> "Plan":
        return dataclasses.replace(self, datas=[change(data) for data in self.datas])

    def studies(
        self,
        folds: Folds,
        keep: frozenset[str] = frozenset(),
        pooled: bool | None = None,
        approximate: bool = False,
    ) -> Callable[[int], Study]:
        """From the number of a setting to its study."""
        counted, sound = weighted_folds(folds, self.data.weights)
        n = len(self.data.weights)
        one_out = folds.capacity == 1 and len(folds) == folds.count == n
        if approximate and not (one_out and keep <= {"path"}):
            raise ValueError(
                "approximate is for folds=jaxml.folds.leave_one_out(n), without train_scores or "
                "fold_fits."
            )
        if pooled is None:
            pooled = folds.capacity == 1 and self.scoring.needs_many_rows
        length = n if pooled or "train_scores" in keep else folds.capacity

        searches = self.with_data(lambda data: evolve(data, valid=data.valid & sound)).searches()
        budget = blocks.working_bytes() // len(searches)

        def study(number: int) -> Study:
            search, scoring = searches[number](), self.scorings[number]
            if scoring.per_target and not search.separates_targets:
                raise ValueError(
                    "per_target needs a linear model: this one fits all targets as one."
                )
            short = search.leave_one_out(approximate) if one_out and keep <= {"path"} else None
            if approximate and not short:
                raise ValueError("approximate needs a linear model, with no step that learns.")
            if one_out and not short and n > MOST_REFITS:
                raise ValueError(
                    f"Leave-one-out would refit this model {n:,} times, and the limit is "
                    f"{MOST_REFITS:,}. Use fewer folds, or for a linear model approximate=True."
                )
            scoring, fields = scoring.at(search.data, length), Aside(self.fields[number])
            kind = OneFitStudy if short else Study
            return kind(
                short or search, folds, counted, scoring, fields, budget, keep, bool(pooled)
            )

        return study


def _scorable(data: Data) -> AnyArray:
    """Squared errors that underflow would all tie, and the strongest penalty would win."""
    if data.classes is not None or data.y is None:
        return np.True_
    sizes, limits = abs(offsets.sample_rows(data.y, data.weights)), np.finfo(data.y.dtype)
    spread = xp.sort(sizes, axis=0)[len(sizes) * 3 // 4].max()
    least, most = float(limits.tiny) ** 0.5 * 1e3, float(limits.max) ** 0.5 / 1e3
    rule = f"be from {least:.0e} to {most:.0e} in {limits.dtype} (rescale y or enable x64)"
    holds = (spread == 0) | (sizes.max() >= least) & (spread <= most)
    return checks.require(holds, spread, "The spread of y", rule)
