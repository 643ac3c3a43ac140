"""Cross-validated linear models: the jobs, and the check that the answers are equally accurate."""

import dataclasses
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Data, synthetic

Arrays = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class LinearJob:
    """Every contestant gets the same folds and strengths, and refits at its best strength.

    jaxml gets X as it is. The peers get it standardised, which is not counted in their time.
    """

    subject: str
    data: Callable[[], Data]
    model: str  # "ridge", "lasso", "logistic" or "l1-logistic"
    folds: int
    strengths: int
    span: tuple[float, float]  # for L1, as shares of the strength that zeroes every coefficient
    peers: tuple[str, ...]
    ours: str = "jaxml_linear"

    def inputs(self) -> Arrays:
        X, y = self.data()
        Z = ((X - X.mean(axis=0, dtype=float)) / X.std(axis=0, dtype=float)).astype(X.dtype)
        top = np.abs((y - y.mean()) @ Z).max() / len(y) if self.l1 else 1
        ids = np.random.default_rng(1).permutation(len(y)) % self.folds
        strengths = top * np.geomspace(*self.span, self.strengths)
        return {"X": X, "Z": Z, "y": y, "ids": ids, "strengths": strengths, "model": self.model}

    @property
    def title(self) -> str:
        return f"{self.subject} ({self.folds} x {self.strengths})"

    @property
    def l1(self) -> bool:
        return self.model in ("lasso", "l1-logistic")

    def excess(self, inputs: Arrays, ours: Arrays, peer: Arrays) -> float:
        """By what share jaxml's objective is above the peer's, at the peer's best strength."""
        best = int(peer["best"])
        strength, Z = inputs["strengths"][best], inputs["Z"][()].astype(float)
        own = self._objective(Z, inputs["y"], ours["coef"][best], ours["intercept"][best], strength)
        other = self._objective(Z, inputs["y"], peer["coef"], peer["intercept"], strength)
        return own / other - 1

    def _objective(
        self, Z: np.ndarray, y: np.ndarray, coef: np.ndarray, intercept: np.ndarray, strength: float
    ) -> float:
        coef = coef.astype(float).reshape(Z.shape[1], -1)
        scores = Z @ coef + intercept
        if "logistic" in self.model:
            scores = np.c_[np.zeros(len(y)), scores] if scores.shape[1] == 1 else scores
            loss = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(y)), y]
        else:
            loss = np.sum((scores - y.reshape(scores.shape)) ** 2, axis=1) / 2
        return loss.mean() + strength * (np.abs(coef).sum() if self.l1 else np.sum(coef**2) / 2)


_regression = partial(synthetic, kind="regression")
_labels = partial(synthetic, kind="labels")
_NEWTON, _LBFGS, _CG = (f"sklearn_linear:{s}" for s in ("newton-cholesky", "lbfgs", "newton-cg"))
_LASSO, _RIDGE = "sklearn_linear:lasso", "himalaya_ridge"
_PATHS, _CELER = ("glmnet", "adelie_path"), "celer_path"

JOBS = {
    "logistic": LinearJob(
        "L2 logistic, 50,000 x 256",
        partial(_labels, 50_000, 256),
        "logistic",
        5,
        20,
        (1, 1e-5),
        (_LBFGS, _NEWTON, _CG, "glmnet"),
    ),
    "l1-logistic": LinearJob(
        "L1 logistic, 50,000 x 256",
        partial(_labels, 50_000, 256),
        "l1-logistic",
        5,
        50,
        (1, 1e-3),
        _PATHS,
    ),
    "softmax": LinearJob(
        "Softmax, 20,000 x 384, 10 classes",
        partial(_labels, 20_000, 384, outputs=10),
        "logistic",
        5,
        10,
        (1, 1e-4),
        (_LBFGS, _CG),
    ),
    "lasso-tall": LinearJob(
        "Lasso, 100,000 x 200",
        partial(_regression, 100_000, 200),
        "lasso",
        10,
        100,
        (1, 1e-3),
        (_LASSO, *_PATHS),
    ),
    "lasso-wide": LinearJob(
        "Lasso, 500 x 10,000",
        partial(_regression, 500, 10_000),
        "lasso",
        10,
        100,
        (1, 1e-2),
        (*_PATHS, _CELER),
    ),
    "lasso-small": LinearJob(
        "Lasso, 442 x 10",
        partial(_regression, 442, 10),
        "lasso",
        10,
        100,
        (1, 1e-3),
        (_LASSO, "glmnet"),
    ),
    "ridge-targets": LinearJob(
        "Ridge, 4,000 x 1,000, 2,000 targets",
        partial(_regression, 4000, 1000, outputs=2000),
        "ridge",
        5,
        20,
        (1e2, 1e-4),
        (_RIDGE,),
    ),
    "lasso-tall-f64": LinearJob(
        "Lasso, 100,000 x 200, float64",
        partial(_regression, 100_000, 200, dtype="float64"),
        "lasso",
        10,
        100,
        (1, 1e-3),
        (_LASSO,),
    ),
    "logistic-odd": LinearJob(
        "L2 logistic, 131,071 x 47, float64",
        partial(_labels, 131_071, 47, dtype="float64"),
        "logistic",
        7,
        13,
        (1, 1e-5),
        (_NEWTON, _LBFGS),
    ),
    "spambase": LinearJob(
        "L2 logistic, spambase 4,601 x 57",
        datasets.spambase,
        "logistic",
        5,
        20,
        (1, 1e-6),
        (_NEWTON, _LBFGS, "glmnet"),
    ),
    "spambase-l1": LinearJob(
        "L1 logistic, spambase", datasets.spambase, "l1-logistic", 5, 50, (1, 1e-4), _PATHS
    ),
    "california": LinearJob(
        "Lasso, California 20,640 x 8",
        datasets.california,
        "lasso",
        10,
        100,
        (1, 1e-4),
        (_LASSO, "glmnet"),
    ),
    "golub": LinearJob(
        "Lasso, Golub 72 x 7,129", datasets.golub, "lasso", 10, 100, (1, 1e-2), (*_PATHS, _CELER)
    ),
    "golub-logistic": LinearJob(
        "L2 logistic, Golub", datasets.golub, "logistic", 5, 20, (1e2, 1e-3), (_LBFGS, _CG)
    ),
}
