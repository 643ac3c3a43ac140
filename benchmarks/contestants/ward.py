"""The values that are checked are the heights of all the merges."""

import numpy as np
import scipy.cluster.hierarchy

import jaxml
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version


def prepare(inputs: Inputs, option: str) -> Call:
    linkage = jaxml.cluster.linkage if option == "jaxml" else scipy.cluster.hierarchy.linkage
    if option.startswith("fastcluster"):
        import fastcluster

        linkage = getattr(fastcluster, option.split()[1])
    return lambda: np.asarray(linkage(inputs["X"], "ward"))


def answer(inputs: Inputs, tree: np.ndarray) -> Inputs:
    return {"values": np.sort(tree[:, 2])}
