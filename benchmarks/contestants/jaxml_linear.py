from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxml
from jaxml import linear

VERSION = f"jax {jax.__version__}"
INPUTS = "X", "y", "ids", "strengths", "model"
_MODELS = {
    "ridge": linear.Ridge(),
    "lasso": linear.Lasso(),
    "logistic": linear.Logistic(),
    "l1-logistic": linear.Logistic(l1_ratio=1),
}


def _run(inputs: dict[str, Any], **options: Any) -> jaxml.CrossValidation:
    model, grid = _MODELS[str(inputs["model"])], {"strength": inputs["strengths"]}
    X, y, ids = inputs["X"], inputs["y"], inputs["ids"]
    return jax.block_until_ready(jaxml.cross_validate(model, X, y, folds=ids, grid=grid, **options))


def prepare(inputs: dict[str, Any], option: str) -> Callable[[], Any]:
    return lambda: _run(inputs)


def answer(inputs: dict[str, Any], result: jaxml.CrossValidation) -> dict[str, Any]:
    """The same solve again, keeping the fit at every strength, on standardised columns."""
    if not result.converged.all():
        raise RuntimeError("Some fits did not converge, so the time does not count.")
    path, X = _run(inputs, path=True).path, inputs["X"].astype(float)
    coef = np.asarray(path.coef, float).reshape(len(path.coef), X.shape[1], -1)
    at_mean = np.asarray(path.intercept, float).reshape(len(coef), -1) + X.mean(axis=0) @ coef
    return {"coef": coef * X.std(axis=0)[:, None], "intercept": at_mean}
