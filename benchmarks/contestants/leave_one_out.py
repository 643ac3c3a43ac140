"""Each row is a fold, whose score is its squared error."""

from typing import Any

import jax
import numpy as np
from sklearn.linear_model import RidgeCV

import jaxml
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version


def _by_hand(
    X: np.ndarray, y: np.ndarray, alphas: np.ndarray
) -> tuple[np.ndarray, int, np.ndarray]:
    """The errors from the leverages, the best strength, and its coefficients."""
    X, y = X - X.mean(axis=0), y - y.mean()
    values, vectors = np.linalg.eigh(X.T @ X)
    rotated, shrink = X @ vectors, 1 / (values[:, None] + alphas.astype(X.dtype))
    coef = (y @ rotated)[:, None] * shrink
    residuals = y[:, None] - rotated @ coef
    errors = (residuals / (1 - 1 / len(y) - np.square(rotated, out=rotated) @ shrink)) ** 2
    best = errors.mean(axis=0, dtype=float).argmin()
    return errors, best, vectors @ coef[:, best]


def prepare(inputs: Inputs, option: str) -> Call:
    X, y, strengths = inputs["X"], inputs["y"], inputs["strengths"]
    alphas = strengths * (len(y) - 1)

    def ours() -> tuple[Any, ...]:
        model, folds = jaxml.linear.Ridge(standardize=False), jaxml.folds.leave_one_out(len(y))
        cv = jaxml.cross_validate(model, X, y, folds=folds, grid={"strength": strengths})
        return jax.block_until_ready(cv).scores, cv.best_index

    def plain() -> tuple[Any, ...]:
        fit = RidgeCV(alphas, store_cv_results=True).fit(X, y)
        return fit.cv_results_, np.abs(alphas - fit.alpha_).argmin()

    if option.endswith("by hand"):
        return lambda: _by_hand(X, y, alphas)
    return ours if option == "jaxml" else plain


def answer(inputs: Inputs, found: tuple[Any, ...]) -> Inputs:
    return {"scores": found[0], "best": found[1]}
