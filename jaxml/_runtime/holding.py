"""Results of an eager loop that need not be alike, as they must be under a transformation."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxml._runtime import loop
from jaxml._runtime.stages import is_eager


class _Held:
    """To NumPy, one object."""

    def __init__(self, value: Any) -> None:
        self.value = value


def held(value: Any) -> Any:
    """A leaf that can be stacked with any other such, if the call is eager. Else `value`."""
    return _Held(value) if is_eager() else value


def released(value: Any) -> Any:
    """What was `held`. A vector of those is stacked if they are alike, and is otherwise a tuple."""
    if not isinstance(value, _Held) and getattr(value, "dtype", None) != np.dtype(object):
        return value
    if np.ndim(value) == 0:
        return value.value if isinstance(value, _Held) else released(value.item())
    values = tuple(map(released, value))
    return loop.stack(values) if are_alike(values) and jax.tree.leaves(values) else values


def are_alike(trees: Sequence[Any]) -> bool:
    shapes = [(jax.tree.structure(t), [np.shape(x) for x in jax.tree.leaves(t)]) for t in trees]
    return all(shape == shapes[0] for shape in shapes)
