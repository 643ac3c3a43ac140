"""adelie, with the folds spread over processes, which is faster than its own threads."""

import multiprocessing
from typing import Any

import adelie
import numpy as np

from benchmarks.contestants import _linear
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version("adelie")
_inputs: Inputs = {}


def _one_fold(fold: int) -> Any:
    """The held-out losses or, for fold -1, the path on all rows."""
    Z, y, held_out = _inputs["Z"], _inputs["y"], _inputs["ids"] == fold
    binary = "logistic" in str(_inputs["model"])
    family = adelie.glm.binomial if binary else adelie.glm.gaussian
    glm, tol = family(y, weights=(~held_out).astype(y.dtype)), 1e-7 * _inputs["tighten"]
    options = {"tol": tol, "irls_tol": tol, "early_exit": False, "progress_bar": False}
    path = adelie.grpnet(Z, glm, lmda_path=_inputs["strengths"], **options)
    if fold < 0:
        return path.betas, path.intercepts
    scores, y = path.betas @ Z[held_out].T + path.intercepts[:, None], y[held_out]
    return np.mean(np.logaddexp(0, scores) - y * scores if binary else (scores - y) ** 2, axis=1)


def prepare(inputs: Inputs, option: str) -> Call:
    _inputs.update(inputs, Z=np.asfortranarray(inputs["Z"], float), y=inputs["y"].astype(float))
    pool = multiprocessing.get_context("fork").Pool()
    return lambda: pool.map(_one_fold, range(-1, inputs["ids"].max() + 1), chunksize=1)


def answer(inputs: Inputs, found: list[Any]) -> Inputs:
    (coef, intercept), *scores = found
    refits = _linear.Fits(coef.toarray()[:, None], intercept[:, None])
    return _linear.answer(inputs, _linear.Study(np.array(scores), refits))
