"""celer's working sets along the path, with the folds spread over the cores."""

from typing import Any

import celer
import joblib
import numpy as np

from benchmarks.contestants._common import Call, Inputs

VERSION = f"celer {celer.__version__}"
INPUTS = "Z", "y", "ids", "strengths"


def _one_fold(Z: np.ndarray, y: np.ndarray, test: np.ndarray, strengths: np.ndarray) -> Any:
    """The path's coefficients, intercepts and held-out errors."""
    centre, level = Z[~test].mean(axis=0), y[~test].mean()
    coef = celer.celer_path(
        Z[~test] - centre, y[~test] - level, "lasso", alphas=strengths, tol=1e-4
    )[1]
    intercepts = level - centre @ coef
    return coef, intercepts, np.sum((Z[test] @ coef + intercepts - y[test, None]) ** 2, axis=0)


def prepare(inputs: Inputs, option: str) -> Call:
    """Fold -1 is the refit."""
    Z, y, ids = inputs["Z"].astype(float), inputs["y"].astype(float), inputs["ids"]
    folds, job = range(-1, ids.max() + 1), joblib.delayed(_one_fold)
    return lambda: joblib.Parallel(-1)(job(Z, y, ids == f, inputs["strengths"]) for f in folds)


def answer(inputs: Inputs, paths: list[Any]) -> Inputs:
    best = np.argmin(sum(path[2] for path in paths))
    return {"best": best, "coef": paths[0][0][:, best], "intercept": paths[0][1][best]}
