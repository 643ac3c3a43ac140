from collections.abc import Callable
from typing import Any

import himalaya
import numpy as np
from himalaya.ridge import RidgeCV
from sklearn.model_selection import PredefinedSplit

VERSION = f"himalaya {himalaya.__version__}"
INPUTS = "Z", "y", "ids", "strengths"


def prepare(inputs: dict[str, Any], option: str) -> Callable[[], Any]:
    alphas, folds = len(inputs["y"]) * inputs["strengths"], PredefinedSplit(inputs["ids"])
    options = {"local_alpha": False, "n_targets_batch": 500, "n_alphas_batch": 5}
    model = RidgeCV(alphas, fit_intercept=True, cv=folds, solver_params=options)
    return lambda: model.fit(inputs["Z"], inputs["y"])


def answer(inputs: dict[str, Any], fit: Any) -> dict[str, Any]:
    chosen = fit.best_alphas_[0] / len(inputs["y"])
    best = np.argmin(np.abs(np.log(inputs["strengths"] / chosen)))
    return {"best": best, "coef": fit.coef_, "intercept": fit.intercept_}
