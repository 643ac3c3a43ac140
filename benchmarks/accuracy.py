"""How far an answer is from a float64 reference, in either direction."""

from collections.abc import Mapping

import numpy as np

Arrays = dict[str, np.ndarray]
Errors = dict[str, float]

BOUNDS = {"scores": 1e-3, "choice": 1e-4, "refit": 1e-4, "values": 1e-5}
PEER_BOUND = 1e-2


def _worst_share(values: np.ndarray, expected: np.ndarray, scale: np.ndarray) -> float:
    """Infinite for a wrong shape or a NaN."""
    if np.shape(values) != np.shape(expected):
        return np.inf
    worst = np.max(np.abs(values - expected) / np.abs(scale))
    return np.inf if np.isnan(worst) else float(worst)


def errors(answer: Arrays, reference: Arrays) -> Errors:
    """The relative error of each part that the answer has. Too good counts as much as too bad.

    Both may hold `scores` (folds, candidates), which are losses; `best`, the chosen candidate;
    `objectives` (candidates,), of the fits on all rows; `values`, for a job with no folds; and
    `null`, the mean score of shuffled targets.
    """
    found = {}
    if "scores" in reference:
        means = reference["scores"].mean(axis=0)
        if "scores" in answer:
            found["scores"] = _worst_share(answer["scores"], reference["scores"], means)
        if "best" in answer:
            found["choice"] = _worst_share(means[int(answer["best"])], means.min(), means.min())
    if "objectives" in answer:
        objective, least = (side["objectives"][int(answer["best"])] for side in (answer, reference))
        found["refit"] = _worst_share(objective, least, least)
    for part in ("values", "null"):
        if part in reference:
            found[part] = _worst_share(answer[part], reference[part], reference[part])
    return found


def within(found: Errors, bounds: Mapping[str, float], at_least: float = 0) -> bool:
    """Whether something was checked, and each part meets its bound, or else `at_least`."""
    bounds = {**BOUNDS, **bounds}
    return bool(found) and all(
        error <= max(bounds[part], at_least) for part, error in found.items()
    )
