"""One pass for each fold's Gram matrix, then `lasso_path` on the sum of the other folds'."""

import numpy as np
import sklearn
from sklearn.linear_model import lasso_path

from benchmarks.contestants import _cores, _linear
from benchmarks.contestants._common import Call, Inputs, version
from benchmarks.contestants._linear import Fits, Study

VERSION = version("sklearn")
answer = _linear.answer


def _moments(Z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The Gram matrix of the columns (Z, y, 1), in float64."""
    extra = np.stack([y, np.ones_like(y)])
    cross = extra @ Z
    return np.block([[Z.T @ Z, cross.T], [cross, extra @ extra.T]]).astype(float)


def _path(moments: np.ndarray, strengths: np.ndarray, tol: float) -> Fits:
    n, means = moments[-1, -1], moments[-1, :-1] / moments[-1, -1]
    centred = moments[:-1, :-1] - n * np.outer(means, means)
    gram, Xy = centred[:-1, :-1].copy(), centred[-1, :-1].copy()
    # Given a Gram matrix, it reads only the shape of X and the norm of y. So there is one row, and
    # the strengths are those of a summed loss.
    X, y = np.zeros((1, len(gram))), np.sqrt(centred[-1, -1:])
    options = {"precompute": gram, "Xy": Xy, "tol": tol, "check_input": False}
    with sklearn.config_context(skip_parameter_validation=True):
        coef = lasso_path(X, y, alphas=n * strengths, **options)[1].T[:, None]
    return Fits(coef, means[-1] - coef @ means[:-1])


def prepare(inputs: Inputs, option: str) -> list[Call]:
    Z, y, ids, strengths = (inputs[name] for name in ("Z", "y", "ids", "strengths"))
    folds, tol = range(ids.max() + 1), 1e-4 * inputs["tighten"]

    def run(spread: _cores.Map) -> Study:
        parts = spread(lambda fold: _moments(Z[ids == fold], y[ids == fold]), folds)

        def held_out_errors(fold: int) -> np.ndarray:
            coef, intercept = _path(sum(parts[:fold] + parts[fold + 1 :]), strengths, tol)
            residual = np.c_[coef[:, 0], -np.ones(len(coef)), intercept]
            return np.sum(residual @ parts[fold] * residual, axis=1) / parts[fold][-1, -1]

        scores = np.array(spread(held_out_errors, folds))
        return Study(scores, _path(sum(parts), strengths[[scores.mean(axis=0).argmin()]], tol))

    return _cores.ways(run, (_cores.in_threads, _cores.in_turn))
