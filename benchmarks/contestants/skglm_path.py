"""skglm's proximal Newton solver along the path, with the folds spread over the cores."""

from typing import Any

import joblib
import numpy as np
import skglm

from benchmarks.contestants._common import Call, Inputs

VERSION = f"skglm {skglm.__version__}"
INPUTS = "Z", "y", "ids", "strengths"


def _losses(Z: Any, y: np.ndarray, test: np.ndarray, strengths: np.ndarray) -> list[float]:
    model, train, found = (
        skglm.SparseLogisticRegression(warm_start=True, tol=1e-6),
        Z[~test].tocsc(),
        [],
    )
    for strength in strengths:
        model.set_params(alpha=strength).fit(train, y[~test])
        scores = Z[test] @ model.coef_.ravel() + model.intercept_
        found.append(np.mean(np.logaddexp(0, scores) - y[test] * scores))
    return found


def prepare(inputs: Inputs, option: str) -> Call:
    Z, y, ids, strengths = (inputs[name] for name in INPUTS)

    def run() -> Inputs:
        folds = (joblib.delayed(_losses)(Z, y, ids == fold, strengths) for fold in np.unique(ids))
        best = np.mean(joblib.Parallel(-1)(folds), axis=0).argmin()
        fit = skglm.SparseLogisticRegression(strengths[best], tol=1e-6).fit(Z.tocsc(), y)
        return {"best": best, "coef": fit.coef_.T, "intercept": fit.intercept_}

    return run


def answer(inputs: Inputs, result: Inputs) -> Inputs:
    return result
