"""The loss is the variance that the components leave, in float64."""

from typing import Any

import jax
import numpy as np
from sklearn.decomposition import PCA

import jaxml
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version


def prepare(inputs: Inputs, option: str) -> Call:
    if option == "sklearn":
        return lambda: PCA(10).fit(inputs["X"]).components_
    model = jaxml.decomposition.PCA(10)
    return lambda: jax.block_until_ready(jaxml.fit(model, inputs["X"])).components


def answer(inputs: Inputs, components: Any) -> Inputs:
    X = inputs["X"].astype(float)
    kept = np.var(X @ np.asarray(components, float).T, axis=0).sum()
    return {"loss": X.var(axis=0).sum() - kept, "flops": 2.0 * X.size * X.shape[1]}
