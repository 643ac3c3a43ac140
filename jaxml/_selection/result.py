"""What `cross_validate` returns."""

from typing import Any

import numpy as np
from jax import Array

from jaxml._core import loop
from jaxml._core.arrays import is_traced
from jaxml._core.pytree import frozen, static
from jaxml._core.status import Status
from jaxml._core.table import cell, table


@frozen
class CrossValidation:
    """A cross-validated study. With `per_target=True`, scores and choices end in a target axis.

    Attributes:
        scores: (folds, candidates), of the first metric. NaN for a fold that holds out no weight,
            which then counts for nothing.
        mean, standard_error: (candidates,), over the folds.
        metrics: `scores` for every metric, by name.
        converged: (folds, candidates). A candidate that fails in any fold never wins.
        best_index: The best candidate. Ties go to the largest strength.
        one_se_index: The largest strength within one standard error of it.
        at_edge: For each numeric key of the grid, whether the best value is at one of its ends.
        fit, one_se_fit: Those two candidates, fitted on all rows.
        predictions: Each row's value, or for a classifier its raw scores, from the best candidate
            in the fold that held the row out: the mean if several did, and NaN if none did.
        status: Fails, under `jit`, where an eager call would have raised.
        train_scores: On request, `scores` on each fold's training rows.
        path: On request, every candidate fitted on all rows, stacked.
        fold_fits: On request, the best candidate's fit in each fold, stacked.
    """

    scores: Array
    mean: Array
    standard_error: Array
    metrics: dict[str, Array]
    converged: Array
    best_index: Array
    one_se_index: Array
    at_edge: dict[str, Array]
    fit: Any
    one_se_fit: Any
    predictions: Array
    status: Status
    train_scores: Array | None
    path: Any
    fold_fits: Any
    numeric_grid: dict[str, Array]
    other_grid: tuple[tuple[str, tuple[Any, ...]], ...] = static()
    grid_keys: tuple[str, ...] = static()
    metric: str = static()

    @property
    def grid(self) -> dict[str, Any]:
        """Each key's value in every candidate. The last key varies fastest."""
        columns = self.numeric_grid | dict(self.other_grid)
        return {name: columns[name] for name in self.grid_keys}

    @property
    def best_params(self) -> dict[str, Any]:
        return self.params(self.best_index)

    @property
    def one_se_params(self) -> dict[str, Any]:
        return self.params(self.one_se_index)

    def params(self, index: Any) -> dict[str, Any]:
        """The values of one candidate."""

        def value(column: Any) -> Any:
            if isinstance(column, tuple):
                return column[int(index)]
            found = loop.take(column, index)
            return found.item() if isinstance(found, np.integer | np.bool_) else found

        return {name: value(column) for name, column in self.grid.items()}

    def __repr__(self) -> str:
        if not isinstance(self.scores, Array | np.ndarray) or is_traced(self):
            return f"CrossValidation(scores={self.scores})"
        if self.converged.ndim > 2:
            return f"CrossValidation(a batch of shape {self.converged.shape[:-2]})"
        folds, candidates = self.converged.shape
        rows: list[list[Any]] = [["", *self.grid_keys, self.metric, "std. error"]]
        choices = {"best": self.best_index, "one s.e.": self.one_se_index}
        has_strength = any(name.split(".")[-1] == "strength" for name in self.grid_keys)
        for label, index in list(choices.items())[: 1 + has_strength]:
            summary = np.array([self.mean, self.standard_error])
            chosen = np.take_along_axis(summary, np.asarray(index)[None, None].repeat(2, 0), 1)
            rows.append([label, *self.params(index).values(), *chosen.reshape(2, -1).mean(axis=1)])
        lines = [f"Folds: {folds}. Candidates: {candidates}.", table(rows)]
        lines.append(
            f"{np.sum(np.asarray(self.converged))} of {self.converged.size} fits converged."
        )
        for name, flag in self.at_edge.items():
            if np.any(np.asarray(flag)):
                lines.append(f"The best {name} is at an end of its grid ({cell(self.grid[name])}).")
        if self.status != "converged":
            lines.append(f"Failed: {self.status}.")
        return "\n".join(lines)
