"""Ridge by hand: one eigendecomposition in each fold serves every strength and target."""

from functools import partial

import numpy as np

from benchmarks.contestants import _cores, _linear
from benchmarks.contestants._common import Call, Inputs, version
from benchmarks.contestants._linear import Fits, Study

VERSION = version("numpy")
answer = _linear.answer


def _held_out_errors(inputs: Inputs, fold: int) -> list[float]:
    Z, y, test = inputs["Z"], inputs["y"], inputs["ids"] == fold
    train, targets = Z[~test], y[~test]
    centre, level = train.mean(axis=0), targets.mean(axis=0)
    train -= centre
    values, vectors = np.linalg.eigh(train.T @ train)
    rotated, held_out = vectors.T @ (train.T @ targets), (Z[test] - centre) @ vectors
    alphas, wanted = (len(train) * inputs["strengths"]).astype(Z.dtype), y[test] - level
    return [np.mean((held_out / (values + alpha) @ rotated - wanted) ** 2) for alpha in alphas]


def prepare(inputs: Inputs, option: str) -> list[Call]:
    Z, y = inputs["Z"], inputs["y"]

    def run(spread: _cores.Map) -> Study:
        scores = np.array(spread(partial(_held_out_errors, inputs), range(inputs["ids"].max() + 1)))
        alpha, centre = len(y) * inputs["strengths"][scores.mean(axis=0).argmin()], Z.mean(axis=0)
        centred = Z - centre
        gram = centred.T @ centred + float(alpha) * np.eye(len(centre), dtype=Z.dtype)
        coef = np.linalg.solve(gram, centred.T @ y).T[None]
        return Study(scores, Fits(coef, y.mean(axis=0) - coef @ centre))

    return _cores.ways(run, (_cores.in_threads, _cores.in_turn))
