"""Each outer fold has two scores: its held-out log loss, and its best inner one."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold

from benchmarks.contestants import _cores, _linear, _paths
from benchmarks.contestants._common import Call, Inputs, version
from benchmarks.contestants.sklearn_path import logistic_path

VERSION = version


def _ours(inputs: Inputs) -> Call:
    import jaxml

    model, grid = jaxml.linear.Logistic(standardize=False), {"strength": inputs["strengths"]}
    same = {"grid": grid, "folds": StratifiedKFold(), "inner_folds": StratifiedKFold()}

    def run() -> np.ndarray:
        study = jaxml.evaluation.nested_cross_validate(model, inputs["X"], inputs["y"], **same)
        return np.c_[study.scores, study.inner_scores]

    return run


def _outer_fold(
    path: _paths.Path, inputs: Inputs, split: tuple[np.ndarray, np.ndarray]
) -> list[float]:
    X, y, (train, test) = inputs["X"], inputs["y"], split
    ids = np.empty(len(train), int)
    for fold, (_, held_out) in enumerate(StratifiedKFold().split(train, y[train])):
        ids[held_out] = fold
    inner = inputs | {"Z": X[train], "y": y[train], "ids": ids, "reference": False}
    scores, refit = _paths.cross_validate(path, inner, _cores.in_turn)
    return [_linear.losses("logistic", X[test], y[test], refit)[0], scores.mean(axis=0).min()]


def prepare(inputs: Inputs, option: str) -> Call | list[Call]:
    if option == "jaxml":
        return _ours(inputs)
    solver = "newton-cholesky" if option == "reference" else option.split()[1]
    one = partial(_outer_fold, partial(logistic_path, solver, inputs["tighten"]), inputs)
    return _cores.ways(
        lambda spread: spread(one, StratifiedKFold().split(inputs["X"], inputs["y"]))
    )


def answer(inputs: Inputs, scores: Any) -> Inputs:
    return {"scores": np.array(scores)}
