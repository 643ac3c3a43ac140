"""Scores and objectives of linear fits. It needs only NumPy."""

from typing import Any, NamedTuple

import numpy as np

from benchmarks.contestants._common import Inputs


class Fits(NamedTuple):
    coef: np.ndarray  # (strengths, outputs, p)
    intercept: np.ndarray  # (strengths, outputs)


class Study(NamedTuple):
    scores: np.ndarray  # (folds, strengths)
    refits: Fits  # on all rows: at the best strength alone, or at every one


def losses(model: str, Z: Any, y: np.ndarray, fits: Fits) -> np.ndarray:
    """Each fit's mean log loss or mean squared error."""
    count, outputs, p = fits.coef.shape
    if count > 1 and outputs > 100:  # All the predictions at once would not fit in memory.
        return np.concatenate(
            [losses(model, Z, y, Fits(c[None], b[None])) for c, b in zip(*fits, strict=True)]
        )
    scores = (Z @ fits.coef.reshape(-1, p).T).reshape(len(y), count, outputs) + fits.intercept
    if "logistic" not in model:
        return np.mean((scores - y.reshape(len(y), 1, outputs)) ** 2, axis=(0, 2), dtype=float)
    if outputs == 1:
        return np.logaddexp(0, (1 - 2 * y[:, None]) * scores[..., 0]).mean(axis=0, dtype=float)
    return np.mean(
        np.logaddexp.reduce(scores, axis=2) - scores[np.arange(len(y)), :, y], axis=0, dtype=float
    )


def _objectives(inputs: Inputs, fits: Fits, strengths: np.ndarray) -> np.ndarray:
    model, fits = str(inputs["model"]), Fits(*(part.astype(float) for part in fits))
    loss = losses(model, inputs["Z"].astype(float), inputs["y"], fits)
    if "logistic" not in model:
        loss *= fits.coef.shape[1] / 2
    penalties = np.abs(fits.coef) if model in ("lasso", "l1-logistic") else fits.coef**2 / 2
    return loss + strengths * penalties.sum(axis=(1, 2))


def answer(inputs: Inputs, study: Study, best: int | None = None) -> Inputs:
    """The scores, the choice, and the refits' objectives in float64."""
    strengths = inputs["strengths"]
    best = study.scores.mean(axis=0).argmin() if best is None else best
    refitted = [best] if len(study.refits.coef) == 1 else slice(None)
    objectives = np.full(len(strengths), np.nan)
    objectives[refitted] = _objectives(inputs, study.refits, strengths[refitted])
    return {"scores": study.scores, "best": best, "objectives": objectives}


def nearest_strength(inputs: Inputs, strength: float) -> int:
    return int(np.argmin(np.abs(np.log(inputs["strengths"] / strength))))


def training_rows(inputs: Inputs) -> float:
    """The mean size of a fold's training set, which scales a summed loss's penalty."""
    return len(inputs["y"]) * (1 - 1 / (inputs["ids"].max() + 1))
