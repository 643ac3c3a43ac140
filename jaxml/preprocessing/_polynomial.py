"""Products of columns."""

import functools
import itertools
import math
from typing import Any, ClassVar

import numpy as np
from jax import Array

from jaxml._inputs import checks, features, frames
from jaxml._inputs.data import Data
from jaxml._runtime import AnyArray, xp
from jaxml._runtime.arrays import is_symbolic
from jaxml._runtime.primitives import rowwise
from jaxml._runtime.pytree import frozen, static
from jaxml.extend import Features, Fit, Step
from jaxml.typing import Matrix

_MOST_COLUMNS = 1_000_000
_MOST_CELLS = 1 << 30


@frozen
class PolynomialFit(Fit):
    """The products that `Polynomial` forms. It learns only the columns of X.

    Attributes:
        degree: As in `Polynomial`.
        interaction_only: As in `Polynomial`.
        columns: The number of input columns.

    >>> import jaxml
    >>> fit = jaxml.fit(Polynomial(2), [[2.0, 3.0]])
    >>> fit.terms
    ((0,), (1,), (0, 0), (0, 1), (1, 1))
    """

    degree: int = static()
    interaction_only: bool = static()
    columns: int = static()

    @property
    def terms(self) -> tuple[tuple[int, ...], ...]:
        """For each output column, the input columns that it multiplies."""
        return _terms(self.columns, self.degree, self.interaction_only)

    def transform(self, X: Matrix) -> AnyArray:
        """Concrete input is multiplied out in float64, for the next step to centre and narrow."""
        values = checks.as_wide(features.as_matrix(X, self.feature_names, self.columns), "X")
        checks.require_finite(values, "X", self.feature_names)
        count = _count(self.columns, self.degree, self.interaction_only)
        n = 1 if is_symbolic(values.shape[0]) else len(values)
        if count > _MOST_COLUMNS or count * n > _MOST_CELLS:
            raise ValueError(
                f"Degree {self.degree} gives {n:,} rows of {count:,} columns. The limits "
                f"are {_MOST_COLUMNS:,} columns and {_MOST_CELLS:,} values. Use a lower degree."
            )
        steps = _steps(self.terms, self.columns)

        def expand(rows: AnyArray) -> AnyArray:
            powers = [rows]
            for parents, lasts in steps:
                powers.append(xp.take(powers[-1], parents, axis=1) * xp.take(rows, lasts, axis=1))
            return xp.concatenate(powers, axis=1)

        return rowwise(expand, values, count)


def _as_finite(X: Matrix, weights: AnyArray | None) -> tuple[AnyArray, AnyArray]:
    values = features.as_matrix(X)
    return values, checks.require_finite(values, "X", frames.column_names(X))


def _steps(terms: tuple[tuple[int, ...], ...], columns: int) -> list[np.ndarray]:
    """For each degree above one: the term of the degree below and the column that make each."""
    steps, places = [], {term: term[0] for term in terms[:columns]}
    for _, group in itertools.groupby(terms[columns:], len):
        products = list(group)
        steps.append(np.array([(places[term[:-1]], term[-1]) for term in products]).T)
        places = {term: place for place, term in enumerate(products)}
    return steps


def _count(p: int, degree: int, distinct: bool) -> int:
    if distinct:
        return sum(math.comb(p, size) for size in range(1, min(degree, p) + 1))
    return math.comb(p + degree, degree) - 1


@functools.lru_cache(maxsize=16)
def _terms(p: int, degree: int, distinct: bool) -> tuple[tuple[int, ...], ...]:
    choose: Any = itertools.combinations if distinct else itertools.combinations_with_replacement
    return tuple(term for size in range(1, degree + 1) for term in choose(range(p), size))


@frozen
class Polynomial(Step):
    """Every product of up to `degree` columns, in scikit-learn's order, without the constant.

    Powers of a column far from zero are nearly collinear, so put `Standardize` first for degrees
    above three or so.

    Args:
        degree: The most factors in a product.
        interaction_only: If true, no column multiplies itself.

    >>> import jaxml
    >>> fit = jaxml.fit(Polynomial(2), [[2.0, 3.0]])
    >>> jaxml.transform(fit, [[2.0, 3.0]]).tolist()
    [[2.0, 3.0, 4.0, 6.0, 9.0]]
    """

    degree: int = static(default=2)
    interaction_only: bool = static(default=False)
    sees: ClassVar = "no rows"

    def __post_init__(self) -> None:
        vars(self).update(degree=checks.as_count(self.degree, "degree"))

    @property
    def features(self) -> Features:
        return _as_finite

    def fit(self, data: Data, key: Array | None) -> PolynomialFit:
        return PolynomialFit(
            self.degree, self.interaction_only, data.X.shape[1], feature_names=data.names
        )
