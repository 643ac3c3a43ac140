"""The values that are checked are the variances along the components, in float64."""

from typing import Any

import jax
import numpy as np

import jaxml
from benchmarks.contestants._common import Call, Inputs, sklearn_module, version

VERSION = version


def prepare(inputs: Inputs, option: str) -> Call:
    if option != "jaxml":
        peer = sklearn_module(option, "decomposition").PCA(10)
        return lambda: peer.fit(inputs["X"]).components_
    model = jaxml.decomposition.PCA(10)
    return lambda: jax.block_until_ready(jaxml.fit(model, inputs["X"])).components


def answer(inputs: Inputs, components: Any) -> Inputs:
    X = inputs["X"].astype(float)
    kept = np.var(X @ np.asarray(components, float).T, axis=0)
    return {"values": kept, "flops": 2.0 * X.size * X.shape[1]}
