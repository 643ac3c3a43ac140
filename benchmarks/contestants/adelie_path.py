"""adelie, with the folds spread over two processes, which is faster than its own threads."""

import multiprocessing
from collections.abc import Callable
from typing import Any

import adelie
import numpy as np

VERSION = f"adelie {adelie.__version__}"
INPUTS = "Z", "y", "ids", "strengths", "model"
_inputs: dict[str, Any] = {}


def _one_fold(fold: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The path's coefficients, intercepts and held-out losses. Fold -1 is the refit."""
    Z, y, held_out = _inputs["Z"], _inputs["y"], _inputs["ids"] == fold
    binary = "logistic" in str(_inputs["model"])
    family = adelie.glm.binomial if binary else adelie.glm.gaussian
    glm = family(y, weights=(~held_out).astype(y.dtype))
    strengths = _inputs["strengths"].astype(y.dtype)
    path = adelie.grpnet(Z, glm, lmda_path=strengths, early_exit=False, progress_bar=False)
    scores, y = path.betas @ Z[held_out].T + path.intercepts[:, None], y[held_out]
    losses = np.logaddexp(0, scores) - y * scores if binary else (scores - y) ** 2
    return path.betas, path.intercepts, losses.sum(axis=1)


def prepare(inputs: dict[str, Any], option: str) -> Callable[[], Any]:
    _inputs.update(inputs, Z=np.asfortranarray(inputs["Z"], float), y=inputs["y"].astype(float))
    pool = multiprocessing.get_context("fork").Pool(2)
    return lambda: pool.map(_one_fold, range(-1, inputs["ids"].max() + 1), chunksize=1)


def answer(inputs: dict[str, Any], paths: list[Any]) -> dict[str, Any]:
    best = np.argmin(sum(path[2] for path in paths))
    return {"best": best, "coef": paths[0][0][best].toarray(), "intercept": paths[0][1][best]}
