"""The plain library calls. Their refit is not checked: a `C` that suits the folds is too large."""

from typing import Any

import numpy as np
from sklearn.linear_model import LassoCV, LogisticRegressionCV
from sklearn.model_selection import PredefinedSplit

from benchmarks.contestants import _cores, _linear
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version("sklearn")


def _start(_: int) -> None:
    """Makes a process import this module."""


def prepare(inputs: Inputs, option: str) -> list[Call]:
    Z, y, strengths = inputs["Z"], inputs["y"], inputs["strengths"]
    options = {"cv": PredefinedSplit(inputs["ids"]), "tol": 1e-4 * inputs["tighten"]}
    if option == "LassoCV":
        models = [LassoCV(alphas=strengths, n_jobs=jobs, **options) for jobs in (1, -1)]
    else:
        _cores.in_processes(_start, range(2 * _cores.CORES))
        options |= {"scoring": "neg_log_loss", "l1_ratios": (0,), "use_legacy_attributes": False}
        Cs = 1 / (_linear.training_rows(inputs) * strengths)
        models = [
            LogisticRegressionCV(Cs=Cs, max_iter=1000, n_jobs=jobs, **options) for jobs in (-1, 1)
        ]
    return [lambda model=model: model.fit(Z, y) for model in models]


def answer(inputs: Inputs, fit: Any) -> Inputs:
    scores = fit.mse_path_.T if isinstance(fit, LassoCV) else -fit.scores_[:, 0]
    return {"scores": scores, "best": np.argmin(scores.mean(axis=0))}
