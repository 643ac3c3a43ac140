"""Cross-validation by hand, around any function that fits a path of strengths."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.contestants import _cores
from benchmarks.contestants._common import Call, Inputs
from benchmarks.contestants._linear import Fits, Study, losses

Path = Callable[[Any, np.ndarray, np.ndarray], Fits]  # of Z, y and the strengths


def held_out_losses(path: Path, inputs: Inputs, fold: int) -> np.ndarray:
    Z, y, test = inputs["Z"], inputs["y"], inputs["ids"] == fold
    fits = path(Z[~test], y[~test], inputs["strengths"])
    return losses(str(inputs["model"]), Z[test], y[test], fits)


def cross_validate(path: Path, inputs: Inputs, spread: _cores.Map) -> Study:
    folds, strengths = range(inputs["ids"].max() + 1), inputs["strengths"]
    scores = np.array(spread(partial(held_out_losses, path, inputs), folds))
    refitted = strengths if inputs["reference"] else strengths[[scores.mean(axis=0).argmin()]]
    return Study(scores, path(inputs["Z"], inputs["y"], refitted))


def ways(path: Path, inputs: Inputs) -> list[Call]:
    """The study's calls, once every process has started, imported and compiled."""
    strengths, rows = inputs["strengths"], slice(None, None, max(len(inputs["y"]) // 200, 1))
    sample = partial(path, inputs["Z"][rows], inputs["y"][rows])
    _cores.in_processes(sample, [strengths[[len(strengths) // 2]]] * 2 * _cores.CORES)
    sample(strengths[[len(strengths) // 2]])
    return _cores.ways(partial(cross_validate, path, inputs))


def refitting(estimator: Any, Z: Any, y: np.ndarray, settings: list[dict[str, float]]) -> Fits:
    """A path from an estimator, which starts each fit from the last if it has `warm_start`."""
    coef, intercept = [], []
    for setting in settings:
        estimator.set_params(**setting).fit(Z, y)
        coef.append(np.array(estimator.coef_, ndmin=2))
        intercept.append(np.array(estimator.intercept_, ndmin=1))
    return Fits(np.array(coef), np.array(intercept))


def centred(solve: Callable[..., Any], Z: np.ndarray, y: np.ndarray, strengths: np.ndarray) -> Fits:
    """A path from a function like `lasso_path`, which fits no intercept."""
    centre, level = Z.mean(axis=0), y.mean()
    coef = solve(Z - centre, y - level, alphas=strengths)[1].T[:, None]
    return Fits(coef, level - coef @ centre)
