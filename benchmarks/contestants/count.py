"""The values that are checked are the totals of each document and of each term."""

from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

import jaxml
from benchmarks.contestants._common import Call, Inputs, version
from benchmarks.contestants._counting import count_in_parts

VERSION = version


def prepare(inputs: Inputs, option: str) -> Call:
    documents = inputs["documents"]
    if option == "jaxml":
        return lambda: jaxml.text.count(documents)[0]
    if option.endswith("core"):
        return lambda: count_in_parts(documents)
    return lambda: CountVectorizer().fit_transform(documents)


def answer(inputs: Inputs, counts: Any) -> Inputs:
    return {"values": 1.0 + np.concatenate([np.ravel(counts.sum(axis=axis)) for axis in (0, 1)])}
