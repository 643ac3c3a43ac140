"""The loss is 1 - AUC."""

from sklearn.metrics import roc_auc_score

import jaxml
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version


def prepare(inputs: Inputs, option: str) -> Call:
    auc = jaxml.metrics.roc_auc if option == "jaxml" else roc_auc_score
    return lambda: float(auc(inputs["y"], inputs["scores"]))


def answer(inputs: Inputs, auc: float) -> Inputs:
    return {"loss": 1 - auc}
