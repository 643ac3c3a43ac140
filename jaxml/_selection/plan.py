"""A model, its grid and its data, checked once for any number of studies."""

import dataclasses
from typing import Any

import numpy as np
from jax import Array

from jaxml._core import blocks, inputs, labels, offsets
from jaxml._core.arrays import AnyArray, namespace
from jaxml._core.data import Data
from jaxml._core.pytree import evolve
from jaxml._model import Model, require_model
from jaxml._selection.folding import weighted_folds
from jaxml._selection.grid import Axes, as_axes
from jaxml._selection.one_fit import OneFitStudy
from jaxml._selection.scoring import Scoring, as_scoring
from jaxml._selection.study import Study
from jaxml.folds import Folds

MOST_REFITS = 5000  # for leave-one-out


@dataclasses.dataclass(frozen=True)
class Plan:
    """The lists have an entry for each setting of the grid keys that are tried in turn."""

    axes: Axes
    models: list[Model]
    datas: list[Data]
    scorings: list[Scoring]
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
        axes = as_axes(grid, model)
        models = [model._with(**s) if s else model for s in axes.settings()]
        models = [each._among(models)._covering(axes.batched) for each in models]
        classes = (
            classes if classes is None else labels.as_classes(classes)
        )  # A generator runs out.
        converted: dict[Any, Data] = {}  # Models that convert alike share one copy.
        for each in models:
            if each._conversion() not in converted:
                converted[each._conversion()] = each._data(X, y, sample_weight, classes)
        datas = [converted[each._conversion()] for each in models]
        datas = [evolve(data, valid=data.valid & _scorable(data)) for data in datas]
        readouts = [each._readout(data) for each, data in zip(models, datas, strict=True)]
        if per_target and (datas[0].y.ndim != 2 or axes.looped):
            raise ValueError("per_target needs y of shape (rows, targets), and no static grid key.")
        scorings = [as_scoring(metric, readout, per_target) for readout in readouts]
        if len({scoring.metrics for scoring in scorings}) > 1:
            raise ValueError(
                "The candidates have different default metrics. Choose one with metric=."
            )
        models = [each._pinned(data) for each, data in zip(models, datas, strict=True)]
        return cls(axes, models, datas, scorings, key)

    @property
    def data(self) -> Data:
        return self.datas[0]

    @property
    def scoring(self) -> Scoring:
        return self.scorings[0]

    @property
    def spans_path(self) -> bool:
        return self.models[0]._tunes(self.axes.batched)

    def with_data(self, change: Any) -> "Plan":
        return dataclasses.replace(self, datas=[change(data) for data in self.datas])

    def studies(
        self,
        folds: Folds,
        keep: frozenset[str] = frozenset(),
        pooled: bool | None = None,
        approximate: bool = False,
    ) -> list[Study]:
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
        sizes = {n if pooled else folds.capacity} | ({n} if "train_scores" in keep else set())

        def study(model: Model, data: Data, scoring: Scoring) -> Study:
            swept = tuple(self.axes.batched)
            short = one_out and keep <= {"path"} and model._leaves_one_out(data, swept, approximate)
            if approximate and not short:
                raise ValueError("approximate needs a linear model, with no step that learns.")
            if one_out and not short and n > MOST_REFITS:
                raise ValueError(
                    f"Leave-one-out would refit this model {n:,} times, and the limit is "
                    f"{MOST_REFITS:,}. Use fewer folds, or for a linear model approximate=True."
                )
            return (OneFitStudy if short else Study)(
                model,
                evolve(data, valid=data.valid & sound),
                folds,
                counted,
                scoring.at(data, *sizes),
                self.key,
                blocks.working_bytes() // len(self.models),
                keep,
                bool(pooled),
            )

        return list(map(study, self.models, self.datas, self.scorings))


def _scorable(data: Data) -> AnyArray:
    """Squared errors that underflow would all tie, and the strongest penalty would win."""
    if data.classes is not None or data.y is None:
        return np.True_
    sizes, limits = abs(offsets.sample_rows(data.y, data.weights)), np.finfo(data.y.dtype)
    spread = namespace(sizes).sort(sizes, axis=0)[len(sizes) * 3 // 4].max()
    least, most = float(limits.tiny) ** 0.5 * 1e3, float(limits.max) ** 0.5 / 1e3
    rule = f"be from {least:.0e} to {most:.0e} in {limits.dtype} (rescale y or enable x64)"
    holds = (spread == 0) | (sizes.max() >= least) & (spread <= most)
    return inputs.require(holds, spread, "The spread of y", rule)
