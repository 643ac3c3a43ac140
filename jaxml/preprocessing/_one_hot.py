"""Categories as columns of zeros and ones."""

import itertools
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._core import blocks, frames, inputs
from jaxml._core.arrays import AnyArray, is_traced
from jaxml._core.data import Data
from jaxml._core.design import Dense
from jaxml._core.gaps import about_origin
from jaxml._core.kernels import kernel
from jaxml._core.pytree import evolve, frozen, static
from jaxml._model import Fit, Step


@frozen
class _Coded:
    """A table whose categories are numbered. That is done once for all folds."""

    numbers: Dense
    codes: AnyArray  # (n, coded columns), and -1 for a category that is not known
    categories: tuple[tuple[int, tuple[Any, ...]], ...] = static()  # by the column's place
    names: tuple[str, ...] | None = static()


@frozen
class OneHotFit(Fit):
    """`categories` maps each coded column to its values. `seen` marks, for all of these in turn,
    those that the training rows have."""

    seen: Array
    layout: _Coded  # of one row

    @property
    def categories(self) -> dict[Any, tuple[Any, ...]]:
        names = self.layout.names
        return {names[place] if names else place: own for place, own in self.layout.categories}

    def _transform(self, X: Any) -> Dense:
        X = X if isinstance(X, _Coded) else _read(X, None, self.layout)
        cells = len(X.codes) * len(self.seen)
        blocks.require_room(12 * cells, "The coded columns", "Merge or drop rare categories")
        return _expand(X, self.seen)


@frozen
class OneHot(Step):
    """Keeps the other columns, and after them adds one of zeros and ones for each category.

    A missing value is a category. One that the training rows lack gives only zeros. Missing numbers
    pass through, for an `Impute` to follow.

    Args:
        columns: Names or places. By default, those of a table that do not hold numbers, or all
            those of an array that hold text or, if none does, all.
    """

    columns: Any = static(default=None)

    def __post_init__(self) -> None:
        if self.columns is not None:
            single = isinstance(self.columns, str | int)
            vars(self).update(columns=(self.columns,) if single else tuple(self.columns))

    def _row_count(self, X: Any) -> int:
        return len(X)

    def _features(self, X: Any, weights: AnyArray) -> tuple[Any, AnyArray]:
        return _read(X, self.columns, None), np.True_

    def _conversion(self) -> Hashable:
        return "coded", self.columns

    def _fit(self, data: Data, key: Array | None) -> OneHotFit:
        return _measure(data.X, data.weights)


def _read(X: Any, chosen: Any, like: _Coded | None) -> _Coded:
    if is_traced(X):
        raise TypeError("OneHot reads its categories from concrete X, and must be the first step.")
    names = frames.column_names(X) if like is None else like.names
    columns, textual = frames.as_columns(frames.in_order(X, names))
    width = None if like is None else like.numbers.shape[1] + len(like.categories)
    inputs.require_matrix((len(X), len(columns)), width)
    known = (
        dict(like.categories)
        if like
        else dict.fromkeys(_places(chosen, names, textual, frames.wrap(X) is not None))
    )
    codes = np.zeros((len(X), len(known)), np.int32)
    for number, place in enumerate(known):
        known[place], codes[:, number] = _code(columns[place], known[place])
    categories: Any = tuple(known.items())
    rest = [place for place in range(len(columns)) if place not in known]
    titles = [names[place] if names else f"x{place}" for place in rest]
    values = np.zeros((len(X), len(rest)))
    for number, (place, title) in enumerate(zip(rest, titles, strict=True)):
        values[:, number] = inputs.as_numbers(columns[place], f"X[{title!r}]")
    numbers = about_origin(values, tuple(titles), None if like is None else like.numbers)[0]
    return _Coded(numbers, codes, categories, names)


def _places(chosen: Any, names: Any, textual: list[bool], table: bool) -> list[int]:
    if chosen is None:
        return [place for place, flag in enumerate(textual) if flag or not (table or any(textual))]
    places = {name: place for place, name in enumerate(names or ())}
    places |= {place: place for place in range(len(textual))}
    if unknown := [column for column in chosen if column not in places]:
        raise ValueError(f"X lacks the columns {unknown}, which OneHot is to code.")
    return sorted({places[column] for column in chosen})


def _code(column: np.ndarray, known: Any) -> tuple[tuple[Any, ...], np.ndarray]:
    """The categories, unless they are `known`, and each row's place among them."""
    numbers: dict[Any, int] = defaultdict(itertools.count().__next__)
    rows = np.fromiter(map(numbers.__getitem__, column.tolist()), np.int32, len(column))
    values = [value if value == value else None for value in numbers]
    if known is None:  # Numbers come before text, and last what is missing.
        known = tuple(sorted(set(values), key=lambda v: (v is None, isinstance(v, str), v)))
    places = dict(zip(known, itertools.count()))
    return known, np.array([places.get(value, -1) for value in values], np.int32)[rows]


def _layout(X: _Coded) -> np.ndarray:
    """For each new column, the coded column that it comes from and the code that sets it."""
    pairs = [(i, code) for i, (_, known) in enumerate(X.categories) for code in range(len(known))]
    return np.array(pairs, np.int32).reshape(-1, 2).T


@kernel
def _measure(X: _Coded, weights: Array) -> OneHotFit:
    numbers = evolve(X.numbers, values=jnp.zeros_like(X.numbers.values[:1]))
    tallies = [
        jnp.bincount(codes, (weights > 0).astype(jnp.int32), length=len(known))
        for codes, (_, known) in zip(X.codes.T, X.categories, strict=True)
    ]
    seen = jnp.concatenate([jnp.zeros(0, jnp.int32), *tallies]) > 0
    return OneHotFit(seen, evolve(X, numbers=numbers, codes=jnp.zeros_like(X.codes[:1])))


@kernel
def _expand(X: _Coded, seen: Array) -> Dense:
    sources, codes = _layout(X)
    indicators = X.codes[:, sources] == jnp.where(seen, codes, -2)[None]
    values = jnp.hstack([X.numbers.values, indicators.astype(X.numbers.gain.dtype)])
    added = [
        f"{X.names[place] if X.names else f'x{place}'}={c}"
        for place, own in X.categories
        for c in own
    ]
    origin = jnp.pad(X.numbers.origin, [(0, 0), (0, len(seen))])
    names = (*(X.numbers.names or ()), *added)
    return Dense(values, None, jnp.ones_like(values[0]), origin, names)
