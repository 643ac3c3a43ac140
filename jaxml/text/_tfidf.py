"""Term frequency times inverse document frequency."""

import dataclasses
from typing import Any, ClassVar

import jax
from jax import Array

from jaxml._inputs import checks, features
from jaxml._inputs.data import Data
from jaxml._inputs.sparse_input import as_rows, from_dense
from jaxml._operators.applying import over_rows, work
from jaxml._operators.compressed import Compressed
from jaxml._operators.design import Design
from jaxml._operators.sparse import ByFold, Sparse
from jaxml._runtime import AnyArray, as_float, compiled, divide, host, on_device, void, xp
from jaxml._runtime.pytree import frozen, static
from jaxml.extend import Features, Fit, Step
from jaxml.text._limits import as_bounds, as_limit, within_limits
from jaxml.typing import Matrix

Counts = Sparse | Compressed


def _as_counts(X: Matrix, columns: int | None = None) -> tuple[Counts, AnyArray]:
    X = X if checks.is_sparse(X) else from_dense(features.as_matrix(X))
    return as_rows(X, columns, signed=False)


@frozen
class TfIdfFit(Fit):
    """The weight of each term, for `jaxml.transform`.

    Attributes:
        idf: (terms,), and zero for a term that is not `kept`.
        kept: (terms,) those that the training rows have, within the limits.
        scheme: As in `TfIdf`.
        sublinear: As in `TfIdf`.

    >>> import jaxml
    >>> fit = jaxml.fit(TfIdf(), [[1, 1, 0], [2, 0, 0]])
    >>> print(fit.idf.round(2), fit.kept)
    [1.   1.41 0.  ] [ True  True False]
    """

    idf: Array
    kept: Array
    scheme: str = static()
    sublinear: bool = static()

    def transform(self, X: Matrix) -> Counts:
        counts, valid = _as_counts(X, self.idf.shape[-1])
        weighed = _weigh(counts, self, valid)
        return weighed if weighed.on_host else on_device(weighed)


@frozen
class TfIdf(Step):
    """Weighs counts by how rare each term is among the training rows.

    A term that those rows lack, or that is beyond the limits, counts for nothing, in a row's
    length too. Every row of positive weight counts as one document.

    Args:
        scheme: "smooth" is scikit-learn's: count * (1 + log((1 + documents) / (1 + documents with
            the term))), with each row then scaled to unit length. "textbook" is count / document
            length * log(documents / documents with the term).
        sublinear: Whether to take 1 + log(count) for the count.
        min_df: Keep the terms that are in at least this many training rows. A float is a share.
        max_df: Keep those that are in at most this many, or this share.
        max_terms: Then keep only so many, the most frequent in the training rows.

    >>> import jaxml
    >>> counts = [[1, 1, 0], [2, 0, 0]]
    >>> print(jaxml.transform(jaxml.fit(TfIdf(), counts), counts).toarray().round(2))
    [[0.58 0.81 0.  ]
     [1.   0.   0.  ]]
    """

    scheme: str = static(default="smooth")
    _: dataclasses.KW_ONLY
    sublinear: bool = static(default=False)
    min_df: int | float = static(default=1)
    max_df: int | float = static(default=1.0)
    max_terms: int | None = static(default=None)
    # 1 and 1.0 are equal, so without this a count and a share would share compiled code.
    shares: tuple[bool, bool] = static(default=(False, True), init=False, repr=False)
    sees: ClassVar = "all rows"
    weights_are_copies: ClassVar = False
    takes_sparse: ClassVar = True

    def __post_init__(self) -> None:
        if self.scheme not in ("smooth", "textbook"):
            raise ValueError(f'scheme must be "smooth" or "textbook", not {self.scheme!r}.')
        least, most = as_limit(self.min_df, "min_df"), as_limit(self.max_df, "max_df")
        size = None if self.max_terms is None else checks.as_count(self.max_terms, "max_terms")
        shares = isinstance(least, float), isinstance(most, float)
        vars(self).update(min_df=least, max_df=most, max_terms=size, shares=shares)

    @property
    def features(self) -> Features:
        return _as_training_counts

    def fit(self, data: Data, key: Array | None) -> TfIdfFit:
        return _measure(_Rule.of(self), data.X, data.weights)


def _as_training_counts(X: Any, weights: AnyArray | None) -> tuple[Design, AnyArray]:
    if isinstance(next(iter(X), None) if len(getattr(X, "shape", [0])) == 1 else None, str):
        raise TypeError("TfIdf takes counts, not documents. Pass text.count(documents)[0].")
    counts, valid = _as_counts(X)
    return counts.for_device(), valid


@frozen
class _Rule:
    """A `TfIdf` whose limits are traced."""

    bounds: AnyArray
    scheme: str = static()
    sublinear: bool = static()
    max_terms: int | None = static()

    @classmethod
    def of(cls, step: TfIdf) -> "_Rule":
        bounds = as_float(as_bounds(step.min_df, step.max_df))
        return cls(bounds, step.scheme, step.sublinear, step.max_terms)


@host.light(lambda step, X, weights: work(X.cells))
def _measure(step: _Rule, X: Sparse, weights: Array) -> TfIdfFit:
    used = (weights > 0).astype(weights.dtype)[:, None]
    documents, having = used.sum(), X.map(xp.sign).backward(used)[:, 0]
    totals = None if step.max_terms is None else X.backward(used)[:, 0]
    kept = within_limits(having, totals, documents, step.bounds, step.max_terms)
    if step.scheme == "smooth":
        idf = 1 + xp.log((1 + documents) / (1 + having))
    else:
        idf = xp.log(divide(documents, having, 1))
    return TfIdfFit(xp.where(kept, idf, 0), kept, step.scheme, step.sublinear)


def _factors(fit: TfIdfFit, X: Counts) -> tuple[Counts, Array]:
    """The term frequencies, and a factor for each row. Those for the columns are the idf."""
    if fit.sublinear:
        X = X.map(
            lambda counts: xp.where(counts > 0, 1 + xp.log(xp.where(counts > 0, counts, 1)), 0)
        )
    if fit.scheme == "smooth":
        squares = X.map(xp.square).dot(fit.idf, xp.square)
        return X, xp.where(squares > 0, squares, 1) ** -0.5
    return X, divide(1, X.dot(fit.kept, as_float))


@over_rows()
def _weigh(X: Counts, fit: TfIdfFit, valid: Array) -> Counts:
    X, by_row = _factors(fit, X)
    return X.scaled(void(by_row, valid), fit.idf)


def weighed_by_fold(step: TfIdf, X: Sparse, weights: Array) -> tuple[TfIdfFit, ByFold]:
    """The stacked fits for `weights` (fits, n), and the counts as each of them scales those."""
    return _measure_each(_Rule.of(step), X, weights)


@compiled
def _measure_each(step: _Rule, X: Sparse, weights: Array) -> tuple[TfIdfFit, ByFold]:
    fits = jax.vmap(lambda training: _measure(step, X, training))(weights)
    counts, by_row = jax.vmap(lambda fit: _factors(fit, X), out_axes=(None, 1))(fits)
    return fits, ByFold(counts, by_row, fits.idf.T, X.gain, X.origin)
