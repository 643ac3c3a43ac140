"""The folds that tune a model within one training set."""

import dataclasses
from typing import Any

import numpy as np
from jax import Array

from jaxml._inputs import checks
from jaxml._inputs.data import Data
from jaxml._operators.split import UNUSED
from jaxml._runtime.pytree import evolve
from jaxml._selection import sampling
from jaxml._selection.folding import Given, applied, as_folds, is_splitter
from jaxml.folds import Folds, time_series
from jaxml.folds._folds import from_rounds


@dataclasses.dataclass(frozen=True)
class InnerFolds:
    scheme: Any  # a count or a splitter
    data: Data
    given: Given
    members: np.ndarray | None  # each row's group
    key: Array | None
    gap: int | None  # between training and test rows, if the outer folds are a time series

    @classmethod
    def of(
        cls, scheme: Any, data: Data, given: Given, key: Array | None, outer: Folds | None = None
    ) -> "InnerFolds":
        if not (np.isscalar(scheme) or is_splitter(scheme)):
            raise TypeError("The inner folds must be a count or a scikit-learn splitter.")
        if not is_splitter(scheme):
            scheme = checks.as_count(scheme, "The number of inner folds", 2)
        members = sampling.as_groups(given.groups, len(data.y))
        return cls(scheme, data, given, members, key, None if outer is None else _gap(outer))

    @property
    def count(self) -> int:
        """How many there are, or a guess."""
        return getattr(self.scheme, "n_splits", 5) if is_splitter(self.scheme) else self.scheme

    def within(self, training: np.ndarray) -> Folds:
        """Folds of the `training` rows. A row's copies are its weight, so they share a fold."""
        data, rows = self.data, np.flatnonzero(training * self.data.weights)
        subset = evolve(data, y=data.y[rows], weights=data.weights[rows])
        members = None if self.members is None else self.members[rows]
        if self.gap is None or is_splitter(self.scheme):
            scheme = applied(self.scheme, self.given, rows)
            folds = as_folds(scheme, subset, Given(None, None, members), self.key)
        else:
            folds = _forward(_periods(len(rows), members), self.scheme, self.gap)
        ids = np.full((len(folds.ids), len(data.y)), UNUSED, np.int32)
        ids[:, rows] = folds.ids
        return Folds(ids, folds.count, folds.capacity)


def _gap(folds: Folds) -> int | None:
    """The fewest rows between training and test rows, if every fold trains on earlier rows only."""
    if folds.count > 1:  # The folds of one round train on each other.
        return None
    gaps = [
        np.flatnonzero(testing)[0] - np.flatnonzero(training)[-1] - 1
        for training, testing in sampling.of_folds(folds)
    ]
    return int(min(gaps)) if min(gaps) >= 0 else None


def _periods(n: int, members: np.ndarray | None) -> np.ndarray:
    """Each row's number among the shortest consecutive stretches that keep the groups whole."""
    rows = np.arange(n)
    if members is None:
        return rows
    last = np.zeros(members.max() + 1, int)
    np.maximum.at(last, members, rows)
    ends = np.maximum.accumulate(last[members]) == rows
    return np.cumsum(ends) - ends


def _forward(periods: np.ndarray, count: int, gap: int) -> Folds:
    """Time-series folds of whole `periods`: `count` of them, or as many as there is room for."""
    n, total = len(periods), int(periods[-1]) + 1
    skipped = -(-gap * total // n)
    room = total - skipped
    if room < 2:
        raise ValueError(
            f"A training set of {n} rows is too short to tune on its own past, with a gap of {gap} "
            "and any groups whole. Train on more rows, or pass a splitter as inner_folds."
        )
    count = min(count, room - 1)
    ids = time_series(total, count, gap=skipped, test_size=room // (count + 1)).ids
    return from_rounds(ids[:, periods], 1)
