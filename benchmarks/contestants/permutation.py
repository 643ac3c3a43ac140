"""The loss is the score on the real targets, since each side draws its own shuffles."""

from typing import Any

import jax
from sklearn.linear_model import Ridge
from sklearn.model_selection import permutation_test_score

import jaxml
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version


def prepare(inputs: Inputs, option: str) -> Call:
    X, y, key = inputs["X"], inputs["y"], jax.random.key(0)
    folds = jaxml.folds.kfold(len(y))
    options = {"n_permutations": 1000, "scoring": "neg_mean_squared_error", "n_jobs": -1}
    if option == "sklearn":
        return lambda: -permutation_test_score(Ridge(0.8 * len(y)), X, y, cv=5, **options)[0]
    model = jaxml.linear.Ridge(1.0, standardize=False)
    return lambda: jaxml.evaluation.permutation_test(model, X, y, folds=folds, key=key).score


def answer(inputs: Inputs, error: Any) -> Inputs:
    return {"loss": error}
