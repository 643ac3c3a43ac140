"""scikit-learn-intelex's logistic regression, which has its own threads and no warm start."""

from typing import Any

import numpy as np
from sklearnex.linear_model import LogisticRegression

from benchmarks.contestants import _cores, _linear, _paths
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version("sklearnex")
answer = _linear.answer


def prepare(inputs: Inputs, option: str) -> Call:
    def path(Z: Any, y: np.ndarray, strengths: np.ndarray) -> _linear.Fits:
        model = LogisticRegression(tol=1e-4 * inputs["tighten"], max_iter=1000)
        return _paths.refitting(model, Z, y, [{"C": 1 / (len(y) * s)} for s in strengths])

    return lambda: _paths.cross_validate(path, inputs, _cores.in_turn)
