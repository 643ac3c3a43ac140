"""The loss is the least leave-one-out error."""

from typing import Any

import jax
import numpy as np
from sklearn.linear_model import RidgeCV

import jaxml
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version


def prepare(inputs: Inputs, option: str) -> Call:
    X, y, strengths = inputs["X"], inputs["y"], inputs["strengths"]
    if option == "sklearn":
        return lambda: -RidgeCV(strengths * (len(y) - 1)).fit(X, y).best_score_

    def ours() -> Any:
        model, folds = jaxml.linear.Ridge(standardize=False), jaxml.folds.leave_one_out(len(y))
        cv = jaxml.cross_validate(model, X, y, folds=folds, grid={"strength": strengths})
        return np.min(np.asarray(jax.block_until_ready(cv).mean))

    return ours


def answer(inputs: Inputs, error: Any) -> Inputs:
    return {"loss": error}
