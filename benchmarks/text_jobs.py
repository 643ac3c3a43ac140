"""Jobs on the Enron messages."""

import dataclasses

import numpy as np

from benchmarks import datasets
from benchmarks.linear_jobs import Arrays, LinearJob
from benchmarks.other_jobs import beside


@dataclasses.dataclass(frozen=True)
class SparseJob(LinearJob):
    """Everyone gets the same TF-IDF matrix. `span` holds the first and the last strength."""

    def inputs(self) -> Arrays:
        from sklearn.feature_extraction.text import TfidfVectorizer

        documents, y = self.data()
        X = np.empty((), object)
        X[()] = TfidfVectorizer().fit_transform(documents)
        strengths = np.geomspace(*self.span, self.strengths)
        return {"X": X, "Z": X, "y": y, "ids": _ids(y), "strengths": strengths, "model": self.model}


def _ids(y: np.ndarray) -> np.ndarray:
    return np.random.default_rng(1).permutation(len(y)) % 5


def _raw(longest: int = 1) -> Arrays:
    documents, y = datasets.enron()
    strengths = np.geomspace(*_L2, 10)
    return {
        "documents": documents,
        "y": y,
        "ids": _ids(y),
        "strengths": strengths,
        "longest": longest,
    }


_L2 = 1e-2, 1e-7
JOBS = {
    "enron": SparseJob(
        "L2 logistic, Enron TF-IDF 27,715 x 136,429",
        datasets.enron,
        "logistic",
        5,
        10,
        _L2,
        ("sklearn_linear:newton-cg, tol 1e-8", "sklearn_linear:lbfgs, tol 1e-8"),
    ),
    "enron-loose": SparseJob(
        "L2 logistic, Enron, peers at their default tolerance",
        datasets.enron,
        "logistic",
        5,
        10,
        _L2,
        ("sklearn_linear:lbfgs", "sklearn_linear:newton-cg"),
    ),
    "enron-l1": SparseJob(
        "L1 logistic, Enron TF-IDF",
        datasets.enron,
        "l1-logistic",
        5,
        10,
        (3e-3, 3e-6),
        ("sklearn_linear:liblinear", "skglm_path"),
    ),
    "count": beside("count", "Counting words in Enron, 42 MB", _raw, "sklearn"),
    "spam": beside("spam", "Enron, from raw text to a selected model (5 x 10)", _raw, "sklearn"),
    "spam-bigrams": beside("spam", "The same with 2-grams, 1,426,362 columns", lambda: _raw(2)),
}
