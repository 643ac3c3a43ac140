"""The fast route: all folds and candidates at once."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._inputs import checks
from jaxml._inputs.data import Data
from jaxml._inputs.rows import take_rows
from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, as_float, compiled, gather, host, loop, xp
from jaxml._runtime.closures import call_afresh
from jaxml._runtime.holding import released
from jaxml._runtime.known import is_known
from jaxml._runtime.pytree import frozen
from jaxml.extend._fit import Fit

Grid = dict[str, AnyArray]
"""A vector of values for each hyper-parameter."""


def product(axes: Grid) -> Grid:
    """Every combination of values.

    Args:
        axes: A vector for each name.

    Returns:
        A longer vector for each name, with an entry for each candidate. The last varies fastest.

    >>> product({"a": np.array([1, 2]), "b": np.array([5, 6])})
    {'a': array([1, 1, 2, 2]), 'b': array([5, 6, 5, 6])}
    """
    columns = xp.meshgrid(*axes.values(), indexing="ij")
    return {name: column.reshape(-1) for name, column in zip(axes, columns, strict=True)}


def settled(axes: Grid, candidates: Grid) -> Grid:
    """`axes` for a search that is to solve another's `candidates`, and so finds no range itself."""
    return {name: candidates[name][:1] if v is None else v for name, v in axes.items()}


def candidate_count(candidates: Grid) -> int:
    """An empty grid has one: the model as it is."""
    return len(next(iter(candidates.values()), [None]))


def is_continuous(value: Any) -> bool:
    """Floats are traced, so that new values do not compile. Anything else may decide a shape."""
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return value.dtype.kind == "f" or not is_known(value)
    return isinstance(value, float)


def are_continuous(values: Any) -> bool:
    if hasattr(values, "ndim"):
        return values.ndim == 1 and is_continuous(values)
    numbers = all(isinstance(v, int | float) or getattr(v, "ndim", 1) == 0 for v in values)
    return numbers and any(map(is_continuous, values))


def as_axis(values: Any, name: str) -> AnyArray:
    return as_float(checks.as_vector(checks.as_wide(values, name), name))


class Footprint(NamedTuple):
    """The bytes that `Search.solve` takes, by which a study is cut into tiles.

    Attributes:
        fold: For each fold.
        candidate: For each candidate of each fold.

    >>> Footprint(fold=4000, candidate=40).candidate
    40
    """

    fold: int
    candidate: int


class Scorer(Protocol):
    """A pytree that scores a `Batch` inside a compiled stage, so that its scores need not be kept.

    It may also have `squared_errors(data, fit, rows, weights)`, for where those are cheaper.

    >>> scorer = Stacked(None, None, np.float32([[[1, 2], [3, 4]]])).scorer(None)
    >>> print(scorer(0, np.arange(2))(np.array([[1]])))
    [[3. 4.]]
    """

    def __call__(self, fit: Array, rows: Array) -> Callable[[Array], Array]:
        """For the `Split.rows` of one fit: from choices (choices, 1 or targets) to their scores
        (choices, rows, ...). Like `data.y`, those lack `data.y_offset`."""


class Batch(Protocol):
    """A pytree of the fits for each fold and candidate. `Stacked` is one that serves most models.

    A choice of candidate is an index array (1,), or (targets,) to choose for each target.

    >>> callable(Stacked.extract)
    True
    """

    @property
    def status(self) -> AnyArray:
        """(fits, candidates) status codes."""

    def scorer(self, data: Data) -> Scorer:
        """What gives the scores of the rows that were held out."""

    def extract(self, data: Data, fit: int, choice: AnyArray) -> Fit:
        """One fit."""


class Search:
    """What the candidates of a model share on one data set: a `frozen` pytree.

    Attributes:
        data: All rows.
        candidates: A vector for each of the axes, as `product` gives them.
        separates_targets: Whether a column of y is fitted as it would be alone. Then candidates
            may have a second axis, of targets.

    >>> from jaxml import linear
    >>> data = linear.Ridge().prepare([[0.0], [1.0], [2.0]], [1, 3, 5])
    >>> search = linear.Ridge().search(data, {"strength": np.float32([1, 0.1])}, None)
    >>> search.solve(Split.whole(3), search.candidates).status.shape
    (1, 2)
    """

    data: Data
    candidates: Grid
    separates_targets: ClassVar[bool] = False

    def solve(self, split: Split, candidates: Grid) -> Batch:
        """A fit for each row of `split.training_weights(data.weights)` and each of `candidates`,
        which may be any of this search's. Those past `split.needed` may be left out."""
        raise NotImplementedError

    def footprint(self, rows: int) -> Footprint:
        """For fits that are each scored on so many `rows`. By default, as if each fold copied X."""
        size = sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(self.data.X))
        return Footprint(size + 8 * len(self.data.weights), self.data.score_bytes(rows))

    def widen(self, candidates: Grid, losses: AnyArray) -> tuple[AnyArray, Grid]:
        """For a range that the search found: whether `losses` (candidates, 1 or targets) still fall
        at an end of it, and as many candidates over a wider one."""
        return np.False_, candidates

    def leave_one_out(self, approximate: bool) -> "Search | None":
        """If there is one, a search whose fit on all rows scores each as if it were held out."""
        return None


def fit_on_all_rows(search: Search, data: Data) -> Fit:
    """For a search with no axes."""
    batch = search.solve(Split.whole(len(data.weights)), {})
    return batch.extract(data, 0, np.zeros(1, np.int32))


@frozen
class Stored:
    """A `Scorer` of scores (fits, candidates, rows, ...) that are known already."""

    scores: AnyArray

    def __call__(self, fit: Array, rows: Array) -> Callable[[Array], Array]:
        return lambda choices: _chosen(gather(self.scores, fit)[None], choices)[0]


@host.light(lambda scores, choices: scores.size / 4)
def _chosen(scores: AnyArray, choices: AnyArray) -> AnyArray:
    if choices.shape[1] == 1:
        return loop.take(scores, (slice(None), choices[:, 0]))
    return xp.take_along_axis(xp.asarray(scores), choices[None, :, None], axis=1)


@frozen
class Stacked:
    """The `Batch` of fits whose every leaf leads with (fits, candidates). `of` makes one.

    Attributes:
        fits: Those fits.
        status: (fits, candidates) their status codes.
        scores: (folds, candidates, rows, ...) of `Split.rows`, less `data.y_offset`.

    >>> Stacked(None, np.zeros((5, 3), np.int32), None).status.shape
    (5, 3)
    """

    fits: Any
    status: AnyArray
    scores: AnyArray | None

    @classmethod
    def of(cls, fits: Fit, data: Data, split: Split) -> "Stacked":
        """From such fits, as two nested `vmap`s give them, scored on the rows of `split`."""

        def score(fits: Fit, X: Any, rows: Array) -> Array:
            def one_fold(candidates: Fit, rows: Array) -> Array:
                return jax.vmap(lambda fit: fit.scores(take_rows(X, rows)))(candidates)

            return jax.vmap(one_fold)(loop.take(fits, np.s_[: len(rows)]), rows)

        shape, scores = jax.tree.leaves(fits)[0].shape[:2], None
        if split.rows is not None:
            scores = data.less_offset(call_afresh(score, fits, data.X, split.rows))
        return cls(fits, xp.broadcast_to(data.status(fits.status.code), shape), scores)

    def scorer(self, data: Data) -> Scorer:
        return Stored(self.scores)

    def extract(self, data: Data, fit: int, choice: AnyArray) -> Fit:
        return released(loop.take(self.fits, (fit, choice[0])))


def all_scores(batch: Batch, data: Data, split: Split, choices: AnyArray | None = None) -> AnyArray:
    """(folds, choices, rows, ...) of `split.rows`. By default, of every candidate."""
    scorer = batch.scorer(data)
    if isinstance(scorer, Stored):
        return scorer.scores if choices is None else _chosen(scorer.scores, choices)
    if choices is None:
        choices = np.arange(batch.status.shape[1], dtype=np.int32)[:, None]
    return _all_scores(scorer, split.rows, choices)


@compiled
def _all_scores(scorer: Scorer, rows: Array, choices: AnyArray) -> Array:
    return lax.map(lambda item: scorer(*item)(choices), (jnp.arange(len(rows)), rows))
