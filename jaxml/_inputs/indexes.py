"""Rows are paired by position. That is refused where pandas indexes pair them in another way."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_BY_ROW = frozenset(
    ("X", "y", "y_true", "prediction", "scores", "sample_weight", "groups", "folds", "noise")
)
_PLAIN = frozenset((np.ndarray, list, int, bool, str, type(None)))  # Small calls skip the search.


def aligned(function: Function) -> Function:
    """Apply `require_aligned` to those arguments of a public function that have rows."""
    parameters = list(inspect.signature(function).parameters)
    first = next(place for place, name in enumerate(parameters) if name in _BY_ROW)

    @functools.wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        if not _PLAIN.issuperset(map(type, (*arguments[first:], *options.values()))):
            given = (*zip(parameters, arguments, strict=False), *options.items())
            require_aligned({name: value for name, value in given if name in _BY_ROW})
        return function(*arguments, **options)

    return cast(Function, run)


def require_aligned(named: Mapping[str, Any]) -> None:
    """Refuse two indexes that have the same labels in different orders.

    Indexes with different labels, such as a reset one and a filtered one, or those of a series and
    its lag, can only be meant by position.
    """
    indexed = [pair for name, value in named.items() for pair in _indexes(name, value)]
    for (name, index), (other, second) in itertools.combinations(indexed, 2):
        if _reordered(index, second):
            raise ValueError(
                f"{name} and {other} have the same index in different orders, so their rows could "
                f"be paired by label or by position. Pass {other}.loc[{name}.index] to pair them "
                f"by label, or {other}.to_numpy() to pair them by position."
            )


def _indexes(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if hasattr(value, "iloc"):
        yield name, value.index
    elif name == "X" and isinstance(value, tuple | dict):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _indexes(f"X[{key!r}]", part)


def _reordered(first: Any, second: Any) -> bool:
    if len(first) != len(second) or first.nlevels != second.nlevels or first.equals(second):
        return False
    if not (first.isin(second).all() and second.isin(first).all()):
        return False
    # Equal labels of different types, such as int64 and Int64, are still in the same order.
    return not first.to_flat_index().astype(object).equals(second.to_flat_index().astype(object))
