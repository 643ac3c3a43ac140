"""The data that the jobs run on."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np

Data = tuple[np.ndarray, np.ndarray]


class Unavailable(Exception):
    """A data set or a peer is not on this machine."""


def synthetic(n: int, p: int, kind: str, outputs: int = 1, dtype: str = "float32") -> Data:
    """Normal noise plus a rank-10 factor of equal variance, with 30 true coefficients."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 10)) @ rng.normal(size=(10, p)) / 10**0.5
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    signal = X[:, :30] @ rng.normal(size=(min(p, 30), outputs)) / 2
    if kind == "regression":
        y = (signal + rng.normal(size=signal.shape)).squeeze().astype(dtype)
    elif outputs == 1:
        y = (signal[:, 0] + rng.logistic(size=n) > 0).astype(int)
    else:
        y = (signal + rng.gumbel(size=signal.shape)).argmax(axis=1)
    return X.astype(dtype), y


def _read(name: str, **options: Any) -> "pandas.DataFrame":  # noqa: F821
    import pandas

    path = Path(os.environ.get("JAXML_DATA", "../shared/data")) / name
    if not path.exists():
        raise Unavailable(f"{name} is not in JAXML_DATA")
    return pandas.read_csv(path, **options)


def spambase() -> Data:
    frame = _read("spambase.csv")
    return frame.drop(columns=["test", "spam"]).to_numpy(float), frame["spam"].to_numpy()


def california() -> Data:
    values = _read("california_housing.csv.gz").to_numpy(float)
    return values[:, :-1], values[:, -1]


@functools.cache
def enron() -> Data:
    frame = _read("enron_spam.csv.gz")
    return frame["text"].to_numpy(object), (frame["label"] == "spam").to_numpy(int)


def sms() -> Data:
    frame = _read("SMSSpamCollection", sep="\t", names=["label", "text"], quoting=3)
    return frame["text"].to_numpy(object), (frame["label"] == "spam").to_numpy(int)


def golub() -> Data:
    frame = _read("golub_leukemia.csv.gz")
    return frame.iloc[:, 3:].to_numpy(float), (frame["cancer"] == "AML").to_numpy(int)
