"""A linear problem in the shapes of its bucket: with more rows of weight zero, more columns of
zeros and more copies of its last candidate. None of those moves the optimum."""

import numpy as np

from jaxml._inputs.data import Data
from jaxml._operators.design import Dense, Design
from jaxml._operators.sparse import Sparse
from jaxml._operators.split import Split
from jaxml._runtime import buckets, loop, on_device
from jaxml._runtime.buckets import padded
from jaxml._runtime.pytree import evolve
from jaxml.linear._objective import Objective, Strengths
from jaxml.linear._solutions import Solutions
from jaxml.linear.solvers.protocol import Solve

_COLUMNS = 8


def design(objective: Objective, X: Design) -> Design:
    """X itself if it is not padded."""
    stored = X.values if type(X) is Dense else X.by_row.values if type(X) is Sparse else None
    if stored is None or objective.factored or not buckets.apply(stored.size):
        return X
    assert isinstance(X, Dense | Sparse)
    # A penalty or an optimiser of the user's was traced for the columns that there are.
    free = objective.penalty is None and objective.solver is None and objective.unpenalised == 0
    n, p = buckets.rows(X.shape[0]), buckets.size(X.shape[1], _COLUMNS) if free else X.shape[1]
    shift = None if X.shift is None else padded(X.shift, p)
    frame = shift, padded(X.gain, p, value=1), padded(X.origin, 2, p)
    if isinstance(X, Sparse):
        return Sparse(X.by_row.with_size(n), X.by_column.with_size(p), *frame)
    return Dense(on_device(padded(stored, n, p)), *frame)


def problem(objective: Objective, data: Data) -> tuple[Objective, Data]:
    if (X := design(objective, data.X)) is data.X:
        return objective, data
    factors = padded(objective.penalty_factor, X.shape[1], value=1)
    if (start := objective.start) is not None:
        slopes = padded(start.slopes, len(start.slopes), X.shape[1])
        objective = evolve(objective, start=evolve(start, slopes=slopes))
    y, weights = padded(data.y, X.shape[0]), padded(data.weights, X.shape[0])
    return evolve(objective, penalty_factor=factors), evolve(
        data, X=X, y=y, weights=weights, names=None
    )


def solve(
    solver: Solve, objective: Objective, data: Data, split: Split, strengths: Strengths
) -> Solutions:
    objective, wider = problem(objective, data)
    if wider is data:
        return solver(objective, data, split, strengths)
    count = len(strengths.l1)
    strengths = loop.take(strengths, buckets.repeating(count, buckets.size(count)))
    solutions = solver(objective, wider, split.padded(len(wider.y)), strengths)
    solutions = loop.take(solutions, np.s_[:, :count])
    return evolve(solutions, slopes=solutions.slopes[..., : data.X.shape[1]])
