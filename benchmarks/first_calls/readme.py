"""The README's example, and then the same with one row fewer and with one column fewer."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxml
from benchmarks.first_calls._cancer import X, checked_study, y
from benchmarks.first_calls._cost import Costs, measure

_DATA = {"readme": (X, y), "row": (X[:-1], y[:-1]), "column": (X[:, :-1], y)}


def _example(X: np.ndarray, y: np.ndarray) -> Any:
    cv = jaxml.cross_validate(jaxml.linear.Logistic(), X, y)
    return cv, str(cv), np.asarray(jaxml.predict(cv.fit, X[:5]))


def _peer_example(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    options = {"scoring": "neg_log_loss", "l1_ratios": (0,), "use_legacy_attributes": False}
    model = make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=30, **options))
    return model.fit(X, y).predict(X[:5])


def ours() -> Costs:
    runs = {row: measure(lambda data=data: _example(*data)) for row, data in _DATA.items()}
    return {row: checked_study(cost, cv, *_DATA[row]) for row, ((cv, *_), cost) in runs.items()}


def peer() -> Costs:
    return {row: measure(lambda data=data: _peer_example(*data))[1] for row, data in _DATA.items()}
