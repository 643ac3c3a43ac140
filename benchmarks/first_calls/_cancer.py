"""The README's data, and scikit-learn's way to do what jaxml does with it."""

from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxml
from benchmarks.contestants._linear import losses
from benchmarks.contestants.sklearn_path import logistic_path
from benchmarks.first_calls._cost import Cost, checked

X, y = load_breast_cancer(return_X_y=True)
STRENGTH = 0.01


def peer_fit(rows: int, tol: float = 1e-4) -> Pipeline:
    """On the first rows, at `STRENGTH`."""
    model = LogisticRegression(C=1 / (rows * STRENGTH), solver="newton-cholesky", tol=tol)
    return make_pipeline(StandardScaler(), model).fit(X[:rows], y[:rows])


def checked_study(cost: Cost, cv: Any, X: np.ndarray, y: np.ndarray) -> Cost:
    """Each fold's scores, against scikit-learn on columns scaled by that fold's training rows."""
    strengths, expected = np.asarray(cv.grid["strength"], float), []
    for train, test in jaxml.folds.interleaved(len(y), y=y):
        Z = StandardScaler().fit(X[train]).transform(X)
        fits = logistic_path("newton-cholesky", 1e-6, Z[train], y[train], strengths)
        expected.append(losses("logistic", Z[test], y[test], fits))
    means = np.mean(expected, axis=0)
    return checked(cost, np.asarray(cv.scores) / means, expected / means)
