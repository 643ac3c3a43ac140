"""jaxml on the peers' problem: Z is standardised already, and is not scaled again in a fold."""

from typing import Any

import jax
import numpy as np

import jaxml
from benchmarks.contestants import _linear
from benchmarks.contestants._common import Call, Inputs, version
from jaxml import linear

VERSION = version("jaxml")
_MODELS = {
    "ridge": linear.Ridge(standardize=False),
    "lasso": linear.Lasso(standardize=False),
    "logistic": linear.Logistic(standardize=False),
    "l1-logistic": linear.Logistic(l1_ratio=1, standardize=False),
}


def _run(inputs: Inputs, **options: Any) -> jaxml.CrossValidation:
    model, grid = _MODELS[str(inputs["model"])], {"strength": inputs["strengths"]}
    Z, y, ids = inputs["Z"], inputs["y"], inputs["ids"]
    return jax.block_until_ready(jaxml.cross_validate(model, Z, y, folds=ids, grid=grid, **options))


def prepare(inputs: Inputs, option: str) -> Call:
    return lambda: _run(inputs)


def answer(inputs: Inputs, cv: jaxml.CrossValidation) -> Inputs:
    if not cv.converged.all():
        raise RuntimeError("Some fits did not converge, so the time does not count.")
    coef = np.asarray(cv.fit.coef).reshape(inputs["Z"].shape[1], -1).T
    refit = _linear.Fits(coef[None], np.asarray(cv.fit.intercept).reshape(1, -1))
    found = _linear.answer(inputs, _linear.Study(np.asarray(cv.scores), refit), int(cv.best_index))
    return found | {"flops": _flops(inputs) if inputs["count_flops"] else 0}


def _flops(inputs: Inputs) -> float:
    """In products with tall dense Z: its Gram matrix, and two for each iteration of each fit."""
    (n, p), fits = inputs["Z"].shape, inputs["ids"].max() + 2
    if n < p or inputs["y"].ndim > 1 or not isinstance(inputs["Z"], np.ndarray):
        return 0
    gram = 2.0 * n * p * p
    if "logistic" not in inputs["model"]:
        return gram
    path = _run(inputs, path=True).path
    return gram + 4.0 * n * path.coef[0].size * np.sum(np.asarray(path.iterations)) * fits
