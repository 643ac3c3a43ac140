"""himalaya's plain call. It keeps no fold's scores, so only its choice is checked."""

from typing import Any

from himalaya.ridge import RidgeCV
from sklearn.model_selection import PredefinedSplit

from benchmarks.contestants import _linear
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version("himalaya")


def prepare(inputs: Inputs, option: str) -> Call:
    alphas, folds = (
        _linear.training_rows(inputs) * inputs["strengths"],
        PredefinedSplit(inputs["ids"]),
    )
    options = {"local_alpha": False, "n_targets_batch": 500, "n_alphas_batch": 5}
    model = RidgeCV(alphas, fit_intercept=True, cv=folds, solver_params=options)
    return lambda: model.fit(inputs["Z"], inputs["y"])


def answer(inputs: Inputs, fit: Any) -> Inputs:
    return {
        "best": _linear.nearest_strength(
            inputs, fit.best_alphas_[0] / _linear.training_rows(inputs)
        )
    }
