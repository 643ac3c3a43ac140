"""Choosing and stacking the rows of X as the user holds it."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxml._inputs import checks, frames
from jaxml._inputs.sparse_input import as_scipy
from jaxml._operators.design import Dense
from jaxml._runtime import AnyArray, gather
from jaxml._runtime.arrays import is_traced


def count_rows(X: Any) -> int:
    if has_parts(X):
        return count_rows(next(iter(_parts(X))))
    if isinstance(X, list | tuple) or jax.tree_util.all_leaves([X]) or hasattr(X, "shape"):
        return X.shape[0] if hasattr(X, "shape") else len(X)
    return count_rows(jax.tree.leaves(X)[0])


def _parts(X: Any) -> Any:
    return X.values() if isinstance(X, dict) else X


def _like(X: Any, parts: Sequence[Any]) -> Any:
    return (
        dict(zip(X, parts, strict=True))
        if isinstance(X, dict)
        else getattr(X, "_make", tuple)(parts)
    )


def has_parts(X: Any) -> bool:
    return isinstance(X, tuple | dict) and not np.isscalar(next(iter(_parts(X))))


def take_rows(X: Any, rows: AnyArray) -> Any:
    if X is None:
        return None
    if has_parts(X):
        return _like(X, [take_rows(part, rows) for part in _parts(X)])
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    if isinstance(X, Dense):
        return X.take(rows)
    if checks.is_sparse(X):
        return as_scipy(X)[rows]
    if isinstance(X, jax.Array) or is_traced(rows) or not jax.tree_util.all_leaves([X]):
        return jax.tree.map(lambda leaf: gather(leaf, rows), X)
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    table = frames.wrap(X, series=True)
    return X[rows] if table is None else table[rows].to_native()


def stack_rows(blocks: Sequence[Any]) -> Any:
    import scipy.sparse

    if has_parts(first := blocks[0]):
        return _like(first, [*map(stack_rows, zip(*map(_parts, blocks), strict=True))])
    if checks.is_sparse(first):
        return scipy.sparse.vstack([as_scipy(block) for block in blocks])
    if all(frames.wrap(block) is not None for block in blocks):
        return frames.stack(blocks)
    return np.concatenate(blocks)
