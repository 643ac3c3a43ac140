"""Cross-validated linear models."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from benchmarks import datasets
from benchmarks.datasets import Data, synthetic
from benchmarks.job import Job


def fold_ids(n: int, folds: int) -> np.ndarray:
    return np.random.default_rng(1).permutation(n) % folds


def linear_job(
    subject: str,
    data: Callable[[], Data],
    model: str,
    size: tuple[int, int],
    span: tuple[float, float],
    peers: tuple[str, ...],
    reference: str,
    **bounds: float,
) -> Job:
    """Everyone gets the same Z, folds and strengths, and refits at its best strength.

    Dense X is standardised once, outside the timing, and nobody scales it again in a fold.
    `model` is "ridge", "lasso", "logistic" or "l1-logistic", and `size` is (folds, strengths).
    `span` holds the first and last strength: for dense L1, as shares of the one that zeroes all.
    """
    folds, count = size

    def inputs() -> dict[str, Any]:
        X, y = data()
        strengths = np.geomspace(*span, count)
        if scipy.sparse.issparse(X):
            Z = np.empty((), object)
            Z[()] = X
        else:
            Z = ((X - X.mean(axis=0, dtype=float)) / X.std(axis=0, dtype=float)).astype(X.dtype)
            if model in ("lasso", "l1-logistic"):
                # Rounded, so that the reference's key does not depend on the order of a sum.
                strengths *= float(f"{np.abs((y - y.mean()) @ Z).max() / len(y):.3g}")
        ids = fold_ids(len(y), folds)
        return {"Z": Z, "y": y, "ids": ids, "strengths": strengths, "model": model}

    return Job(f"{subject} ({folds} x {count})", inputs, "jaxml_linear", peers, reference, bounds)


_regression = partial(synthetic, kind="regression")
_labels = partial(synthetic, kind="labels")
NEWTON, LBFGS, CG = (f"sklearn_path:{s}" for s in ("newton-cholesky", "lbfgs", "newton-cg"))
LOGISTIC_CV, _LASSO_CV = "sklearn_cv:LogisticRegressionCV", "sklearn_cv:LassoCV"
_GRAM, _LASSO = "gram_lasso:Gram matrices and lasso_path", "sklearn_path:lasso_path"
_PATHS, _CELER = ("glmnet", "adelie_path"), "celer_path"
_WIDE = 1e-2  # A wide lasso's objective is nearly flat where its held-out scores are not.

JOBS = {
    "logistic": linear_job(
        "L2 logistic, 50,000 x 256",
        partial(_labels, 50_000, 256),
        "logistic",
        (5, 20),
        (1, 1e-5),
        (LBFGS, LOGISTIC_CV, NEWTON, CG, "intelex_path", "glmnet"),
        NEWTON,
    ),
    "l1-logistic": linear_job(
        "L1 logistic, 50,000 x 256",
        partial(_labels, 50_000, 256),
        "l1-logistic",
        (5, 50),
        (1, 1e-3),
        _PATHS,
        "glmnet",
    ),
    "softmax": linear_job(
        "Softmax, 20,000 x 384, 10 classes",
        partial(_labels, 20_000, 384, outputs=10),
        "logistic",
        (5, 10),
        (1, 1e-4),
        (LBFGS, LOGISTIC_CV, CG),
        CG,
    ),
    "lasso-tall": linear_job(
        "Lasso, 100,000 x 200",
        partial(_regression, 100_000, 200),
        "lasso",
        (10, 100),
        (1, 1e-3),
        (_GRAM, _LASSO_CV, *_PATHS),
        _LASSO,
    ),
    "lasso-wide": linear_job(
        "Lasso, 500 x 10,000",
        partial(_regression, 500, 10_000),
        "lasso",
        (10, 100),
        (1, 1e-2),
        (*_PATHS, _CELER),
        _CELER,
        scores=_WIDE,
    ),
    "lasso-small": linear_job(
        "Lasso, 442 x 10",
        partial(_regression, 442, 10),
        "lasso",
        (10, 100),
        (1, 1e-3),
        ("glmnet", _GRAM, _LASSO_CV),
        _LASSO,
    ),
    "ridge-targets": linear_job(
        "Ridge, 4,000 x 1,000, 2,000 targets",
        partial(_regression, 4000, 1000, outputs=2000),
        "ridge",
        (5, 20),
        (1e2, 1e-4),
        ("eigh_ridge:eigh by hand", "himalaya_ridge"),
        "sklearn_path:Ridge",
    ),
    "lasso-tall-f64": linear_job(
        "Lasso, 100,000 x 200, float64",
        partial(_regression, 100_000, 200, dtype="float64"),
        "lasso",
        (10, 100),
        (1, 1e-3),
        (_GRAM, _LASSO_CV),
        _LASSO,
    ),
    "logistic-odd": linear_job(
        "L2 logistic, 131,071 x 47, float64",
        partial(_labels, 131_071, 47, dtype="float64"),
        "logistic",
        (7, 13),
        (1, 1e-5),
        (LBFGS, NEWTON, LOGISTIC_CV, "intelex_path"),
        NEWTON,
        scores=2e-4,  # With so many rows to a column, a leak would gain little.
    ),
    "spambase": linear_job(
        "L2 logistic, spambase 4,601 x 57",
        datasets.spambase,
        "logistic",
        (5, 20),
        (1, 1e-6),
        (NEWTON, LOGISTIC_CV, "glmnet"),
        NEWTON,
    ),
    "spambase-l1": linear_job(
        "L1 logistic, spambase",
        datasets.spambase,
        "l1-logistic",
        (5, 50),
        (1, 1e-4),
        _PATHS,
        "glmnet",
    ),
    "california": linear_job(
        "Lasso, California 20,640 x 8",
        datasets.california,
        "lasso",
        (10, 100),
        (1, 1e-4),
        (_GRAM, "glmnet", _LASSO_CV),
        _LASSO,
    ),
    "golub": linear_job(
        "Lasso, Golub 72 x 7,129",
        datasets.golub,
        "lasso",
        (10, 100),
        (1, 1e-2),
        (*_PATHS, _CELER),
        _CELER,
        scores=_WIDE,
    ),
    "golub-logistic": linear_job(
        "L2 logistic, Golub",
        datasets.golub,
        "logistic",
        (5, 20),
        (1e2, 1e-3),
        (f"{NEWTON} in the row space", LOGISTIC_CV),
        CG,
    ),
}
