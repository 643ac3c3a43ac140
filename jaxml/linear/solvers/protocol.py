"""What every solver says and does."""

from collections.abc import Callable
from typing import Protocol

import jax

from jaxml._inputs.data import Data
from jaxml._operators.design import Design
from jaxml._operators.split import Split
from jaxml._runtime import loop, readable, xp
from jaxml.extend import Footprint
from jaxml.linear._objective import Objective, Strengths
from jaxml.linear._solutions import Solutions

LARGEST_GRAM = 4096
Solve = Callable[[Objective, Data, Split, Strengths], Solutions]


class Solver(Protocol):
    def accepts(self, objective: Objective, X: Design) -> bool:
        """Whether it solves such a problem well."""

    def footprint(self, objective: Objective, data: Data) -> Footprint:
        """Its cost in memory, counted in floats."""

    def solve_path(
        self, objective: Objective, data: Data, split: Split, strengths: Strengths
    ) -> Solutions:
        """Every fit of `split`, at `strengths` (candidates, 1 or targets)."""


def has_gram(X: Design) -> bool:
    """Whether its Gram matrix is worth forming. A narrow sparse X gives one a block at a time."""
    n, p = X.shape
    return p <= max(min(n, 512 if X.sparse else LARGEST_GRAM), 256)


def can_form_gram(X: Design) -> bool:
    return has_gram(X) if X.sparse else X.shape[1] <= LARGEST_GRAM


def sizes(objective: Objective, data: Data) -> tuple[int, ...]:
    """The rows, the columns, and the scores of one row."""
    return *data.X.shape, data.y.shape[1] if data.y.ndim == 2 else objective.outputs


def strongest_first(
    solve: Callable[[Strengths], Solutions], data: Data, strengths: Strengths
) -> Solutions:
    """For a solver that starts each candidate from the one before it, and takes a path (targets,
    candidates) from the simplest model to the richest."""
    strengths = readable(strengths)
    total = (strengths.l1 + strengths.l2)[:, 0]
    mix = xp.round(strengths.l1[:, 0] / xp.maximum(total, 1e-30), 4)
    order = xp.lexsort((-total, xp.where(total > 0, -mix, 1)))
    targets = data.y.shape[1] if data.y.ndim == 2 else 1
    path = jax.tree.map(lambda s: xp.broadcast_to(s[order].T, (targets, len(order))), strengths)
    return loop.take(solve(path), (slice(None), xp.argsort(order)))
