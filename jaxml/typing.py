"""The types of what users pass."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from jax import Array


class _Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


class _Splitter(Protocol):
    def split(self, X: Any, y: Any, groups: Any, /) -> Iterable[tuple[Any, Any]]: ...


Scalar: TypeAlias = float | np.number | Array
"""A number, which may be traced."""

Vector: TypeAlias = _Shaped | Sequence[Any]
"""An entry for each row: an array, a Series or a list. For y, an entry may hold several targets."""

Matrix: TypeAlias = _Shaped | Sequence[Any] | Mapping[str, Any]
"""X: an array, a DataFrame, a sparse matrix or a list of rows, or for some models a tuple or a dict
of those."""

Labels: TypeAlias = _Shaped | Iterable[Any]
"""Every possible class, each once."""

FoldsLike: TypeAlias = int | _Shaped | _Splitter | Iterable[Any]
"""A count, fold ids, a scikit-learn splitter, (train, test) pairs, or a `folds.Folds`."""

GridLike: TypeAlias = Mapping[str, Vector]
"""Values to try for each hyper-parameter."""

_OneMetric: TypeAlias = str | Callable[..., Array]
MetricsLike: TypeAlias = _OneMetric | Sequence[_OneMetric] | Mapping[str, _OneMetric]
"""A metric or its name, or a list or dict of them."""
