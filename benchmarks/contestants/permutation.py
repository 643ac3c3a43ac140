"""The score on the real targets is checked, and the mean score of each side's own shuffles."""

from typing import Any

import jax
import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict, permutation_test_score

import jaxml
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version
_DRAWS = 1000


def prepare(inputs: Inputs, option: str) -> Call:
    X, y, key = inputs["X"], inputs["y"], jax.random.key(0)
    ridge = Ridge(0.8 * len(y))  # A strength of 1 on the training rows of 5 folds.

    def ours() -> tuple[Any, Any]:
        model, folds = jaxml.linear.Ridge(1.0, standardize=False), jaxml.folds.kfold(len(y))
        test = jaxml.evaluation.permutation_test(
            model, X, y, folds=folds, key=key, permutations=_DRAWS
        )
        return test.score, test.null_scores

    def as_targets() -> tuple[Any, Any]:
        shuffles = np.random.default_rng(0).permuted(np.tile(y, (_DRAWS, 1)), axis=1)
        targets = np.c_[y, shuffles.T]
        errors = np.mean((cross_val_predict(ridge, X, targets, cv=5) - targets) ** 2, axis=0)
        return errors[0], errors[1:]

    def plain() -> tuple[Any, Any]:
        options = {"n_permutations": _DRAWS, "scoring": "neg_mean_squared_error", "n_jobs": -1}
        score, null_scores, _ = permutation_test_score(ridge, X, y, cv=5, **options)
        return -score, -null_scores

    return {"jaxml": ours, "sklearn cross_val_predict": as_targets}.get(option, plain)


def answer(inputs: Inputs, found: tuple[Any, Any]) -> Inputs:
    return {"values": found[0], "null": np.mean(found[1])}
