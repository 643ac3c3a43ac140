"""Categories as columns of zeros and ones."""

import dataclasses
from collections.abc import Hashable, Iterable
from typing import Any, ClassVar

import numpy as np
from jax import Array

from jaxml._inputs import checks, frames
from jaxml._inputs.data import Data
from jaxml._inputs.gaps import about_origin
from jaxml._inputs.names import titles
from jaxml._operators.design import Dense, Names
from jaxml._runtime import AnyArray, blocks, host, require_known, xp
from jaxml._runtime.primitives import bincount
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml.extend import Features, Fit, Step
from jaxml.preprocessing import _categories
from jaxml.typing import Matrix

_MANY_CATEGORIES = 2048  # A column with more is likely to hold ids, and its square to fill memory.


@frozen
class Coded:
    """A table whose categories are numbered. That is done once for all folds."""

    numbers: Dense
    codes: AnyArray  # (n, coded columns), and -1 for a category that is not known
    categories: tuple[tuple[int, tuple[Any, ...]], ...] = static()  # by the column's place
    names: Names | None = static()

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.codes), self.numbers.shape[1] + len(self.categories)


@frozen
class OneHotFit(Fit):
    """The categories that `OneHot` found.

    Attributes:
        seen: Marks, for all the values of `categories` in turn, those that the training rows have.
        layout: One row of the coded table, which says how to read new ones.

    >>> import jaxml
    >>> fit = jaxml.fit(OneHot(), np.array([["red"], ["blue"], ["red"]]))
    >>> print(fit.categories, fit.seen)
    {0: ('blue', 'red')} [ True  True]
    """

    seen: Array
    layout: Coded

    @property
    def categories(self) -> dict[Hashable, tuple[Any, ...]]:
        """From the name or place of each coded column to its values."""
        names = self.layout.names
        return {names[place] if names else place: known for place, known in self.layout.categories}

    def transform(self, X: Matrix | Coded) -> Dense:
        X = X if isinstance(X, Coded) else _read(X, None, self.layout)
        _require_room(X)
        return _expand(X, self.seen)


@frozen
class OneHot(Step):
    """Keeps the other columns, and after them adds one of zeros and ones for each category.

    A missing value is a category. One that the training rows lack gives only zeros, with a warning
    if a column has no other. A category is the same in whichever type a batch holds it, such as
    "1", 1 or 1.0. Missing numbers pass through, for an `Impute` to follow.

    Args:
        columns: Names or places. By default, those of a table that do not hold numbers, or all
            those of an array that hold text or, if none does, all. Dates are coded only if named.

    >>> import jaxml
    >>> fit = jaxml.fit(OneHot(), np.array([["red"], ["blue"], ["red"]]))
    >>> jaxml.transform(fit, np.array([["red"], ["green"]])).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """

    columns: Hashable | Iterable[Hashable] = static(default=None)
    sees: ClassVar = "all rows"

    def __post_init__(self) -> None:
        if self.columns is not None:
            given = (self.columns,) if isinstance(self.columns, str) else self.columns
            columns = tuple(given) if isinstance(given, Iterable) else (given,)
            if any(isinstance(column, bool | np.bool_) for column in columns):
                raise TypeError("columns takes names or places, not a mask. Use np.flatnonzero.")
            vars(self).update(columns=columns)

    @property
    def features(self) -> Features:
        return _Reader(self.columns)

    def fit(self, data: Data, key: Array | None) -> OneHotFit:
        return _measure(data.X, data.weights)


@dataclasses.dataclass(frozen=True)
class _Reader:
    columns: Any

    def __call__(self, X: Matrix, weights: AnyArray | None) -> tuple[Coded, AnyArray]:
        return _read(X, self.columns, None), np.True_


def _read(X: Any, chosen: Any, like: Coded | None) -> Coded:
    require_known(X, "OneHot reads its categories from concrete X, and must be the first step.")
    names = frames.column_names(X) if like is None else like.names
    columns, declared = frames.as_columns(frames.in_order(X, names))
    width = None if like is None else like.numbers.shape[1] + len(like.categories)
    checks.require_matrix((len(X), len(columns)), width)
    shown = titles(names, len(columns))
    known: dict[int, Any]
    if like is not None:
        known = dict(like.categories)
    elif chosen is not None:
        known = dict.fromkeys(_places(chosen, names, len(columns)))
    else:
        flags = [*map(_categories.are_categories, columns, declared, shown)]
        known = {place: None for place, flag in enumerate(flags) if flag}
        known = known if known or names else dict.fromkeys(range(len(columns)))
    codes = np.zeros((len(X), len(known)), np.int32)
    for number, place in enumerate(known):
        known[place], codes[:, number] = _categories.code(
            columns[place], known[place], shown[place]
        )
        if like is None and chosen is None and not frames.is_factor(X, place):
            _categories.require_no_measurements(known[place], shown[place])
    rest = [place for place in range(len(columns)) if place not in known]
    values = np.zeros((len(X), len(rest)))
    for number, place in enumerate(rest):
        values[:, number] = checks.as_numbers(columns[place], f"X[{shown[place]!r}]")
    kept = tuple(shown[place] for place in rest)
    numbers = about_origin(values, kept, None if like is None else like.numbers)[0]
    return Coded(numbers, codes, tuple(known.items()), names)


def _places(chosen: Iterable[Hashable], names: Names | None, count: int) -> list[int]:
    """A whole number is a place only if no column has it as its name."""
    places: dict[Any, list[int]] = {}
    for place, name in enumerate(names or ()):
        places.setdefault(name, []).append(place)
    places = {place: [place] for place in range(count)} | places
    if unknown := [column for column in chosen if column not in places]:
        raise ValueError(f"X lacks the columns {unknown}, which OneHot is to code.")
    return sorted({place for column in chosen for place in places[column]})


def _require_room(X: Coded) -> None:
    sizes = {place: len(known) for place, known in X.categories}
    size = 12 * len(X.codes) * sum(sizes.values())
    if size > blocks.working_bytes() and max(sizes.values()) > _MANY_CATEGORIES:
        place = max(sizes, key=sizes.__getitem__)
        raise ValueError(
            f"The column {_titles(X)[place]!r} has {sizes[place]:,} categories, so OneHot would "
            f"take about {size / 2**30:,.1f} GiB for {len(X.codes):,} rows. Drop it if it holds "
            "ids, merge its rare categories, or allow that much with jaxml.memory_budget."
        )
    blocks.require_room(size, "The coded columns", "Merge or drop rare categories")


def _titles(X: Coded) -> Names:
    return titles(X.names, X.numbers.shape[1] + len(X.categories))


def _layout(X: Coded) -> np.ndarray:
    """For each new column, the coded column that it comes from and the code that sets it."""
    pairs = [(i, code) for i, (_, known) in enumerate(X.categories) for code in range(len(known))]
    return np.array(pairs, np.int32).reshape(-1, 2).T


def _cells(X: Coded, *_: AnyArray) -> int:
    return len(X.codes) * (X.numbers.shape[1] + sum(len(known) for _, known in X.categories))


@host.light(_cells)
def _measure(X: Coded, weights: AnyArray) -> OneHotFit:
    numbers = evolve(X.numbers, values=xp.zeros_like(X.numbers.values[:1]))
    seen = [
        bincount(codes, weights > 0, len(known)) > 0
        for codes, (_, known) in zip(X.codes.T, X.categories, strict=True)
    ]
    layout = evolve(X, numbers=numbers, codes=xp.zeros_like(X.codes[:1]))
    return OneHotFit(xp.concatenate([np.zeros(0, bool), *seen]), layout)


@host.light(_cells)
def _expand(X: Coded, seen: AnyArray) -> Dense:
    sources, codes = _layout(X)
    indicators = X.codes[:, sources] == xp.where(seen, codes, -2)[None]
    values = xp.hstack([X.numbers.values, indicators.astype(X.numbers.gain.dtype)])
    shown = _titles(X)
    added = [f"{shown[place]}={c}" for place, known in X.categories for c in known]
    origin = xp.pad(X.numbers.origin, [(0, 0), (0, len(seen))])
    names = (*(X.numbers.names or ()), *added)
    return Dense(values, None, xp.ones_like(values[0]), origin, names)
