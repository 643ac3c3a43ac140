"""skglm's proximal Newton solver along the path."""

from functools import partial
from typing import Any

import numpy as np
import skglm

from benchmarks.contestants import _linear, _paths
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version("skglm")
answer = _linear.answer


def _path(tol: float, Z: Any, y: np.ndarray, strengths: np.ndarray) -> _linear.Fits:
    model = skglm.SparseLogisticRegression(warm_start=True, tol=tol, max_iter=100)
    return _paths.refitting(model, Z.tocsc(), y, [{"alpha": strength} for strength in strengths])


def prepare(inputs: Inputs, option: str) -> list[Call]:
    """Its default tolerance is above the weakest strengths, so it starts from a tighter one."""
    return _paths.ways(partial(_path, max(1e-6 * inputs["tighten"], 1e-9)), inputs)
