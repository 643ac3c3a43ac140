"""What `cross_validate` returns."""

from typing import Any

import numpy as np
from jax import Array

from jaxml._display.table import Tabular, cell
from jaxml._runtime import loop, readable
from jaxml._runtime.pytree import frozen, static
from jaxml._runtime.status import Status
from jaxml._selection import choice

BESIDE_FAILURE = "The best {} lies next to one that failed, so a better one may have been lost."


@frozen
class CrossValidation(Tabular):
    """A cross-validated study. With `per_target=True`, scores and choices end in a target axis.

    Attributes:
        scores: (folds, candidates), of the first metric. NaN for a fold that holds out no weight,
            which then counts for nothing. If the scores are pooled, there is one row.
        mean: (candidates,), over the folds.
        standard_error: (candidates,), of that mean.
        metrics: `scores` for every metric, by name.
        converged: (folds, candidates). A candidate that fails in any fold never wins.
        best_index: The best candidate. Ties go to the simplest.
        one_se_index: The simplest candidate within one standard error of it.
        at_edge: For each numeric key of the grid, whether the best value is at one of its ends, or
            next to one that failed.
        fit: The best candidate, fitted on all rows.
        one_se_fit: The candidate at `one_se_index`, fitted on all rows.
        predictions: Each row's value, or for a classifier its raw scores, from the best candidate
            in the fold that held the row out: the mean if several did, and NaN if none did.
        status: Fails, under `jit`, where an eager call would have raised.
        train_scores: On request, `scores` on each fold's training rows.
        path: On request, every candidate fitted on all rows, stacked.
        fold_fits: On request, the best candidate's fit in each fold, stacked. This and `path` are
            tuples where the fits differ in shape or hold objects.
        numeric_grid: The keys of `grid` whose values are numbers.
        other_grid: Its other keys, as (key, values) pairs.
        grid_keys: All its keys, in order.
        metric: The name of the first metric.
        one_se_key: The key along which `one_se_index` was sought: a linear model's strength, or
            None.

    >>> import jaxml
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 1] * 6
    >>> grid = {"strength": [0.0, 0.01, 10.0]}
    >>> cv = jaxml.cross_validate(jaxml.linear.Ridge(), X, y, grid=grid, folds=3)
    >>> print(cv.scores.shape, cv.mean.round(1))
    (3, 3) [ 0.3  0.3 12.1]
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
    one_se_key: str | None = static(default=None)

    @property
    def grid(self) -> dict[str, Any]:
        """Each key's value in every candidate. The last key varies fastest."""
        columns = self.numeric_grid | dict(self.other_grid)
        return {name: columns[name] for name in self.grid_keys}

    @property
    def best_params(self) -> dict[str, Any]:
        """The values of the best candidate."""
        return self.params(self.best_index)

    @property
    def one_se_params(self) -> dict[str, Any]:
        """The values of the simplest candidate within one standard error of the best."""
        return self.params(self.one_se_index)

    def params(self, index: int | Array) -> dict[str, Any]:
        """The values of the candidate at `index`, by key."""

        def value(column: Any) -> Any:
            if isinstance(column, tuple):
                return column[int(index)]
            entry = loop.take(column, index)
            return entry.item() if isinstance(entry, np.integer | np.bool_) else entry

        return {name: value(column) for name, column in self.grid.items()}

    def _batched(self) -> bool:
        return self.converged.ndim > 2

    def _columns(self) -> dict[str, Any]:
        converged = np.asarray(self.converged).all(axis=0)
        return self.grid | {
            self.metric: self.mean,
            "std. error": self.standard_error,
            "converged": converged,
        }

    def _shown(self) -> dict[str, Any]:
        choices = {"best": self.best_index}
        if self.one_se_key:
            choices["one s.e."] = self.one_se_index

        def chosen(values: Array) -> list[float]:
            picks = (np.asarray(index)[None] for index in choices.values())
            picked = (np.take_along_axis(np.asarray(values), pick, 0) for pick in picks)
            return [np.nan if np.isnan(each).all() else np.nanmean(each) for each in picked]

        params = {name: [self.params(i)[name] for i in choices.values()] for name in self.grid_keys}
        return (
            {"": list(choices)}
            | params
            | {self.metric: chosen(self.mean), "std. error": chosen(self.standard_error)}
        )

    def _beside_failure(self, name: str) -> bool:
        best, values = np.atleast_1d(self.best_index), np.asarray(self.grid[name])
        # Candidates are on one line if their other values print alike.
        columns = readable(self.numeric_grid) | dict(self.other_grid)
        others = {key: np.array([*map(str, column)]) for key, column in columns.items()}
        failed = ~np.asarray(self.converged).all(axis=0)
        line = choice.line_through(best, name, others)
        return bool(choice.beside_failure(values, line, failed, best).any())

    def _notes(self) -> list[str]:
        (folds, candidates), done = self.converged.shape, np.sum(np.asarray(self.converged))
        lines = [
            f"Folds: {folds}. Candidates: {candidates}.",
            f"{done} of {folds * candidates} fits converged.",
        ]
        for name, flag in self.at_edge.items():
            if np.any(np.asarray(flag)):
                ended = f"The best {name} is at an end of its grid ({cell(self.grid[name])})."
                lines.append(BESIDE_FAILURE.format(name) if self._beside_failure(name) else ended)
        return lines + [f"Failed: {self.status}."] * bool(self.status != "converged")
