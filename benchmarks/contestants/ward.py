"""The loss is the sum of the heights."""

import numpy as np
import scipy.cluster.hierarchy

import jaxml
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version


def prepare(inputs: Inputs, option: str) -> Call:
    if option == "fastcluster":
        import fastcluster

        return lambda: fastcluster.linkage(inputs["X"], "ward")
    linkage = jaxml.cluster.linkage if option == "jaxml" else scipy.cluster.hierarchy.linkage
    return lambda: linkage(inputs["X"], "ward")


def answer(inputs: Inputs, tree: np.ndarray) -> Inputs:
    return {"loss": tree[:, 2].sum()}
