"""Jobs on the Enron messages."""

import functools
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.job import beside
from benchmarks.linear_jobs import CG, LBFGS, LOGISTIC_CV, fold_ids, linear_job

_L2 = 1e-2, 1e-7


@functools.cache
def _weighted() -> datasets.Data:
    from sklearn.feature_extraction.text import TfidfVectorizer

    documents, y = datasets.enron()
    return TfidfVectorizer().fit_transform(documents), y


def _raw(longest: int = 1) -> dict[str, Any]:
    documents, y = datasets.enron()
    study = {"ids": fold_ids(len(y), 5), "strengths": np.geomspace(*_L2, 10), "model": "logistic"}
    return {"documents": documents, "y": y, "longest": longest} | study


_DUAL, _NEWTON = "sklearn counted once, liblinear dual", "sklearn counted once, newton-cg"
JOBS = {
    "enron": linear_job(
        "L2 logistic, Enron TF-IDF 27,715 x 136,429",
        _weighted,
        "logistic",
        (5, 10),
        _L2,
        ("sklearn_path:liblinear dual", CG, LBFGS, LOGISTIC_CV),
        CG,
    ),
    "enron-l1": linear_job(
        "L1 logistic, Enron TF-IDF",
        _weighted,
        "l1-logistic",
        (5, 10),
        (3e-3, 3e-6),
        ("sklearn_path:liblinear L1", "skglm_path", "glmnet"),
        "skglm_path",
        scores=1e-2,  # Words that always occur together in training can share a weight in any way.
    ),
    "count": beside(
        "count", "Counting words in Enron, 42 MB", _raw, "sklearn a half on each core", "sklearn"
    ),
    "spam": beside(
        "spam",
        "Enron, from raw text to a selected model (5 x 10)",
        _raw,
        _DUAL,
        _NEWTON,
        "sklearn GridSearchCV",
    ),
    "spam-bigrams": beside(
        "spam",
        "Enron, from raw text with 2-grams, 1,426,362 columns (5 x 10)",
        lambda: _raw(2),
        _DUAL,
    ),
}
