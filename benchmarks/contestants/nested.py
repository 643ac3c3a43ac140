"""The loss is the mean of each outer fold's best inner log loss."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold, cross_validate

import jaxml
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version


def prepare(inputs: Inputs, option: str) -> Call:
    X, y, grid = inputs["X"], inputs["y"], {"strength": inputs["strengths"]}
    if option == "jaxml":
        model = jaxml.linear.Logistic(standardize=False)
        same = {"grid": grid, "folds": StratifiedKFold(), "inner_folds": StratifiedKFold()}
        return lambda: jaxml.evaluation.nested_cross_validate(model, X, y, **same).inner_scores
    options = {"solver": "newton-cholesky", "l1_ratios": (0,), "use_legacy_attributes": False}
    Cs = 1 / (0.64 * len(y) * grid["strength"])
    peer = LogisticRegressionCV(Cs=Cs, scoring="neg_log_loss", **options)
    options = {"scoring": "neg_log_loss", "n_jobs": -1, "return_estimator": True}
    return lambda: cross_validate(peer, X, y, **options)["estimator"]


def answer(inputs: Inputs, found: Any) -> Inputs:
    if isinstance(found, list):
        found = [-fit.scores_.mean(axis=0).max() for fit in found]
    return {"loss": np.mean(found)}
