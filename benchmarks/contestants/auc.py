"""The value that is checked is 1 - AUC."""

import jaxml
from benchmarks.contestants._common import Call, Inputs, sklearn_module, version

VERSION = version


def prepare(inputs: Inputs, option: str) -> Call:
    auc = (
        jaxml.metrics.roc_auc
        if option == "jaxml"
        else sklearn_module(option, "metrics").roc_auc_score
    )
    return lambda: float(auc(inputs["y"], inputs["scores"]))


def answer(inputs: Inputs, auc: float) -> Inputs:
    return {"values": 1 - auc}
