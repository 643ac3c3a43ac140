"""Different steps for different columns."""

from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._core import features, inputs
from jaxml._core.arrays import AnyArray
from jaxml._core.data import Data
from jaxml._core.design import Dense
from jaxml._core.gaps import as_gappy
from jaxml._core.kernels import inlined
from jaxml._core.names import are_places
from jaxml._core.pytree import evolve, frozen
from jaxml._core.sparse import Joined
from jaxml._model import Fit, Step


def _parts(X: Any, count: int) -> tuple[Any, ...]:
    if not isinstance(X, tuple) or len(X) != count:
        raise TypeError(f"This Join has {count} steps, so X must be a tuple of {count} matrices.")
    return X


def _rows(parts: Any) -> int:
    rows = [features.row_count(part) for part in parts]
    if len(set(rows)) > 1:
        raise ValueError(f"The parts of X must have the same rows, but they have {rows}.")
    return rows[0]


@frozen
class JoinFit(Fit):
    """A fit for each part. Index it as you would `parts`."""

    parts: tuple[Any, ...]

    def __getitem__(self, index: int) -> Any:
        return self.parts[index]

    def _transform(self, X: Any) -> Any:
        pairs = zip(self.parts, _parts(X, len(self.parts)), strict=True)
        parts = [fit._transform(part) for fit, part in pairs]
        _rows(parts)
        joined = Joined.of([p if inputs.is_sparse(p) else as_gappy(p)[0] for p in parts])
        if any(part.sparse for part in joined.parts):
            return joined
        own = [part.names or () for part in joined.parts]
        names = None if any(map(are_places, own)) else sum(own, ())
        return Dense(_side_by_side(joined.parts), None, joined.gain, joined.origin, names)


@inlined
def _side_by_side(parts: Any) -> Array:
    return jnp.hstack([part.columns() for part in parts])


@frozen
class Join(Step):
    """`Join(step, ...)` takes a tuple of matrices, gives each to its step, and sets the results
    side by side. They are sparse if any is. A grid key goes to every step that takes it.

    For words and a few numbers, use `Join(text.TfIdf(), Standardize())` on `(counts, numbers)`.
    """

    steps: tuple[Any, ...]

    def __init__(self, *steps: Step) -> None:
        if not steps or not all(isinstance(step, Step) for step in steps):
            raise TypeError(f"Join takes one or more steps that transform X, not {steps!r}.")
        vars(self).update(steps=steps)

    def _row_count(self, X: Any) -> int:
        return _rows(_parts(X, len(self.steps)))

    def _features(self, X: Any, weights: AnyArray) -> tuple[Any, AnyArray]:
        parts, valid = [], np.True_
        for step, part in zip(self.steps, _parts(X, len(self.steps)), strict=True):
            converted, finite = step._features(part, weights)
            parts.append(converted)
            valid = valid & finite
        return tuple(parts), valid

    def _conversion(self) -> Hashable:
        return tuple(step._conversion() for step in self.steps)

    def _fit(self, data: Data, key: Array | None) -> JoinFit:
        names = dict(data.names or ())
        parts = [evolve(data, X=part, names=names.get(i)) for i, part in enumerate(data.X)]
        pairs = zip(self.steps, parts, strict=True)
        return JoinFit(tuple(step._fit(part, key) for step, part in pairs))

    def _fields(self) -> set[str]:
        return {name for step in self.steps for name in step._fields()}

    def _with(self, **values: Any) -> "Join":
        """A value goes to every step that takes it."""
        own = [{k: v for k, v in values.items() if step._takes(k)} for step in self.steps]
        return Join(*(step._with(**v) for step, v in zip(self.steps, own, strict=True)))
