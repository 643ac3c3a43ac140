import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn
from sklearn.linear_model import LassoCV, LogisticRegressionCV
from sklearn.model_selection import PredefinedSplit

VERSION = f"scikit-learn {sklearn.__version__}"
INPUTS = "Z", "y", "ids", "strengths"


def prepare(inputs: dict[str, Any], option: str) -> Callable[[], Any]:
    warnings.simplefilter("ignore")
    Z, y, folds = inputs["Z"], inputs["y"], PredefinedSplit(inputs["ids"])
    if option == "lasso":  # Its threads are slower than one job with a threaded BLAS.
        return lambda: LassoCV(alphas=inputs["strengths"], cv=folds).fit(Z, y)
    Cs = 1 / (len(y) * inputs["strengths"])
    options = {"scoring": "neg_log_loss", "n_jobs": -1, "max_iter": 1000}
    solver, _, tol = option.partition(", tol ")
    options |= {"l1_ratios": (int(solver == "liblinear"),), "tol": float(tol or 1e-4)}
    return lambda: LogisticRegressionCV(Cs=Cs, cv=folds, solver=solver, **options).fit(Z, y)


def answer(inputs: dict[str, Any], fit: Any) -> dict[str, Any]:
    chosen = (
        fit.alpha_ if isinstance(fit, LassoCV) else 1 / (len(inputs["y"]) * np.ravel(fit.C_)[0])
    )
    best = np.argmin(np.abs(np.log(inputs["strengths"] / chosen)))
    return {"best": best, "coef": fit.coef_.T, "intercept": fit.intercept_}
