"""celer's working sets along the path, with the folds spread over the cores."""

from typing import Any

import celer
import numpy as np
from sklearn.model_selection import PredefinedSplit

from benchmarks.contestants._common import Call, Inputs

VERSION = f"celer {celer.__version__}"
INPUTS = "Z", "y", "ids", "strengths"


def prepare(inputs: Inputs, option: str) -> Call:
    model = celer.LassoCV(alphas=inputs["strengths"], cv=PredefinedSplit(inputs["ids"]), n_jobs=-1)
    return lambda: model.fit(inputs["Z"], inputs["y"])


def answer(inputs: Inputs, fit: Any) -> Inputs:
    best = np.argmin(abs(inputs["strengths"] - fit.alpha_))
    return {"best": best, "coef": fit.coef_, "intercept": fit.intercept_}
