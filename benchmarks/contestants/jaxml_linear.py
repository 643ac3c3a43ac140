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
    if not isinstance(X, np.ndarray):  # Sparse X is not standardised.
        return {"coef": path.coef, "intercept": path.intercept}
    coef = np.asarray(path.coef, float).reshape(len(path.coef), X.shape[1], -1)
    at_mean = np.asarray(path.intercept, float).reshape(len(coef), -1) + X.mean(axis=0) @ coef
    return {
        "coef": coef * X.std(axis=0)[:, None],
        "intercept": at_mean,
        "flops": _flops(inputs, path),
    }


def _flops(inputs: dict[str, Any], path: Any) -> float:
    """In products with tall X: its Gram matrix, and two for each iteration of each fit."""
    (n, p), fits = inputs["X"].shape, inputs["ids"].max() + 2
    if n < p or inputs["y"].ndim > 1:
        return 0
    passes = np.sum(np.asarray(path.iterations)) * fits if "logistic" in inputs["model"] else 0
    return 2.0 * n * p * p + 4.0 * n * path.coef[0].size * passes
