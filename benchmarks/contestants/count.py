"""The loss is the number of words found."""

from typing import Any

from sklearn.feature_extraction.text import CountVectorizer

import jaxml
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version


def prepare(inputs: Inputs, option: str) -> Call:
    if option == "sklearn":
        return lambda: CountVectorizer().fit_transform(inputs["documents"])
    return lambda: jaxml.text.count(inputs["documents"])[0]


def answer(inputs: Inputs, counts: Any) -> Inputs:
    return {"loss": counts.sum()}
