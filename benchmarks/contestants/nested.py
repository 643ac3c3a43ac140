"""The loss is the mean outer log loss."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import cross_val_score

import jaxml
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version


def prepare(inputs: Inputs, option: str) -> Call:
    X, y, grid = inputs["X"], inputs["y"], {"strength": inputs["strengths"]}
    if option == "jaxml":
        model = jaxml.linear.Logistic(standardize=False)
        return lambda: jaxml.evaluation.nested_cross_validate(model, X, y, grid=grid).mean
    options = {"solver": "newton-cholesky", "l1_ratios": (0,), "use_legacy_attributes": False}
    Cs = 1 / (0.8 * len(y) * grid["strength"])
    peer = LogisticRegressionCV(Cs=Cs, scoring="neg_log_loss", **options)
    return lambda: -cross_val_score(peer, X, y, scoring="neg_log_loss", n_jobs=-1).mean()


def answer(inputs: Inputs, loss: Any) -> Inputs:
    """scikit-learn's one C is a different strength for inner and outer fits, so choices differ."""
    return {"loss": np.round(float(loss), 2)}
