"""A scikit-learn solver along the path, with each fold's penalty scaled by its own rows."""

from functools import partial
from typing import Any

import numpy as np
import sklearn
from sklearn.linear_model import LogisticRegression, Ridge, lasso_path

from benchmarks.contestants import _linear, _paths
from benchmarks.contestants._common import Call, Inputs, version
from benchmarks.contestants._linear import Fits

VERSION = version("sklearn")
answer = _linear.answer

# The dual solver is at LIBLINEAR's own default tolerance, which is looser than scikit-learn's.
# LIBLINEAR penalises its intercept, and an L1 penalty needs a larger constant column to hide that.
_LIBLINEAR = {
    "liblinear dual": {"solver": "liblinear", "dual": True, "tol": 0.1},
    "liblinear L1": {"solver": "liblinear", "l1_ratio": 1, "intercept_scaling": 10, "tol": 1e-4},
}


def logistic_path(
    solver: str, tighten: float, Z: Any, y: np.ndarray, strengths: np.ndarray
) -> Fits:
    options = _LIBLINEAR.get(solver, {"solver": solver, "warm_start": True, "tol": 1e-4})
    options = options | {"tol": options["tol"] * tighten, "max_iter": 1000, "random_state": 0}
    settings = [{"C": 1 / (len(y) * strength)} for strength in strengths]
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return _paths.refitting(LogisticRegression(**options), Z, y, settings)


def _in_row_space(path: _paths.Path, Z: np.ndarray, y: np.ndarray, strengths: np.ndarray) -> Fits:
    """An L2 fit of wide Z is a combination of its rows, so it needs a column for each row."""
    values, vectors = np.linalg.eigh(Z @ Z.T)
    kept = values > 1e-10 * values[-1]
    norms, vectors = np.sqrt(values[kept]), vectors[:, kept]
    coef, intercept = path(vectors * norms, y, strengths)
    return Fits(((coef[:, 0] / norms) @ vectors.T @ Z)[:, None], intercept)


def _ridge_path(Z: np.ndarray, y: np.ndarray, strengths: np.ndarray) -> Fits:
    return _paths.refitting(Ridge(), Z, y, [{"alpha": len(y) * strength} for strength in strengths])


def prepare(inputs: Inputs, option: str) -> list[Call]:
    if option == "lasso_path":
        solve = partial(lasso_path, tol=1e-4 * inputs["tighten"], max_iter=100_000)
        return _paths.ways(partial(_paths.centred, solve), inputs)
    if option == "Ridge":
        return _paths.ways(_ridge_path, inputs)
    solver, _, space = option.partition(" in the ")
    path = partial(logistic_path, solver, inputs["tighten"])
    return _paths.ways(partial(_in_row_space, path) if space else path, inputs)
